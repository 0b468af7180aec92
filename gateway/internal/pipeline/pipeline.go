// Package pipeline is the one goroutine that writes to the buffer. It takes
// messages, dates and settles them or holds them in the inbox, commits, and
// then acknowledges.
package pipeline

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/entry"
	"github.com/tidemark-iot/tidemark/gateway/internal/kv"
	"github.com/tidemark-iot/tidemark/gateway/internal/ledger"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
	"github.com/tidemark-iot/tidemark/gateway/internal/settle"
)

// Stage turns messages into entries. Its state is in a table, as of the last
// checkpoint, and follows from the entries logged since.
type Stage interface {
	Replay(e *entry.Entry)
	LostBefore(t time.Time)
	Resume()
	Settle(m *intake.Message, date clock.Date, out settle.Output)
	Tick(date clock.Date, out settle.Output) (more bool)
	GatewayClock(status clock.Status, next event.Offset, out settle.Output)
	Save()
}

// Config is what a pipeline works with.
type Config struct {
	Gateway string
	Buffer  *buffer.Buffer
	Ledger  *ledger.Ledger
	Keeper  *clock.Keeper
	Table   *kv.Table
	Stage   Stage
	Hold    Hold
	// Reachable reports whether an uplink that counts for the hold is connected.
	Reachable func() bool
	// Witness, if set, sees each message that arrives before NTP has dated this boot.
	Witness func(m *intake.Message, stamp clock.Stamp)
	Logger  *slog.Logger
}

// ClockKey is where the keeper's state is stored.
const ClockKey = "clock"

const (
	tickInterval  = 200 * time.Millisecond
	retryInterval = 500 * time.Millisecond
	drainLimit    = 2 * time.Second
)

// Pipeline is an intake.Sink.
type Pipeline struct {
	Config
	queue
	requests chan func()
	stopped  chan struct{}

	// These belong to Run.
	batch         batch
	backlog       []queued // taken from the queue; done up to taken
	taken         int
	pace          pace
	checkpoints   checkpoints
	clockRevision uint64
	clockChecked  time.Time
	gapsLogged    time.Time
	housekept     time.Time
	resumed       bool // the next message is the first after a time of taking none
	readFailing   bool
	stallEnded    time.Duration // since the boot

	// state guards the stage and these fields, which only Run changes.
	state   sync.Mutex
	hold    hold
	space   space
	failure error
	beat    time.Time
}

// Open brings the stage up to the end of the log.
func Open(cfg Config) (*Pipeline, error) {
	p := &Pipeline{
		Config: cfg, requests: make(chan func()), stopped: make(chan struct{}),
		queue: queue{stamp: cfg.Keeper.Stamp, wake: make(chan struct{}, 1)},
		batch: batch{stream: NewStream(), gateway: cfg.Gateway, ledger: cfg.Ledger, log: cfg.Logger, waiters: map[intake.Waiter]int{}},
		hold:  hold{Hold: cfg.Hold}, resumed: true, beat: time.Now(),
	}
	if err := p.rebuild(); err != nil {
		return nil, fmt.Errorf("rebuild the state from the log: %w", err)
	}
	return p, nil
}

// Wake makes the pipeline look at the clock and the uplinks now.
func (p *Pipeline) Wake() { p.signal() }

// Run works until ctx ends, and then stores what still waits. It fails only if
// its state cannot be read, which a restart mends.
func (p *Pipeline) Run(ctx context.Context) error {
	defer close(p.stopped)
	defer p.close()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		rest, err := p.cycle()
		if err != nil {
			return err
		}
		timer.Reset(rest)
		wake := p.wake
		if p.batch.failures > 0 {
			wake = nil
		}
		select {
		case <-wake:
		case <-timer.C:
		case request := <-p.requests:
			request()
		case <-ctx.Done():
		}
	}
	return p.finish()
}

func (p *Pipeline) finish() error {
	p.close()
	for deadline := time.Now().Add(drainLimit); time.Now().Before(deadline); {
		if _, err := p.cycle(); err != nil {
			return err
		}
		if waiting, _ := p.look(); p.space.full || p.batch.failures > 0 || (!waiting && p.taken == len(p.backlog)) {
			break
		}
	}
	dropped := p.setFull(true)
	for _, item := range append(p.backlog[p.taken:], p.take(nil)...) {
		if item.hasMessage() && item.Waiter == nil {
			dropped++
		}
	}
	p.Ledger.Dropped(event.GapFull, dropped)
	if p.batch.failures == 0 {
		_ = p.checkpoint() // it has logged why; the next start rebuilds from the log
	}
	if err := p.Ledger.Save(); err != nil {
		p.Logger.Warn("cannot save the cursors; some records will be sent again", "error", err)
	}
	return nil
}

// Replay sends an uplink's records again from an offset.
func (p *Pipeline) Replay(ctx context.Context, uplink string, from buffer.Offset) (result ledger.Replayed, err error) {
	plan, err := p.Ledger.PlanReplay(uplink, from)
	if err != nil {
		return result, err
	}
	done := make(chan struct{})
	request := func() {
		defer close(done)
		if p.batch.failures > 0 {
			err = errors.New("the buffer cannot be written at present; see `tidemark status`")
			return
		}
		result, err = plan.Commit()
	}
	select {
	case p.requests <- request:
		<-done
		return result, err
	case <-p.stopped:
		return result, ErrStopped
	case <-ctx.Done():
		return result, ctx.Err()
	}
}
