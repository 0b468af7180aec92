package analyze

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/settle/window"
)

// The clocks by which a reading can be put in a window.
const (
	byEvent = iota
	byIngestion
	byProcessing
	clockCount
)

// threeTimes are a reading's times by each clock. Its processing time may be zero.
type threeTimes [clockCount]time.Time

type sighting struct {
	line       int
	device, id string
	times      threeTimes
}

// comparison is one [[window]] under each clock. The event-time results are the settler's own.
type comparison struct {
	spec    *window.Spec
	tallies tallies
	limit   int

	readings, moved int
	firstMoved      []sighting
	processed       bool // some reading has a processing time
}

func (c *comparison) addResult(w *event.Window) {
	c.tallies.add(tallyKey{w.Start.UnixMilli(), w.Device}, tally{counts: [clockCount]uint64{byEvent: w.Count}, revision: w.Revision, stats: w.Stats})
}

// starts returns the first and the last of the windows that hold a time.
func (c *comparison) starts(t time.Time) (first, last time.Time) {
	slide := c.spec.Slide.Milliseconds()
	floor := func(t time.Time) time.Time {
		at := t.UnixMilli()
		return time.UnixMilli(at - (at%slide+slide)%slide)
	}
	return floor(t.Add(-c.spec.Size)).Add(c.spec.Slide), floor(t)
}

func (c *comparison) addReading(s sighting) {
	c.readings++
	c.processed = c.processed || !s.times[byProcessing].IsZero()
	eventFirst, eventLast := c.starts(s.times[byEvent])
	moves := false
	for by := byIngestion; by < clockCount && !s.times[by].IsZero(); by++ {
		first, last := c.starts(s.times[by])
		moves = moves || !first.Equal(eventFirst) || !last.Equal(eventLast)
		var one tally
		one.counts[by] = 1
		for start := first; !start.After(last); start = start.Add(c.spec.Slide) {
			c.tallies.add(tallyKey{start.UnixMilli(), s.device}, one)
		}
	}
	if moves {
		if c.moved++; c.moved <= c.limit {
			c.firstMoved = append(c.firstMoved, s)
		}
	}
}

func (c *comparison) print(out io.Writer, eventClock string) error {
	fmt.Fprintf(out, "\nWindows %q: %s\n", c.spec.Name, asText(c.describe()))
	if c.readings == 0 {
		fmt.Fprintln(out, "  No reading matches. Check where against the columns, and topic against the topic column or else the device.")
		return nil
	}
	if err := c.printWindows(out, eventClock); err != nil {
		return err
	}
	c.printMoved(out, eventClock)
	return nil
}

func (c *comparison) printMoved(out io.Writer, eventClock string) {
	if c.moved == 0 {
		fmt.Fprintln(out, "\n  No reading lands in a different window.")
		return
	}
	fmt.Fprintf(out, "\n  Readings that land in a different window: %s of %s (%s)\n", grouped(c.moved), grouped(c.readings), share(c.moved, c.readings))
	var rows [][]string
	for _, s := range c.firstMoved {
		row := []string{strconv.Itoa(s.line), s.device, s.id, timeText(s.times[byEvent]), "", "", ""}
		for by, t := range s.times {
			if _, start := c.starts(t); !t.IsZero() {
				row[4+by] = shortTime(start, s.times[byEvent])
			}
		}
		rows = append(rows, row)
	}
	printTable(out, []string{"line", "device", "id", eventClock, "its window", "by ingestion", "by processing"}, rows)
	printRest(out, len(rows), c.moved)
}

// shortTime leaves out a date that is the same as another time's.
func shortTime(t, beside time.Time) string {
	date, _, _ := strings.Cut(timeText(beside), " ")
	return strings.TrimPrefix(timeText(t), date+" ")
}

func (c *comparison) describe() string {
	text := durationText(c.spec.Size)
	if c.spec.Slide != c.spec.Size {
		text += ", every " + durationText(c.spec.Slide)
	}
	if c.spec.Topic != "" {
		text += ", on " + c.spec.Topic
	}
	if c.spec.Where != nil {
		text += ", filtered by " + c.spec.Where.Path()
	}
	if c.spec.Field != "" {
		text += ", with statistics of " + c.spec.Field
	}
	return text
}

// printWindows lists every window if there is room, and else those on which the clocks disagree.
func (c *comparison) printWindows(out io.Writer, eventClock string) error {
	var all, differing [][]string
	total, differ, numbers := 0, 0, false
	err := c.tallies.each(func(key tallyKey, t tally) {
		numbers = numbers || t.stats != nil
		if total++; total <= c.limit {
			all = append(all, c.rowOf(key, t))
		}
		if t.counts[byEvent] != t.counts[byIngestion] || c.processed && t.counts[byEvent] != t.counts[byProcessing] {
			if differ++; differ <= c.limit {
				differing = append(differing, c.rowOf(key, t))
			}
		}
	})
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "  %s; the counts differ in %s", counted(total, "window"), grouped(differ))
	if total > c.limit && differ > 0 {
		fmt.Fprint(out, ", which are listed")
		all, total = differing, differ
	}
	fmt.Fprintln(out)
	printTable(out, []string{"start", "device", "by " + eventClock, "by ingestion", "by processing", "sum", "min", "max", "mean", "revision"}, all)
	printRest(out, len(all), total)
	if c.spec.Field != "" && !numbers {
		fmt.Fprintf(out, "  No reading has a number in %q.\n", c.spec.Field)
	}
	return nil
}

func (c *comparison) rowOf(key tallyKey, t tally) []string {
	row := []string{timeText(time.UnixMilli(key.start)), key.device, "", "", "", "", "", "", "", ""}
	for by, count := range t.counts {
		if by != byProcessing || c.processed {
			row[2+by] = strconv.FormatUint(count, 10)
		}
	}
	if s := t.stats; s != nil {
		for i, value := range []float64{s.Sum, s.Min, s.Max, s.Mean} {
			row[5+i] = numberText(value)
		}
	}
	if t.revision > 1 {
		row[9] = strconv.FormatUint(t.revision, 10)
	}
	return row
}

// numberText keeps six digits, or all of a larger whole part.
func numberText(value float64) string {
	if size := math.Abs(value); size >= 1e5 && size < 1e15 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 6, 64)
}
