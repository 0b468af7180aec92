package deviceclock

const (
	refreshEvery = 10 * minute

	// Drift is measured over at least an hour, and is believed between these rates.
	driftBaseline = hour
	leastDrift    = 20 * ppm
	mostDrift     = 500 * ppm
)

// point is a lag, and the device's time when it was seen.
type point struct{ time, lag millis }

// floor is the confirmed lowest lag of a device: its clock's error, plus the link's least delay.
type floor struct {
	known bool
	point
	slope rate   // 0 unless it drifts
	slack millis // how much lag queueing may explain
	kind  kind   // ok, ahead, behind or unset

	origin      point // where drift is measured from: the first period's lowest
	originSlack millis
	hasOrigin   bool
	refreshed   millis // the lag when the period began
	period      period
}

// period gathers the next refresh of a floor.
type period struct {
	began, touchedAt millis
	touches          int32
	lowest           point
	above            mean
}

func newFloor(s *sample, c *candidate, was kind) floor {
	f := floor{
		known: true, point: point{c.lowestTime, c.lowest}, slack: slackFactor * c.above.value(),
		kind: was, refreshed: c.lowest, period: period{began: s.arrival},
	}
	// A verdict carries over only to a floor that is nearly right, to keep it from flapping at the edge.
	if !s.looksRight(c.lowest) {
		f.kind = kindOK
	}
	f.judge(s, true)
	return f
}

func (f *floor) along(p point, time millis) millis {
	return p.lag + f.slope.over(time-p.time)
}

// at is the floor at a device time.
func (f *floor) at(time millis) millis { return f.along(f.point, time) }

// absorb takes in a reading, and reports whether it lies on the floor.
func (f *floor) absorb(s *sample) bool {
	above := s.lag - f.at(s.time)
	drift := (s.time - f.time).abs() / driftAllowance
	p := &f.period
	p.above.add(max(above, 0))
	if above < -s.tolerance-drift || above > s.band()+drift {
		return false
	}
	here := point{s.time, s.lag}
	if above < 0 {
		f.point = here
	}
	if p.touches == 0 || s.lag < f.along(p.lowest, s.time) {
		p.lowest = here
	}
	if p.touches == 0 || (s.arrival-p.touchedAt).abs() >= touchSpacing {
		p.touches, p.touchedAt = min(p.touches+1, touchesFirm), s.arrival
	}
	steady := false
	if p.touches == touchesFirm && (s.arrival-p.began).abs() >= refreshEvery {
		steady = p.lowest.lag >= f.refreshed-s.band() // a backlog that drains slowly keeps falling
		f.refresh(s)
	}
	f.judge(s, steady)
	return true
}

func (f *floor) refresh(s *sample) {
	f.point, f.slack = f.period.lowest, slackFactor*f.period.above.value()
	f.refreshed, f.period = f.lag, period{began: s.arrival}
	if !f.hasOrigin {
		f.origin, f.originSlack, f.hasOrigin = f.point, f.slack, true
	}
	baseline, change := f.time-f.origin.time, f.lag-f.origin.lag
	if baseline < driftBaseline {
		return
	}
	noise := s.band()
	if f.kind != kindAhead && f.kind != kindUnset {
		noise += max(f.slack, f.originSlack)
	}
	slope := rateOf(change, baseline)
	if slope.abs() < leastDrift || slope.abs() > mostDrift || f.slope == 0 && change.abs() <= noise {
		slope = 0
	}
	f.slope = slope
}

// judge updates the verdict. Once given, it stays until the floor is well within the tolerance.
func (f *floor) judge(s *sample, steady bool) {
	switch lag := f.at(s.time); {
	case s.unset:
		f.kind = kindUnset
	case lag < -s.tolerance:
		f.kind = kindAhead
	case steady && lag > s.tolerance+s.resolution+f.slack && !s.looksRight(lag):
		f.kind = kindBehind
	case f.kind == kindAhead && lag >= -s.tolerance/2, f.kind == kindBehind && s.looksRight(lag+s.tolerance/2):
		f.kind = kindOK
	}
}

func (f *floor) finding(s *sample) finding {
	switch lag := f.at(s.time); {
	case f.kind == kindOK:
		return finding{}
	case f.kind == kindUnset:
		return finding{kindUnset, lag}
	case f.slope != 0:
		return finding{kindDrifting, lag}
	default:
		return wrongBy(lag, s)
	}
}
