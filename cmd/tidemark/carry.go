package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/tidemark-iot/tidemark/gateway"
)

func carryCommand(config *string) *cobra.Command {
	cmd := &cobra.Command{
		Use: "carry --uplink NAME DIR", Short: "Write an uplink's backlog to a stick, for a collector to import", Args: oneFolder,
		Long: "Write an uplink's backlog to a new folder in DIR, whether or not the gateway runs. Each file counts as\n" +
			"delivered once it is synced and read back, and what does not fit stays in the gateway. Messages that\n" +
			"wait for NTP go too, with the best time there is, unless hold is \"forever\".",
		Example:           "  sudo tidemark carry --uplink hq /media/stick",
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
	}
	uplink := cmd.Flags().String("uplink", "", "the `NAME` of the uplink")
	_ = cmd.MarkFlagRequired("uplink") // fails only for an unknown flag
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, stop := untilStopped(cmd.Context())
		defer stop()
		return gateway.Carry(ctx, *config, *uplink, args[0], cmd.OutOrStdout(), cmd.ErrOrStderr())
	}
	return cmd
}

func importCommand(config *string) *cobra.Command {
	return &cobra.Command{
		Use: "import DIR", Short: "On a collector, take the files that carry wrote", Args: oneFolder,
		Long: "Take the carried files in DIR and the folders in it, whether or not the collector runs.\n" +
			"It changes nothing in DIR, and a second time adds nothing.",
		Example:           "  sudo tidemark import /media/stick",
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, stop := untilStopped(cmd.Context())
			defer stop()
			return gateway.Import(ctx, *config, args[0], cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
}

// oneFolder refuses an empty name too, which is what an unset variable gives.
func oneFolder(_ *cobra.Command, args []string) error {
	if len(args) != 1 || args[0] == "" {
		return errors.New("give one folder")
	}
	return nil
}
