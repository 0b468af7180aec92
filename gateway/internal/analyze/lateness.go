package analyze

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/gateway/internal/settle"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

var allowances = []time.Duration{0, 500 * time.Millisecond, 5 * time.Second, time.Minute, 10 * time.Minute}

// lateness counts late readings under several values of max_out_of_order. Which
// devices hold the watermark back depends on the value, so each has its own settler.
type lateness struct {
	counts   []*lateCount
	readings []sensor.Reading
}

// lateCount is the output of one such settler.
type lateCount struct {
	allowance time.Duration
	settler   *settle.Settler // nil for the configured value, which the main one has
	table     *store.Table
	late      int
}

func newLateness(settings settle.Settings) *lateness {
	values := append(slices.Clone(allowances), settings.Watermark.MaxOutOfOrder)
	slices.Sort(values)
	l := &lateness{}
	for _, allowance := range slices.Compact(values) {
		c := &lateCount{allowance: allowance}
		if allowance != settings.Watermark.MaxOutOfOrder {
			other := settings
			other.Windows, other.Watermark.MaxOutOfOrder = nil, allowance
			c.table = store.NewTable(nil)
			c.settler = settle.New(other, c.table)
			c.settler.Resume()
		}
		l.counts = append(l.counts, c)
	}
	return l
}

// add takes a message that the main settler has already read and rid of repeats.
func (l *lateness) add(e *store.Entry) {
	const verdicts = event.FlagFuture | event.FlagSkewed | event.FlagOutOfOrder | event.FlagLate
	date := clock.Date{Time: e.At, Quality: clock.Quality(e.Clock), Error: e.ClockError}
	for _, c := range l.counts {
		if c.settler == nil {
			c.Append(e)
			continue
		}
		l.readings = l.readings[:0]
		for _, r := range e.Readings {
			l.readings = append(l.readings, sensor.Reading{Device: r.Device, Time: r.Time, Flags: r.Flags &^ verdicts, Clock: r.Clock, Sent: r.Sent})
		}
		c.settler.Settle(&sensor.Message{Topic: e.Message.Topic}, sensor.Parsed{Readings: l.readings, Timing: e.Timing}, date, c)
	}
}

// tidy lets the settlers drop what they keep for a checkpoint. Without windows they read nothing back.
func (l *lateness) tidy() {
	for _, c := range l.counts {
		if c.settler != nil {
			c.settler.Save()
			_ = c.table.Flush(func([]buffer.Change) error { return nil }) // neither side can fail
		}
	}
}

// Append implements settle.Output.
func (c *lateCount) Append(e *store.Entry) event.Offset {
	for i := range e.Readings {
		if e.Readings[i].Flags&event.FlagLate != 0 {
			c.late++
		}
	}
	return 0
}

// Repeats are counted by the main settler.
func (*lateCount) Repeats(int) {}

// Problem is told by the main settler.
func (*lateCount) Problem(_, _ string) {}

func (l *lateness) print(out io.Writer, readings int) {
	fmt.Fprintln(out, "\nLate readings")
	var rows [][]string
	for _, c := range l.counts {
		value := durationText(c.allowance)
		if c.settler == nil {
			value += " (in use)"
		}
		rows = append(rows, []string{value, grouped(c.late), share(c.late, readings)})
	}
	printTable(out, []string{"max_out_of_order", "late", "share"}, rows)
}

// share never rounds some to none.
func share(part, whole int) string {
	percent := 100 * float64(part) / float64(whole)
	if part > 0 && percent < 0.01 {
		return "<0.01%"
	}
	return fmt.Sprintf("%.2f%%", percent)
}
