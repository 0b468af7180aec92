package deviceclock

const (
	touchSpacing = 10 * second
	touchesFirm  = 6

	// driftAllowance divides a span to give what a cheap crystal may drift in it: 200 ppm.
	driftAllowance = 5000
	// slackFactor times the mean delay above the floor is what queueing alone may explain.
	slackFactor = 4
)

// mean is a running average.
type mean struct {
	sum   millis
	count int32
}

func (m *mean) add(v millis) {
	if m.count == 1<<20 { // forget gradually rather than overflow
		m.sum, m.count = m.sum/2, m.count/2
	}
	m.sum += min(v, 1<<40)
	m.count++
}

func (m *mean) value() millis { return m.sum / millis(max(m.count, 1)) }

// run is the latest stretch of readings that all show about the same lag.
type run struct{ since, lag millis }

func (r *run) extend(s *sample) {
	if (s.lag-r.lag).abs() > s.band() && (!s.nearZero(s.lag) || !s.nearZero(r.lag)) {
		*r = run{s.arrival, s.lag}
	}
}

// candidate is a lag that may turn out to be the new floor. A flush keeps
// undercutting it, and a stopped clock never comes back to it.
type candidate struct {
	began         millis // on the gateway's clock, as is touchedAt
	first, lowest millis
	lowestTime    millis // the device's time at the lowest lag
	above         mean   // lag less lowest
	readings      int32  // roughly, since the last touch; 0 when there is no candidate, 1 when it is new
	touches       int32  // returns to the lowest lag, well apart
	touchedAt     millis
	run           run
	seconded      bool // a second reading has shown about the same lag
	wentBack      bool // the device's time jumped back when it left the floor
}

func (c *candidate) open() bool { return c.readings > 0 }

func (c *candidate) band(s *sample) millis {
	return s.band() + (s.arrival-c.began).abs()/driftAllowance
}

// absorb takes in a reading that is off the floor, and reports whether it is a touch.
func (c *candidate) absorb(s *sample) (touch bool) {
	c.run.extend(s)
	if !c.open() || c.refuted(s) {
		wentBack := c.wentBack || s.back && (!c.open() || c.lowest < -s.tolerance)
		*c = candidate{
			began: s.arrival, first: s.lag, lowest: s.lag, lowestTime: s.time,
			above: mean{count: 1}, readings: 1, touches: 1, touchedAt: s.arrival,
			run: run{s.arrival, s.lag}, wentBack: wentBack,
		}
		return false
	}
	if s.lag < c.lowest {
		c.lowest, c.lowestTime = s.lag, s.time
	}
	c.above.add(s.lag - c.lowest)
	c.readings = min(c.readings+1, 1<<30)
	if s.lag > c.lowest+c.band(s) {
		return false
	}
	c.seconded = c.seconded || !s.repeat
	if s.arrival-c.touchedAt < touchSpacing {
		return false
	}
	c.touches, c.touchedAt, c.readings = c.touches+1, s.arrival, 2
	return true
}

// refuted reports whether the candidate should start again from s.
func (c *candidate) refuted(s *sample) bool {
	switch {
	case s.lag < c.first-c.band(s), s.arrival < c.began-minute:
		return true
	case s.arrival-c.touchedAt > hour && c.readings > 32:
		return true
	case s.lag <= c.lowest+s.tolerance+c.band(s) && c.lowest >= -s.tolerance, s.lag <= c.lowest+c.band(s):
		return false
	case s.arrival-c.run.since >= minute: // the lag has settled higher up
		return true
	case c.lowest >= -s.tolerance:
		return false
	}
	// It was ahead. Has the clock come back? If not, the next live reading proves it again.
	return s.back && s.lag > c.lowest/2 || s.nearZero(s.lag) && s.arrival-c.run.since >= touchSpacing
}

func (c *candidate) confirmed(s *sample, patience millis) bool {
	return c.touches >= touchesFirm && s.arrival-c.began >= patience
}
