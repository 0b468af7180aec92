package store

import (
	"context"
	"errors"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
)

// Carrier reads an uplink's backlog beside that uplink, which may go on sending it.
type Carrier struct {
	store  *Store
	reader *reader
}

// Carrier returns the carrier of a configured route.
func (s *Store) Carrier(name string) (*Carrier, error) {
	r := s.reader(name)
	if r == nil || name == "" {
		return nil, s.noSuchUplink(name)
	}
	return &Carrier{store: s, reader: r}, nil
}

// Log is the uplink's view of the log. It is not to be polled.
func (c *Carrier) Log() *Feed { return &Feed{store: c.store, reader: c.reader} }

// Backlog returns the end of the log, the uplink's readings before it, and the messages in the inbox.
func (c *Carrier) Backlog() (end event.Offset, readings, inbox uint64) {
	s := c.store
	s.mu.Lock()
	defer s.mu.Unlock()
	return event.Offset(s.counted.Offset), c.reader.Pending(), s.totals.Inbox
}

// Load is whole entries of a backlog that have been read, and are not yet counted as delivered.
type Load struct {
	*Carrier
	from, to buffer.Position
	skip     int // the records at from that were delivered before
	messages []loadedMessage
	damaged  []step
}

type loadedMessage struct {
	offset   buffer.Offset
	readings int
}

// Read gives take the cursor, and the records from there up to an offset, a page at a time. They are
// valid only during the call. Once take has had enough, Read still finishes the entry.
// It returns nil if the cursor is at that offset or past it.
func (c *Carrier) Read(ctx context.Context, before event.Offset, take func(from event.Offset, records []event.Record) (enough bool, _ error)) (*Load, error) {
	s, r := c.store, c.reader
	s.mu.Lock()
	l := &Load{Carrier: c, from: r.cursor, skip: r.skip}
	s.mu.Unlock()
	if l.from.Offset >= buffer.Offset(before) {
		return nil, nil
	}
	var records []event.Record
	var enough bool
	var failure, err error
	l.to, err = s.walk(l.from, func(st step) bool {
		if failure = ctx.Err(); enough || failure != nil || st.At.Offset >= buffer.Offset(before) {
			return false
		}
		e := st.Entry
		if st.Lost {
			l.damaged = append(l.damaged, step{At: st.At, Next: st.Next})
		}
		if e == nil || !r.takes(e) {
			return true
		}
		if e.Type == event.TypeReading {
			l.messages = append(l.messages, loadedMessage{st.At.Offset, e.readingCount()})
		}
		for more := true; more && failure == nil; more = e.nextPage() {
			if records = r.appendRecords(records[:0], st); st.At.Offset == l.from.Offset {
				records = records[min(max(0, l.skip-e.page.first), len(records)):]
			}
			enough, failure = take(event.Offset(l.from.Offset), records)
		}
		return failure == nil
	})
	return l, errors.Join(err, failure)
}

// Offsets returns those that the load covers.
func (l *Load) Offsets() (from, before event.Offset) {
	return event.Offset(l.from.Offset), event.Offset(l.to.Offset)
}

// Damaged reports whether the load passes over entries that are lost.
func (l *Load) Damaged() bool { return len(l.damaged) > 0 }

// Commit moves the cursor past the load, and syncs it. It returns the readings that so became
// delivered, which leaves out those that the uplink has sent or lost to eviction since Read. After a
// replay it moves nothing, and the next Read begins where that did. Commit is for the writer, between batches.
func (l *Load) Commit(now clock.Date) (readings uint64, _ error) {
	s := l.store
	if s.Uncommitted() {
		return 0, errUnwritable
	}
	if s.find(l.reader.Name) != l.reader {
		return 0, errors.New("a reload has just changed this uplink")
	}
	readings = l.pass(now)
	s.AppendGaps(now)
	return readings, s.write() // with the cursor, even if there is no gap
}

func (l *Load) pass(now clock.Date) (readings uint64) {
	s, r := l.store, l.reader
	s.mu.Lock()
	defer s.mu.Unlock()
	at := r.cursor.Offset
	if replayed := at < l.from.Offset || at == l.from.Offset && r.skip < l.skip; replayed || at >= l.to.Offset {
		return 0
	}
	for _, m := range l.messages {
		if m.offset > at {
			readings += uint64(m.readings)
		} else if m.offset == at {
			readings += uint64(m.readings - r.skip)
		}
	}
	r.markMoved(at, l.to.Offset) // whole, before the damaged parts of it
	for _, st := range l.damaged {
		if st.At.Offset >= at {
			s.passDamage(r, st.At, st.Next)
		}
	}
	r.Delivered, s.dirty = r.Delivered+readings, true
	r.timeline.delivered(readings, now.Time)
	r.jump(l.to)
	r.markCarried(at, l.to.Offset, readings)
	s.advance(r)
	return readings
}

// HasRun reports whether a gateway or a collector has left anything in the buffer.
func (s *Store) HasRun() bool {
	report := s.Report()
	return report.Next > 1 || report.Totals.Inbox > 0 || s.table.Get(checkpointKey) != nil
}

// BeginsCollected reports whether the oldest entry of the log is one that a collector has received.
func (s *Store) BeginsCollected() (collected bool) {
	_, _ = s.walk(buffer.Position{}, func(st step) bool { // a log that cannot be read says nothing
		collected = st.Entry != nil && st.Entry.Copy != nil && !st.Entry.Copy.Processed.IsZero()
		return st.Entry == nil
	})
	return collected
}
