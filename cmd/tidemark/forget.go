package main

import (
	"github.com/spf13/cobra"

	"github.com/tidemark-iot/tidemark/gateway"
)

func forgetCommand(config *string) *cobra.Command {
	return &cobra.Command{
		Use: "forget DEVICE...", Short: "Stop expecting readings from retired devices", Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, devices []string) error {
			return gateway.Forget(cmd.Context(), *config, devices, cmd.OutOrStdout())
		},
	}
}
