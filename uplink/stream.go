package uplink

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/uplink/internal/link"
)

const (
	stepsPerTurn = 4096
	trimEvery    = 10 * time.Second
	stopWait     = 400 * time.Millisecond // for the last acknowledgements, which spare repeats
)

// stream keeps a connection full until something fails.
type stream struct {
	*delivery
	ready    link.Message   // encoded ahead, and waiting for room
	readyFor int            // records in it; zero if there is none
	held     []event.Record // those records, for its flight
	lastSize int
	idling   idling
	trimAt   time.Time
	starved  bool // the feed had no more
}

// stream returns the failure that ended it, with the session's flights as they were.
func (d *delivery) stream(ctx context.Context) error {
	s := &stream{delivery: d}
	defer func() { d.knownGood.candidates = nil }()
	watcher := watchFeed(ctx, d.feed)
	defer watcher.stop()
	defer d.watchPrimary(ctx)()
	for {
		if err := s.confirm(ctx); err != nil {
			return err
		}
		if d.fallback.over.Load() && len(d.session.flights) == 0 {
			return errPrimaryBack
		}
		until, err := s.fill()
		if err != nil {
			return err
		}
		lookAgain, err := s.checkIdle(until)
		if err != nil {
			return err
		}
		if s.starved {
			watcher.ask()
		}
		answered, err := d.session.wait(ctx, earliest(earliest(until, lookAgain), s.trim()), watcher.answers)
		if ctx.Err() != nil {
			s.finish()
			return ctx.Err()
		}
		if err != nil {
			return fmt.Errorf("read the buffer: %w", err)
		}
		if answered {
			watcher.asked, s.starved = false, false
		}
	}
}

// confirm passes on to the feed what the far end has accepted.
func (s *stream) confirm(ctx context.Context) error {
	now := time.Now()
	accepted, err := s.session.collect(now)
	if len(accepted) == 0 {
		return err
	}
	records, confirmed := 0, 0
	for i, f := range accepted {
		if f.refusal != nil {
			s.feed.Confirm(records - confirmed)
			if err := s.feed.Refuse(ctx, f.refusal.Text); err != nil {
				return fmt.Errorf("set a refused record aside: %w", err)
			}
			s.knownGood.refused(i)
			confirmed = records + 1
		}
		records += f.records + f.skipped
		s.bisection.accepted(f.records)
		took := now.Sub(f.sent)
		s.window.learn(f.load, took)
		if f.size >= largeMessage && took < s.cfg.Timeout/2 {
			s.patience, s.session.patience = 0, 0
		}
	}
	s.feed.Confirm(records - confirmed)
	s.knownGood.accepted(len(accepted))
	s.accepted(records, now)
	return err
}

// fill sends what it may, and returns when to try again if time is what it lacks.
func (s *stream) fill() (until time.Time, err error) {
	defer s.session.conn.Flush()
	if s.fallback.over.Load() {
		return time.Time{}, nil
	}
	for range stepsPerTurn {
		if s.readyFor == 0 {
			if until, err := s.prepare(); s.readyFor == 0 {
				return until, err
			}
		}
		switch {
		case len(s.ready.Data) == 0:
			s.skip(s.readyFor)
		case !s.hasRoom(len(s.ready.Data)):
			return time.Time{}, nil
		case s.rateLimited():
			return s.rate.next, nil
		default:
			s.send(s.ready, s.readyFor)
			s.session.flights[len(s.session.flights)-1].held = s.held
			s.lastSize = len(s.ready.Data)
			if s.traits.MaxRecords > 1 {
				s.session.conn.Flush() // it can travel while the next is encoded
			}
		}
		s.ready, s.readyFor, s.held = link.Message{}, 0, nil
	}
	return time.Now(), nil
}

func (s *stream) rateLimited() bool { return !s.rate.next.IsZero() && time.Now().Before(s.rate.next) }

