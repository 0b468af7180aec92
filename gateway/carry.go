package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/tidemark-iot/tidemark/gateway/internal/carry"
	"github.com/tidemark-iot/tidemark/gateway/internal/collect"
	"github.com/tidemark-iot/tidemark/gateway/internal/config"
	"github.com/tidemark-iot/tidemark/gateway/internal/node"
	"github.com/tidemark-iot/tidemark/gateway/internal/node/control"
)

// Carry writes an uplink's backlog to a new folder in dir, whether or not the gateway runs. Each file counts as
// delivered once it is synced and read back. What was done goes to out, and progress and remarks to remarks.
func Carry(ctx context.Context, configPath, uplink, dir string, out, remarks io.Writer) error {
	dataDir, err := config.DataDir(configPath)
	if err != nil {
		return usageError{err}
	}
	start := func(ctx context.Context, store func(carry.Step) error) (result carry.Result, err error) {
		err = command(configPath, true, func(c control.Commands) (err error) {
			if stopped, ok := c.(node.Stopped); ok {
				result, err = stopped.Carry(ctx, uplink, store)
			} else {
				result, err = node.Carry.Ask(ctx, control.Client{Dir: dataDir}, uplink, store)
			}
			return err
		})
		return result, explainInUse(err, dataDir)
	}
	return carry.Outbound{Uplink: uplink, Dir: dir, DataDir: dataDir, Out: out, Remarks: remarks, Start: start}.Run(ctx)
}

// Import gives a collector, running or not, the files that Carry wrote in dir or below it. It fails if
// any is damaged or missing, after it has taken the others. out and remarks are as for Carry.
func Import(ctx context.Context, configPath, dir string, out, remarks io.Writer) error {
	dataDir, err := config.DataDir(configPath)
	if err != nil {
		return usageError{err}
	}
	found, err := carry.Find(dir)
	if err != nil {
		return err
	}
	run := func(take func(context.Context, []byte) (collect.Imported, error)) error {
		return carry.Inbound{Out: out, Remarks: remarks, Take: take}.Run(ctx, found)
	}
	send := func(ctx context.Context, data []byte) (collect.Imported, error) {
		return node.Import.Ask(ctx, control.Client{Dir: dataDir}, data)
	}
	// An empty file adds nothing, and shows whether a collector runs.
	if _, err := send(ctx, nil); err == nil {
		return run(func(ctx context.Context, data []byte) (collect.Imported, error) {
			result, err := send(ctx, data)
			if errors.Is(err, control.ErrNotRunning) || errors.Is(err, control.ErrInterrupted) {
				err = errors.New("the collector has stopped")
			}
			return result, err
		})
	} else if !errors.Is(err, control.ErrNotRunning) {
		return err
	}
	cfg, err := load(configPath, config.Collector)
	if err != nil {
		if _, other := load(configPath, config.Gateway); other == nil {
			return node.NotACollector(dataDir)
		}
		return err
	}
	return explainInUse(node.Stopped{Config: cfg}.Import(run), dataDir)
}

func explainInUse(err error, dataDir string) error {
	if node.IsInUse(err) {
		return fmt.Errorf("the buffer in %s is in use by another command, or by a service that is starting or stopping; try again", dataDir)
	}
	return err
}
