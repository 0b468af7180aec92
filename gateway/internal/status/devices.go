package status

import (
	"cmp"
	"fmt"
	"io"
	"time"
)

// maxDeviceSeries bounds the only label whose values come from outside.
const maxDeviceSeries = 20

// Unjudged is the Clock of a device whose readings have shown neither a right clock nor a wrong one.
const Unjudged = "unjudged"

// Device is one device. Its name comes from outside, and may be any text.
type Device struct {
	Name     string    `json:"name"`
	Readings uint64    `json:"readings"`
	LastSeen time.Time `json:"last_seen"`
	Clock    string    `json:"clock"` // as in a clock record's state field, or Unjudged
	SkewMS   int64     `json:"skew_ms"`
	Advice   string    `json:"advice,omitempty"`  // follows the name: "is 2 h ahead: ..."
	Problem  string    `json:"problem,omitempty"` // with its payloads
	Values   []Value   `json:"values,omitempty"`  // with show_values

	Silent bool    `json:"silent,omitempty"`
	Period Seconds `json:"expect_every_seconds,omitempty"` // given or learnt; absent unless it is watched
}

// Value is a device's newest under one name.
type Value struct {
	Name string    `json:"name"`
	Text string    `json:"value"`
	Time time.Time `json:"time"`
}

func (s *Status) writeDevices(out io.Writer) {
	if len(s.Devices) == 0 {
		return
	}
	// The name goes last, where a long or wide one pushes nothing out of line.
	fmt.Fprintln(out, "\nLAST SEEN\tREADINGS\tCLOCK\tDEVICE")
	for _, d := range s.Devices[:min(len(s.Devices), maxRows)] {
		fmt.Fprintf(out, "%s\t%d\t%s\t%s", s.ago(d.LastSeen), d.Readings, cmp.Or(d.Clock, "ok"), name(d.Name))
		if d.Silent {
			fmt.Fprint(out, " is SILENT (expected every ", every(d.Period.Duration()), ")")
		}
		if d.Silent && d.Advice != "" {
			fmt.Fprint(out, ", and")
		}
		if d.Advice != "" {
			fmt.Fprint(out, " ", d.Advice)
		}
		if d.Problem != "" {
			fmt.Fprint(out, " (", message(d.Problem), ")")
		}
		fmt.Fprintln(out)
	}
	writeRest(out, max(s.DevicesTracked, len(s.Devices)))
}

func (s *Status) deviceMetrics(e *exposition) {
	e.family("devices", "Devices that are tracked.").add(float64(s.DevicesTracked))
	e.family("devices_with_wrong_clocks", "Devices whose clock is shown to be wrong.").add(float64(s.WrongClocks))
	e.family("untracked_readings_total", "Readings from devices that there was no room to track.").add(float64(s.Untracked))
	e.family("device_skew_seconds", "A wrong device clock less true time, for a few devices.")
	for _, d := range s.firstDevices(func(d Device) bool { return d.Advice != "" }) {
		e.add(float64(d.SkewMS)/1000, "device", d.Name)
	}
	e.family("silent_devices", "Devices that have stopped reporting.").add(float64(s.SilentDevices))
	e.family("device_silent_seconds", "Time since a silent device was last heard, for a few devices.")
	for _, d := range s.firstDevices(func(d Device) bool { return d.Silent }) {
		e.add(max(0, s.Time.Sub(d.LastSeen).Seconds()), "device", d.Name)
	}
}

func (s *Status) firstDevices(wanted func(Device) bool) (found []Device) {
	for _, d := range s.Devices {
		if len(found) < maxDeviceSeries && wanted(d) {
			found = append(found, d)
		}
	}
	return found
}
