package analyze

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/config"
	"github.com/tidemark-iot/tidemark/gateway/internal/entry"
	"github.com/tidemark-iot/tidemark/gateway/internal/kv"
	"github.com/tidemark-iot/tidemark/gateway/internal/payload"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
	"github.com/tidemark-iot/tidemark/gateway/internal/settle"
)

var allowances = []time.Duration{0, 500 * time.Millisecond, 5 * time.Second, time.Minute, 10 * time.Minute}

// lateness counts late readings under several values of max_out_of_order. Which
// devices hold the watermark back depends on the value, so each has its own settler.
type lateness struct {
	cfg      *config.Config
	trials   []*trial
	readings []payload.Reading
}

// trial is the output of one such settler.
type trial struct {
	allowance time.Duration
	settler   *settle.Settler // nil for the configured value, which the main one has
	table     *kv.Table
	late      int
}

func newLateness(cfg *config.Config) *lateness {
	values := append(slices.Clone(allowances), cfg.Watermark.MaxOutOfOrder)
	slices.Sort(values)
	l := &lateness{cfg: cfg}
	for _, allowance := range slices.Compact(values) {
		t := &trial{allowance: allowance}
		if allowance != cfg.Watermark.MaxOutOfOrder {
			other := *cfg
			other.Windows, other.Watermark.MaxOutOfOrder = nil, allowance
			t.table = kv.New(nil)
			t.settler = settle.New(&other, t.table)
			t.settler.Resume()
		}
		l.trials = append(l.trials, t)
	}
	return l
}

// add takes a message that the main settler has already read and rid of repeats.
func (l *lateness) add(e *entry.Entry) {
	const verdicts = event.FlagFuture | event.FlagSkewed | event.FlagOutOfOrder | event.FlagLate
	l.readings = l.readings[:0]
	for _, r := range e.Message.Readings {
		l.readings = append(l.readings, payload.Reading{Device: r.Device, Time: r.EventTime, Flags: r.Flags &^ verdicts, Clock: r.DeviceClock, Sent: r.Sent})
	}
	message, source := intake.Message{Topic: e.Message.Topic}, l.cfg.Sources.Match(e.Message.Topic)
	date := clock.Date{Time: e.At, Quality: clock.Quality(e.Clock), Error: e.ClockError}
	for _, t := range l.trials {
		if t.settler == nil {
			t.Append(e)
		} else {
			t.settler.SettleRead(&message, source, payload.Result{Readings: l.readings}, date, t)
		}
	}
}

// tidy lets the settlers drop what they keep for a checkpoint. Without windows they read nothing back.
func (l *lateness) tidy() {
	for _, t := range l.trials {
		if t.settler != nil {
			t.settler.Save()
			_ = t.table.Flush(func([]buffer.Change) error { return nil }) // neither side can fail
		}
	}
}

// Append implements settle.Output.
func (t *trial) Append(e *entry.Entry) event.Offset {
	for i := range e.Readings() {
		if e.Message.Readings[i].Flags&event.FlagLate != 0 {
			t.late++
		}
	}
	return 0
}

// Repeats are counted by the main settler.
func (*trial) Repeats(int) {}

// Problem is told by the main settler.
func (*trial) Problem(_, _ string) {}

func (l *lateness) print(out io.Writer, readings int) {
	fmt.Fprintln(out, "\nLate readings")
	var rows [][]string
	for _, t := range l.trials {
		value := durationText(t.allowance)
		if t.settler == nil {
			value += " (in use)"
		}
		rows = append(rows, []string{value, grouped(t.late), share(t.late, readings)})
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
