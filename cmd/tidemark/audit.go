package main

import (
	"github.com/spf13/cobra"

	"github.com/tidemark-iot/tidemark/gateway"
)

func auditCommand(config *string) *cobra.Command {
	return &cobra.Command{
		Use: "audit", Short: "On a collector: show for each gateway what is missing, and why", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return gateway.Audit(cmd.Context(), *config, cmd.OutOrStdout())
		},
	}
}
