package audit

import (
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
	"github.com/tidemark-iot/tidemark/internal/throttle"
)

const (
	maxQueued      = 2048 // records of answers, until they are confirmed
	maxQueuedBytes = 4 << 20
	knownRequests  = 64
)

// answer is the work that a collector has asked for.
type answer struct {
	queue  []event.Record // made, and not yet confirmed. They keep their ids through a Rewind
	polled int
	queued int // bytes of readings

	request  *Request // what is left of the one in hand
	resent   int      // for that one
	surveyed int
	at       store.Place            // in its first range to resend; zero before that has begun
	refused  map[event.Offset][]int // in that range
	first    Range                  // as it came, until all of its answer is confirmed
	waiting  *Request               // the newest that came meanwhile

	known     []Serial
	allowance allowance
	ignored   throttle.Counter
}

func (a *answer) hasMore() bool {
	return a.polled < len(a.queue) || len(a.queue) < maxQueued && a.queued < maxQueuedBytes && (a.request != nil || a.waiting != nil)
}

func (a *answer) done(n int) {
	a.queued -= sizeOf(a.queue[:n])
	clear(a.queue[:n])
	if a.queue, a.polled = a.queue[n:], a.polled-n; len(a.queue) == 0 {
		a.queue = nil
	}
}

func firstRange(r *Request) Range { return append(slices.Concat(r.Resend, r.List), Range{})[0] }

// Take takes a request, if it is for this uplink. It ignores one that it has had, and any beyond the allowance.
func (f *Feed) Take(r Request) (taken bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	a := &f.answer
	if !f.Manifests || r.Audit != ID(f.Audit().ID) || slices.Contains(a.known, r.Serial) {
		return false
	}
	a.known = append(a.known[max(0, len(a.known)-knownRequests+1):], r.Serial)
	for _, g := range r.Have {
		f.Arrived(g.From, g.Before)
	}
	// The collector asks again when an answer is slow to come.
	if busy := a.request != nil || len(a.queue) > 0; busy && firstRange(&r) == a.first {
		return false
	}
	if !a.allowance.admits(f.Size, time.Now()) {
		if n, worthLogging := a.ignored.Add(); worthLogging {
			f.Logger.Warn("a collector has asked for more than a day's allowance, and has to wait; see `tidemark audit` there",
				"uplink", f.Route().Name, "so_far", n)
		}
		return false
	}
	a.waiting, f.answering = &r, true
	f.wake()
	return true
}

// say queues a manifest that does not depend on the uplink's position.
func (f *Feed) say(m Manifest) {
	if f.sends(TypeManifest) {
		m.Audit = ID(f.Audit().ID)
		f.answer.queue = append(f.answer.queue, f.ids.record(TypeManifest, m.Encode()))
		f.wake()
	}
}

func (f *Feed) pollAnswer(dst []event.Record) []event.Record {
	a := &f.answer
	for a.polled == len(a.queue) && a.hasMore() {
		f.work()
	}
	more := a.queue[a.polled:]
	a.polled = len(a.queue)
	f.hand(handed{count: len(more), source: fromAnswer})
	return append(dst, more...)
}

// work does a step of the request in hand. After a failure to read, the collector asks again.
func (f *Feed) work() {
	a := &f.answer
	if a.request == nil {
		a.request, a.waiting = a.waiting, nil
		a.first, a.resent, a.surveyed, a.at = firstRange(a.request), 0, 0, store.Place{}
	}
	switch r := a.request; {
	case len(r.Resend) > 0 && a.resent < MaxResend && a.surveyed < maxSurveyed && a.allowance.left():
		if f.resend(&r.Resend[0]) {
			r.Resend, a.at = r.Resend[1:], store.Place{}
		}
	case len(r.List) > 0:
		l := lister{log: f.Feed, audit: f.Audit(), state: Listed, thin: f.Thin, asked: true}
		for _, g := range r.List {
			_ = l.list(g.From, min(g.Before, f.Place().Offset), maxSurveyed)
		}
		f.sayAll(l.manifests, l.surveyed)
		r.List = nil
	default:
		f.position.wanted, f.position.answers, a.request = true, r.Serial, nil
	}
}

func (f *Feed) sayAll(manifests []Manifest, surveyed int) {
	for _, m := range manifests {
		f.say(m)
	}
	f.answer.allowance.listed(len(manifests), surveyed)
}

// resend queues the next records of a range, and reports whether that was all.
func (f *Feed) resend(g *Range) (done bool) {
	a := &f.answer
	if a.at == (store.Place{}) {
		a.at = store.Place{Offset: g.From, Index: g.Index}
		g.Before, a.refused = f.sayGone(*g)
	}
	from := a.at
	records, next, err := f.Recall(nil, from, g.Before)
	records = slices.DeleteFunc(records, func(r event.Record) bool {
		narrowed := g.Count > 0 && (r.ID.Index < g.Index || r.ID.Index >= g.Index+g.Count)
		return narrowed || r.ID.Stream != g.Stream || r.ID.Offset < from.Offset || r.Gateway != f.ids.gateway ||
			slices.Contains(a.refused[r.ID.Offset], r.ID.Index) || !a.allowance.take(&r)
	})
	if g.Count > 0 && next.Index >= g.Index+g.Count {
		next = store.Place{Offset: next.Offset + 1}
	}
	a.queue, a.at = append(a.queue, records...), next
	a.resent, a.queued = a.resent+len(records), a.queued+sizeOf(records)
	f.noteSent(len(records))
	return err != nil || next == from || next.Offset >= g.Before
}

// sayGone tells the collector which offsets of a range no longer have its records, and returns how far it has looked.
func (f *Feed) sayGone(g Range) (before event.Offset, refused map[event.Offset][]int) {
	var gone []Manifest
	refused = map[event.Offset][]int{}
	surveyed := 0
	before = g.From
	_ = f.Survey(g.From, g.Before, func(s store.Share) bool {
		if len(s.Refused) > 0 {
			gone, refused[s.From] = append(gone, refusedManifests(f.Audit(), s)...), s.Refused
		} else if s.Records == 0 || s.Stream != g.Stream || s.Gateway != f.ids.gateway {
			if n := len(gone); n == 0 || gone[n-1].State != Gone || gone[n-1].Before() != s.From {
				gone = append(gone, Manifest{State: Gone, From: s.From, Stream: g.Stream})
			}
			gone[len(gone)-1].Offsets += uint64(s.Before - s.From)
		}
		before, surveyed = s.Before, surveyed+1
		return f.answer.surveyed+surveyed < maxSurveyed && len(gone) < maxRuns
	})
	if end := f.Bounds().Before; g.Before > end && max(before, g.From) >= end { // the card was restored from a copy
		from := max(end, g.From)
		gone = append(gone, Manifest{State: Gone, From: from, Offsets: uint64(min(g.Before, maxOffset) - min(from, maxOffset)), Stream: g.Stream})
	}
	f.answer.surveyed += surveyed
	f.sayAll(gone, surveyed)
	return before, refused
}
