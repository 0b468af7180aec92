package settle

import (
	"fmt"
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/gateway/internal/settle/births"
)

// Device is what is known of one device.
type Device struct {
	Name     string
	Readings uint64
	LastSeen time.Time
	State    clock.State
	Skew     time.Duration
	Judged   bool   // if not, State is OK only for want of evidence
	Trusted  bool   // trust_clock, so it is never judged
	Local    bool   // it writes its time with no zone
	Problem  string // why its payloads could not be read in full, until one on that topic can
	Values   []LastValue
	Silent   bool          // LastSeen is then its last sign of life
	Period   time.Duration // given or learnt; zero unless it is watched
}

// Report is the state for a person to read.
type Report struct {
	Devices   []Device // the most recently seen first
	Untracked uint64   // readings since the start from devices that there was no room for
	Unnamed   []births.Unnamed
	Watermark time.Time
	Windows   int64
	NoWindow  uint64 // times since the start that there was no room for a reading's window
}

// Report copies the state.
func (s *Settler) Report() Report {
	report := s.totals()
	report.Devices = make([]Device, 0, len(s.devices.byName))
	for element := s.devices.recent.Back(); element != nil; element = element.Prev() {
		report.Devices = append(report.Devices, element.Value.(*device).report())
	}
	return report
}

func (s *Settler) totals() Report {
	return Report{
		Untracked: s.devices.untracked, Watermark: s.announced, Windows: s.windows.Kept(), NoWindow: s.windows.NoRoom,
		Unnamed: s.births.Unnamed(),
	}
}

func (d *device) report() Device {
	verdict := d.clockVerdict()
	r := Device{
		Name: d.name, Readings: d.readings, LastSeen: d.lastSeen, State: clock.State(verdict.State), Skew: verdict.Skew, Problem: d.problem.why,
		Judged: verdict.Judged, Trusted: d.trusted, Local: d.local, Values: slices.Clone(d.values), Period: d.presence.period(),
	}
	if d.isSilent() {
		r.Silent, r.LastSeen = true, d.presence.lastAlive
	}
	return r
}

// Advice says in plain words what is wrong with the device's clock and what to
// do, to follow its name. It is empty if nothing is.
func (d Device) Advice() string {
	direction := "ahead"
	if d.Skew < 0 {
		direction = "behind"
	}
	by := Roughly(d.Skew.Abs()) + " " + direction
	switch d.State {
	case clock.Timezone:
		if d.Local {
			return "is " + by + ": looks like a time zone; set `timezone`"
		}
		return "is " + by + ": looks like a time zone, in a time that claims to be UTC; have the device send true UTC"
	case clock.Ahead:
		return "is " + by + ": set its clock or give it an NTP server"
	case clock.Behind:
		return "is " + by + ": set its clock; if it is only slow to send, set `sent_field` or `trust_clock`"
	case clock.Drifting:
		return "is drifting, now " + by + ": give it an NTP server"
	case clock.Unset:
		return "has a clock that is not set, or counts uptime: give it an NTP server, or go by `corrected_time`"
	}
	return ""
}

// Roughly prints a length of time with the precision that a person wants.
func Roughly(d time.Duration) string {
	const day = 24 * time.Hour
	switch minutes := d.Round(time.Minute); {
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	case d < 119*time.Second:
		return fmt.Sprintf("%d s", d.Round(time.Second)/time.Second)
	case minutes < time.Hour:
		return fmt.Sprintf("%d min", minutes/time.Minute)
	case d >= 2*day:
		return fmt.Sprintf("%d days", d.Round(day)/day)
	case minutes%time.Hour == 0:
		return fmt.Sprintf("%d h", minutes/time.Hour)
	default:
		return fmt.Sprintf("%d h %d min", minutes/time.Hour, minutes%time.Hour/time.Minute)
	}
}
