package store

import (
	"slices"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/event"
)

// Place is where a record is in the log.
type Place struct {
	Offset event.Offset
	Index  int // among its message's readings
}

// Place returns that of the next record to poll.
func (f *Feed) Place() Place {
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	return Place{event.Offset(f.reader.readAt.Offset), f.reader.readSkip}
}

// Bounds returns the offsets that the log has.
func (f *Feed) Bounds() Stretch {
	floor, _ := f.store.buf.Bounds(buffer.Log)
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	return Stretch{From: event.Offset(floor), Before: event.Offset(f.store.counted.Offset)}
}

// Size is about how many records the log has.
func (f *Feed) Size() uint64 {
	s := f.store
	floor, end := s.buf.Bounds(buffer.Log)
	oldest, _ := s.seek(floor) // after a failure, all that it ever had
	return max(uint64(end.Offset-floor), itemsBetween(oldest, end))
}

// Gateway is the id that new records get.
func (f *Feed) Gateway() string { return f.store.options.Gateway }

// Stream is that of the records that this run makes.
func (f *Feed) Stream() string { return f.store.stream }

// Route is the uplink's.
func (f *Feed) Route() Route { return f.reader.Route }

// Share is what an uplink gets of one entry, or a stretch of the log that is no longer there.
type Share struct {
	Stretch
	Gone    bool
	Refused []int // the indexes of its records that were set aside

	Records         int // none if the entry is not for the uplink, or has the id of an earlier one
	Type            event.Type
	Gateway, Stream string
}

// Survey visits the offsets in [from, before) that the log has or had, in order, until visit
// returns false. It does not move the cursor.
func (f *Feed) Survey(from, before event.Offset, visit func(Share) bool) error {
	before = min(before, f.Bounds().Before)
	refused, err := f.refusedIn(from, before)
	if err != nil {
		return err
	}
	_, err = f.store.walk(buffer.Position{Offset: buffer.Offset(from)}, func(st step) bool {
		share := Share{Stretch: Stretch{From: event.Offset(st.At.Offset), Before: min(event.Offset(st.Next.Offset), before)}, Gone: st.Entry == nil}
		if e := st.Entry; e != nil && e.Copy == nil && f.reader.takes(e) {
			share.Records, share.Type, share.Gateway, share.Stream = max(1, e.readingCount()), e.Type, e.Gateway, e.Stream
			share.Refused = refused[share.From]
		}
		return share.From < before && visit(share) && share.Before < before
	})
	return err
}

// refusedIn may also name a record that another uplink has refused, between two that this one has.
func (f *Feed) refusedIn(from, before event.Offset) (refused map[event.Offset][]int, err error) {
	own := f.Audit().Refused
	if from, before = max(from, own.From), min(before, own.Before); from >= before {
		return nil, nil
	}
	refused = map[event.Offset][]int{}
	return refused, f.store.eachRefused(buffer.Offset(from), buffer.Offset(before), func(offset buffer.Offset, e *Entry) bool {
		refused[event.Offset(offset)] = append(refused[event.Offset(offset)], e.Copy.Index)
		return true
	})
}

// Recall appends the uplink's next few hundred records from a place on, and before an offset,
// and returns where to go on. It passes over what is gone, and does not move the cursor.
func (f *Feed) Recall(dst []event.Record, from Place, before event.Offset) (_ []event.Record, next Place, err error) {
	had, next := len(dst), from
	before = min(before, f.Bounds().Before)
	_, err = f.store.walkSome(buffer.Position{Offset: buffer.Offset(from.Offset)}, func(st step) bool {
		if event.Offset(st.At.Offset) >= before {
			return false
		}
		if e := st.Entry; e != nil && f.reader.takes(e) && next.Index < max(1, e.readingCount()) {
			first := len(dst)
			new(pager).turnTo(e, st.At.Offset, next.Index)
			dst = slices.Delete(f.reader.appendRecords(dst, st), first, first+next.Index-e.page.first)
			if e.pageEnd() < e.readingCount() {
				next.Index = e.pageEnd()
				return false
			}
		}
		next = Place{Offset: min(event.Offset(st.Next.Offset), before)}
		return len(dst)-had < readingsPerPage
	})
	return dst, next, err
}
