package store

import (
	"slices"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
)

// Ticket names a message in the inbox. Later messages have higher ones.
type Ticket buffer.Offset

// inbox knows which of its messages are settled. Those that wait for NTP are handed
// out in order, but one that is part of a flush then stays until its device has
// finished. What is settled past the floor is listed in a receipt, an entry of the
// inbox itself. A start hands out again all that no receipt lists.
type inbox struct {
	floor    buffer.Offset // the oldest entry that is not done
	next     buffer.Offset // the first that has not been handed out
	done     []bool        // from floor on
	ahead    uint64        // how many of those are true
	unlisted []buffer.Offset
	recent   recent
	senders  senders // the only part that is not the writer's
}

func (in *inbox) isDone(offset buffer.Offset) bool {
	return offset < in.floor || offset-in.floor < buffer.Offset(len(in.done)) && in.done[offset-in.floor]
}

func (in *inbox) setDone(offset buffer.Offset) {
	if in.isDone(offset) {
		return
	}
	i := int(offset - in.floor)
	in.done = append(in.done, make([]bool, max(0, i+1-len(in.done)))...)
	in.done[i], in.ahead = true, in.ahead+1
	for len(in.done) > 0 && in.done[0] {
		in.floor, in.done, in.ahead = in.floor+1, in.done[1:], in.ahead-1
	}
	in.handOut(in.next)
}

// handOut moves next to an offset, and on over what is done.
func (in *inbox) handOut(before buffer.Offset) {
	for in.next = max(in.next, before); in.isDone(in.next); {
		in.next++
	}
}

// openInbox reads the receipts, if there may be any.
func (s *Store) openInbox(receipts bool) error {
	floor, end := s.buf.Bounds(buffer.Inbox)
	s.inbox = inbox{floor: floor, next: floor}
	for at := floor; receipts && at < end.Offset; {
		span, err := s.buf.Read(buffer.Inbox, at)
		if err != nil {
			return err
		}
		at = span.Start.Offset
		for _, stored := range span.Entries {
			if listed, isReceipt := decodeReceipt(stored.Data, at); isReceipt {
				for _, offset := range append(listed, at) {
					s.inbox.setDone(offset)
				}
			}
			at++
		}
	}
	return nil
}

// NextTicket is that of the next message to be held or kept.
func (s *Store) NextTicket() Ticket {
	_, end := s.buf.Bounds(buffer.Inbox)
	return Ticket(end.Offset) + Ticket(len(s.batch.Inbox))
}

// Hold adds a message to the batch that cannot be dated yet. It waits in the inbox for Release.
func (s *Store) Hold(m *sensor.Message) {
	b := &s.batch
	from := len(b.arena)
	b.arena = encodeHeld(b.arena, m)
	b.Inbox = append(b.Inbox, buffer.Entry{Data: b.arena[from:], Items: 1})
}

// Keep adds a message to the batch that waits in the inbox for Redeem. None may be waiting for Release.
func (s *Store) Keep(m *sensor.Message) {
	s.Hold(m)
	s.inbox.handOut(buffer.Offset(s.NextTicket()))
}

// Inbox returns the offset of the first stored message that waits for Release, and of the end.
func (s *Store) Inbox() (first, end buffer.Offset) {
	_, position := s.buf.Bounds(buffer.Inbox)
	return min(s.inbox.next, position.Offset), position.Offset
}

// MaySettle reports whether there is room to settle messages of the inbox. One that has taken
// the reserve too can go only by being settled, which frees nothing while an uplink lags.
func (s *Store) MaySettle() bool {
	if s.space.HasReserve() || !s.space.Crowded {
		return s.space.HasReserve()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return !slices.ContainsFunc(s.readers, func(r *reader) bool { return !r.Evictable && r.Pending() > 0 })
}

// Release hands the held messages before an offset to take, in order, until the
// allowance is spent. They leave the inbox with the batch, but one that take keeps
// waits for Redeem. It reports whether more could follow at once.
func (s *Store) Release(before buffer.Offset, allowed Allowance, take func(*sensor.Message, Ticket) (kept bool)) (more bool) {
	in := &s.inbox
	for first := true; s.MaySettle() && in.next < before; first = false {
		if !first && allowed.Spent() {
			return true
		}
		offset := in.next
		m, lost, ok := s.readHeld(offset)
		if !ok {
			return false
		}
		if !lost && !take(&m, Ticket(offset)) {
			s.settled(offset)
		}
		in.handOut(offset + 1)
	}
	return false
}

// Redeem takes a kept message out of the inbox, with the batch. The message is nil if
// damage has cost it. If it cannot be read at present, it stays, and ok is false.
func (s *Store) Redeem(ticket Ticket) (_ *sensor.Message, ok bool) {
	m, lost, ok := s.readHeld(buffer.Offset(ticket))
	if !ok || lost {
		return nil, ok
	}
	s.settled(buffer.Offset(ticket))
	return &m, true
}

// readHeld counts a lost message as settled, with all of the stretch that is lost and not handed out.
func (s *Store) readHeld(offset buffer.Offset) (m sensor.Message, lost, ok bool) {
	in := &s.inbox
	data, err := s.inboxData(offset)
	if !s.checkRead(err, "cannot read the inbox; trying again") {
		return m, false, false
	}
	if m, err = decodeHeld(data); err == nil {
		return m, false, true
	}
	count, end := uint64(0), offset+1
	if data == nil && offset == in.next {
		end = max(end, in.recent.Start.Offset)
	}
	for ; offset < end; offset++ {
		if !in.isDone(offset) {
			s.settled(offset)
			count++
		}
	}
	if _, worthLogging := s.inboxLosses.Add(); worthLogging {
		s.log.Error("messages in the inbox are lost to damage", "count", count)
	}
	s.Dropped(event.GapDamaged, count)
	return m, true, true
}

func (s *Store) settled(offset buffer.Offset) {
	in := &s.inbox
	in.setDone(offset)
	if s.batch.InboxFloor = in.floor; offset > in.floor {
		in.unlisted = append(in.unlisted, offset)
	}
}

// addReceipt ends the batch's entries for the inbox.
func (s *Store) addReceipt() {
	in := &s.inbox
	listed := slices.DeleteFunc(in.unlisted, func(offset buffer.Offset) bool { return offset < in.floor })
	if in.unlisted = nil; len(listed) > 0 {
		at := buffer.Offset(s.NextTicket())
		s.batch.Inbox = append(s.batch.Inbox, buffer.Entry{Data: encodeReceipt(listed, at)})
		in.setDone(at)
	}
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
