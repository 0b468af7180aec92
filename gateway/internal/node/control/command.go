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

// Handler is the gateway's end of a Command.
type Handler struct {
	name   string
	answer func(ctx context.Context, w io.Writer, arguments json.RawMessage) error
}

// Server is what a running gateway offers on its socket.
type Server interface {
	Commands
	Handlers() []Handler
}

// Ask runs the command in the client's gateway. It fails with ErrNotRunning if there is none.
func (c Command[Request, Result]) Ask(ctx context.Context, client Client, arguments Request) (result Result, err error) {
	req := request{Command: string(c)}
	if req.Arguments, err = json.Marshal(arguments); err != nil {
		return result, err
	}
	if len(req.Arguments) > maxRequest/2 {
		return result, fmt.Errorf("the arguments take over %d KiB; give fewer at a time", maxRequest/2>>10)
	}
	return ask[Result](ctx, client.Dir, req, receiver{})
}

// Handle answers the command with run, whose context ends when the client hangs up.
func (c Command[Request, Result]) Handle(run func(context.Context, Request) (Result, error)) Handler {
	return Handler{name: string(c), answer: func(ctx context.Context, w io.Writer, text json.RawMessage) error {
		var arguments Request
		if err := json.Unmarshal(text, &arguments); err != nil {
			return fmt.Errorf("the running gateway cannot read this %s command; restart it after an upgrade: %w", c, err)
		}
		result, err := run(ctx, arguments)
		return reply(w, result, err)
	}}
}
