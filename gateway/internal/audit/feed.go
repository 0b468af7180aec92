package audit

import (
	"bytes"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

// Settings say what a Feed adds.
type Settings struct {
	Manifests bool
	Health    bool
	Thin      bool // the uplink may leave out a watermark when a later one waits too
	Lingers   bool // it sends in rounds, so nothing extra may cause one
	Logger    *slog.Logger
}

// Feed is an uplink's view of the log, with the records that travel outside it: manifests,
// health, and what a collector has asked for again. None of those waits behind a backlog.
type Feed struct {
	*store.Feed
	Settings

	mu        sync.Mutex
	ids       outside
	out       []handed       // polled and not answered for, oldest first
	rewound   []event.Record // manifests and health that were out at the last Rewind
	answering bool           // a request was taken, and the end of its answer has yet to leave
	resending bool
	refusals  refusals
	wake      context.CancelFunc // ends a Wait

	health   health
	position position
	answer   answer
}

// handed is some records in a row that were polled.
type handed struct {
	count      int
	source     source
	offsets    []event.Offset // of those from the log
	record     *event.Record  // a manifest of the position, or health
	unlisted   event.Offset   // where the manifest's stretch begins
	introduces bool
	whole      bool // it has the Origin, or goes with one that has
}

type source int

const (
	fromLog source = iota
	fromAnswer
	fromPosition
	fromHealth
)

// health is the newest, until the far end has it.
type health struct {
	fields  []byte
	pending bool // it is not out
	changed bool // so it is worth a message of its own
}

// NewFeed wraps an uplink's feed.
func NewFeed(log *store.Feed, settings Settings) *Feed {
	f := &Feed{Feed: log, Settings: settings, ids: newOutside(log.Gateway()), wake: func() {}}
	f.position.begin(f)
	return f
}

// SetHealth replaces the health that is yet to be sent. Unless it has changed, it waits for other records to go with.
func (f *Feed) SetHealth(fields []byte, changed bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.Health {
		f.health = health{fields, true, changed || f.health.changed}
		f.wake()
	}
}

// Resending reports whether the last Poll gave an answer to a request.
func (f *Feed) Resending() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.resending
}

// Answering reports whether a collector waits for what is polled, or for the next Addendum.
func (f *Feed) Answering() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.answering
}

// Poll implements uplink.Feed.
func (f *Feed) Poll(dst []event.Record) []event.Record {
	f.mu.Lock()
	defer f.mu.Unlock()
	had := len(dst)
	if !f.UrgentAhead() {
		dst = f.pollAnswer(dst)
	}
	if f.resending = len(dst) > had; f.resending {
		return dst
	}
	if f.dueAlone() {
		if dst = f.addendum(dst); len(dst) > had {
			return dst
		}
	}
	from := f.Place()
	dst = f.Feed.Poll(dst)
	var ahead []event.Record
	if m := f.introduction(from, dst[had:]); m != nil {
		ahead = f.appendOutside(nil, TypeManifest, m.Encode(), handed{source: fromPosition, introduces: true})
	}
	f.hand(handed{count: len(dst) - had, source: fromLog, offsets: f.notePolled(from, dst[had:])})
	return slices.Insert(dst, had, ahead...)
}

// dueAlone reports whether an addendum should go, with no other records to go with.
func (f *Feed) dueAlone() bool {
	if len(f.out) > 0 || f.refusals.suspect() && f.Behind() {
		return false
	}
	return f.health.pending && f.health.changed && f.sends(TypeHealth) || f.positionDue()
}

// Addendum appends what should go with the records that are about to be sent.
func (f *Feed) Addendum(dst []event.Record) []event.Record {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.refusals.suspect() {
		return dst
	}
	dst = f.addendum(dst)
	f.answering = f.answering && (f.answer.request != nil || f.answer.waiting != nil)
	return dst
}

