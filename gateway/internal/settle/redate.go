package settle

import (
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/internal/deviceclock"
)

const (
	// An estimate of the time rises while its devices send their backlogs, so it is given this long.
	estimateRest = time.Minute
	// So many readings are dated together, and then the rest of their flush.
	redatePage = 10_000
)

// redating is the work of correcting the readings that were settled before the time was known.
type redating struct {
	wanted  bool // the time is known better than it was
	after   time.Duration
	devices []string // still to do
	current *redate
}

// redate is one device's part of that. It is not saved: after a crash, what is corrected is passed over.
type redate struct {
	*device
	walk            walk
	walking         bool
	gathered, dated earlier
	reached         time.Time // the arrival of the last reading gathered
}

func rankOf(quality clock.Quality) int {
	if verified(quality) {
		return 2
	} else if quality == clock.Estimated {
		return 1
	}
	return 0
}

// Redate corrects some of the readings that left before NTP answered, or before
// devices gave an estimate. It returns false if there was nothing to do.
func (s *Settler) Redate(out Output) (worked bool) {
	r := &s.redating
	if r.wanted && s.age >= r.after && s.history != nil {
		*r = redating{}
		for name, d := range s.devices.byName {
			if d.undated != 0 {
				r.devices = append(r.devices, name)
			}
		}
		slices.Sort(r.devices)
	}
	if len(r.devices) == 0 {
		return false
	}
	d := s.devices.byName[r.devices[0]]
	if d != nil && (r.current == nil || r.current.device != d) {
		r.current = &redate{device: d, walk: d.walkBack(d.undated), walking: true}
	}
	if d == nil || r.current.step(s, out) {
		r.devices, r.current = r.devices[1:], nil
	}
	return true
}

func (r *redate) step(s *Settler, out Output) (done bool) {
	switch {
	case len(r.dated.places) > 0:
		s.correct(r.device, &r.dated, out)
	case r.walking:
		r.walking = r.walk.step(s.history, func(p *past) bool { r.gather(s, p); return true })
	case len(r.gathered.places) > 0:
		r.date()
	default:
		if s.verified {
			r.undated, r.dirty = 0, true
		}
		return true
	}
	return false
}

func (r *redate) gather(s *Settler, p *past) {
	if verified(p.arrival.Quality) || p.entry.Message.Stamp == (clock.Stamp{}) {
		return
	}
	arrival := s.history.Date(p.entry.Message.Stamp)
	if rankOf(arrival.Quality) <= rankOf(p.arrival.Quality) {
		return
	}
	if p.arrival.Time.UnixMilli() == r.lastSeen.UnixMilli() {
		r.lastSeen, r.dirty = arrival.Time, true
	}
	if p.arrival.Time.UnixMilli() == r.presence.lastAlive.UnixMilli() {
		r.presence.lastAlive, r.dirty = arrival.Time, true
	}
	n := len(r.gathered.places)
	if len(r.dated.places) == 0 && (n >= maxHindsight || n >= redatePage && r.reached.Sub(arrival.Time) > deviceclock.FlushPause) {
		r.date()
	}
	r.gathered.add(s, p, arrival)
	r.reached = arrival.Time
}

func (r *redate) date() {
	r.dated, r.gathered = r.gathered, earlier{}
	r.dated.reverse()
	r.clock().Plan(r.dated.readings)
}

// Vouches reports whether a device's time can date a boot that has lasted so long, and has no NTP.
func (s *Settler) Vouches(device string, shown time.Time, uptime time.Duration) bool {
	d := s.devices.byName[device]
	return d != nil && d.clock().Vouches(shown, uptime)
}
