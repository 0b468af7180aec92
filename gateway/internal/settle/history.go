package settle

import (
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

// History is a read-only view of what has been settled.
type History interface {
	// EntryAt returns nil if the entry is not kept. It lasts until the next call.
	EntryAt(event.Offset) *store.Entry
	// Date is the best that is known now about an arrival.
	Date(clock.Stamp) clock.Date
}

// past is a reading of the log, with its times as the last correction left them.
type past struct {
	*sensor.Reading
	entry     *store.Entry
	id        event.ID
	corrected time.Time
	arrival   clock.Date
}

// link makes the entry at an offset the device's latest, and returns how far back the one before it is.
func (d *device) link(offset event.Offset) (previous event.Offset) {
	if d.last != 0 && d.last < offset {
		previous = offset - d.last
	}
	d.last, d.dirty = offset, true
	return previous
}

// stepEntries is how many entries one step of slow work reads. Among many devices, each
// costs a block of the log, and acks wait meanwhile.
const stepEntries = 128

// walk goes through a device's readings, from the newest back. It follows the links
// from entry to entry, so it reads none of another device. The zero value has ended.
type walk struct {
	device   string
	at, from event.Offset
	later    amendments
}

func (d *device) walkBack(from event.Offset) walk {
	return walk{device: d.name, at: d.last, from: from, later: amendments{byID: map[event.ID]amendment{}}}
}

// step visits some more readings, and reports whether any are left. The walk ends when visit returns false.
func (w *walk) step(history History, visit func(*past) bool) (more bool) {
	for range stepEntries {
		if w.at < max(w.from, 1) {
			return false
		}
		if previous := w.visitEntry(history, visit); previous == 0 || previous >= w.at {
			w.at = 0
		} else {
			w.at -= previous
		}
	}
	return true
}

func (w *walk) visitEntry(history History, visit func(*past) bool) (previous event.Offset) {
	w.later.load(history, w.at)
	e := history.EntryAt(w.at)
	switch {
	case e == nil || e.Copy != nil:
		return 0
	case e.Correction != nil && e.Correction.Device == w.device:
		w.later.note(e)
		return e.Correction.Previous
	}
	for i := len(e.Readings) - 1; i >= 0; i-- {
		if r := &e.Readings[i]; r.Device == w.device {
			if previous = r.Previous; !visit(w.later.apply(e, i)) {
				return 0
			}
		}
	}
	return previous
}

// amendments are the corrections that a walk back has passed. Each is read only
// when the walk reaches its readings, so that few are in memory at once.
type amendments struct {
	unread  []unread
	highest event.Offset // of the readings in those
	byID    map[event.ID]amendment
	past    past
}

type unread struct{ at, highest event.Offset }

type amendment struct {
	event.CorrectedReading
	at event.Offset
}

func (a *amendments) note(e *store.Entry) {
	u := unread{at: e.Offset}
	for _, r := range e.Correction.Readings {
		u.highest = max(u.highest, r.ID.Offset)
	}
	a.unread, a.highest = append(a.unread, u), max(a.highest, u.highest)
}

func (a *amendments) load(history History, reached event.Offset) {
	if reached > a.highest {
		return
	}
	a.highest = 0
	a.unread = slices.DeleteFunc(a.unread, func(u unread) bool {
		if u.highest < reached {
			a.highest = max(a.highest, u.highest)
			return false
		}
		if e := history.EntryAt(u.at); e != nil && e.Correction != nil {
			for _, r := range e.Correction.Readings {
				if a.byID[r.ID].at < u.at {
					a.byID[r.ID] = amendment{r, u.at}
				}
			}
		}
		return true
	})
}

func (a *amendments) apply(e *store.Entry, index int) *past {
	p := &a.past
	*p = past{Reading: &e.Readings[index], entry: e, id: e.IDOf(index), corrected: e.Readings[index].Corrected, arrival: arrivalOf(e)}
	if found, ok := a.byID[p.id]; ok {
		delete(a.byID, p.id)
		if p.corrected = found.CorrectedTime; found.Clock != "" {
			p.arrival = clock.Date{Time: found.IngestTime, Quality: clock.Quality(found.Clock)}
		}
	}
	return p
}

func arrivalOf(e *store.Entry) clock.Date {
	return clock.Date{Time: e.At, Quality: clock.Quality(e.Clock), Error: e.ClockError}
}
