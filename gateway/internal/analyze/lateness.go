package analyze

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/buffer"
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
	main     *settle.Settler
	readings []sensor.Reading
}

// lateCount is the output of one such settler.
type lateCount struct {
	allowance time.Duration
	settler   *settle.Settler // nil for the configured value, which the main one has
	table     *store.Table
	late      int
}

func newLateness(settings settle.Settings, main *settle.Settler) *lateness {
	values := append(slices.Clone(allowances), settings.Watermark.MaxOutOfOrder)
	slices.Sort(values)
	l := &lateness{main: main}
	for _, allowance := range slices.Compact(values) {
		c := &lateCount{allowance: allowance}
		if allowance != settings.Watermark.MaxOutOfOrder {
			other := settings
			other.Windows, other.Watermark.MaxOutOfOrder = nil, allowance
			c.table = store.NewTable(nil)
			c.settler = settle.New(other, c.table, nil)
			c.settler.Resume()
		}
		l.counts = append(l.counts, c)
	}
	return l
}

// add takes a message that the main settler has just settled.
func (l *lateness) add(e *store.Entry) {
	for _, c := range l.counts {
		own := *e
		if c.settler != nil {
			l.readings = append(l.readings[:0], e.Readings...)
			own.Readings = l.readings
			c.settler.Follow(l.main, &own, c)
		}
		for i := range own.Readings {
			if own.Readings[i].Flags&event.FlagLate != 0 {
				c.late++
			}
		}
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

// Append has no use for watermarks.
func (*lateCount) Append(*store.Entry) event.Offset { return 0 }

// NextOffset implements settle.Output.
func (*lateCount) NextOffset() event.Offset { return 0 }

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
