package auditor

import (
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/audit"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

const (
	maxUplinks = 8   // of a site
	maxHeld    = 128 // watermarks of a site; a later one then stands for the oldest
	lossMemory = 7 * 24 * time.Hour
)

// site is the audit of one gateway. Its exported fields are stored.
type site struct {
	*Auditor `cbor:"-"`
	gateway  string
	batches  bool // its messages hold many records each
	contact  time.Time
	doubted  time.Time // when something last suggested that records are missing, with no sign of which
	dirty    bool

	Uplinks       []*uplink
	Held          []watermark // in the order of their offsets
	Owed          []event.Gap
	CompleteUntil time.Time
	Passed        *watermark // one that has gone on, and that some uplink has yet to reach
	LastWatermark time.Time  // when it came
	Linger        time.Duration
	Lost          uint64
	Sure          time.Time // when it last answered, or sent a record that would have shown a loss
	LostAt        time.Time
	ByBroker      bool // its last record came that way
}

// watermark is one that is held back.
type watermark struct {
	event.Watermark
	Stream string
	Offset event.Offset
	Since  time.Time
	Free   bool // it is from a card that is gone, so nothing is left to wait for
}

func (s *site) known() Known { return s.Known(s.gateway) }

// uplink finds the audit that a manifest is of, or begins it.
func (s *site) uplink(m *audit.Manifest) *uplink {
	if i := slices.IndexFunc(s.Uplinks, func(u *uplink) bool { return u.ID == m.Audit }); i >= 0 {
		return s.Uplinks[i]
	}
	if len(s.Uplinks) == maxUplinks {
		slices.SortFunc(s.Uplinks, func(a, b *uplink) int { return b.Heard.Compare(a.Heard) })
		last := s.Uplinks[maxUplinks-1]
		s.giveUp(last)
		s.lose(last, last.Holes)
		s.Uplinks = s.Uplinks[:maxUplinks-1]
	}
	u := &uplink{ID: m.Audit, Start: m.From, Next: m.From}
	s.Uplinks = append(s.Uplinks, u)
	return u
}

// provedBefore reports whether nothing is known to be missing before an offset, and some uplink is checked up to there.
func (s *site) provedBefore(offset event.Offset) bool {
	audited, proved := false, false
	for _, u := range s.Uplinks {
		if len(u.Holes) > 0 && u.Holes[0].From < offset {
			return false
		}
		if !u.Dormant {
			audited, proved = true, proved || u.Name != "" && u.Next >= offset
		}
	}
	return proved || !audited
}

// passes reports whether a watermark may go on now. The records of two gateways with one id cannot be checked.
func (s *site) passes(offset event.Offset) bool { return s.provedBefore(offset) || s.known().SharedID }

func (s *site) hold(e *store.Entry) {
	if len(s.Held) >= maxHeld {
		i := max(0, slices.IndexFunc(s.Held, func(w watermark) bool { return !w.Reset }))
		s.Held = slices.Delete(s.Held, i, i+1)
	}
	i := len(s.Held)
	for i > 0 && !s.Held[i-1].Free && s.Held[i-1].Offset > e.Copy.Offset {
		i--
	}
	s.Held = slices.Insert(s.Held, i, watermarkOf(e))
}

func watermarkOf(e *store.Entry) watermark {
	return watermark{Watermark: *e.Watermark, Stream: e.Stream, Offset: e.Copy.Offset, Since: e.Copy.Processed}
}

// free lets the held watermarks go, in the order of their times, as their offsets no longer compare.
func (s *site) free() {
	for i := range s.Held {
		s.Held[i].Free = true
	}
	slices.SortStableFunc(s.Held, func(a, b watermark) int { return a.Time.Compare(b.Time) })
	s.Passed = nil
}

// noteComplete takes a watermark that has gone on as proof, once each uplink has got as far. A fast lane is ahead of the rest.
func (s *site) noteComplete(w watermark) (complete bool) {
	if !w.Free && slices.ContainsFunc(s.Uplinks, func(u *uplink) bool { return !u.Dormant && u.Next < w.Offset }) {
		return false
	}
	if w.Reset || w.Time.After(s.CompleteUntil) {
		s.CompleteUntil = w.Time
	}
	s.Passed = nil
	return true
}

// passed notes a watermark that has gone on, and reports whether it had been held.
func (s *site) passed(e *store.Entry) (held bool) {
	before, w := len(s.Held), watermarkOf(e)
	w.Free = before > 0 && s.Held[0].Free
	s.Held = slices.DeleteFunc(s.Held, func(w watermark) bool { return w.Offset == e.Copy.Offset && w.Stream == e.Stream })
	if !s.noteComplete(w) && s.Passed == nil {
		s.Passed = new(w)
	}
	return len(s.Held) < before
}

// announced notes a gap of the collector's own that is in the log.
func (s *site) announced(e *store.Entry) {
	if len(s.Owed) == 0 {
		return // it is from a collector before this one
	}
	if s.Owed = s.Owed[1:]; e.At.Sub(s.LostAt) > lossMemory {
		s.Lost = 0
	}
	s.Lost, s.LostAt = s.Lost+e.Gap.Count, e.At
}
