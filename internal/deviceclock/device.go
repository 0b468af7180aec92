// Package deviceclock tells a device's wrong clock from its slow link, and dates its readings.
//
// The evidence is the lag: arrival less device time, which is the delay less
// the clock's error. No delay is negative, so one negative lag proves a clock
// ahead. A positive lag proves nothing: a clock is behind only if the lowest
// lag stays flat while time passes, and is high against the scatter above it.
//
// Observe dates each reading by what came before it. Plan dates a flush by its
// newest readings, and Review dates earlier readings by what was learnt since.
package deviceclock

import "time"

// Device is what is known of one clock. It has a constant size and does no I/O.
// The zero value is ready; it is for one goroutine.
type Device struct {
	floor     floor
	candidate candidate
	trend     trend
	stamps    stamps
	factory   factory
	stray     stray
	doubt     doubt

	lastTime, lastArrival millis
	beforeSilence         millis // its last time before its latest silence; a backlog is newer
	seen                  bool
	unset                 bool  // the scale that the floor and the candidate are on
	sentDoubted           bool  // its send times have lagged for some other reason than its clock
	prompt                uint8 // readings that only a right clock explains, up to promptEnough

	standing    finding
	announced   finding
	announcedAt millis
	changes     uint8 // announcements in quick succession

	reviewsPaidAt millis
}

const promptEnough = 2

// Position is the caller's name for a reading's place. Positions never fall.
type Position uint64

// Verdict is what stands about a clock.
type Verdict struct {
	State  State
	Skew   time.Duration // the device's clock less true time, saturating; 0 when OK
	Judged bool          // if not, State is OK only for want of evidence
}

// Verdict returns what stands now.
func (d *Device) Verdict() Verdict {
	return Verdict{states[d.standing.kind], (-d.standing.offset).duration(), d.standing.kind != kindOK || d.prompt == promptEnough}
}

// Vouches reports whether a time from the device can date a gateway that has been up for so
// long. Its clock must have been right and its readings prompt, in an earlier boot.
func (d *Device) Vouches(shown time.Time, uptime time.Duration) bool {
	lag := d.candidate.lowest
	if d.floor.known {
		lag = d.floor.lag
	}
	// A clock that lost power too starts at some earlier time.
	off := millisOf(shown.Add(-uptime)) - d.lastArrival
	return d.prompt == promptEnough && !d.unset && lag.abs() <= usualDelay && off > -usualDelay && off < pastLastYear
}

// Observe learns from a reading and dates it. Readings must come in order of
// arrival. It reports whether the verdict has changed enough to announce.
func (d *Device) Observe(r *Reading, at Position) (changed bool) {
	if !r.has(isPassive) {
		d.recogniseFactoryDate(r)
	}
	s := d.sampleOf(r)
	if r.has(isPassive) || d.isStray(&s, at) {
		d.dateUnseen(r, &s)
		return false
	}
	first := !d.seen
	d.stamps.fractional = d.stamps.fractional || r.has(hasFraction)
	d.follow(&s, at)
	found := d.learn(&s, at)
	if first || d.isFirm(&s) {
		changed = d.stand(found, &s)
	}
	if d.standing.kind == kindOK && !s.repeat && s.looksRight(s.lag) {
		d.prompt = min(d.prompt+1, promptEnough)
	}
	if s.unset && s.repeat && s.lag-found.offset > s.tolerance+s.band() { // a stopped unset clock says nothing about when
		r.date(r.arrival - r.time)
	} else {
		r.date(found.offset + wrapOf(r, &s))
	}
	d.doubt.changed = d.doubt.open && (d.doubt.changed || r.Offset != 0)
	return changed
}

// dateUnseen dates a reading that nothing is learnt from.
func (d *Device) dateUnseen(r *Reading, s *sample) {
	switch {
	case d.seen && s.unset == d.unset:
		r.date(d.current(s).offset + wrapOf(r, s))
	case s.unset:
		r.date(r.arrival - r.time)
	default:
		r.date(0)
	}
}

func (d *Device) stand(found finding, s *sample) (changed bool) {
	if d.standing = found; found.kind != kindOK {
		d.prompt = 0
	}
	return d.announce(s)
}

// follow relates s to the reading before it, and starts afresh when the clock has.
func (d *Device) follow(s *sample, at Position) {
	if s.arrival-d.lastArrival > minute {
		d.beforeSilence = d.lastTime
	}
	var step millis
	if d.seen && s.unset == d.unset && (!s.unset || !d.rebooted(s)) {
		step = s.time - d.lastTime
		s.back, s.repeat, s.flushes = step < 0, step == 0, flushes(step, s.arrival-d.lastArrival)
	} else {
		d.restart(s, at)
	}
	if !s.repeat {
		d.stamps.add(s.time, step)
		// A meter's lag bears out its interval at once, where lost readings have made it seem longer.
		if step > 0 && step < d.stamps.period && s.startsInterval(s.lag, step) {
			d.stamps.period = step
		}
		s.period = d.stamps.period
	}
	d.seen, d.unset, d.lastTime, d.lastArrival, d.stray = true, s.unset, s.time, s.arrival, stray{}
}

