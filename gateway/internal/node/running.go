package node

import (
	"context"

	"github.com/tidemark-iot/tidemark/gateway/internal/node/control"
	"github.com/tidemark-iot/tidemark/gateway/internal/status"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

// running is the control.Server of a node.
type running struct{ node *Node }

func (r running) Status(context.Context) (status.Status, error) { return r.node.Status(), nil }

func (r running) Verify(ctx context.Context) (store.Findings, error) { return r.node.store.Verify(ctx) }

func (r running) Replay(ctx context.Context, request control.ReplayRequest) (store.Replayed, error) {
	return r.node.writer.Replay(ctx, request.Uplink, request.From)
}

func (r running) Read(ctx context.Context, request store.ReadRequest, out store.Printer) error {
	return r.node.store.Read(ctx, request, out)
}

func (r running) Dump(ctx context.Context, request store.DumpRequest, take func(store.Dump) error) (store.Dumped, error) {
	return r.node.store.Dump(ctx, request, take)
}
