package analyze

import (
	"cmp"
	"context"
	"slices"

	"github.com/tidemark-iot/tidemark/event"
)

// correction is where one is in the log, and where the first of its readings is.
type correction struct{ at, from event.Offset }

type finalTime struct {
	event.CorrectedReading
	by event.Offset
}

// addFinalTimes goes through the log once more, now that no correction can follow.
// Each is read when its first reading is reached, so that few are in memory at once.
func (r *report) addFinalTimes(ctx context.Context, log *entries) error {
	slices.SortFunc(r.corrections, func(a, b correction) int { return cmp.Compare(a.from, b.from) })
	final := map[event.ID]finalTime{}
	for offset := event.Offset(1); uint64(offset) <= log.count; offset++ {
		for ; len(r.corrections) > 0 && r.corrections[0].from <= offset; r.corrections = r.corrections[1:] {
			if e := log.EntryAt(r.corrections[0].at); e != nil {
				for _, c := range e.Correction.Readings {
					if final[c.ID].by < e.Offset {
						final[c.ID] = finalTime{c, e.Offset}
					}
				}
			}
		}
		e, from := log.at(uint64(offset))
		if err := cmp.Or(explainScratch(cmp.Or(log.err, r.err())), ctx.Err()); err != nil {
			return err
		}
		for i := range e.Readings {
			reading, arrival := &e.Readings[i], e.At
			if found, ok := final[e.IDOf(i)]; ok {
				delete(final, e.IDOf(i))
				if reading.Corrected = found.CorrectedTime; found.Clock != "" {
					arrival = found.IngestTime
				}
				r.corrected++
			}
			r.clocks.add(reading, arrival)
			times := threeTimes{r.watermark.TimeOf(reading), arrival, from.processing}
			for _, c := range r.comparisons {
				if c.spec.Takes(e.Message.Topic, reading.Payload) {
					c.addReading(sighting{from.line, reading.Device, reading.ID, times})
				}
			}
		}
	}
	return nil
}
