package deviceclock

import (
	"cmp"
	"slices"
)

// longestGlitch is how many absurd times in a row are passed over.
const longestGlitch = 3

// stamp is a reading on the scale of a series, where a counter does not wrap.
type stamp struct {
	*Reading
	point
	unset bool
	reset bool // the clock started again, or was set, since the stamp before
}

// series is a device's readings in order of arrival, less those with absurd times.
type series struct {
	stamps  []stamp
	period  millis // the usual step; 0 if unknown
	regular bool   // most steps are that long
	band    millis
}

func (d *Device) seriesOf(readings []Reading, band millis) series {
	all := make([]stamp, len(readings))
	for i := range readings {
		r := &readings[i]
		st := stamp{Reading: r, point: point{time: r.time}, unset: d.countsAsUnset(r)}
		if i > 0 && st.unset {
			if wrapped := unwrap(r.time, all[i-1].point.time); all[i-1].unset && (wrapped-all[i-1].point.time).abs() < reach {
				st.point.time = wrapped
			}
		}
		st.lag = r.arrival - st.point.time - r.sentAfter%counterWrap
		if r.sentAfter < -counterWrap/2 { // sent after a wrap
			st.lag -= counterWrap
		}
		all[i] = st
	}
	s := series{stamps: all, period: d.stamps.period, band: band}
	s.measure()
	s.dropAbsurd()
	s.findResets(d)
	return s
}

func (s *series) newest() *stamp { return &s.stamps[len(s.stamps)-1] }

// step is how far the device's time moves from stamp i to the next.
func (s *series) step(i int) millis { return s.stamps[i+1].point.time - s.stamps[i].point.time }

// isPeriod reports whether a step is the usual one.
func (s *series) isPeriod(step millis) bool { return (step - s.period).abs() <= s.band+s.period/10 }

func (s *series) measure() {
	var steps []millis
	for i := range len(s.stamps) - 1 {
		if step := s.step(i); step != 0 {
			steps = append(steps, step.abs())
		}
	}
	if len(steps) < 3 {
		return
	}
	slices.Sort(steps)
	s.period = steps[(len(steps)-1)/2]
	usual := len(slices.DeleteFunc(slices.Clone(steps), func(step millis) bool { return !s.isPeriod(step) }))
	s.regular = 3*usual >= 2*len(steps)
}

// dropAbsurd leaves out a few times that lie far outside their neighbours, at either end too.
func (s *series) dropAbsurd() {
	slack := 3*s.period + s.band
	all := s.stamps[leadingGlitch(s.stamps, slack):]
	for range longestGlitch {
		last := len(all) - 1
		before := last - 1
		for before >= 0 && last-before <= longestGlitch && all[before].point.time == all[last].point.time {
			before--
		}
		if before < 0 || (all[last].point.time-all[before].point.time).abs() <= day+slack {
			break
		}
		plausible := all[last].lag.abs() <= day && !all[last].unset
		rebooted := all[last].unset && all[before].unset && all[last].point.time < all[before].point.time
		if plausible || rebooted {
			break
		}
		all = all[:before+1]
	}
	s.stamps = all[:min(1, len(all))]
	for i := 1; i < len(all); i++ {
		i += glitchAt(s.newest().point.time, all[i:], slack)
		s.stamps = append(s.stamps, all[i])
	}
}

// leadingGlitch returns how many of the first stamps are in the future, where none that follows comes near.
func leadingGlitch(all []stamp, slack millis) int {
	for n := 1; n <= longestGlitch && 2*n < len(all) && all[n-1].lag < -all[n-1].tolerance; n++ {
		earliest := slices.MinFunc(all[:n], byTime).point.time
		if slices.MaxFunc(all[n:], byTime).point.time < earliest-slack {
			return n
		}
	}
	return 0
}

func byTime(a, b stamp) int { return cmp.Compare(a.point.time, b.point.time) }

// glitchAt returns how many of the next stamps are a detour, after which the time goes on from last.
func glitchAt(last millis, next []stamp, slack millis) int {
	for n := 1; n <= longestGlitch && n < len(next); n++ {
		resumed := next[n].point.time
		within := func(st stamp) bool { return st.point.time >= last-slack && st.point.time <= resumed+slack }
		if resumed >= last && (n == 1 || resumed-last <= day+slack) && !slices.ContainsFunc(next[:n], within) {
			return n
		}
	}
	return 0
}

// findResets tells an unset clock that has started again from readings that are sent again,
// newest first, or channel by channel.
func (s *series) findResets(d *Device) {
	var digests map[millis]uint16 // of the times since the last reset; made when first needed
	since, flushEnd := 0, 0
	for i := 1; i < len(s.stamps); i++ {
		st, step := &s.stamps[i], s.step(i-1)
		st.reset = st.unset != s.stamps[i-1].unset
		if st.unset && !st.reset && step < -s.period*3/2 {
			if digests == nil {
				digests = map[millis]uint16{}
			}
			for ; since < i; since++ {
				digests[s.stamps[since].point.time] = s.stamps[since].digest
			}
			digest, again := digests[st.point.time]
			for flushEnd = max(flushEnd, i-1); s.together(flushEnd); {
				flushEnd++
			}
			// Each channel runs up to the present, where the flush ends. Just after a boot, a restart is likelier.
			booted := d.uptimeAt(st.point.time) <= 2*s.period+minute
			channel := !booted && s.regular && flushEnd-i >= longestGlitch && s.together(i-2) &&
				(s.stamps[flushEnd].point.time-s.stamps[i-1].point.time).abs() <= s.period+s.band
			st.reset = !channel && (!again || digest != st.digest && booted)
		}
		if st.reset {
			digests, since = nil, i
		}
	}
}

// together reports whether stamp i and the next came in one flush.
func (s *series) together(i int) bool {
	if i < 0 || i+1 >= len(s.stamps) {
		return false
	}
	between := s.stamps[i+1].arrival - s.stamps[i].arrival
	return between <= flushPause && (s.stamps[i+1].reset || s.step(i) == 0 || flushes(s.step(i), between))
}

// endsUpload reports whether stamp i is the newest that the device had when it was sent.
func (s *series) endsUpload(i int) bool {
	st := &s.stamps[i]
	for _, later := range s.stamps[i+1:] {
		if later.arrival-st.arrival > flushPause {
			break
		}
		if later.reset || later.lag < st.lag-flushGain {
			return false
		}
	}
	return !st.has(isPassive)
}
