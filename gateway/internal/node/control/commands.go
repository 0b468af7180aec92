package control

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/tidemark-iot/tidemark/gateway/internal/status"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

// ReplayRequest says what to send again.
type ReplayRequest struct {
	Uplink string
	From   store.From
}

// Commands are what can be asked of a buffer, through the gateway that has it
// open or directly.
type Commands interface {
	Status(ctx context.Context) (status.Status, error)
	Read(ctx context.Context, request store.ReadRequest, out store.Printer) error
	Dump(ctx context.Context, request store.DumpRequest, take func(store.Dump) error) (store.Dumped, error)
	Replay(ctx context.Context, request ReplayRequest) (store.Replayed, error)
	Verify(ctx context.Context) (store.Findings, error)
}

// ErrInterrupted means that the gateway stopped in the middle of an answer.
var ErrInterrupted = errors.New("the gateway stopped before it had answered")

// An answer is lines. Records are JSON objects, and other lines start with one of these.
const (
	nextLine   = '>' // the offset after the records so far
	dumpLine   = '*' // the size of the store.Dump that follows
	partLine   = '+' // of a Stream; the client answers with an ack
	remarkLine = '#'
	resultLine = '=' // ends the answer
	errorLine  = '!' // ends the answer
)

// ack says that the client has dealt with a part.
type ack struct{}

// request is the first line that a client sends.
type request struct {
	Command string
	Read    store.ReadRequest
	Replay  ReplayRequest
	Dump    store.DumpRequest

	Arguments json.RawMessage `json:",omitempty"` // of a Command
}

type failure struct {
	Text          string
	UnknownUplink bool
}

func (f failure) Error() string { return f.Text }

func (f failure) Is(target error) bool { return f.UnknownUplink && target == store.ErrUnknownUplink }

// receiver takes what comes before an answer's result. A command sets the part that it asks for.
type receiver struct {
	store.Printer
	dump func(store.Dump) error
	part func(json.RawMessage) error
}
