// Command tidemark is an edge gateway for buffered IoT sensors.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tidemark-iot/tidemark/gateway"
)

// version is set by the release build.
var version string

const (
	exitFailure = 1
	exitUsage   = 2
)

func main() { os.Exit(execute()) }

func execute() int {
	root := newRoot()
	// Whatever fails before a command starts its work is about the command line.
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		started = err == nil
		return err
	}
	cmd, err := root.ExecuteC()
	switch {
	case err == nil:
		return 0
	case !started:
		fmt.Fprintf(os.Stderr, "tidemark: %s; see `%s --help`\n", strings.Join(strings.Fields(err.Error()), " "), cmd.CommandPath())
		return exitUsage
	}
	fmt.Fprintln(os.Stderr, "tidemark:", err)
	if errors.Is(err, gateway.ErrUsage) || errors.As(err, new(usageError)) {
		return exitUsage
	}
	return exitFailure
}

type usageError struct{ error }

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "tidemark",
		Short:         "An edge gateway that keeps MQTT readings through outages, with their event times intact",
		Version:       versionText(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	config := root.PersistentFlags().StringP("config", "c", "", "configuration `FILE` (default /etc/tidemark/tidemark.toml if it exists)")
	_ = root.MarkPersistentFlagFilename("config", "toml") // fails only for an unknown flag
	root.AddCommand(
		runCommand(config), collectCommand(config), demoCommand(), checkCommand(config), tryCommand(config), analyzeCommand(config),
		statusCommand(config), readCommand(config), exportCommand(config), replayCommand(config), verifyCommand(config),
		forgetCommand(config),
		carryCommand(config), importCommand(config),
		decodeCommand(), passwdCommand(), migrateCommand(), versionCommand(),
		auditCommand(config),
	)
	root.Flags().Bool("version", false, "print the version") // without cobra's -v, which means --verbose
	root.InitDefaultHelpFlag()
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		tighten(cmd)
	}
	return root
}

// tighten makes wrong arguments an error that shows the right ones. Cobra's own
// commands would print their help and succeed.
func tighten(cmd *cobra.Command) {
	switch cmd.Name() {
	case "completion":
		cmd.Use = "completion bash|fish|powershell|zsh"
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	case "help":
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			_, _, err := cmd.Root().Find(args)
			return err
		}
		return
	}
	check := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if check != nil && check(cmd, args) != nil {
			return fmt.Errorf("wrong arguments %q; the usage is `%s`", args, cmd.UseLine())
		}
		return nil
	}
}

// untilStopped ends at the first SIGTERM or interrupt. A second one kills as usual.
func untilStopped(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(parent, syscall.SIGTERM, os.Interrupt)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// openInput opens the file that is the only argument, or else standard input.
func openInput(cmd *cobra.Command, args []string) (io.ReadCloser, error) {
	if len(args) == 0 || args[0] == "-" {
		return io.NopCloser(cmd.InOrStdin()), nil
	}
	return os.Open(args[0])
}

func readInput(cmd *cobra.Command, args []string) ([]byte, error) {
	const limit = 256 << 20 // MQTT's own
	input, err := openInput(cmd, args)
	if err != nil {
		return nil, err
	}
	defer input.Close()
	data, err := io.ReadAll(io.LimitReader(input, limit+1))
	if len(data) > limit {
		return nil, errors.New("the input is over 256 MiB, which is more than one message can be")
	}
	return data, err
}

func versionText() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintf(cmd.OutOrStdout(), "tidemark %s (%s, %s/%s)\n", versionText(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}
