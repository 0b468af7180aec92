package store

import (
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

// SaveCursors stores the cursors and counts if they have changed, with no commit
// and no sync.
func (s *Store) SaveCursors() error {
	s.mu.Lock()
	if !s.dirty {
		s.mu.Unlock()
		return nil
	}
	note := s.encodeNote(false)
	s.dirty = false
	s.mu.Unlock()
	return s.buf.SaveNote(note)
}

// encodeNote gives the cursors and counts as they stand, or as they will once the batch is in the log.
func (s *Store) encodeNote(withBatch bool) []byte {
	totals, owed, entries, receipts := s.totals, s.owed, 0, s.receipts
	if withBatch {
		totals.add(s.batch.totals)
		entries, receipts = len(s.batch.Log), s.inbox.ahead > 0
	} else {
		owed = slices.Concat(s.announced, owed)
	}
	var w varint.Writer
	w.Uint(uint64(s.counted.Offset) + uint64(entries))
	for _, n := range []uint64{totals.Messages, totals.Readings, totals.Repeats, totals.Full, totals.Damaged, totals.TooLate} {
		w.Uint(n)
	}
	w.Uint(uint64(len(owed)))
	for i := range owed {
		writeGap(&w, &owed[i])
	}
	w.Uint(uint64(len(s.delivered)))
	for _, mark := range s.delivered {
		w.Uint(uint64(mark.before))
		w.Int(mark.by.UnixMilli())
	}
	w.Uint(uint64(len(s.readers)))
	for _, r := range s.readers {
		w.Text(r.Name)
		w.Text(r.selection())
		accepted := r.Accepted + varint.Bit(withBatch, uint64(len(r.staged)))
		for _, n := range []uint64{uint64(r.cursor.Offset), r.cursor.Items, uint64(r.skip), accepted, r.Delivered, r.Evicted, r.Refused, r.Damaged} {
			w.Uint(n)
		}
	}
	w.Bool(receipts)
	return w
}

type savedReader struct {
	selection string
	progress
}

// decodeNote also returns the end that the log had when the counts were right.
func (s *Store) decodeNote(note []byte) (readers map[string]savedReader, validAt buffer.Offset) {
	r := varint.Reader{Rest: note}
	validAt = buffer.Offset(r.Uint())
	s.totals = Totals{Messages: r.Uint(), Readings: r.Uint(), Repeats: r.Uint(), Full: r.Uint(), Damaged: r.Uint(), TooLate: r.Uint()}
	for range r.Count() {
		s.owe(readGap(&r))
	}
	for range r.Count() {
		s.delivered = append(s.delivered, deliveryMark{before: buffer.Offset(r.Uint()), by: time.UnixMilli(r.Int())})
	}
	readers = map[string]savedReader{}
	for range r.Count() {
		name := r.Text()
		readers[name] = savedReader{selection: r.Text(), progress: progress{
			cursor: buffer.Position{Offset: buffer.Offset(r.Uint()), Items: r.Uint()}, skip: int(r.Uint()),
			Counts: Counts{Accepted: r.Uint(), Delivered: r.Uint(), Evicted: r.Uint(), Refused: r.Uint(), Damaged: r.Uint()},
		}}
	}
	if s.receipts = len(r.Rest) > 0 && r.Bool(); r.Err != nil { // format 1 ends before it
		s.totals, s.owed, s.delivered = Totals{}, nil, nil
		return nil, 0
	}
	return readers, validAt
}
