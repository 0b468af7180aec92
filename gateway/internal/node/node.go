// Package node joins the parts into a running gateway.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/gateway/internal/bridge"
	"github.com/tidemark-iot/tidemark/gateway/internal/collect"
	"github.com/tidemark-iot/tidemark/gateway/internal/config"
	"github.com/tidemark-iot/tidemark/gateway/internal/node/control"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline"
	"github.com/tidemark-iot/tidemark/gateway/internal/status"
)

// Options are what a node needs beside its configuration.
type Options struct {
	Version string
	Stdout  io.Writer
	Logger  *slog.Logger
	Clock   clock.System // nil for the machine's
	Role    config.Role  // Gateway or Collector
}

// Node is a gateway or a collector that has its folder and its ports.
type Node struct {
	*folder
	Options
	started   time.Time
	pipeline  *pipeline.Pipeline // nil in a collector
	collector *collect.Collector // nil in a gateway
	writer    *pipeline.Writer   // of the one or the other
	inputs    inputs
	guard     *bridge.Guard // the writer, for messages
	sessions  *bridge.Memory
	memory    status.Memory

	setup   atomic.Pointer[setup] // the folder's cfg is the one of the start
	reloads chan struct{}

	statusListener  net.Listener // nil when turned off
	controlListener net.Listener // nil if it could not be made
}

// Open takes the folder and the ports. Run must follow, and gives them back.
func Open(cfg *config.Config, options Options) (_ *Node, err error) {
	options.Logger = cmp.Or(options.Logger, quiet)
	n := &Node{Options: options, started: time.Now(), reloads: make(chan struct{}, 1)}
	n.setup.Store(&setup{cfg: cfg})
	wake := func() { n.writer.Wake() }
	if n.folder, err = openFolder(cfg, false, clock.Config{System: options.Clock, OnChange: wake}, n.Logger); err != nil {
		return nil, err
	}
	for _, open := range []func() error{n.openWriter, n.openBridges, n.openStatus, n.openListeners} {
		if err := open(); err != nil {
			_ = n.release() // err is the one to report
			return nil, err
		}
	}
	if listener, err := control.Listen(cfg.DataDir); err != nil {
		n.Logger.Error("commands cannot reach this gateway until it is restarted", "error", err)
	} else {
		n.controlListener = listener
	}
	n.Status() // tells the memory which losses are from before this start
	return n, nil
}

func (n *Node) openWriter() (err error) {
	if n.Role == config.Collector {
		return n.openCollector()
	}
	n.pipeline, err = pipeline.Open(pipeline.Config{
		Store: n.store, Keeper: n.keeper, Sources: n.cfg.Sources, Settings: n.cfg.Settling(), Reachable: n.reachable, Logger: n.Logger,
		Hold: holdOf(n.cfg),
	})
	if err == nil {
		n.writer = n.pipeline.Writer
	}
	return err
}

func (n *Node) openStatus() (err error) {
	if n.cfg.StatusAddress == "" {
		return nil
	}
	if n.statusListener, err = net.Listen("tcp", n.cfg.StatusAddress); err != nil {
		return fmt.Errorf(`open the status port: %w; stop what is using it, or set address in [status] to another port or ""`, err)
	}
	return nil
}

func (n *Node) release() error {
	if n.statusListener != nil {
		n.statusListener.Close()
	}
	if n.controlListener != nil {
		n.controlListener.Close()
		control.Remove(n.cfg.DataDir)
	}
	if n.pipeline != nil {
		n.pipeline.Close()
	}
	return n.store.Close()
}

// Run works until ctx ends. It then stops in the order in which data flows, so
// that all that was taken in is stored and every cursor is saved.
func (n *Node) Run(ctx context.Context) error {
	ctx, fail := context.WithCancel(ctx)
	defer fail()
	services, storing, listening := newGroup(), newGroup(), newGroup()
	n.watchInputs(ctx)
	var failure error
	storing.start(func(ctx context.Context) {
		failure = n.writer.Run(ctx)
		fail()
	})
	services.start(n.keeper.Run)
	services.start(n.serveStatus)
	services.start(n.notifySystemd)
	services.start(n.watch)
	if n.controlListener != nil {
		services.start(func(ctx context.Context) { control.Serve(ctx, n.controlListener, running{n}) })
	}
	if n.collector != nil {
		services.start(func(ctx context.Context) { n.collector.Ask(ctx, n.publishRequest) })
		n.awaitFirstAnswer(ctx)
	}
	n.start()
	n.inputs.start(listening)
	services.start(n.watchHealth)
	n.logStart()

	for ctx.Err() == nil {
		select {
		case <-n.reloads:
			n.reload(ctx)
		case <-n.accounts.saveDue:
			n.saveAccounts(false)
		case <-ctx.Done():
		}
	}
	notify("STOPPING=1")
	listening.cancel()
	n.setup.Load().stop(func(*subscriber) bool { return true }, nil)
	stopAll(listening)
	n.flush()
	n.setup.Load().stop(nil, func(*link) bool { return true })
	n.saveAccounts(true)
	stopAll(storing)
	stopAll(services)
	if err := n.release(); err != nil {
		n.Logger.Warn("cannot save the cursors; some records will be sent again", "error", err)
	}
	if failure == nil {
		n.Logger.Info("stopped")
	}
	return failure
}

// flush gives the uplinks that are up a moment to take the last records.
func (n *Node) flush() {
	n.writer.Hurry()
	ticker := time.NewTicker(20 * time.Millisecond)
	defer ticker.Stop()
	for range 25 {
		<-ticker.C
		uplinks := n.store.Report().Uplinks
		waiting := false
		for i, l := range n.setup.Load().links {
			waiting = waiting || (uplinks[i].Pending() > 0 && l.uplink.Status().Connected)
		}
		if !waiting {
			return
		}
	}
}

func (n *Node) logStart() {
	st := n.Status()
	n.Logger.Info("running", "id", n.cfg.ID, "version", n.Version, "listening", st.Listeners, "status", n.StatusAddr(), "data_dir", n.cfg.DataDir)
	if len(n.cfg.Uplinks) == 0 {
		n.Logger.Warn("there is no [[uplink]], so records wait in the buffer for one")
	}
}

// StatusAddr is the address of the status port, or empty.
func (n *Node) StatusAddr() string {
	if n.statusListener == nil {
		return ""
	}
	return n.statusListener.Addr().String()
}

func (n *Node) serveStatus(ctx context.Context) {
	if n.statusListener == nil {
		return
	}
	server := &http.Server{
		Handler: status.Handler(n), ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: time.Minute,
		MaxHeaderBytes: 16 << 10, ErrorLog: slog.NewLogLogger(n.Logger.Handler(), slog.LevelDebug),
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(netutil.LimitListener(n.statusListener, 64)); !errors.Is(err, http.ErrServerClosed) {
		n.Logger.Error("the status port has failed", "error", err)
	}
}
