package deviceclock

import "math/bits"

// usualDelay is a lag that never counts as a clock that is behind. Joining Wi-Fi
// takes 4 s at each wake, and a LoRaWAN network can add a steady 3 s.
const usualDelay = 10 * second

// sample is a Reading in the terms of the rules.
type sample struct {
	arrival, time, lag    millis
	tolerance, resolution millis
	delay                 millis // the most that a right clock may lag, beyond the resolution
	period                millis // the device's usual one; 0 if unknown
	unset                 bool
	back                  bool // its time is before the last reading's
	repeat                bool // its time is the last reading's
	flushes               bool // it came much sooner after the last reading than it was taken
	sent                  bool // time is when it was sent
}

func (d *Device) sampleOf(r *Reading) sample {
	s := sample{
		arrival: r.arrival, time: r.time + r.sentAfter, tolerance: r.tolerance, delay: r.tolerance,
		period: d.stamps.period, unset: d.countsAsUnset(r), sent: r.has(hasSent),
	}
	if !r.has(isStrict | hasSent) {
		s.delay = max(s.delay, usualDelay)
	}
	switch {
	case d.stamps.wholeMinute(s.time) && !s.unset:
		s.resolution = minute
	case !d.stamps.fractional && !r.has(hasFraction), s.sent && !r.has(sentHasFraction):
		s.resolution = second
	}
	if s.unset && d.unset {
		s.time = unwrap(s.time, d.lastTime)
	}
	s.lag = s.arrival - s.time
	return s
}

// band is how far above the lowest lag a reading still counts as undelayed.
func (s *sample) band() millis { return second/2 + s.resolution }

// nearZero reports whether a right clock could show this lag for a reading that is sent at once.
func (s *sample) nearZero(lag millis) bool {
	return -s.tolerance <= lag && lag <= s.delay+s.resolution
}

// looksRight is nearZero, or the lag of a meter that stamps the start of its interval.
func (s *sample) looksRight(lag millis) bool {
	return s.nearZero(lag) || s.startsInterval(lag, s.period)
}

// startsInterval reports a time on the grid of a period, sent a period later or a little more.
func (s *sample) startsInterval(lag, period millis) bool {
	if s.sent || period == 0 || lag < period-s.tolerance || lag > period+period/4+s.delay {
		return false
	}
	grid := gcd(period, zoneStep) // a local day or hour starts on some quarter of an hour in UTC
	return s.time%grid == 0 && (grid == period || grid%minute == 0)
}

func gcd(a, b millis) millis {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// stamps is how a device writes its times, and how often.
type stamps struct {
	fractional bool  // it has shown a fraction of a second
	offMinute  uint8 // a bit for each of its last eight times that was not a whole minute
	steady     uint8 // steps in a row like the one before
	period     millis
	lastStep   millis
}

// wholeMinute forgives one other time, as from a message at boot.
func (st *stamps) wholeMinute(time millis) bool {
	return time%minute == 0 && st.period > 0 && bits.OnesCount8(st.offMinute) <= 1
}

// add takes in a new time, and the step to it if the one before was on the same scale.
func (st *stamps) add(time, step millis) {
	if st.offMinute <<= 1; time%minute != 0 {
		st.offMinute |= 1
	}
	if step <= 0 {
		return
	}
	if st.steady = min(st.steady+1, steadySteps); (step - st.lastStep).abs() > step/20 {
		st.steady = 0
	}
	st.lastStep = step
	missed := st.period > 0 && step > st.period && step%st.period == 0 // on a grid, with readings lost
	if st.period == 0 || st.steady == steadySteps || st.steady > 0 && !missed {
		st.period = step
	}
}

// steadySteps is how long a multiple of the period must last, to be a new period.
const steadySteps = 7
