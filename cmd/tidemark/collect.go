package main

import (
	"github.com/spf13/cobra"

	"github.com/tidemark-iot/tidemark/gateway"
)

func collectCommand(config *string) *cobra.Command {
	return serviceCommand(&cobra.Command{
		Use: "collect", Short: "Take records from many gateways, drop repeats and forward them",
		Long: "Run the upstream end. It takes JSON Lines and CBOR batches from gateways, over HTTP or from a broker,\n" +
			"drops repeats, and forwards to its own uplinks. With no configuration it listens on\n" +
			"http://127.0.0.1:9884 and prints records. SIGHUP applies changes to uplinks, subscriptions, tokens and certificates.",
	}, config, collectorHeap, gateway.Collect)
}
