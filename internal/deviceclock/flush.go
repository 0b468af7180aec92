package deviceclock

import (
	"time"

	"github.com/tidemark-iot/tidemark/internal/varint"
)

// FlushPause is how long a device's time must stop running ahead of its arrivals, for its flush to have ended.
const FlushPause = time.Duration(flushPause) * time.Millisecond

const (
	flushPause = 3 * second
	flushGain  = 3 * second / 2 // more than whole seconds and a quick link can make a lag move
)

// flushes reports whether a reading comes much sooner after another than it was taken.
func flushes(step, between millis) bool {
	return between <= flushPause && step.abs() > 4*between && !wrongUnit(step, between)
}

// wrongUnit reports the step of a live count of milliseconds that is read as seconds.
func wrongUnit(step, between millis) bool {
	return between >= second/3 && (step/1000-between).abs() <= between/20+30
}

// Prompt reports whether the clock has been seen to be right. It then Expects any set time near the present.
func (d *Device) Prompt() bool { return d.prompt > 0 }

// Expects reports whether a reading can be dated at once. If not, it may be the start of a flush.
func (d *Device) Expects(r *Reading) bool {
	lag := r.arrival - r.time
	if r.has(isPassive | hasSent) {
		return true
	}
	if lag > staleAfter && !d.countsAsUnset(r) {
		trial := *d
		if trial.recogniseFactoryDate(r); trial.countsAsUnset(r) {
			return false
		}
	}
	// Rows from an archive will not reach the present, where a clock could show itself ahead.
	if !d.countsAsUnset(r) && (d.prompt > 0 && lag >= -r.tolerance || lag > pastLastYear && !d.trend.known) {
		return true
	}
	s := d.sampleOf(r)
	switch {
	case !d.seen || s.unset != d.unset:
		return !s.unset && s.nearZero(s.lag)
	case s.time == d.lastTime, wrongUnit(s.time-d.lastTime, s.arrival-d.lastArrival), d.standing.kind == kindOK && s.looksRight(s.lag):
		return true
	case s.unset && d.wakes(&s):
		return true
	case d.trend.known:
		return s.nearZero(s.lag) || d.trend.uploads > 0 && d.trend.rate.fits(d.trend.last, point{s.time, s.lag}, &s)
	}
	return d.floor.known && s.nearZero(s.lag-d.floor.at(s.time)) || d.candidate.open() && s.nearZero(s.lag-d.candidate.lowest)
}

// Flush is the readings of one device that wait to be planned, at a few bytes
// each. The zero value is empty.
type Flush struct {
	packed varint.Writer
	count  int
	last   Reading
	stored millis // the last step in packed
	step   millis // to the last one's time
	lowest millis // lag, since its time last went back
	resets int
}

// Add appends a reading, and reports whether it shows that the flush goes on.
func (f *Flush) Add(r *Reading) (goesOn bool) {
	goesOn = f.follow(r)
	w, last := &f.packed, &f.last
	if f.count == 0 {
		*last, f.stored = Reading{}, 0
	}
	// Most readings are as far from the last as that was from the one before, and otherwise like it.
	step, alike := r.time-last.time, r.tolerance == last.tolerance && r.is == last.is && r.sentAfter == last.sentAfter
	w.Int(int64(r.arrival-last.arrival)<<1 | varint.Bit(!alike, int64(1)))
	w.Int(int64(step - f.stored))
	w.Uint(uint64(r.digest))
	if !alike {
		w.Uint(uint64(r.is))
		w.Int(int64(r.tolerance))
		w.Int(int64(r.sentAfter))
	}
	f.last, f.stored, f.count = *r, step, f.count+1
	return goesOn
}

// mostResets keeps a time that jumps to and fro from passing for a flush.
const mostResets = 8

func (f *Flush) follow(r *Reading) (goesOn bool) {
	lag, step, between, before := r.arrival-r.time, r.time-f.last.time, r.arrival-f.last.arrival, f.step
	switch f.step = step; {
	case f.last.arrival == 0:
	case wrongUnit(step, between):
		return false
	case lag < f.lowest-flushGain:
	case step >= 0 || !flushes(step, between):
		return false
	case (step - before).abs() <= -step/10: // newest first
	case f.resets < mostResets:
		f.resets++
	default:
		return false
	}
	f.lowest = lag
	return true
}

// Len is the number of readings.
func (f *Flush) Len() int { return f.count }

// Take returns the readings, and empties the flush.
func (f *Flush) Take() []Reading {
	readings, in := make([]Reading, f.count), varint.Reader{Rest: f.packed}
	var r Reading
	var step millis
	for i := range readings {
		first := in.Int()
		step += millis(in.Int())
		r.arrival, r.time, r.digest = r.arrival+millis(first>>1), r.time+step, uint16(in.Uint())
		if first&1 != 0 {
			r.is, r.tolerance, r.sentAfter = trait(in.Uint()), millis(in.Int()), millis(in.Int())
		}
		readings[i] = r
	}
	f.packed, f.count = nil, 0
	return readings
}
