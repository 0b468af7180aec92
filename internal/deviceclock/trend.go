package deviceclock

// A sleeping board keeps time by an RC oscillator, which is wrong by a hundred
// times what a crystal is. Its lag has no floor, but moves steadily.
const (
	leastTrend = percent / 5
	mostTrend  = 13 * percent / 2

	uploadSpan   = 5 * minute // a device that reports more often gives one point in this time
	trendUploads = 6          // with fewer, wild jitter lines up by chance
	trendMemory  = 30 * minute
	trendMisses  = 3
	joinScatter  = 5 * second // of the time that it takes to get online
)

// upload is the readings that came together, or within uploadSpan.
type upload struct {
	from    Position
	began   millis
	lowest  point
	flushed bool // it held several readings that had waited
}

// trend follows the lowest lag from one upload to the next.
type trend struct {
	known   bool
	rate    rate
	current upload

	uploads     int32 // in the steady run from first to last
	first, last point
	flushed     bool   // some of those were flushes
	slip        millis // how far their arrivals have moved against true minutes
	leap        millis // the most that the lag has moved between two of them
	misses      uint8  // uploads in a row that a known trend did not predict

	from, runFrom Position // of the readings since the lag was last flat, and of this run
}

// restart keeps the rate of an oscillator whose count has only started again.
func (t *trend) restart(sameScale bool, at Position) {
	if t.known && sameScale {
		*t = trend{known: true, rate: t.rate, from: at, runFrom: at}
	} else {
		*t = trend{from: at, runFrom: at}
	}
}

// absorb takes in a reading, and reports whether a trend is known.
func (t *trend) absorb(s *sample, at Position) bool {
	u, here := &t.current, point{s.time, s.lag}
	if u.began != 0 && !s.flushes && !s.repeat && (s.arrival-u.began).abs() >= uploadSpan {
		t.add(s)
		u.began = 0
	}
	if u.began == 0 {
		*u = upload{from: at, began: s.arrival, lowest: here}
	}
	if u.flushed = u.flushed || s.flushes; s.lag < u.lowest.lag {
		u.lowest = here
	}
	return t.known
}

// fits reports whether a rate leads from one point to another.
func (r rate) fits(from, to point, s *sample) bool {
	expected := r.over(to.time - from.time)
	return (to.lag - from.lag - expected).abs() <= joinScatter+s.resolution+expected.abs()/4
}

// toward moves a rate to that between two points, the more the further apart they are.
func (r rate) toward(from, to point) rate {
	span := to.time - from.time
	return r + rate(float64(rateOf(to.lag-from.lag, span)-r)*float64(span)/float64(span+trendMemory))
}

// add takes in the upload that has just ended.
func (t *trend) add(s *sample) {
	previous, next := t.last, t.current.lowest
	t.last = next
	forward := next.time > previous.time
	switch {
	case t.uploads == 0 || !t.known && !forward:
		t.startRun(next)
		return
	case forward && (t.known || t.uploads > 1) && t.rate.fits(previous, next, s):
		t.rate, t.misses = t.rate.toward(previous, next), 0
	case t.known: // the clock was set, or the upload was held up
		t.misses++
	default:
		t.startRun(previous)
		t.rate = rateOf(next.lag-previous.lag, next.time-previous.time)
	}
	if t.known {
		if t.misses == trendMisses || t.rate.abs() < leastTrend/2 {
			*t = trend{from: t.current.from, runFrom: t.current.from}
		}
		return
	}
	between := next.time + next.lag - previous.time - previous.lag
	t.slip += ((between+minute/2)%minute - minute/2).abs()
	t.leap = max(t.leap, (next.lag - previous.lag).abs())
	if t.uploads, t.flushed = t.uploads+1, t.flushed || t.current.flushed; t.uploads >= trendUploads {
		t.judge(s)
	}
}

func (t *trend) startRun(first point) {
	t.first, t.uploads, t.flushed, t.slip, t.leap, t.runFrom = first, 1, false, 0, 0, t.current.from
}

func (t *trend) judge(s *sample) {
	moved := t.last.lag - t.first.lag
	overall := rateOf(moved, t.last.time-t.first.time).abs()
	if overall < leastTrend || overall > mostTrend {
		t.from = t.runFrom
		t.startRun(t.last)
		return
	}
	// A right clock's lag also climbs for a while when one timer takes the readings and
	// another sends them: by a poll's interval, which is at most the device's period.
	beat := minute + usualDelay + s.resolution
	if polled := t.slip <= millis(t.uploads)*3*second/2; polled || t.flushed {
		beat += s.period
	}
	t.known = moved.abs()-t.leap > beat // one step across a long silence is no trend
}

// finding takes a reading as made at its arrival, unless it is clearly older.
func (t *trend) finding(s *sample) finding {
	offset := s.lag
	if t.uploads > 0 && !t.rate.fits(t.last, point{s.time, s.lag}, s) && !s.nearZero(s.lag) {
		offset = min(offset, t.last.lag+t.rate.over(s.time-t.last.time))
	}
	switch {
	case s.unset:
		return finding{kindUnset, offset}
	case s.nearZero(offset): // it has just been set
		return finding{kindDrifting, 0}
	}
	return finding{kindDrifting, offset}
}
