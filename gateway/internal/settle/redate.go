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
	// redateStep is how many readings one call of Redate takes, and then the rest of their flush.
	redateStep = 10_000
)

// redating is the work of correcting the readings that were settled before the time was known.
type redating struct {
	wanted  bool // the time is known better than it was
	after   time.Duration
	devices []string // still to do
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
// devices gave an estimate. It returns true if it has more to do.
func (s *Settler) Redate(out Output) (more bool) {
	r := &s.redating
	if r.wanted && s.age >= r.after && s.history != nil {
		r.wanted, r.devices = false, nil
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
	if d := s.devices.byName[r.devices[0]]; d == nil || s.redate(d, out) {
		r.devices = r.devices[1:]
	}
	return len(r.devices) > 0
}

// redate keeps no place in the log, so that it may start again after a crash: what is corrected is passed over.
func (s *Settler) redate(d *device, out Output) (done bool) {
	var list earlier
	var later time.Time
	done = true
	s.eachPast(d, d.undated, func(p *past) bool {
		if verified(p.arrival.Quality) || p.entry.Message.Stamp == (clock.Stamp{}) {
			return true
		}
		arrival := s.history.Date(p.entry.Message.Stamp)
		if rankOf(arrival.Quality) <= rankOf(p.arrival.Quality) {
			return true
		}
		n := len(list.places)
		if done = n < maxHindsight && (n < redateStep || later.Sub(arrival.Time) <= deviceclock.FlushPause); done {
			list.add(s, p, arrival)
			later = arrival.Time
		}
		return done
	})
	list.reverse()
	d.clock.Plan(list.readings)
	s.correct(d, &list, out)
	if done && s.verified {
		d.undated, d.dirty = 0, true
	}
	return done
}

// Vouches reports whether a device's time can date a boot that has lasted so long, and has no NTP.
func (s *Settler) Vouches(device string, shown time.Time, uptime time.Duration) bool {
	d := s.devices.byName[device]
	return d != nil && d.clock.Vouches(shown, uptime)
}
