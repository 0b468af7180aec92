package demo

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	firmwaresim "github.com/tidemark-iot/tidemark/firmware-sim"
)

// outcome is what the sensors did and what the upstream server saw.
type outcome struct {
	start, ntpAnswered time.Time
	truth              firmwaresim.Truth
	arrivals           []arrival
}

func (o outcome) print(out io.Writer) error {
	o.printWindows(out)
	fmt.Fprintln(out)
	problems := append(o.printClocks(out), o.printLogger(out)...)
	var lines bytes.Buffer
	for _, a := range o.arrivals {
		lines.Write(a.line)
		lines.WriteByte('\n')
	}
	audit, err := firmwaresim.Audit(o.truth, &lines)
	if err != nil {
		return err
	}
	problems = append(problems, audit.Problems...)
	passed := audit.OK() && audit.Delivered == audit.Taken && audit.Unreadable == 0 && len(problems) == 0
	verdict := "passed"
	if !passed {
		verdict = "FAILED"
	}
	fmt.Fprintf(out, "\nAudit %s: %d readings taken, %d delivered, %d lost, %d altered, %d out of order.\n",
		verdict, audit.Taken, audit.Delivered, audit.Lost, audit.Altered, audit.OutOfOrder)
	if !passed {
		return errors.New(strings.Join(append([]string{"the audit failed"}, problems...), "\n  "))
	}
	return nil
}

const (
	windows  = int(length / window)
	barWidth = 21
)

// tally counts readings in each window of the run, and then all others.
type tally [windows + 1]int

func (o outcome) windowOf(t time.Time) int {
	if since := t.Sub(o.start); since >= 0 && since < length {
		return int(since / window)
	}
	return windows
}

func (o outcome) printWindows(out io.Writer) {
	var arrived, happened tally
	tallest := 1
	for _, a := range o.arrivals {
		if a.record.Type == event.TypeReading && !a.repeat {
			i, j := o.windowOf(a.at), o.windowOf(a.record.Reading.CorrectedTime)
			arrived[i]++
			happened[j]++
			tallest = max(tallest, arrived[i], happened[j])
		}
	}
	bar := func(count int) string {
		return fmt.Sprintf("%4d %s", count, strings.Repeat("#", (count*barWidth+tallest/2)/tallest))
	}
	row := func(second, left, right, note string) {
		fmt.Fprintln(out, strings.TrimRight(fmt.Sprintf("%6s  %-*s  %-14s  %s", second, barWidth+5, left, right, note), " "))
	}
	var notes [windows + 1]string
	notes[0], notes[cutAt/window], notes[restoreAt/window] = "no NTP: readings wait", "link cut", "link restored"
	notes[loggerAt/window] = "the logger uploads"
	if i := o.windowOf(o.ntpAnswered); notes[i] == "" && !o.ntpAnswered.IsZero() {
		notes[i] = "NTP answers"
	}
	row("second", "by arrival upstream", "by event time", "")
	for i := range windows {
		row(fmt.Sprint(i), bar(arrived[i]), bar(happened[i]), notes[i])
	}
	// A reading of the last moment often arrives just after it.
	if arrived[windows] > 0 || happened[windows] > 0 {
		row("later", bar(arrived[windows]), bar(happened[windows]), notes[windows])
	}
}

// printClocks goes by the gateway's clock records, and returns what they get wrong.
func (o outcome) printClocks(out io.Writer) (problems []string) {
	found := map[string]event.ClockChange{}
	recovered, corrected := 0, 0
	for _, a := range o.arrivals {
		switch r := &a.record; {
		case a.repeat:
		case r.Type == event.TypeClock:
			found[r.Clock.Device] = *r.Clock
		case r.Type == event.TypeReading:
			if r.Reading.Clock == event.Recovered {
				recovered++
			}
			if r.Reading.Device == "sensors/"+wrongSensor && !r.Reading.CorrectedTime.Equal(r.Reading.EventTime) {
				corrected++
			}
		}
	}
	fmt.Fprintln(out, "Clocks, as the gateway found them:")
	for _, c := range []struct{ name, device, remedy string }{
		{"its own", "", fmt.Sprintf("%d waiting readings were dated when NTP answered", recovered)},
		{"sensors/" + wrongSensor, "sensors/" + wrongSensor, fmt.Sprintf("%d readings are counted by their corrected_time", corrected)},
	} {
		if change := found[c.device]; change.Skew != 0 {
			fmt.Fprintf(out, "  %s is %s; %s\n", c.name, describe(change), c.remedy)
		} else {
			problems = append(problems, "the gateway did not find a wrong clock: "+c.name)
		}
	}
	return problems
}

// printLogger compares the times that its buffered readings were first delivered with, and the truth.
func (o outcome) printLogger(out io.Writer) (problems []string) {
	taken := map[string]time.Time{}
	for _, r := range o.truth {
		if r.Device == logger && r.Time.Sub(o.start) < loggerAt {
			taken[string(r.Payload)] = r.Time
		}
	}
	var worst time.Duration
	for _, a := range o.arrivals {
		if at, buffered := taken[string(a.record.Reading.Payload)]; buffered {
			worst = max(worst, a.record.Reading.CorrectedTime.Sub(at).Abs())
		}
	}
	fmt.Fprintf(out, "  sensors/%s has none; its %d buffered readings are dated to within %d ms\n", logger, len(taken), worst.Milliseconds())
	if worst >= loggerAt/2 {
		return []string{"the gateway did not date the logger's backlog"}
	}
	return nil
}

func describe(change event.ClockChange) string {
	const day = 24 * time.Hour
	skew := change.Skew.Abs().Round(time.Minute)
	text := fmt.Sprintf("%g h", (skew % day).Hours())
	if skew >= day {
		text = fmt.Sprintf("%d days %s", skew/day, text)
	}
	switch {
	case change.Skew < 0:
		return text + " behind"
	case change.State == event.ClockTimezone:
		return text + " ahead, a time zone"
	}
	return text + " ahead"
}
