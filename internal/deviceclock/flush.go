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

// flushes reports whether one reading comes after another much sooner than it was taken.
func flushes(earlier, later point) bool {
	gain := earlier.lag - later.lag
	between := later.time - earlier.time - gain
	return between <= flushPause && gain.abs() > max(between, flushGain)
}

// Expects reports whether a reading can be dated at once. If not, it may be the start of a flush.
func (d *Device) Expects(r *Reading) bool {
	lag := r.arrival - r.time
	if r.has(isPassive|hasSent) || d.prompt > 0 && lag >= -r.tolerance && !d.countsAsUnset(r) {
		return true
	}
	s := d.sampleOf(r)
	switch {
	case !d.seen || s.unset != d.unset:
		return !s.unset && s.nearZero(s.lag)
	case s.time == d.lastTime, d.standing.kind == kindOK && s.looksRight(s.lag):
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
	mark   millis // the lag when it last moved
}

// Add appends a reading, and reports whether it shows that the flush goes on.
func (f *Flush) Add(r *Reading) (goesOn bool) {
	lag := r.arrival - r.time
	if goesOn = f.last.arrival == 0 || r.time != f.last.time && (lag-f.mark).abs() > flushGain; goesOn {
		f.mark = lag
	}
	w, last := &f.packed, &f.last
	if f.count == 0 {
		*last = Reading{}
	}
	w.Int(int64(r.arrival - last.arrival))
	w.Int(int64(r.time - last.time))
	w.Int(int64(r.tolerance - last.tolerance))
	w.Uint(uint64(r.digest)<<8 | uint64(r.is))
	if r.has(hasSent) {
		w.Int(int64(r.sentAfter))
	}
	f.last, f.count = *r, f.count+1
	return goesOn
}

// Len is the number of readings.
func (f *Flush) Len() int { return f.count }

// Take returns the readings, and empties the flush.
func (f *Flush) Take() []Reading {
	readings, in := make([]Reading, f.count), varint.Reader{Rest: f.packed}
	var last Reading
	for i := range readings {
		last = Reading{arrival: last.arrival + millis(in.Int()), time: last.time + millis(in.Int()), tolerance: last.tolerance + millis(in.Int())}
		bits := in.Uint()
		if last.digest, last.is = uint16(bits>>8), trait(bits); last.has(hasSent) {
			last.sentAfter = millis(in.Int())
		}
		readings[i] = last
	}
	f.packed, f.count = nil, 0
	return readings
}
