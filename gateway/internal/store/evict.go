package store

import (
	"time"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/event"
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

func (s *Store) evictFrom(r *reader, before buffer.Offset) error {
	gap := event.Gap{Reason: event.GapEvicted, Uplink: r.Name}
	var readings uint64
	var carried []event.Gap
	var damaged []step
	to, err := s.walk(r.cursor, func(st step) bool {
		e, count := st.Entry, uint64(0)
		switch {
		case st.At.Offset >= before:
			return false
		case st.Lost:
			damaged = append(damaged, st)
		case e == nil || !r.takes(e):
		case e.Type == event.TypeGap: // it must not take its count with it
			carried = append(carried, *e.Gap)
		case e.Type == event.TypeWindow, e.Type == event.TypeCorrection, e.Unknown != nil:
			count = 1
		case e.Type == event.TypeReading:
			count = r.readingsIn(st)
			readings += count
		}
		if count > 0 {
			if gap.Count == 0 {
				gap.FirstOffset = event.Offset(st.At.Offset)
			}
			gap.Count, gap.LastOffset = gap.Count+count, event.Offset(st.At.Offset)
		}
		return true
	})
	if err != nil {
		return err
	}
	for _, st := range damaged {
		s.passDamage(r, st.At, st.Next)
	}
	for _, earlier := range carried {
		earlier.Uplink = r.Name
		s.owe(earlier)
	}
	if gap.Count > 0 {
		s.owe(gap)
		if r.evictionLogs.Allow(time.Now()) {
			s.log.Warn("the buffer is full; evicting the oldest records", "uplink", r.Name, "count", gap.Count, "earlier", r.Evicted)
		}
	}
	r.Evicted, s.dirty = r.Evicted+readings, true
	r.jump(to)
	s.advance(r)
	return nil
}
