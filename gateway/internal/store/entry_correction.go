package store

import (
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

// writeCorrection gives each reading's offset and time as steps from the one before.
func (e *Entry) writeCorrection(w *varint.Writer) {
	c := e.Correction
	w.Text(c.Device)
	w.Text(e.Message.Topic)
	w.Uint(uint64(c.Previous))
	w.Uint(uint64(len(c.Readings)))
	last := event.CorrectedReading{CorrectedTime: varint.Epoch}
	for _, r := range c.Readings {
		w.Text(r.ID.Stream)
		w.Int(int64(r.ID.Offset - last.ID.Offset))
		w.Bool(r.ID.Split)
		w.Uint(uint64(r.ID.Index))
		w.Time(r.CorrectedTime, last.CorrectedTime)
		if w.Text(string(r.Clock)); r.Clock != "" {
			w.Time(r.IngestTime, r.CorrectedTime)
		}
		last = r
	}
	w.Uint(uint64(len(c.Was)))
	for i, was := range c.Was {
		w.Time(was, c.Readings[i].CorrectedTime)
	}
}

func (e *Entry) readCorrection(r *varint.Reader) {
	c := &Correction{Correction: event.Correction{Device: r.Text()}}
	e.Correction, e.Message.Topic, c.Previous = c, r.Text(), event.Offset(r.Uint())
	last := event.CorrectedReading{CorrectedTime: varint.Epoch}
	for range r.Count() {
		last = event.CorrectedReading{
			ID:            event.ID{Stream: r.TextLike(last.ID.Stream), Offset: last.ID.Offset + event.Offset(r.Int()), Split: r.Bool(), Index: int(r.Uint())},
			CorrectedTime: r.Time(last.CorrectedTime), Clock: event.ClockQuality(r.TextLike(string(last.Clock))),
		}
		if last.Clock != "" {
			last.IngestTime = r.Time(last.CorrectedTime)
		}
		c.Readings = append(c.Readings, last)
	}
	for i := range min(r.Count(), len(c.Readings)) {
		c.Was = append(c.Was, r.Time(c.Readings[i].CorrectedTime))
	}
}
