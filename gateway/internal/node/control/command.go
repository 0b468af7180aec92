package control

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
)

// Command names a command with one request and one result, both sent as JSON. A package
// declares it once, and both ends use that declaration, so their types cannot differ.
type Command[Request, Result any] string

// Stream is a Command whose result comes after some parts, each of which the client acknowledges.
type Stream[Request, Part, Result any] string

// Handler is the gateway's end of a Command or a Stream.
type Handler struct {
	name   string
	answer func(ctx context.Context, to caller, arguments json.RawMessage) error
}

// Server is what a running gateway offers on its socket.
type Server interface {
	Commands
	Handlers() []Handler // called once
}

// caller is a client, as the gateway sees it.
type caller struct {
	io.Writer
	acks <-chan ack
}

// Ask runs the command in the client's gateway. It fails with ErrNotRunning if there is none.
func (c Command[Request, Result]) Ask(ctx context.Context, client Client, arguments Request) (Result, error) {
	return Stream[Request, struct{}, Result](c).Ask(ctx, client, arguments, func(struct{}) error { return nil })
}

// Handle answers the command with run, whose context ends when the client hangs up.
func (c Command[Request, Result]) Handle(run func(context.Context, Request) (Result, error)) Handler {
	return Stream[Request, struct{}, Result](c).Handle(func(ctx context.Context, arguments Request, _ func(struct{}) error) (Result, error) {
		return run(ctx, arguments)
	})
}

// Ask is as for a Command. An error from take ends the stream.
func (s Stream[Request, Part, Result]) Ask(ctx context.Context, client Client, arguments Request, take func(Part) error) (result Result, err error) {
	req := request{Command: string(s)}
	if req.Arguments, err = json.Marshal(arguments); err != nil {
		return result, err
	}
	return ask[Result](ctx, client.Dir, req, receiver{part: func(text json.RawMessage) error {
		var part Part
		if err := json.Unmarshal(text, &part); err != nil {
			return err
		}
		return take(part)
	}})
}

// Handle is as for a Command. send returns nil only once the client's take has.
func (s Stream[Request, Part, Result]) Handle(run func(ctx context.Context, arguments Request, send func(Part) error) (Result, error)) Handler {
	return Handler{name: string(s), answer: func(ctx context.Context, to caller, text json.RawMessage) error {
		var arguments Request
		if err := json.Unmarshal(text, &arguments); err != nil {
			return fmt.Errorf("the running gateway cannot read this %s command; restart it after an upgrade: %w", s, err)
		}
		result, err := run(ctx, arguments, func(part Part) error {
			if err := writeLine(to, partLine, part); err != nil {
				return err
			}
			select {
			case <-to.acks:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
		return reply(to, result, err)
	}}
}
