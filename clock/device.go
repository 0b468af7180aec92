package clock

import (
	"time"

	"github.com/tidemark-iot/tidemark/internal/deviceclock"
)

// Observation is one reading, as evidence about its device's clock.
type Observation struct {
	Arrival time.Time // by a verified clock
	Time    time.Time // by the device's clock
	Sent    time.Time // the device's clock when it sent the reading; zero if it does not say
	// Unset marks a time before 2001, or an uptime given as the Unix epoch plus the counter.
	Unset     bool
	Tolerance time.Duration // a clock wrong by less is left alone; default 2 s ahead and 10 s behind
	Passive   bool          // retained or queued: apply what is known, learn nothing
}

// Verdict is what is known about a reading and its device's clock.
type Verdict struct {
	// Corrected is exactly the reading's Time unless that is shown to be wrong.
	// A correction is never after Arrival.
	Corrected time.Time
	State     State
	Skew      time.Duration // the device's clock less true time, saturating; 0 when OK
	Changed   bool          // worth announcing; never for a first OK
}

// Device tells one device's wrong clock from its slow link, by the readings so far.
// It has a constant size and does no I/O. The zero value is ready; it is for one goroutine.
type Device struct{ state deviceclock.Device }

// Observe judges one reading. Readings must come in order of arrival.
func (d *Device) Observe(o Observation) Verdict {
	reading := (&deviceclock.Observation{
		Arrival: o.Arrival, Time: o.Time, Sent: o.Sent, Unset: o.Unset, Tolerance: o.Tolerance, Strict: o.Tolerance > 0, Passive: o.Passive,
	}).Reading()
	changed := d.state.Observe(&reading, 1)
	verdict := d.Verdict()
	verdict.Corrected, verdict.Changed = reading.Offset.Apply(o.Time, o.Arrival), changed
	return verdict
}

// Verdict returns the standing verdict on the clock, with no Corrected time.
func (d *Device) Verdict() Verdict {
	verdict := d.state.Verdict()
	return Verdict{State: State(verdict.State), Skew: verdict.Skew}
}

// AppendBinary appends the device's state, for UnmarshalBinary. It never fails.
func (d *Device) AppendBinary(dst []byte) ([]byte, error) { return d.state.AppendBinary(dst) }

// UnmarshalBinary restores what AppendBinary wrote. On an error d is unchanged.
func (d *Device) UnmarshalBinary(data []byte) error { return d.state.UnmarshalBinary(data) }
