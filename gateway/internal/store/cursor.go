package store

import (
	"time"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/internal/throttle"
)

// progress is the part of a reader that is stored.
type progress struct {
	cursor buffer.Position // before the first entry that is not wholly done with
	skip   int             // records of that entry that are
	Counts
}

// reader is one uplink's place in the log.
type reader struct {
	Route
	progress
	since  buffer.Offset // gaps before this that bear its name are an earlier uplink's
	missed uint64        // readings that had been evicted for an uplink like it by then
	audit  Audit

	out      []slot // handed out, or passed over behind what was
	outRoom  []slot // the array that out is in
	readAt   buffer.Position
	readSkip int
	epoch    uint64 // rises when readAt is moved from outside a poll
	jumps    uint64 // rises when the counts move otherwise than with the cursor
	timeline timeline
	oldest   oldestReading

	neededAt, neededBefore buffer.Offset // for which needs last said yes
	evictionLogs           throttle.Bucket
	lastRefusal            string // the reason
}

// slot is a step of the log that the cursor has yet to pass.
type slot struct {
	at, next buffer.Position
	left     int // records that the far end has not answered for
	reading  bool
	lost     bool
	partial  bool // more pages of the entry follow
	void     bool // the cursor was moved since, so its answers do not move it

	evicted *eviction // it left the log while it was out
}

type oldestReading struct {
	cursor buffer.Offset // for which it was looked up
	time   time.Time
}

func (s *Store) find(name string) *reader {
	for _, r := range s.readers {
		if r.Name == name {
			return r
		}
	}
	return nil
}

// slowest returns the offset before which every uplink is done with the log.
func (s *Store) slowest() buffer.Offset {
	before := s.counted.Offset
	for _, r := range s.readers {
		before = min(before, r.cursor.Offset)
	}
	return before
}

func (r *reader) startAtOldest(buf *buffer.Buffer) error {
	span, err := buf.Read(buffer.Log, 0)
	if r.cursor = span.Start; span.Lost { // the cursor must pass the damage, to announce it
		r.cursor.Offset, _ = buf.Bounds(buffer.Log)
	}
	return err
}

func (r *reader) takes(e *Entry) bool {
	earlier := e.Gap != nil && e.Gap.Uplink != "" && e.Copy == nil && buffer.Offset(e.Offset) < r.since
	return !earlier && r.Route.takes(e)
}

// rewind gives up on the records that are out.
func (s *Store) rewind(r *reader) {
	gaps, readings := r.atRisk()
	for _, gap := range gaps {
		s.owe(gap)
	}
	if r.Evicted += readings; readings > 0 {
		r.jumps++
	}
	r.out, r.readAt, r.readSkip = nil, r.cursor, r.skip
	r.epoch++
}

// jump moves the cursor while records may be in flight.
func (r *reader) jump(to buffer.Position) {
	forward := to.Offset > r.cursor.Offset
	r.markMoved(r.cursor.Offset, to.Offset)
	r.cursor, r.skip, r.jumps = to, 0, r.jumps+1
	for i := range r.out {
		if sl := &r.out[i]; !forward || sl.next.Offset <= to.Offset {
			sl.void = true
		}
	}
	if !forward || r.readAt.Offset < to.Offset {
		r.readAt, r.readSkip = to, 0
		r.epoch++
	}
}

// readingsIn counts what a step holds for the reader. For a damaged stretch it
// can only count all readings, whatever their topics.
func (r *reader) readingsIn(st step) uint64 {
	var count uint64
	switch {
	case st.Entry != nil && r.takes(st.Entry):
		count = uint64(st.Entry.readingCount())
	case st.Lost && r.takesEveryReading():
		count = itemsBetween(st.At, st.Next)
	}
	if st.At.Offset == r.cursor.Offset {
		count -= min(count, uint64(r.skip))
	}
	return count
}

func itemsBetween(from, to buffer.Position) uint64 { return to.Items - min(to.Items, from.Items) }

// passDamage counts a damaged stretch that starts at the cursor or behind it.
func (s *Store) passDamage(r *reader, at, next buffer.Position) {
	r.Damaged += r.readingsIn(step{At: at, Next: next, Lost: true})
	r.markMoved(at.Offset, next.Offset)
	count := itemsBetween(at, next)
	if count == 0 || !r.takesType(event.TypeReading) {
		count = uint64(next.Offset - at.Offset)
	}
	s.owe(event.Gap{
		Reason: event.GapDamaged, Count: count, Uplink: r.Name,
		FirstOffset: event.Offset(at.Offset), LastOffset: event.Offset(next.Offset - 1),
	})
	s.log.Error("records are lost to damage", "uplink", r.Name, "count", count, "first_offset", at.Offset, "last_offset", next.Offset-1)
}

// advance moves the cursor over the slots that need no more answers.
func (s *Store) advance(r *reader) {
	for len(r.out) > 0 && r.out[0].left == 0 {
		if sl := r.out[0]; !sl.void && !sl.partial {
			if sl.lost {
				s.passDamage(r, sl.at, sl.next)
			}
			r.cursor, r.skip, s.dirty = sl.next, 0, true
		}
		r.out = r.out[1:]
	}
	// How many of a filtered uplink's readings were damaged shows only at the end.
	// So does whether a replay took in refused records that an earlier one had put back.
	if len(r.out) == 0 && r.cursor == s.counted && r.Accepted != r.done() {
		r.Damaged += r.Pending()
		r.Accepted, s.dirty = r.done(), true
	}
}

// answer takes the oldest n records that are out as done with. It adds those that
// are readings to counter, and returns their number.
func (s *Store) answer(r *reader, n int, counter *uint64) (readings uint64) {
	for n > 0 && len(r.out) > 0 {
		sl := &r.out[0]
		done := min(n, sl.left)
		sl.left, n = sl.left-done, n-done
		if sl.evicted != nil {
			r.jumps, s.dirty = r.jumps+1, true
		} else if !sl.void {
			r.skip, s.dirty = r.skip+done, true
		}
		if sl.reading && (!sl.void || sl.evicted != nil) {
			*counter += uint64(done)
			readings += uint64(done)
		}
		s.advance(r)
	}
	return readings
}
