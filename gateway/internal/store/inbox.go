package store

import (
	"time"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

// What the first field of a message in the inbox says, beside retain and subscribed.
const (
	queued uint64 = 1 << (iota + 2)
	resumed
)

// Hold adds a message to the batch that cannot be settled yet. It waits in the inbox.
func (s *Store) Hold(m *sensor.Message) {
	b := &s.batch
	from := len(b.arena)
	b.arena = encodeHeld(b.arena, m)
	b.Inbox = append(b.Inbox, buffer.Entry{Data: b.arena[from:], Items: 1})
}

// Inbox returns the offsets of the first message that waits there and of its
// end, leaving out what the batch has taken from it.
func (s *Store) Inbox() (first, end buffer.Offset) {
	floor, position := s.buf.Bounds(buffer.Inbox)
	return max(floor, s.batch.InboxFloor), position.Offset
}

// Release hands the inbox's messages before an offset to take, in order, until
// the allowance is spent. They leave the inbox with the batch. It reports
// whether more could follow at once.
func (s *Store) Release(before buffer.Offset, allowed Allowance, take func(*sensor.Message)) (more bool) {
	// An inbox that has taken the reserve too can go only by being settled.
	if !s.space.HasReserve() && !s.space.Crowded {
		return false
	}
	at, _ := s.Inbox()
	for from := at; at < before && (at == from || !allowed.Spent()); s.batch.InboxFloor = at {
		span, err := s.buf.Read(buffer.Inbox, at)
		if !s.checkRead(err, "cannot read the inbox; trying again") {
			return false
		}
		lost := uint64(span.Start.Offset - at)
		at = span.Start.Offset
		for i := 0; i < len(span.Entries) && at < before && (i == 0 || !allowed.Spent()); i, at = i+1, at+1 {
			if m, err := decodeHeld(span.Entries[i].Data); err == nil {
				take(&m)
			} else {
				lost++
			}
		}
		if lost > 0 {
			s.log.Error("messages in the inbox are lost to damage", "count", lost)
			s.Dropped(event.GapDamaged, lost)
		}
	}
	return at < before
}

// oldestHeld returns the stamp of the first message in the inbox, if it can be read.
func (s *Store) oldestHeld() *clock.Stamp {
	span, err := s.buf.Read(buffer.Inbox, 0)
	if err != nil || len(span.Entries) == 0 {
		return nil
	}
	m, err := decodeHeld(span.Entries[0].Data)
	if err != nil {
		return nil
	}
	return &m.Stamp
}

// encodeHeld keeps the stamp in whole microseconds.
func encodeHeld(dst []byte, m *sensor.Message) []byte {
	w := varint.Writer(dst)
	w.Uint(varint.Bit(m.Retain, retain) | varint.Bit(m.Subscribed, subscribed) | varint.Bit(m.Queued, queued) | varint.Bit(m.Resumed, resumed))
	w.Fixed(uint64(m.Stamp.Boot))
	w.Fixed(uint64(m.Stamp.Elapsed.Microseconds()))
	w.Text(m.ClientID)
	w.Text(m.Topic)
	w.Bytes(m.Payload)
	return w
}

// decodeHeld does not copy the payload.
func decodeHeld(data []byte) (sensor.Message, error) {
	r := varint.Reader{Rest: data}
	bits := r.Uint()
	m := sensor.Message{
		Stamp:    clock.Stamp{Boot: clock.Boot(r.Fixed()), Elapsed: time.Duration(r.Fixed()) * time.Microsecond},
		ClientID: r.Text(), Topic: r.Text(), Payload: r.Bytes(),
		Retain: bits&retain != 0, Subscribed: bits&subscribed != 0, Queued: bits&queued != 0, Resumed: bits&resumed != 0,
	}
	return m, r.Err
}
