package pipeline

import (
	"crypto/rand"
	"log/slog"
	"strings"
	"time"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/entry"
	"github.com/tidemark-iot/tidemark/gateway/internal/ledger"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
)

// NewStream returns the random part of the ids that one run makes: 60 bits.
func NewStream() string { return strings.ToLower(rand.Text()[:12]) }

// batch is the next commit in the making, and the stage's settle.Output. If the
// commit fails it is kept as it is, because the stage's state has already moved on.
type batch struct {
	buffer.Batch
	stream, gateway string
	ledger          *ledger.Ledger
	log             *slog.Logger

	next     event.Offset
	arena    []byte
	waiters  map[intake.Waiter]int
	run      run // not yet in waiters
	held     int // bytes of the queue's budget
	failures int

	problems     int // logged since problemsFrom
	problemsFrom time.Time
}

// run is one sender's items in a row. Under load, counting by runs saves most lookups.
type run struct {
	waiter intake.Waiter
	items  int
}

const (
	keptArena       = 1 << 20
	problemsPerHour = 100
)

// Append implements settle.Output.
func (b *batch) Append(e *entry.Entry) event.Offset {
	if e.Copy == nil {
		e.Stream, e.Gateway = b.stream, b.gateway
	}
	from := len(b.arena)
	b.arena = e.Append(b.arena)
	b.Log = append(b.Log, buffer.Entry{Data: b.arena[from:], Items: e.Readings()})
	b.ledger.Stage(e)
	b.next++
	return b.next - 1
}

// Repeats implements settle.Output.
func (b *batch) Repeats(n int) { b.ledger.Staged.Repeats += uint64(n) }

// Problem implements settle.Output.
func (b *batch) Problem(device, why string) {
	if time.Since(b.problemsFrom) > time.Hour {
		b.problems, b.problemsFrom = 0, time.Now()
	}
	if b.problems++; b.problems <= problemsPerHour {
		b.log.Warn("a device's payload is forwarded with a flag; `tidemark try` shows how one is read", "device", device, "why", why)
	}
}

func (b *batch) hold(a *entry.Arrival) {
	from := len(b.arena)
	b.arena = a.Append(b.arena)
	b.Inbox = append(b.Inbox, buffer.Entry{Data: b.arena[from:], Items: 1})
}

// owe notes what an item needs of the commit, beside its message.
func (b *batch) owe(item *queued) {
	for _, c := range item.Changes {
		b.Changes = append(b.Changes, buffer.Change(c))
	}
	if item.Waiter != b.run.waiter {
		b.startRun(item.Waiter)
	}
	b.run.items++
	b.held += item.size()
}

func (b *batch) startRun(waiter intake.Waiter) {
	if b.run.waiter != nil {
		b.waiters[b.run.waiter] += b.run.items
	}
	b.run = run{waiter: waiter}
}

// writes reports whether there is anything to commit. A message that was a
// repeat is safe already, though its sender is owed an answer.
func (b *batch) writes() bool {
	return len(b.Log)+len(b.Inbox)+len(b.Changes) > 0 || b.InboxFloor != 0
}

func (b *batch) acknowledge() {
	b.startRun(nil)
	for waiter, n := range b.waiters {
		waiter.Stored(n)
	}
	clear(b.waiters)
	clear(b.Log)
	clear(b.Inbox)
	b.Batch = buffer.Batch{Log: b.Log[:0], Inbox: b.Inbox[:0]}
	if b.arena, b.held, b.failures = b.arena[:0], 0, 0; cap(b.arena) > keptArena {
		b.arena = nil
	}
}
