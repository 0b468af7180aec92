package control

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"io"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/gateway/internal/status"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

// Client is the Commands of the gateway that runs in a folder. Each fails with
// ErrNotRunning if none does.
type Client struct{ Dir string }

// Status implements Commands.
func (c Client) Status(ctx context.Context) (status.Status, error) {
	return ask[status.Status](ctx, c.Dir, request{Command: "status"}, receiver{})
}

// Replay implements Commands.
func (c Client) Replay(ctx context.Context, replay ReplayRequest) (store.Replayed, error) {
	return ask[store.Replayed](ctx, c.Dir, request{Command: "replay", Replay: replay}, receiver{})
}

// Verify implements Commands.
func (c Client) Verify(ctx context.Context) (store.Findings, error) {
	return ask[store.Findings](ctx, c.Dir, request{Command: "verify"}, receiver{})
}

// Read implements Commands.
func (c Client) Read(ctx context.Context, read store.ReadRequest, out store.Printer) error {
	_, err := ask[struct{}](ctx, c.Dir, request{Command: "read", Read: read}, receiver{Printer: out})
	return err
}

// Dump implements Commands.
func (c Client) Dump(ctx context.Context, dump store.DumpRequest, take func(store.Dump) error) (store.Dumped, error) {
	return ask[store.Dumped](ctx, c.Dir, request{Command: "dump", Dump: dump}, receiver{dump: take})
}

func ask[T any](ctx context.Context, dir string, req request, out receiver) (result T, err error) {
	conn, err := dial(ctx, dir)
	if err != nil {
		return result, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_ = json.NewEncoder(conn).Encode(req) // a gateway that has hung up may still have said why
	var records []byte                    // held until their offset comes, so that none is printed twice
	for reader := bufio.NewReaderSize(conn, 64<<10); err == nil; {
		line, readErr := reader.ReadBytes('\n')
		if readErr != nil {
			return result, cmp.Or(ctx.Err(), ErrInterrupted)
		}
		switch body := line[1:]; line[0] {
		case resultLine:
			err = json.Unmarshal(body, &result)
			return result, err
		case errorLine:
			var f failure
			err = json.Unmarshal(body, &f)
			return result, cmp.Or[error](err, f)
		case remarkLine:
			var text string
			err = json.Unmarshal(body, &text)
			out.Remark(text)
		case nextLine:
			var next buffer.Offset
			if err = json.Unmarshal(body, &next); err == nil {
				err, records = out.Lines(records, next), records[:0]
			}
		case partLine:
			if err = out.part(body); err == nil {
				_ = json.NewEncoder(conn).Encode(ack{}) // the next read fails too
			}
		case dumpLine:
			var size uint32
			if err = json.Unmarshal(body, &size); err != nil {
				return result, err
			}
			part := make(store.Dump, size)
			if _, err = io.ReadFull(reader, part); err != nil {
				return result, cmp.Or(ctx.Err(), ErrInterrupted)
			}
			err = out.dump(part)
		default:
			records = append(records, line...)
		}
	}
	return result, err
}
