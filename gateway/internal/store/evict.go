package store

import (
	"time"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

// evict moves every cursor up to an offset, and owes gaps for what they pass. It
// does nothing, and returns false, if a required uplink still needs a record there.
func (s *Store) evict(before buffer.Offset) bool {
	const failure = "cannot read the buffer to evict from it; trying again"
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.readers { // first, since a no costs a walk and is not remembered
		if r.neededAt == r.cursor.Offset && r.neededBefore == before {
			return false
		}
	}
	for _, r := range s.readers {
		if needs, err := s.needs(r, before); !s.checkRead(err, failure) || needs {
			return false
		}
	}
	for _, r := range s.readers {
		if r.cursor.Offset < before && !s.checkRead(s.evictFrom(r, before), failure) {
			return false
		}
	}
	return true
}

// needs looks at the log, because an uplink that is down does not move its cursor
// even over records that are not for it.
func (s *Store) needs(r *reader, before buffer.Offset) (needs bool, err error) {
	if r.Evictable || r.cursor.Offset >= before {
		return false, nil
	}
	_, err = s.walk(r.cursor, func(st step) bool {
		needs = st.At.Offset < before && st.Entry != nil && r.takes(st.Entry)
		return st.At.Offset < before && !needs
	})
	if needs {
		r.neededAt, r.neededBefore = r.cursor.Offset, before
	}
	return needs, err
}

// evictingBefore is the offset before which a backlog is the next to go, or zero while
// there is more room than an eviction leaves.
func (s *Store) evictingBefore(u buffer.Usage) buffer.Offset {
	const largestFile = 64 << 20
	left := u.Reserve
	if u.DiskBound { // the reserve is then less than a file
		left = max(left, min(u.Segments/3, largestFile))
	}
	if before, found := s.buf.NextTrim(); found && u.Room < left {
		return before
	}
	return 0
}

// evicting goes only by what is stored, so it is right straight after a start.
func (r *reader) evicting(before buffer.Offset) bool {
	return r.Evictable && r.Evicted+r.missed > 0 && r.Pending() > 0 && r.cursor.Offset < before
}

// eviction is what a slot costs, should the far end not confirm it.
type eviction struct {
	gap       event.Gap
	perRecord bool // else the slot is a gap, which passes its count on
}

// loss is the gap for some records of an evicted slot.
func (sl *slot) loss(records int) event.Gap {
	gap := sl.evicted.gap
	if sl.evicted.perRecord {
		gap.Count = uint64(records)
	}
	return gap
}

// atRisk is what was evicted while it was out, and has had no answer.
func (r *reader) atRisk() (gaps []event.Gap, readings uint64) {
	for i := 0; i < len(r.out) && r.out[i].void; i++ {
		if sl := &r.out[i]; sl.evicted != nil {
			if gaps = mergeGap(gaps, sl.loss(sl.left)); sl.reading {
				readings += uint64(sl.left)
			}
		}
	}
	return gaps, readings
}

// evictionOf returns nil for an entry whose loss is no news.
func (r *reader) evictionOf(e *Entry) *eviction {
	switch {
	case e == nil || !r.takes(e):
	case e.Type == event.TypeGap:
		carried := *e.Gap
		carried.Uplink = r.Name
		return &eviction{gap: carried}
	case e.Type != event.TypeWatermark && e.Type != event.TypeClock:
		return &eviction{event.Gap{Reason: event.GapEvicted, Uplink: r.Name, FirstOffset: e.Offset, LastOffset: e.Offset}, true}
	}
	return nil
}

// evictFrom owes gaps for the records that are not out. Those that are may yet arrive.
func (s *Store) evictFrom(r *reader, before buffer.Offset) error {
	var gaps []event.Gap
	var readings, records uint64
	var damaged []step
	inFlight, next := map[int]*eviction{}, 0
	to, err := s.walk(r.cursor, func(st step) bool {
		if st.At.Offset >= before {
			return false
		}
		if st.Lost {
			damaged = append(damaged, st)
		}
		lost := slot{evicted: r.evictionOf(st.Entry), left: 1}
		if lost.evicted == nil {
			return true
		}
		if lost.reading = st.Entry.Type == event.TypeReading; lost.reading {
			lost.left = int(r.readingsIn(st))
		}
		records += uint64(lost.left)
		for ; next < len(r.out) && (r.out[next].void || r.out[next].at.Offset <= st.At.Offset); next++ {
			if sl := &r.out[next]; !sl.void && sl.at.Offset == st.At.Offset && sl.left > 0 {
				inFlight[next], lost.left = lost.evicted, lost.left-sl.left
			}
		}
		if lost.left > 0 {
			gaps, readings = mergeGap(gaps, lost.loss(lost.left)), readings+varint.Bit(lost.reading, uint64(lost.left))
		}
		return true
	})
	if err != nil {
		return err
	}
	for _, st := range damaged {
		s.passDamage(r, st.At, st.Next)
	}
	for _, gap := range gaps {
		s.owe(gap)
	}
	for i, evicted := range inFlight {
		r.out[i].evicted = evicted
	}
	if records > 0 && r.evictionLogs.Allow(time.Now()) {
		s.log.Warn("the buffer is full; evicting the oldest records", "uplink", r.Name, "count", records, "earlier", r.Evicted)
	}
	r.Evicted, s.dirty = r.Evicted+readings, true
	r.jump(to)
	s.advance(r)
	return nil
}
