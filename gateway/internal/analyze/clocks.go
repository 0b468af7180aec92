package analyze

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/gateway/internal/settle"
)

// clocks holds the evidence against devices' clocks, for as many as the settler tracks.
type clocks map[string]*evidence

type evidence struct {
	future, corrected, timeless int
	lead                        time.Duration // the most that a reading was ahead of its arrival
}

func (c clocks) add(r *sensor.Reading, arrival time.Time) {
	corrected := !r.Corrected.Equal(r.Time) && !r.Clock.IsZero()
	if r.Flags&event.FlagFuture == 0 && !corrected && !r.Clock.IsZero() {
		return
	}
	e := c[r.Device]
	if e == nil {
		if len(c) >= settle.MaxDevices {
			return
		}
		e = &evidence{}
		c[strings.Clone(r.Device)] = e
	}
	if r.Flags&event.FlagFuture != 0 {
		e.future++
		e.lead = max(e.lead, r.Time.Sub(arrival))
	}
	if corrected {
		e.corrected++
	}
	if r.Clock.IsZero() {
		e.timeless++
	}
}

func (c clocks) print(out io.Writer, state settle.Report, limit int) {
	fmt.Fprintln(out, "\nDevice clocks")
	slices.SortFunc(state.Devices, func(a, b settle.Device) int {
		return cmp.Or(cmp.Compare(b.Skew.Abs(), a.Skew.Abs()), cmp.Compare(a.Name, b.Name))
	})
	faulty := 0
	for _, d := range state.Devices {
		if lines := c.describe(d); lines != nil {
			if faulty++; faulty <= limit {
				fmt.Fprintf(out, "  %s %s\n", asText(d.Name), strings.Join(lines, "\n    "))
			}
		}
	}
	printRest(out, limit, faulty)
	if sound := len(state.Devices) - faulty; faulty == 0 {
		fmt.Fprintf(out, "  No fault found in %s.\n", counted(sound, "device"))
	} else if sound > 0 {
		fmt.Fprintf(out, "  No fault found in %s.\n", counted(sound, "other device"))
	}
	if state.Untracked > 0 {
		fmt.Fprintf(out, "  Not judged: %s from devices beyond the %s that are tracked at once.\n", counted(int(state.Untracked), "reading"), grouped(settle.MaxDevices))
	}
}

// describe returns a verdict to follow the device's name, and then its grounds. It is nil for a sound clock.
func (c clocks) describe(d settle.Device) []string {
	e := cmp.Or(c[d.Name], &evidence{})
	verdict := d.Advice()
	switch {
	case verdict != "":
	case e.future+e.corrected > 0:
		verdict = "was wrong for a while, but no fault stands at the end"
	case uint64(e.timeless) >= d.Readings:
		return []string{"gives no time that can be read, so its clock is not judged"}
	default:
		return nil
	}
	lines := []string{verdict}
	if e.future > 0 {
		lines = append(lines, fmt.Sprintf("%s from the future: the clock was at least %s ahead", counted(e.future, "reading"), settle.Roughly(e.lead)))
	}
	if e.corrected > 0 {
		lines = append(lines, fmt.Sprintf("corrected_time differs in %s of %s; event_time is unchanged", grouped(e.corrected), counted(int(d.Readings), "reading")))
	}
	return lines
}
