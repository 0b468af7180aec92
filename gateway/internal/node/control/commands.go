package control

import (
	"context"
	"errors"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/gateway/internal/history"
	"github.com/tidemark-iot/tidemark/gateway/internal/ledger"
	"github.com/tidemark-iot/tidemark/gateway/internal/status"
)

// ReadRequest says what to print.
type ReadRequest struct {
	From    history.From
	Follow  bool
	Refused bool // only the records that were set aside
}

// ReplayRequest says what to send again.
type ReplayRequest struct {
	Uplink string
	From   history.From
}

// Commands are what can be asked of a buffer, through the gateway that has it
// open or directly.
type Commands interface {
	Status(ctx context.Context) (status.Status, error)
	Read(ctx context.Context, request ReadRequest, out history.Printer) error
	Replay(ctx context.Context, request ReplayRequest) (ledger.Replayed, error)
	Verify(ctx context.Context) (history.Findings, error)
}

// ErrInterrupted means that the gateway stopped in the middle of an answer.
var ErrInterrupted = errors.New("the gateway stopped before it had answered")

// An answer is lines. Records are JSON objects, and other lines start with one of these.
const (
	nextLine   = '>' // the offset after the records so far
	remarkLine = '#'
	resultLine = '=' // ends the answer
	errorLine  = '!' // ends the answer
)

// request is the one line that a client sends.
type request struct {
	Command string
	Read    ReadRequest
	Replay  ReplayRequest
}

type failure struct {
	Text          string
	UnknownUplink bool
}

func (f failure) Error() string { return f.Text }

func (f failure) Is(target error) bool { return f.UnknownUplink && target == ledger.ErrUnknownUplink }

// discard is the printer for commands that give no records.
type discard struct{}

func (discard) Lines([]byte, buffer.Offset) error { return nil }
func (discard) Remark(string)                     {}
