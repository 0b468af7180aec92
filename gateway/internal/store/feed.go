package store

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/internal/throttle"
)

const (
	readsPerPoll = 16 // through entries meant for others, before giving way
	keptSlots    = 4096
	readRetry    = time.Second
)

// Feed is one uplink's view of the log.
type Feed struct {
	store  *Store
	reader *reader

	refusals throttle.Counter
	offers   throttle.Bucket
	offered  buffer.Offset
	ahead    lookahead

	polling sync.Mutex
	slots   []slot
	failing bool
	atMost  int         // records after which a Poll takes no further entry; zero for no limit
	long    buffer.Span // the long message that was last polled, which takes long to read again
	pages   pager
	aside   struct { // the same for Refuse, which comes behind
		recent
		pager
	}
}

// Feed returns the feed of a configured route. It starts after the last record that was answered for.
func (s *Store) Feed(name string) *Feed {
	f := &Feed{store: s, reader: s.reader(name), offers: throttle.Bucket{Burst: trickleBurst, Every: trickleInterval}}
	f.Rewind()
	return f
}

// PollAtMost makes each Poll end with the entry that brings it to so many records.
func (f *Feed) PollAtMost(records int) {
	f.polling.Lock()
	defer f.polling.Unlock()
	f.atMost = records
}

// Poll appends the next records, if there are any.
func (f *Feed) Poll(dst []event.Record) []event.Record {
	f.polling.Lock()
	defer f.polling.Unlock()
	had := len(dst)
	for range readsPerPoll {
		var more bool
		if dst, more = f.read(dst); !more || len(dst) > had {
			break
		}
	}
	return dst
}

func (f *Feed) read(dst []event.Record) (_ []event.Record, more bool) {
	s, r, had := f.store, f.reader, len(dst)
	s.mu.Lock()
	from, skip, epoch, end, cursor := r.readAt, r.readSkip, r.epoch, s.counted, r.cursor
	if len(r.out) == 0 && from.Offset >= end.Offset && cap(r.outRoom) > keptSlots {
		r.out, r.outRoom = nil, nil
	}
	due := from.Offset < end.Offset && f.offer(from.Offset)
	s.mu.Unlock()
	if f.forgetBefore(cursor.Offset); !due {
		return dst, false
	}
	span, err := f.spanAt(from.Offset)
	if err != nil && !f.failing {
		s.log.Error("cannot read the buffer; trying again", "uplink", r.Name, "error", err)
	}
	if f.failing = err != nil; f.failing {
		return dst, false
	}
	f.slots = f.slots[:0]
	next := walkSpan(span, from, func(st step) bool {
		if st.At.Offset >= end.Offset || f.atMost > 0 && len(dst)-had >= f.atMost {
			return false
		}
		sl := slot{at: st.At, next: st.Next, lost: st.Lost}
		if e := st.Entry; e != nil && r.takes(e) {
			first := len(dst)
			dst = f.appendPage(dst, st, skip)
			sl.left, sl.reading, sl.partial = len(dst)-first, e.Type == event.TypeReading, e.pageEnd() < e.readingCount()
		}
		f.slots = appendSlot(f.slots, sl)
		if skip = 0; sl.partial {
			skip = st.Entry.pageEnd()
		}
		return !sl.partial
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.epoch != epoch {
		return dst[:had], true
	}
	r.handOut(f.slots)
	r.readAt, r.readSkip = next, skip
	s.advance(r)
	return dst, true
}

func (f *Feed) spanAt(offset buffer.Offset) (buffer.Span, error) {
	if f.long.Start.Offset == offset && len(f.long.Entries) > 0 {
		return f.long, nil
	}
	return f.store.buf.Read(buffer.Log, offset)
}

// appendPage appends an entry's records from an index to the end of its page.
func (f *Feed) appendPage(dst []event.Record, st step, from int) []event.Record {
	e, first := st.Entry, len(dst)
	if e.readingCount() > readingsPerPage {
		f.long = buffer.Span{Start: st.At, Entries: []buffer.Entry{st.stored}}
		f.pages.turnTo(e, st.At.Offset, from)
	}
	dst = f.reader.appendRecords(dst, st)
	return slices.Delete(dst, first, min(first+from-e.page.first, len(dst)))
}

// forgetBefore lets go of entries that are done with.
func (f *Feed) forgetBefore(cursor buffer.Offset) {
	if f.long.Start.Offset < cursor {
		f.long, f.pages = buffer.Span{}, pager{}
	}
	if f.aside.end() <= cursor {
		f.aside.recent, f.aside.pager = recent{}, pager{}
	}
}

// handOut reuses the room of the slots that have been passed.
func (r *reader) handOut(slots []slot) {
	if need := len(r.out) + len(slots); need > cap(r.out) {
		if need > cap(r.outRoom)*7/8 {
			r.outRoom = make([]slot, 0, need*5/4)
		}
		r.out = append(r.outRoom[:0], r.out...)
	}
	for _, sl := range slots {
		r.out = appendSlot(r.out, sl)
	}
}

// appendSlot joins neighbours that hold nothing to send, which bounds the list.
func appendSlot(slots []slot, sl slot) []slot {
	if n := len(slots); n > 0 && sl.left == 0 && !sl.lost {
		if last := &slots[n-1]; last.left == 0 && !last.lost && !last.void {
			last.next = sl.next
			return slots
		}
	}
	return append(slots, sl)
}

// Wait blocks until Poll may have more.
func (f *Feed) Wait(ctx context.Context) error {
	f.polling.Lock()
	failing := f.failing
	f.polling.Unlock()
	s := f.store
	s.mu.Lock()
	grown, behind := s.grown, f.reader.readAt.Offset < s.counted.Offset
	held := f.heldFor(f.reader.readAt.Offset)
	s.mu.Unlock()
	var retry <-chan time.Time
	if failing {
		retry = time.After(readRetry)
	} else if behind && held > 0 {
		retry = time.After(held)
	} else if behind {
		return ctx.Err()
	}
	select {
	case <-grown:
	case <-retry:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// Confirm says that the far end has the oldest n records that are out.
func (f *Feed) Confirm(n int) {
	s, r := f.store, f.reader
	now := s.options.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	r.timeline.delivered(s.answer(r, n, &r.Delivered), now)
}

// Rewind makes Poll start again after the last record that was answered for.
func (f *Feed) Rewind() {
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	f.store.rewind(f.reader)
}
