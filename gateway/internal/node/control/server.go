package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

const (
	maxClients  = 16
	maxRequest  = 512 << 20 // an import's may hold the largest message there is
	requestWait = 10 * time.Second
)

// Serve answers commands until ctx ends.
func Serve(ctx context.Context, listener net.Listener, commands Server) {
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	var clients sync.WaitGroup
	defer clients.Wait()
	slots, handlers := make(chan struct{}, maxClients), commands.Handlers()
	for ctx.Err() == nil {
		conn, err := listener.Accept()
		if err != nil {
			select { // out of descriptors, or stopping
			case <-ctx.Done():
			case <-time.After(100 * time.Millisecond):
			}
			continue
		}
		select {
		case slots <- struct{}{}:
			clients.Go(func() {
				defer func() { <-slots }()
				serve(ctx, conn, commands, handlers)
			})
		default:
			_ = writeLine(conn, errorLine, failure{Text: "too many commands are running; end a `tidemark read --follow`"})
			conn.Close()
		}
	}
}

func serve(parent context.Context, conn net.Conn, commands Commands, handlers []Handler) {
	defer conn.Close()
	defer context.AfterFunc(parent, func() { conn.Close() })()
	_ = conn.SetReadDeadline(time.Now().Add(requestWait))
	var req request
	sent := json.NewDecoder(io.LimitReader(conn, maxRequest))
	if sent.Decode(&req) != nil {
		return
	}
	_ = conn.SetReadDeadline(time.Time{})
	ctx, cancel := context.WithCancel(parent)
	var watcher sync.WaitGroup
	acks := make(chan ack, 1)
	watcher.Go(func() { // it ends when the client hangs up
		defer cancel()
		for sent.Decode(new(ack)) == nil && len(acks) == 0 {
			acks <- ack{}
		}
	})
	if err := answer(ctx, caller{conn, acks}, req, commands, handlers); err != nil && ctx.Err() == nil {
		_ = writeLine(conn, errorLine, failure{Text: err.Error(), UnknownUplink: errors.Is(err, store.ErrUnknownUplink)})
	}
	conn.Close()
	watcher.Wait()
}

func answer(ctx context.Context, w caller, req request, commands Commands, handlers []Handler) error {
	switch req.Command {
	case "status":
		result, err := commands.Status(ctx)
		return reply(w, result, err)
	case "replay":
		result, err := commands.Replay(ctx, req.Replay)
		return reply(w, result, err)
	case "verify":
		result, err := commands.Verify(ctx)
		return reply(w, result, err)
	case "dump":
		result, err := commands.Dump(ctx, req.Dump, func(part store.Dump) error {
			err := writeLine(w, dumpLine, len(part))
			if err == nil {
				_, err = w.Write(part)
			}
			return err
		})
		return reply(w, result, err)
	case "read":
		return reply(w, struct{}{}, commands.Read(ctx, req.Read, linePrinter{w}))
	}
	for _, handler := range handlers {
		if handler.name == req.Command {
			return handler.answer(ctx, w, req.Arguments)
		}
	}
	return fmt.Errorf("the running gateway does not know the command %q; restart it after an upgrade", req.Command)
}

func reply[T any](w io.Writer, result T, err error) error {
	if err != nil {
		return err
	}
	return writeLine(w, resultLine, result)
}

func writeLine[T any](w io.Writer, kind byte, value T) error {
	text, err := json.Marshal(value)
	if err == nil {
		_, err = fmt.Fprintf(w, "%c%s\n", kind, text)
	}
	return err
}

type linePrinter struct{ w io.Writer }

func (p linePrinter) Lines(lines []byte, next buffer.Offset) error {
	if _, err := p.w.Write(lines); err != nil {
		return err
	}
	return writeLine(p.w, nextLine, next)
}

func (p linePrinter) Remark(text string) { _ = writeLine(p.w, remarkLine, text) } // the next line fails too
