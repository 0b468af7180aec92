package deviceclock

import "time"

const (
	// Reviews reach back this far, or so many periods if that is longer.
	reach        = 7 * day
	reachPeriods = 10

	// A review that changes readings costs an hour for each reviewUnit of them. A device
	// may owe so much, which is what bounds the corrections of a clock that flaps.
	reviewUnit     = 500
	mostReviewCost = 6 * hour
	creditIfSure   = 8 * hour
	creditIfQuiet  = 3 * hour
)

// urgency says whether earlier readings should be dated again.
type urgency uint8

const (
	notDue     urgency = iota
	dueIfQuiet         // the offset has improved, and may again
	dueNow             // the offset is confirmed
)

// doubt is the latest readings, for as long as no floor or trend explains them.
type doubt struct {
	open       bool
	from       Position
	afterFloor bool // the clock was known before them
	changed    bool // some are not dated by their own time
	due        urgency

	fallen, flushing bool
	dated            bool
	offset, datedAt  millis // of the latest
}

// Suspect notes a reading that could not be judged, so that a review covers it.
func (d *Device) Suspect(at Position) {
	if !d.doubt.open {
		d.doubt = doubt{open: true, from: at, afterFloor: d.floor.known}
	}
}

func (d *Device) explained() {
	if d.doubt.due == notDue {
		d.doubt = doubt{}
	}
}

// follow asks for a review when an offset that is only an upper bound has fallen faster
// than any clock drifts. That takes a second reading that agrees, or one on its own after
// a flush: a counter that is read in the wrong unit falls for ever.
func (u *doubt) follow(found finding, s *sample, seconded bool) {
	fall := u.offset - found.offset
	if u.dated && found.kind != kindOK && fall > s.tolerance+mostTrend.over(s.arrival-u.datedAt) {
		u.fallen = true
	}
	switch {
	case u.fallen && seconded:
		u.fallen, u.due = false, max(u.due, dueIfQuiet)
	case u.fallen && u.flushing && !s.flushes && !s.repeat:
		u.due = max(u.due, dueIfQuiet)
	case u.fallen && s.flushes && u.due == dueIfQuiet:
		u.due = notDue
	}
	if u.flushing = s.flushes || u.flushing && s.repeat; !u.dated || fall != 0 {
		u.dated, u.offset, u.datedAt = true, found.offset, s.arrival
	}
}

// Due reports whether the readings from a position on should go through Review,
// as far as they arrived after a time. Reviewed must follow.
func (d *Device) Due() (from Position, after time.Time, due bool) {
	owed := d.reviewsPaidAt - d.lastArrival
	affordable := d.doubt.due == dueNow && owed < creditIfSure || d.doubt.due == dueIfQuiet && owed < creditIfQuiet
	if d.stray.at != 0 || !affordable {
		return 0, time.Time{}, false
	}
	return d.doubt.from, time.UnixMilli(int64(d.lastArrival - max(reach, reachPeriods*d.stamps.period))), true
}

// Reviewed says how many readings a review has corrected.
func (d *Device) Reviewed(corrected int) {
	cost := min(millis((corrected+reviewUnit-1)/reviewUnit)*hour, mostReviewCost)
	d.reviewsPaidAt = max(d.reviewsPaidAt, d.lastArrival) + cost
	d.doubt.due = notDue
	if d.trend.known || d.floor.known && !d.candidate.open() {
		d.explained()
	}
}

// Review dates again the readings that Due asked for, which end with the last one
// observed. It leaves an offset alone that is right within the tolerance.
func (d *Device) Review(readings []Reading) {
	before := make([]Offset, len(readings))
	for i := range readings {
		before[i] = readings[i].Offset
	}
	if h := d.hindsightOf(readings); len(h.stamps) > 0 && h.newest().Reading == &readings[len(readings)-1] {
		h.redate()
	}
	for i := range readings {
		r := &readings[i]
		change, least := millis(r.Offset-before[i]), r.tolerance
		// Batches alone give the offset only to within a period, and each would move all before it a little.
		if before[i] != 0 && d.doubt.due == dueIfQuiet {
			if least = max(least, usualDelay*2/3); change > 0 {
				least += d.stamps.period
			}
		}
		if r.Offset != 0 && change.abs() <= least {
			r.Offset = before[i]
		}
	}
}

// Plan dates readings that have not been observed, each with the help of those after it.
// It learns nothing. It reports whether they show the clock to be ahead.
func (d Device) Plan(readings []Reading) (ahead bool) {
	if len(readings) == 0 {
		return false
	}
	d.doubt.from, d.doubt.due, d.trend.from, d.trend.runFrom, d.trend.current.from = 0, notDue, 0, 0, 0
	d.stray.at = min(d.stray.at, 1)
	sound := d.hindsightOf(readings).stamps
	end := 0
	redate := func() bool { // positions count from 1
		from := min(int(max(d.doubt.from, 1))-1, end)
		return d.doubt.open && d.hindsightOf(readings[from:end]).redate()
	}
	for i := range readings {
		r := &readings[i]
		if len(sound) == 0 || sound[0].Reading != r {
			s := d.sampleOf(r)
			d.dateUnseen(r, &s)
			continue
		}
		d.Observe(r, Position(i+1))
		sound, end = sound[1:], i+1
		if d.doubt.due == dueNow && len(sound) > 0 && sound[0].arrival-r.arrival > flushPause {
			redate()
			d.Reviewed(0)
		}
	}
	if d.trend.known { // the newest upload gives the rate since the one before
		s := d.sampleOf(&readings[max(end, 1)-1])
		d.doubt.open = true
		if next := d.trend.current.lowest; d.trend.uploads > 0 && next.time > d.trend.last.time && d.trend.rate.fits(d.trend.last, next, &s) {
			d.trend.rate = d.trend.rate.toward(d.trend.last, next)
		}
	}
	return redate()
}

// FlushEnded follows the readings of a Plan. If they went on from a flush that had paused, its first part is due.
func (d *Device) FlushEnded() {
	if d.doubt.fallen {
		d.doubt.due = max(d.doubt.due, dueIfQuiet)
	}
}

// ProvedAhead lets the lowest lag stand as the verdict, after the readings of a Plan that
// reported so have been observed. It reports whether that is worth announcing.
func (d *Device) ProvedAhead(tolerance time.Duration) (changed bool) {
	s := d.sampleOf(&Reading{arrival: d.lastArrival, time: d.lastTime, tolerance: millis(tolerance / time.Millisecond)})
	if d.unset || !d.candidate.open() || d.candidate.lowest >= -s.tolerance || d.standing.kind != kindOK {
		return false
	}
	return d.stand(wrongBy(d.candidate.lowest, &s), &s)
}
