package deviceclock

import "time"

// counterWrap is where a 32-bit count of milliseconds starts again.
const counterWrap millis = 1 << 32

// longestUptime (27 years) keeps counters apart from calendars that start in 2000.
const longestUptime = 200 * counterWrap

// unwrap adds to a counter the wraps that bring it nearest to another value.
func unwrap(counter, near millis) millis {
	if counter < 0 || counter >= counterWrap || near > longestUptime {
		return counter
	}
	return counter + max(0, near-counter+counterWrap/2)/counterWrap*counterWrap
}

// wrapOf is what must be added to the reading's own time to put it on the scale of s.
func wrapOf(r *Reading, s *sample) millis {
	if !s.unset {
		return 0
	}
	if s.time >= 0 && r.time < counterWrap && r.time-s.time > counterWrap/2 {
		return -counterWrap // taken before a wrap, and sent after it
	}
	return unwrap(r.time, s.time) - r.time
}

// uptimeAt is how long an unset clock that shows a time has been running.
func (d *Device) uptimeAt(time millis) millis {
	switch {
	case d.factory.date != 0 && time >= setSince:
		return time - d.factory.date
	case time < 0 || time > longestUptime:
		return (time%day + day) % day // unset calendars start at some midnight
	}
	return time % counterWrap
}

// rebooted reports whether an unset clock has started again.
func (d *Device) rebooted(s *sample) bool {
	backlog := d.floor.known && s.time >= d.beforeSilence // overtaken by newer readings
	if s.time < d.lastTime-minute && !backlog {
		return true
	}
	uptime, silence := d.uptimeAt(s.time), s.arrival-d.lastArrival
	if uptime > silence {
		return false
	}
	// A device that wakes from deep sleep for each reading shows much the same short uptime every time.
	sleeper := !d.floor.known && d.candidate.readings == 1 && uptime < max(minute, silence/4) &&
		s.lag-d.candidate.lowest > s.tolerance+s.band()
	return s.time < d.lastTime || sleeper
}

// wakes reports the same short uptime as last time, from a board that starts again for each reading.
func (d *Device) wakes(s *sample) bool {
	uptime := d.uptimeAt(s.time)
	return uptime < minute && (s.time-d.lastTime).abs() <= joinScatter && s.arrival-d.lastArrival > uptime+joinScatter
}

// factory is the date, in any year, at which a board's clock starts when it is not set.
type factory struct {
	date   millis // 0 until it is recognised
	woke   millis // the first time that it showed at its last wake
	stalls uint8  // wakes in a row that began at much the same old time
	paced  uint8  // uploads in a row over which an old time has kept pace with true time
	upload point  // the end of the last one
}

const (
	staleAfter = 30 * day
	// A year's total is stamped at its start, and sent after its end.
	pastLastYear = 400 * day
)

func (d *Device) countsAsUnset(r *Reading) bool {
	uptime, age := r.time-d.factory.date, r.arrival-r.time
	return r.has(isUnset) || d.factory.date != 0 && uptime >= -minute && uptime < age && age > staleAfter
}

// recogniseFactoryDate takes as a factory date an old time that comes again at each wake, one
// that starts at a New Year long past, or one that keeps pace with true time from years behind.
// Old rows of a logger run on from earlier ones, or lie on whole minutes.
func (d *Device) recogniseFactoryDate(r *Reading) {
	f := &d.factory
	age, step := r.arrival-r.time, r.time-d.lastTime
	if age <= staleAfter || d.countsAsUnset(r) {
		return
	}
	switch {
	case !d.seen || step.abs() >= minute:
		f.stalls, f.woke = 0, r.time
	case r.arrival-d.lastArrival > step.abs()+usualDelay:
		f.wake(r.time)
	}
	if d.seen && r.arrival-d.lastArrival >= uploadSpan {
		f.endUpload(point{d.lastTime, d.lastArrival - d.lastTime})
	}
	newYear := millisOf(time.Date(time.UnixMilli(int64(r.time+furthestOff)).UTC().Year(), 1, 1, 0, 0, 0, 0, time.UTC))
	runsOn := d.seen && step > 0 && step < day
	starts := age > pastLastYear && !runsOn && r.time%minute != 0
	switch {
	case r.time >= newYear && r.time-newYear < hour && (f.stalls > 0 || starts):
		f.date = newYear
	case r.time-newYear <= furthestOff && starts: // in some zone
		f.date = r.time - r.time%zoneStep
	case f.stalls == 2 && step < 0:
		f.date = r.time - r.time%minute
	case f.paced == 2 && age > pastLastYear:
		f.date = r.time - reach
	default:
		return
	}
	if f.stalls > 0 || f.paced > 0 { // the readings so far were taken at their word
		d.doubt.due = dueNow
	}
}

// wake takes the first time after a silence. A backlog on a link that breaks has
// silences too, and steps back to what got no ack, but it moves on from one to the next.
func (f *factory) wake(time millis) {
	if f.stalls = min(f.stalls+1, 2); (time - f.woke).abs() > usualDelay {
		f.stalls = 0
	}
	f.woke = time
}

func (f *factory) endUpload(end point) {
	if f.paced = min(f.paced+1, 2); (end.lag - f.upload.lag).abs() > (end.time-f.upload.time)/4 {
		f.paced = 0
	}
	f.upload = end
}

// stray is the last reading, if its time made no sense beside the ones before it.
type stray struct {
	at          Position // 0 if there is none
	time, ahead millis
}

// isStray reports a leap to an unset time, or far into the future. One such glitch should
// not cost all that was learnt, so it is believed only when the next reading follows on from it.
func (d *Device) isStray(s *sample, at Position) bool {
	switch previous := d.stray; {
	case !d.seen:
		return false
	case s.unset && !d.unset && d.factory.stalls == 0 && d.factory.paced == 0:
		if d.prompt > 0 || previous.at != 0 && previous.ahead < 0 {
			return false
		}
	case s.lag >= -day || s.time-d.lastTime < s.arrival-d.lastArrival+day:
		return false
	case previous.at != 0 && s.time > previous.time && -s.lag-previous.ahead < day:
		return false
	}
	d.stray = stray{at: max(at, 1), time: s.time, ahead: -s.lag}
	return true
}
