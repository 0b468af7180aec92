package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/tidemark-iot/tidemark/gateway/internal/config"
	"github.com/tidemark-iot/tidemark/gateway/internal/node"
	"github.com/tidemark-iot/tidemark/gateway/internal/node/control"
	"github.com/tidemark-iot/tidemark/gateway/internal/status"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

const statusLimit = 30 * time.Second

// command runs do against the running gateway, or else against its buffer. To
// reach a running one it reads no more of the configuration than the folder, so
// it needs none of the service's secrets, and works while the file is being edited.
func command(configPath string, needsUplinks bool, do func(control.Commands) error) error {
	dir, err := config.DataDir(configPath)
	if err != nil {
		return usageError{err}
	}
	if err := do(control.Client{Dir: dir}); !errors.Is(err, control.ErrNotRunning) {
		return classify(err)
	}
	cfg := &config.Config{DataDir: dir}
	if needsUplinks {
		if cfg, err = load(configPath, config.Either); err != nil {
			return err
		}
	}
	return classify(do(node.Stopped{Config: cfg}))
}

// statusOf takes a status by ask, and gives up after statusLimit on the gateway or collector that who names.
func statusOf(ctx context.Context, configPath, who string, ask func(control.Commands, context.Context) (status.Status, error)) (st status.Status, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, statusLimit, errors.New("the "+who+" does not answer; restart it"))
	defer cancel()
	err = command(configPath, true, func(c control.Commands) (err error) {
		st, err = ask(c, ctx)
		return err
	})
	if errors.Is(err, context.DeadlineExceeded) {
		err = context.Cause(ctx)
	}
	return st, err
}

// Status prints how the gateway stands. If it is not running, Status prints what
// its buffer holds, and fails.
func Status(ctx context.Context, configPath string, asJSON bool, out io.Writer) error {
	st, err := statusOf(ctx, configPath, "gateway", control.Commands.Status)
	switch {
	case err != nil:
		return err
	case asJSON:
		err = st.WriteJSON(out)
	default:
		err = st.WriteText(out)
	}
	if err == nil && !st.Running {
		return control.ErrNotRunning
	}
	return err
}

// Replay sends an uplink's retained records again. from is as in ReadOptions.
// A stopped gateway does it at its next start.
func Replay(ctx context.Context, configPath, uplink, from string, out io.Writer) error {
	start, err := parseFrom(ctx, configPath, from)
	if err != nil {
		return err
	}
	var result store.Replayed
	err = command(configPath, true, func(c control.Commands) (err error) {
		result, err = c.Replay(ctx, control.ReplayRequest{Uplink: uplink, From: start})
		return err
	})
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%s goes on from offset %d, with %d readings to send\n", uplink, result.Offset, result.Pending)
	if result.Refused > 0 {
		fmt.Fprintf(out, "%d refused records from before that follow them\n", result.Refused)
	}
	return nil
}

// Verify checks every stored record and changes nothing. It fails if any is damaged.
func Verify(ctx context.Context, configPath string, asJSON bool, out io.Writer) error {
	var f store.Findings
	err := command(configPath, false, func(c control.Commands) (err error) {
		f, err = c.Verify(ctx)
		return err
	})
	if err != nil {
		return err
	}
	if asJSON {
		err = json.NewEncoder(out).Encode(f)
	} else {
		fmt.Fprintf(out, "intact: %s, %s, %s in the inbox, %s\n", status.Count(f.Readings, "reading"),
			status.Count(f.Others, "other record"), status.Count(f.Waiting, "message"), status.Count(f.Refused, "refused record"))
		for _, problem := range f.Problems {
			fmt.Fprintln(out, "damaged:", problem)
		}
	}
	if err == nil && len(f.Problems) > 0 {
		return errors.New("the buffer is damaged; the gateway delivers what is intact and announces the rest in gap records, and the card may need replacing")
	}
	return err
}
