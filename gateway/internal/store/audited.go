package store

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strings"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

const (
	auditIDLength = 8
	maxStretches  = 8 // of each kind; the oldest two are then joined
)

// Stretch is the offsets in [From, Before).
type Stretch struct {
	From, Before event.Offset
	Readings     uint64 // if it was carried
}

// Audit is what is saved with an uplink's cursor, so that a collector can check what it has received.
type Audit struct {
	ID       string       // random; empty unless the route is audited
	Since    event.Offset // where the cursor was when the audit began
	Unlisted event.Offset // a manifest is owed from here on; zero if none is
	Carried  []Stretch    // taken away on a stick, and not known to have arrived
	Skipped  []Stretch    // passed without being sent, so carried or announced in a gap
	Refused  Stretch      // from the first record that was set aside to the last
}

// beginAudit fits the saved audit to the route.
func (r *reader) beginAudit() {
	switch {
	case !r.Audited:
		r.audit = Audit{Carried: r.audit.Carried}
	case r.audit.ID == "":
		r.audit.ID, r.audit.Since = strings.ToLower(rand.Text()[:auditIDLength]), event.Offset(r.cursor.Offset)
	}
}

// markCarried notes a stretch that the cursor has just been moved past. The store's lock guards it.
func (r *reader) markCarried(from, before buffer.Offset, readings uint64) {
	r.audit.Carried = appendStretch(r.audit.Carried, Stretch{event.Offset(from), event.Offset(before), readings})
}

// markMoved notes that the cursor goes to an offset without sending what is between.
func (r *reader) markMoved(from, to buffer.Offset) {
	a := &r.audit
	if to <= from { // a replay sends them after all
		a.Carried, a.Skipped = stretchesBefore(a.Carried, event.Offset(to)), stretchesBefore(a.Skipped, event.Offset(to))
	} else if r.Audited {
		a.Skipped = appendStretch(a.Skipped, Stretch{From: event.Offset(from), Before: event.Offset(to)})
	}
}

func (r *reader) markRefused(offset event.Offset) {
	if refused := &r.audit.Refused; r.Audited {
		refused.From, refused.Before = min(cmp.Or(refused.From, offset), offset), max(refused.Before, offset+1)
	}
}

// appendStretch leaves the old list as it is, since copies of an Audit share it.
func appendStretch(list []Stretch, next Stretch) []Stretch {
	list = append(slices.Clone(list), next)
	join := func(i int) {
		list[i].Before, list[i].Readings = max(list[i].Before, list[i+1].Before), list[i].Readings+list[i+1].Readings
		list = slices.Delete(list, i+1, i+2)
	}
	if last := len(list) - 2; last >= 0 && list[last].Before >= next.From {
		join(last)
	} else if len(list) > maxStretches {
		join(0)
	}
	return list
}

func stretchesBefore(list []Stretch, offset event.Offset) (kept []Stretch) {
	for _, s := range list {
		if s.From < offset {
			s.Before = min(s.Before, offset)
			kept = append(kept, s)
		}
	}
	return kept
}

// wanted lowers an offset to the oldest history that a collector may yet need. That does not expire.
func (s *Store) wanted(before buffer.Offset) buffer.Offset {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.readers {
		if r.audit.Unlisted > 0 {
			before = min(before, buffer.Offset(r.audit.Unlisted))
		}
		if len(r.audit.Carried) > 0 {
			before = min(before, buffer.Offset(r.audit.Carried[0].From))
		}
	}
	return before
}

// Audit returns the uplink's as it stands.
func (f *Feed) Audit() Audit {
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	return f.reader.audit
}

// SetUnlisted changes that field of the Audit. It is saved when the cursor next is.
func (f *Feed) SetUnlisted(from event.Offset) {
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	f.reader.audit.Unlisted = from
}

// Arrived lets the carried stretches within these offsets expire.
func (f *Feed) Arrived(from, before event.Offset) {
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	a := &f.reader.audit
	kept := slices.DeleteFunc(slices.Clone(a.Carried), func(s Stretch) bool { return from <= s.From && s.Before <= before })
	a.Carried, f.store.dirty = kept, f.store.dirty || len(kept) < len(a.Carried)
}

func (a *Audit) write(w *varint.Writer) {
	w.Text(a.ID)
	for _, offset := range [...]event.Offset{a.Since, a.Unlisted, a.Refused.From, a.Refused.Before} {
		w.Uint(uint64(offset))
	}
	for _, list := range [...][]Stretch{a.Carried, a.Skipped} {
		w.Uint(uint64(len(list)))
		for _, s := range list {
			w.Uint(uint64(s.From))
			w.Uint(uint64(s.Before))
			w.Uint(s.Readings)
		}
	}
}

func readAudit(r *varint.Reader) Audit {
	a := Audit{ID: r.Text(), Since: event.Offset(r.Uint()), Unlisted: event.Offset(r.Uint())}
	a.Refused = Stretch{From: event.Offset(r.Uint()), Before: event.Offset(r.Uint())}
	for _, list := range [...]*[]Stretch{&a.Carried, &a.Skipped} {
		for range r.Count() {
			*list = append(*list, Stretch{event.Offset(r.Uint()), event.Offset(r.Uint()), r.Uint()})
		}
	}
	return a
}
