package main

import (
	"context"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tidemark-iot/tidemark/gateway"
)

// heap says how far the heap may grow between collections.
type heap struct {
	percent int // in place of Go's 100
	ballast int // bytes that are never touched. They count towards the heap, and take no memory
}

var (
	// A small board has less memory to spare than time. That part of a heap of a few MiB is used up many times a second under load.
	gatewayHeap = heap{percent: 15, ballast: 8 << 20}
	// Each collection scans the stacks of a whole fleet's connections.
	collectorHeap = heap{percent: 40}
)

func runCommand(config *string) *cobra.Command {
	return serviceCommand(&cobra.Command{
		Use: "run", Short: "Run the gateway",
		Long: "Run the gateway. With no configuration it listens on loopback and prints records.\n" +
			"SIGHUP applies changes to sources, windows, uplinks, downlinks and secrets, and drops no device.",
	}, config, gatewayHeap, gateway.Run)
}

// serviceCommand completes a command that runs until it is stopped.
func serviceCommand(cmd *cobra.Command, config *string, h heap, run func(context.Context, gateway.Options) error) *cobra.Command {
	verbose := cmd.Flags().BoolP("verbose", "v", false, "log details too")
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, stop := untilStopped(cmd.Context())
		defer stop()
		reload := make(chan os.Signal, 1)
		signal.Notify(reload, syscall.SIGHUP)
		defer signal.Stop(reload)
		// A reader of the log or of standard output that goes away must not take the gateway along.
		signal.Ignore(syscall.SIGPIPE)
		if os.Getenv("GOGC") == "" {
			debug.SetGCPercent(h.percent)
			defer runtime.KeepAlive(make([]byte, h.ballast))
		}
		return run(ctx, gateway.Options{
			Config: *config, Version: versionText(), Stdout: cmd.OutOrStdout(), Logger: newLogger(cmd.ErrOrStderr(), *verbose), Reload: reload,
		})
	}
	return cmd
}

func newLogger(w io.Writer, verbose bool) *slog.Logger {
	options := &slog.HandlerOptions{}
	if verbose {
		options.Level = slog.LevelDebug
	}
	if os.Getenv("JOURNAL_STREAM") != "" { // the journal has the time
		options.ReplaceAttr = func(groups []string, attr slog.Attr) slog.Attr {
			if len(groups) == 0 && attr.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return attr
		}
	}
	return slog.New(slog.NewTextHandler(w, options))
}

func checkCommand(config *string) *cobra.Command {
	cmd := &cobra.Command{Use: "check", Short: "Validate the configuration", Args: cobra.NoArgs}
	connect := cmd.Flags().Bool("connect", false, "also try each NTP server, broker and uplink")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return gateway.Check(cmd.Context(), *config, *connect, cmd.OutOrStdout())
	}
	return cmd
}