// prepare encodes the next message, unless it is better to wait.
func (s *stream) prepare() (until time.Time, err error) {
	idle := len(s.session.flights) == 0
	if !idle && (s.alone || s.session.records >= s.bisection.inFlight()) {
		return time.Time{}, nil
	}
	within := s.bounds()
	full := s.gather(within)
	if s.starved = !full; len(s.batcher.waiting()) == 0 {
		if idle {
			s.health.working()
		}
		return time.Time{}, nil
	}
	if until := s.lingerEnd(full, s.session.bytes); !until.IsZero() {
		return until, nil
	}
	if s.rateLimited() {
		return s.rate.next, nil // the batch may yet grow
	}
	// Encode ahead only what would come out no larger later.
	if !s.hasRoom(0) && (!full || s.window.bytes < 2*s.lastSize) {
		return time.Time{}, nil
	}
	s.batcher.takeAddendum()
	m, n, err := s.batcher.pack(s.linger.within(within))
	if err != nil {
		if idle {
			return time.Time{}, err
		}
		return time.Time{}, nil // its turn comes when all before it are through
	}
	if len(m.Data) > 0 {
		s.knownGood.sending(s.batcher.waiting()[:n], len(s.session.flights))
		s.plan.sending(s.batcher.waiting()[:n])
		s.linger.sending(s.batcher.waiting()[:n])
	}
	if s.ready, s.readyFor = m, n; s.traits.PartialWrites {
		s.held = slices.Clone(s.batcher.waiting()[:n])
	}
	if s.batcher.drop(n); len(s.batcher.waiting()) == 0 {
		s.linger.until = time.Time{}
	}
	return time.Time{}, nil
}

func (s *stream) bounds() bounds {
	b := s.limits()
	b.records = min(b.records, max(s.bisection.inFlight()-s.session.records, 1))
	if s.alone {
		b.records = 1
	}
	return b
}

// limits are what the link and the settings allow in one message.
func (d *delivery) limits() bounds {
	b := bounds{records: d.traits.MaxRecords, target: d.window.bytes, limit: d.batcher.maxSize}
	if b.records == 1 {
		return b
	}
	if d.traits.MaxInFlight > 1 {
		b.target /= 2
	}
	if d.traits.RatePerRecord {
		b.records = min(b.records, worth(d.rate.messagesPerSecond, 0.1, 1))
	}
	// Under a byte rate a message takes a quarter of a second, or up to a whole
	// one where that would be too little to compress.
	rate := d.rate.bytesPerSecond
	atRate := max(worth(rate, 0.25, 1), min(worth(rate, 1, 1), largeMessage))
	b.limit = min(b.limit, atRate, d.guess.limit(time.Now()))
	b.target = min(b.target, b.limit-b.limit/16)
	return b
}

// hasRoom reports whether size more bytes may be in flight. Under a rate limit
// that is a second's worth at most, since services that limit one limit the other.
func (s *stream) hasRoom(size int) bool {
	inFlight := len(s.session.flights)
	return inFlight == 0 ||
		inFlight < min(s.traits.MaxInFlight, worth(s.rate.messagesPerSecond, 1, 16)) &&
			s.session.records < maxRecordsInFlight &&
			s.session.bytes+size <= min(s.window.bytes, worth(s.rate.bytesPerSecond, 1, 32<<10))
}

// skip confirms, in their turn, n records that the format has no place for.
func (s *stream) skip(n int) {
	if flights := s.session.flights; len(flights) > 0 {
		flights[len(flights)-1].skipped += n
		return
	}
	s.feed.Confirm(n)
	s.bisection.advanced(n)
}

// trim frees what a past backlog needed, and returns when to look again.
func (s *stream) trim() time.Time {
	if s.batcher.encoder == nil && cap(s.batcher.polled) == 0 {
		s.trimAt = time.Time{}
	} else if now := time.Now(); !now.Before(s.trimAt) {
		if !s.trimAt.IsZero() {
			s.batcher.trim()
		}
		s.trimAt = now.Add(trimEvery)
	}
	return s.trimAt
}

// finish gives what is in flight a moment to be accepted.
func (s *stream) finish() {
	ctx, cancel := context.WithTimeout(context.Background(), stopWait)
	defer cancel()
	for s.confirm(ctx) == nil && len(s.session.flights) > 0 && ctx.Err() == nil {
		_, _ = s.session.wait(ctx, time.Time{}, nil)
	}
}
