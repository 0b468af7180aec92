package analyze

import (
	"cmp"
	"fmt"
	"io"
	"math/bits"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/settle"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

// report gathers what the text says from the settler's entries.
type report struct {
	watermark   settle.Watermark
	limit       int
	comparisons []*comparison
	lateness    *lateness
	clocks      clocks
	corrections []correction

	readings, repeats int
	corrected         int     // afterwards
	flagged           [16]int // by bit
	tooLate           int
	first, last       time.Time // of arrival
}

func newReport(settings settle.Settings, main *settle.Settler, limit int) *report {
	r := &report{watermark: settings.Watermark, limit: limit, lateness: newLateness(settings, main), clocks: clocks{}}
	for i := range settings.Windows {
		r.comparisons = append(r.comparisons, &comparison{spec: &settings.Windows[i], limit: limit})
	}
	return r
}

func (r *report) add(e *store.Entry, offset event.Offset) {
	switch e.Type {
	case event.TypeReading:
		r.addMessage(e)
	case event.TypeCorrection:
		r.corrections = append(r.corrections, correction{at: offset, from: e.Correction.Readings[0].ID.Offset})
	case event.TypeGap:
		r.tooLate += int(e.Gap.Count)
	case event.TypeWindow:
		for _, c := range r.comparisons {
			if c.spec.Name == e.Window.Name {
				c.addResult(e.Window)
			}
		}
	}
}

func (r *report) addMessage(e *store.Entry) {
	if r.readings == 0 || e.At.Before(r.first) {
		r.first = e.At
	}
	if e.At.After(r.last) {
		r.last = e.At
	}
	r.lateness.add(e)
	for i := range e.Readings {
		reading := &e.Readings[i]
		r.readings++
		for flags := uint16(reading.Flags); flags != 0; flags &= flags - 1 {
			r.flagged[bits.TrailingZeros16(flags)]++
		}
	}
}

// print leaves a failure to write in out, which is buffered.
func (r *report) print(out io.Writer, state settle.Report, disorder disorder) error {
	if r.readings == 0 {
		fmt.Fprintln(out, "No readings.")
		return nil
	}
	r.printSummary(out, state, disorder)
	eventClock := "event time"
	if r.watermark.Corrected {
		eventClock = "corrected time"
	}
	for _, c := range r.comparisons {
		if err := c.print(out, eventClock); err != nil {
			return err
		}
	}
	r.lateness.print(out, r.readings)
	r.clocks.print(out, state, r.limit)
	return nil
}

// err is the first failure of a temporary file.
func (r *report) err() (err error) {
	for _, c := range r.comparisons {
		err = cmp.Or(err, c.tallies.err)
	}
	return err
}

func (r *report) close() {
	for _, c := range r.comparisons {
		c.tallies.close()
	}
}

func (r *report) printSummary(out io.Writer, state settle.Report, disorder disorder) {
	devices := counted(len(state.Devices), "device")
	if len(state.Devices) >= settle.MaxDevices {
		devices = "at least " + devices
	}
	fmt.Fprintf(out, "%s from %s, arriving %s to %s. All times are UTC.\n", counted(r.readings, "reading"), devices, timeText(r.first), timeText(r.last))
	if r.repeats > 0 {
		fmt.Fprintf(out, "Dropped: %s.\n", counted(r.repeats, "repeat"))
	}
	var flags []string
	for bit, n := range r.flagged {
		if n > 0 {
			flags = append(flags, grouped(n)+" "+event.Flags(1 << bit).Names()[0])
		}
	}
	if flags != nil {
		fmt.Fprintf(out, "Flagged: %s.\n", strings.Join(flags, ", "))
	}
	if r.corrected > 0 {
		fmt.Fprintf(out, "Corrected afterwards: %s. This report goes by their final times.\n", counted(r.corrected, "reading"))
	}
	if r.tooLate > 0 {
		fmt.Fprintf(out, "Left out of a window: %s, later or further ahead than allowed_lateness, or past the room for windows.\n", counted(r.tooLate, "reading"))
	}
	if disorder.rows > 0 {
		fmt.Fprintf(out, "Not in arrival order: %s, first on line %d. Late readings and device clocks may be misjudged; sort the file by ingest_time.\n",
			counted(disorder.rows, "row"), disorder.firstLine)
	}
}

func timeText(t time.Time) string {
	return strings.TrimSuffix(t.UTC().Format("2006-01-02 15:04:05.000"), ".000")
}

// durationText spells a duration as the configuration would.
func durationText(d time.Duration) string {
	text := d.String()
	for _, whole := range []string{"m0s", "h0m"} {
		if strings.HasSuffix(text, whole) {
			text = text[:len(text)-2]
		}
	}
	return text
}

// printTable aligns and indents rows, and leaves out the columns that have only a heading.
func printTable(out io.Writer, heading []string, rows [][]string) {
	used := make([]bool, len(heading))
	for _, row := range rows {
		for i, cell := range row {
			used[i] = used[i] || cell != ""
		}
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range append([][]string{heading}, rows...) {
		for i, cell := range row {
			if used[i] {
				fmt.Fprint(table, "\t", asText(cell))
			}
		}
		fmt.Fprintln(table)
	}
	_ = table.Flush() // a builder does not fail
	for line := range strings.Lines(text.String()) {
		fmt.Fprintln(out, strings.TrimRight(line, " \n"))
	}
}

func printRest(out io.Writer, shown, total int) {
	if total > shown {
		fmt.Fprintf(out, "  and %s more; --limit shows them\n", grouped(total-shown))
	}
}
