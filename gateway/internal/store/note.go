package store

import (
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/event"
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
	s.refused.save()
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
	// After a crash, what was evicted in flight will never be answered for.
	evicted := make([]uint64, len(s.readers))
	for i, r := range s.readers {
		var gaps []event.Gap
		if gaps, evicted[i] = r.atRisk(); len(gaps) > 0 {
			owed = slices.Concat(owed, gaps)
		}
	}
	var w varint.Writer
	w.Uint(uint64(s.counted.Offset) + uint64(entries))
	for _, n := range []uint64{totals.Messages, totals.Readings, totals.Repeats, totals.Full, totals.Damaged, totals.TooLate} {
		w.Uint(n)
	}
	writeGaps(&w, owed)
	w.Uint(uint64(len(s.delivered)))
	for _, mark := range s.delivered {
		w.Uint(uint64(mark.before))
		w.Int(mark.by.UnixMilli())
	}
	w.Uint(uint64(len(s.readers)))
	for i, r := range s.readers {
		w.Text(r.Name)
		w.Text(r.selection())
		accepted := r.Accepted + varint.Bit(withBatch, uint64(len(s.batch.times[i])))
		for _, n := range []uint64{uint64(r.cursor.Offset), r.cursor.Items, uint64(r.skip), accepted, r.Delivered, r.Evicted + evicted[i], r.Refused, r.Damaged} {
			w.Uint(n)
		}
	}
	w.Bool(receipts)
	for _, r := range s.readers {
		w.Uint(uint64(r.since))
		w.Uint(r.missed)
	}
	w.Uint(uint64(len(s.removed)))
	for _, removed := range s.removed {
		w.Text(removed.selection)
		writeGaps(&w, removed.gaps)
	}
	for _, r := range s.readers {
		r.audit.write(&w)
	}
	return w
}

func writeGaps(w *varint.Writer, gaps []event.Gap) {
	w.Uint(uint64(len(gaps)))
	for i := range gaps {
		writeGap(w, &gaps[i])
	}
}

func readGaps(r *varint.Reader) (gaps []event.Gap) {
	for range r.Count() {
		gaps = mergeGap(gaps, readGap(r))
	}
	return gaps
}

type savedReader struct {
	name      string
	selection string
	since     buffer.Offset
	missed    uint64
	audit     Audit
	progress
}

// decodeNote also returns the end that the log had when the counts were right.
func (s *Store) decodeNote(note []byte) (readers []savedReader, validAt buffer.Offset) {
	r := varint.Reader{Rest: note}
	validAt = buffer.Offset(r.Uint())
	s.totals = Totals{Messages: r.Uint(), Readings: r.Uint(), Repeats: r.Uint(), Full: r.Uint(), Damaged: r.Uint(), TooLate: r.Uint()}
	s.owed = readGaps(&r)
	for range r.Count() {
		s.delivered = append(s.delivered, deliveryMark{before: buffer.Offset(r.Uint()), by: time.UnixMilli(r.Int())})
	}
	for range r.Count() {
		readers = append(readers, savedReader{name: r.Text(), selection: r.Text(), progress: progress{
			cursor: buffer.Position{Offset: buffer.Offset(r.Uint()), Items: r.Uint()}, skip: int(r.Uint()),
			Counts: Counts{Accepted: r.Uint(), Delivered: r.Uint(), Evicted: r.Uint(), Refused: r.Uint(), Damaged: r.Uint()},
		}})
	}
	if s.receipts = len(r.Rest) > 0 && r.Bool(); len(r.Rest) > 0 { // format 1 ends before these
		for i := range readers {
			readers[i].since, readers[i].missed = buffer.Offset(r.Uint()), r.Uint()
		}
		for range r.Count() {
			s.removed = append(s.removed, removedUplink{selection: r.Text(), gaps: readGaps(&r)})
		}
		for i := 0; i < len(readers) && len(r.Rest) > 0; i++ {
			readers[i].audit = readAudit(&r)
		}
	}
	if r.Err != nil {
		s.totals, s.owed, s.delivered, s.removed = Totals{}, nil, nil, nil
		return nil, 0
	}
	return readers, validAt
}