func (f *Feed) addendum(dst []event.Record) []event.Record {
	dst = f.appendPosition(dst)
	if f.health.pending && f.sends(TypeHealth) {
		dst, f.health.pending = f.appendOutside(dst, TypeHealth, f.health.fields, handed{source: fromHealth}), false
	}
	return dst
}

// appendOutside gives a record the id that it had before a Rewind, by which the uplink knows one that keeps failing.
func (f *Feed) appendOutside(dst []event.Record, t event.Type, fields []byte, h handed) []event.Record {
	if i := slices.IndexFunc(f.rewound, func(r event.Record) bool { return bytes.Equal(r.Unknown, fields) }); i >= 0 {
		h.record, f.rewound = new(f.rewound[i]), slices.Delete(f.rewound, i, i+1)
	} else {
		h.record = new(f.ids.record(t, fields))
	}
	h.count = 1
	f.hand(h)
	return append(dst, *h.record)
}

func (f *Feed) hand(h handed) {
	if h.count > 0 {
		f.out = append(f.out, h)
	}
}

// Wait implements uplink.Feed.
func (f *Feed) Wait(ctx context.Context) error {
	f.mu.Lock()
	ready := f.dueAlone() || f.answer.hasMore() && !f.UrgentAhead()
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	if f.wake = cancel; f.position.tail.due.After(time.Now()) {
		defer time.AfterFunc(time.Until(f.position.tail.due), cancel).Stop()
	}
	f.mu.Unlock()
	if !ready {
		_ = f.Feed.Wait(waiting) // it fails only with its context
	}
	return ctx.Err()
}

// Confirm implements uplink.Feed.
func (f *Feed) Confirm(n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for n > 0 && len(f.out) > 0 {
		h := f.take(n)
		if n -= h.count; h.source == fromLog {
			f.Feed.Confirm(h.count)
			f.logPassed()
		} else if h.record != nil {
			f.refusals.passed(h.record.Type)
		}
	}
}

// take removes the oldest records that are out, as many as are of one source and at most n.
func (f *Feed) take(n int) handed {
	front := &f.out[0]
	h := *front
	h.count = min(n, h.count)
	if front.count -= h.count; front.count == 0 {
		f.out[0], f.out = handed{}, f.out[1:]
	} else if front.offsets != nil {
		front.offsets = front.offsets[h.count:]
	}
	switch h.source {
	case fromAnswer:
		f.answer.done(h.count)
	case fromPosition:
		f.saveUnlisted()
	case fromHealth:
		f.health.changed = f.health.changed && f.health.pending
	}
	if len(f.out) == 0 {
		f.out, f.rewound = nil, nil
		if f.dueAlone() {
			f.wake()
		}
	}
	return h
}

// Refuse implements uplink.Feed.
func (f *Feed) Refuse(ctx context.Context, reason string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.out) == 0 {
		return f.Feed.Refuse(ctx, reason) // which says that none is out
	}
	switch h := f.out[0]; h.source {
	case fromLog:
		if err := f.Feed.Refuse(ctx, reason); err != nil {
			return err
		}
		if f.Manifests {
			f.doubt(h.offsets[0]) // the next manifest leaves it out
		}
	case fromAnswer:
		if r := f.answer.queue[0]; r.Type != TypeManifest {
			f.say(Manifest{State: Gone, From: r.ID.Offset, Offsets: 1, Stream: r.ID.Stream})
		} else {
			f.stopSending(TypeManifest, reason)
		}
	default:
		f.stopSending(h.record.Type, reason)
	}
	f.take(1)
	return nil
}

// Rewind implements uplink.Feed.
func (f *Feed) Rewind() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.Feed.Rewind()
	if len(f.out) > 0 {
		f.rewound = nil
		f.refusals.failed(f.out[0].record)
	}
	for _, h := range f.out {
		if h.record != nil {
			f.rewound = append(f.rewound, *h.record)
		}
		f.health.pending = f.health.pending || h.source == fromHealth
	}
	f.rewindPosition()
	f.out, f.answer.polled = nil, 0
}
