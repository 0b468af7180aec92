package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/event"
)

// Refuse sets the oldest record that is out aside, and owes a gap for it.
// The record reaches the disk before the cursor that has passed it.
func (f *Feed) Refuse(_ context.Context, reason string) error {
	s, r := f.store, f.reader
	s.mu.Lock()
	if len(r.out) == 0 {
		s.mu.Unlock()
		return errors.New("no record is out")
	}
	front, index := r.out[0], r.skip
	s.mu.Unlock()
	var record *event.Record
	if !front.void {
		var err error
		if record, err = f.setAside(front.at.Offset, index); err != nil {
			return fmt.Errorf("set a refused record aside: %w", err)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.lastRefusal = reason; len(r.out) == 0 {
		return nil
	}
	counter := &r.Refused
	if sl := &r.out[0]; sl.evicted != nil {
		counter = &r.Evicted
		s.owe(sl.loss(1))
	} else if !sl.void && (record == nil || record.Type != event.TypeGap) {
		offset := event.Offset(front.at.Offset)
		s.owe(event.Gap{Reason: event.GapRefused, Count: 1, Uplink: r.Name, FirstOffset: offset, LastOffset: offset})
		r.markRefused(offset)
	}
	if record != nil {
		f.logRefusal(record, reason)
	}
	s.answer(r, 1, counter)
	return nil
}

func (f *Feed) logRefusal(record *event.Record, reason string) {
	if count, worthLogging := f.refusals.Add(); worthLogging {
		f.store.log.Warn("a refused record was set aside; `tidemark read --refused` shows it",
			"uplink", f.reader.Name, "id", record.ID.String(), "reason", reason, "so_far", count)
	}
}

// setAside returns nil if the record has left the log in the meantime.
func (f *Feed) setAside(offset buffer.Offset, index int) (*event.Record, error) {
	f.polling.Lock()
	defer f.polling.Unlock()
	data, err := f.aside.read(f.store, buffer.Log, offset)
	var e Entry
	if data == nil || e.decodePage(data) != nil {
		return nil, err
	}
	if e.Type == event.TypeReading {
		f.aside.turnTo(&e, offset, index)
		e.page.total, e.page.first, e.Readings = e.readingCount(), index, e.Readings[index-e.page.first:][:1]
	}
	record := &e.AppendRecords(nil, event.Offset(offset))[0]
	if !e.PutBack() { // or it was replayed from there
		kept := CopyOf(record, e.At)
		f.store.refused.keep(offset, index, &kept)
	}
	return record, nil
}
