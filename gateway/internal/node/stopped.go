package node

import (
	"context"
	"errors"
	"log/slog"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/gateway/internal/config"
	"github.com/tidemark-iot/tidemark/gateway/internal/history"
	"github.com/tidemark-iot/tidemark/gateway/internal/ledger"
	"github.com/tidemark-iot/tidemark/gateway/internal/node/control"
	"github.com/tidemark-iot/tidemark/gateway/internal/status"
)

// Stopped is the control.Commands of a buffer that no gateway has open. Only
// Replay changes anything.
type Stopped struct{ Config *config.Config }

var quiet = slog.New(slog.DiscardHandler)

// Status implements control.Commands.
func (s Stopped) Status(context.Context) (status.Status, error) {
	store, err := openStore(s.Config, true, clock.Config{}, quiet)
	if err != nil {
		return status.Status{}, err
	}
	defer store.buf.Close()
	st := store.status()
	st.Judge()
	return st, nil
}

// Read implements control.Commands, but does not follow.
func (s Stopped) Read(ctx context.Context, request control.ReadRequest, out history.Printer) error {
	buf, err := openBuffer(s.Config, true, quiet)
	if err != nil {
		return err
	}
	defer buf.Close()
	_, err = read(ctx, buf, request, out)
	return err
}

// Verify implements control.Commands.
func (s Stopped) Verify(ctx context.Context) (history.Findings, error) {
	buf, err := openBuffer(s.Config, true, quiet)
	if err != nil {
		return history.Findings{}, err
	}
	defer buf.Close()
	return history.Verify(ctx, buf)
}

// Replay implements control.Commands.
func (s Stopped) Replay(ctx context.Context, request control.ReplayRequest) (result ledger.Replayed, err error) {
	existing, err := openBuffer(s.Config, true, quiet) // so that a wrong folder is not created
	if err != nil {
		return result, err
	}
	existing.Close()
	store, err := openStore(s.Config, false, clock.Config{}, quiet)
	if err != nil {
		return result, err
	}
	from, err := request.From.Resolve(ctx, store.buf)
	if err == nil {
		result, err = store.ledger.Replay(request.Uplink, from)
	}
	return result, errors.Join(err, store.buf.Close())
}