func (d *Device) restart(s *sample, at Position) {
	switch explained := d.floor.known || d.trend.known; {
	case explained && d.doubt.due == notDue: // what came before has its dates for good
		if d.doubt = (doubt{}); d.stray.at != 0 {
			at = d.stray.at
		}
		d.Suspect(at)
	case d.unset && !s.unset && s.looksRight(s.lag) && d.doubt.open: // it dates the backlog before it
		d.doubt.due = max(d.doubt.due, dueIfQuiet)
	}
	d.doubt.dated = false
	d.trend.restart(d.seen && s.unset == d.unset, at)
	d.floor, d.candidate, d.beforeSilence = floor{}, candidate{}, s.time
}

// learn holds the reading against the trend, the floor, and then the candidate for a new floor.
func (d *Device) learn(s *sample, at Position) finding {
	if wasKnown := d.trend.known; d.trend.absorb(s, at) {
		if !wasKnown {
			d.floor, d.candidate = floor{}, candidate{}
			d.doubt = doubt{open: true, from: d.trend.from, due: dueNow}
		}
		d.explained()
		return d.current(s)
	}
	was := d.floor.kind
	onFloor := d.floor.known && d.floor.absorb(s)
	if !onFloor {
		d.Suspect(at)
		if !d.challenge(s) {
			found := d.current(s)
			d.doubt.follow(found, s, d.candidate.seconded && !s.flushes)
			return found
		}
	}
	d.candidate = candidate{}
	found := d.current(s)
	switch {
	case d.doubt.open && (!onFloor || was != d.floor.kind) && (found.kind != kindOK || d.doubt.changed):
		d.doubt.due = dueNow
	case found.kind == kindOK && !s.looksRight(d.floor.lag): // the scatter may yet shrink, and show it behind
		d.Suspect(at)
	case !s.flushes: // a flush may only be passing the floor
		d.explained()
	}
	return found
}

// challenge takes in a reading that is off the floor, and reports whether it confirms a new one.
func (d *Device) challenge(s *sample) (confirmed bool) {
	if d.candidate.open() && s.lag < d.candidate.first-d.candidate.band(s) || s.lag <= longestTransit {
		d.sentDoubted = true
	}
	if confirmed = d.candidate.absorb(s) && d.candidate.confirmed(s, d.patience(s)); confirmed {
		d.floor = newFloor(s, &d.candidate, d.floor.kind)
	}
	return confirmed
}

// patience is how long a candidate must hold. A floor that rises with no jump
// back in the device's time looks just like congestion, so it must outlast that.
func (d *Device) patience(s *sample) millis {
	c := &d.candidate
	if d.floor.known && !d.unset && c.lowest > d.floor.at(s.time) && !s.looksRight(c.lowest) && !c.wentBack {
		return 10 * minute
	}
	return minute
}

// longestTransit is the longest that a message is taken to travel after its stated send time.
const longestTransit = 30 * second

// current is the best explanation of this reading: the floor's, unless the candidate already disproves it.
func (d *Device) current(s *sample) finding {
	if d.trend.known {
		return d.trend.finding(s)
	}
	var settled finding
	if d.floor.known {
		settled = d.floor.finding(s)
	}
	c := &d.candidate
	if !c.open() {
		return settled
	}
	below := !d.floor.known || c.lowest < d.floor.at(s.time)
	switch {
	case d.unset:
		if below {
			return finding{kindUnset, c.lowest}
		}
	case s.looksRight(c.lowest):
		if below || c.wentBack {
			return finding{}
		}
	case !below:
	case c.lowest < 0 || settled.kind != kindOK:
		// One odd reading speaks only for itself.
		if c.seconded || s.lag <= c.lowest+c.band(s) {
			return wrongBy(c.lowest, s)
		}
	case s.sent && !d.floor.known && !d.sentDoubted:
		return wrongBy(c.lowest, s)
	}
	return settled
}

// isFirm reports whether current rests on more than one odd reading.
func (d *Device) isFirm(s *sample) bool {
	stale := s.repeat && !d.floor.known && s.lag > s.tolerance // a stopped clock that true time has passed
	return !d.candidate.open() || d.candidate.seconded || d.unset || stale
}
