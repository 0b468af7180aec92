package node

import (
	"context"

	"github.com/tidemark-iot/tidemark/gateway/internal/history"
	"github.com/tidemark-iot/tidemark/gateway/internal/ledger"
	"github.com/tidemark-iot/tidemark/gateway/internal/node/control"
	"github.com/tidemark-iot/tidemark/gateway/internal/status"
)

// running is the control.Commands of a node.
type running struct{ node *Node }

func (r running) Status(context.Context) (status.Status, error) { return r.node.Status(), nil }

func (r running) Verify(ctx context.Context) (history.Findings, error) {
	return history.Verify(ctx, r.node.buf)
}

func (r running) Replay(ctx context.Context, request control.ReplayRequest) (ledger.Replayed, error) {
	from, err := request.From.Resolve(ctx, r.node.buf)
	if err != nil {
		return ledger.Replayed{}, err
	}
	return r.node.pipeline.Replay(ctx, request.Uplink, from)
}

func (r running) Read(ctx context.Context, request control.ReadRequest, out history.Printer) error {
	grown := r.node.ledger.Grown()
	next, err := read(ctx, r.node.buf, request, out)
	for request.Follow && err == nil {
		select {
		case <-grown:
		case <-ctx.Done():
			return ctx.Err()
		}
		grown = r.node.ledger.Grown()
		next, err = history.Print(r.node.buf, next, out)
	}
	return err
}
