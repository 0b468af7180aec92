package deviceclock

import (
	"cmp"
	"math"
	"time"
)

// Observation is one reading, as evidence about its device's clock.
type Observation struct {
	Arrival time.Time // by a verified clock
	Time    time.Time // by the device's clock
	Sent    time.Time // the device's clock when it sent the reading; zero if it does not say
	// Unset marks a time before 2001, or an uptime given as the Unix epoch plus the counter.
	Unset     bool
	Tolerance time.Duration // a clock wrong by less is left alone; default 2 s
	Strict    bool          // the tolerance holds for a clock that is behind, too
	Passive   bool          // retained, queued or a repeat: apply what is known, learn nothing
	Digest    uint16        // of the payload; it tells a reading that is sent again from a clock that starts again
}

// Reading is an Observation in the small form that long lists of them take, with its date.
type Reading struct {
	arrival, time millis
	sentAfter     millis // its send time less its own
	tolerance     millis
	digest        uint16
	is            trait

	// Offset is what dates it. Observe, Plan and Review set it.
	Offset Offset
}

type trait uint8

const (
	isUnset trait = 1 << iota
	isStrict
	isPassive
	hasSent
	hasFraction
	sentHasFraction
)

func (r *Reading) has(t trait) bool { return r.is&t != 0 }

func (t trait) when(yes bool) trait {
	if yes {
		return t
	}
	return 0
}

const defaultTolerance = 2 * time.Second

// setSince is the first moment that a clock which was ever set can show: 2001.
const setSince millis = 978307200 * second

// Reading returns o, dated by its own time.
func (o *Observation) Reading() Reading {
	r := Reading{
		arrival: millisOf(o.Arrival), time: millisOf(o.Time), digest: o.Digest,
		tolerance: millis(cmp.Or(max(o.Tolerance, 0), defaultTolerance) / time.Millisecond),
		is:        isUnset.when(o.Unset) | isStrict.when(o.Strict) | isPassive.when(o.Passive) | hasFraction.when(o.Time.Nanosecond() != 0),
	}
	// A clock that was set between the reading and its sending gives times on two scales.
	if !o.Passive && !o.Sent.IsZero() && (millisOf(o.Sent) < setSince) == (r.time < setSince) {
		r.sentAfter = millisOf(o.Sent) - r.time
		r.is |= hasSent | sentHasFraction.when(o.Sent.Nanosecond() != 0)
	}
	return r
}

// date sets the offset. A reading that it would put after its arrival, or before 2001, is dated at its arrival.
func (r *Reading) date(offset millis) {
	if lag := r.arrival - r.time; offset != 0 && r.time+offset < setSince {
		offset = lag
	} else if offset != 0 || lag < -r.tolerance {
		offset = min(offset, lag)
	}
	r.Offset = Offset(offset)
}

// Offset is the milliseconds to add to a device's time. It is 0 for a right clock.
type Offset int64

// OffsetBetween returns the offset that turns a device's time into the corrected one.
func OffsetBetween(own, corrected time.Time) Offset {
	return Offset(millisOf(corrected) - millisOf(own))
}

// Apply returns the corrected time: exactly own if the offset is 0, and else never after arrival.
func (o Offset) Apply(own, arrival time.Time) time.Time {
	switch offset := millis(o); {
	case offset == 0:
		return own
	case millisOf(own)+offset >= millisOf(arrival):
		return arrival
	default:
		return time.Unix(own.Unix()+int64(offset/second), int64(own.Nanosecond())+int64(offset%second)*1e6).UTC()
	}
}

// millis is a Unix time or a span. A time.Duration cannot reach from 1601 to today.
type millis int64

const (
	second millis = 1000
	minute        = 60 * second
	hour          = 60 * minute
	day           = 24 * hour
)

func millisOf(t time.Time) millis {
	const limit = 1 << 42 // seconds; keeps sums from overflowing
	return millis(max(-limit, min(limit, t.Unix())))*second + millis(t.Nanosecond()/1e6)
}

func (m millis) abs() millis { return max(m, -m) }

func (m millis) duration() time.Duration {
	const limit = millis(math.MaxInt64 / time.Millisecond)
	return time.Duration(max(-limit, min(limit, m))) * time.Millisecond
}

// rate is how fast a lag changes with the device's time, in parts per billion.
type rate int64

const (
	ppm     rate = 1000
	percent      = 10_000 * ppm
)

func rateOf(change, over millis) rate {
	return rate(max(-1, min(1, float64(change)/float64(max(over, 1)))) * 1e9)
}

func (r rate) abs() rate { return max(r, -r) }

func (r rate) over(span millis) millis { return millis(float64(span) * float64(r) / 1e9) }
