package firmwaresim

import (
	"errors"
	"math"
	"time"
)

// Clock is how a device's clock behaves from At until the next Clock. The zero
// value is a right clock.
type Clock struct {
	At       time.Duration // when it steps to this; zero also covers a backlog
	Offset   time.Duration // how far it is ahead, or behind if negative. With Unset, Uptime or FactoryDate: its count at At
	DriftPPM float64       // millionths of the time since At that it gains, or loses if negative
	Zone     time.Duration // it writes the local time of a zone this far east of UTC, and not the zone
	Unset    bool          // it counts from 1970
	Uptime   bool          // it gives milliseconds since boot in 32 bits, which wrap after 49.7 days

	FactoryDate time.Time // it counts from this date
	Restarts    bool      // a sleeper's count starts again at each wake, which is once a Period
}

// counts reports whether the clock knows only how long it has been running.
func (c Clock) counts() bool { return c.Unset || c.Uptime || !c.FactoryDate.IsZero() }

func (c Clock) validate() error {
	switch {
	case c.At < 0:
		return errors.New(`"at" cannot be negative`)
	case c.Unset && c.Uptime:
		return errors.New("it cannot be both unset and an uptime; choose one")
	case !c.FactoryDate.IsZero() && (c.Unset || c.Uptime):
		return errors.New("factory_date cannot go with unset or uptime; choose one")
	case !c.FactoryDate.IsZero() && (c.FactoryDate.Year() < 1970 || c.FactoryDate.Year() > 2200):
		return errors.New("factory_date must be in the years 1970 to 2200, as in 2021-01-01")
	case c.Restarts && !c.counts():
		return errors.New("restarts needs something to start from; add factory_date, unset or uptime")
	case c.counts() && (c.Zone != 0 || c.Offset < 0):
		return errors.New("a counter has no zone and cannot start below zero; remove zone, or the offset's minus sign")
	case c.Zone%time.Minute != 0 || c.Zone.Abs() > 14*time.Hour:
		return errors.New(`zone must be whole minutes within 14 hours of UTC, as in "5h30m"`)
	case !(math.Abs(c.DriftPPM) < 1e6):
		return errors.New("drift_ppm must be between -1000000 and 1000000")
	}
	return nil
}

// clockAt returns the clock that is in force at a time since the start.
func (d Device) clockAt(elapsed time.Duration) Clock {
	var current Clock
	for _, clock := range d.Clocks {
		if clock.At <= max(elapsed, 0) {
			current = clock
		}
	}
	if current.At == 0 && current.counts() {
		current.At = -d.Backlog // it booted before its oldest reading
		if d.Stamp == stampInterval {
			current.At -= d.Period
		}
	}
	return current
}

// shows returns what the clock says at a time since the start, in its own
// zone. The device last woke at woke.
func (c Clock) shows(start time.Time, elapsed, woke time.Duration) time.Time {
	running := elapsed - c.At
	if c.Restarts {
		running = elapsed - max(c.At, woke)
	}
	shown := start.Add(elapsed)
	switch {
	case !c.FactoryDate.IsZero():
		shown = c.FactoryDate.Add(running)
	case c.counts():
		shown = time.Unix(0, 0).Add(running)
	}
	drift := time.Duration(float64(running) * c.DriftPPM / 1e6)
	return shown.Add(c.Offset + drift).In(time.FixedZone("", int(c.Zone.Seconds())))
}

// timestamp returns what the device writes for a moment, whatever its Stamp.
func (d Device) timestamp(start time.Time, elapsed, woke time.Duration) any {
	clock := d.clockAt(elapsed)
	written, _ := d.spell(clock, clock.shows(start, elapsed, woke))
	return written
}

// spell returns what the device writes for a time on its clock: a string or an
// int64. The time that this spells is zero where a reader could not know its unit.
func (d Device) spell(clock Clock, shown time.Time) (written any, spelt time.Time) {
	shown = shown.Truncate(time.Millisecond)
	switch {
	case clock.Uptime:
		return int64(uint32(shown.UnixMilli())), time.Time{}
	case d.TimeFormat == "rfc3339" && clock.Zone != 0:
		return shown.Format("2006-01-02T15:04:05.000"), shown
	case d.TimeFormat == "rfc3339":
		return shown.Format("2006-01-02T15:04:05.000Z"), shown
	case d.TimeFormat == "unix":
		shown = shown.Truncate(time.Second)
		written = wallAsUTC(shown).Unix()
	default:
		written = wallAsUTC(shown).UnixMilli()
	}
	if clock.Unset {
		return written, time.Time{}
	}
	return written, shown
}

// wallAsUTC reads a local time as someone would who does not know its zone.
func wallAsUTC(t time.Time) time.Time {
	_, east := t.Zone()
	return t.Add(time.Duration(east) * time.Second).UTC()
}
