package store

import "time"

const (
	drainInterval = time.Second
	drainSamples  = 60
	// A fall that has lasted this long, or that ends so long a pause, is more than one batch leaving.
	drainTrend = 5 * time.Second
)

// drain follows one uplink's backlog over the last minute.
type drain struct {
	samples []drainSample
}

type drainSample struct {
	at                 time.Time
	pending, delivered uint64
}

func (d *drain) sample(now time.Time, c Counts) {
	if c.Pending() == 0 { // the next backlog has nothing to do with the last
		d.samples = d.samples[:0]
	}
	if n := len(d.samples); n > 0 && now.Sub(d.samples[n-1].at) < drainInterval {
		return
	}
	if d.samples = append(d.samples, drainSample{now, c.Pending(), c.Delivered}); len(d.samples) > drainSamples {
		d.samples = d.samples[1:]
	}
}

// left is the time until the backlog is gone, or zero unless it is shrinking. It is measured from
// the backlog's last high, so the end of an outage shows at once. Evictions are no progress.
func (d *drain) left(now time.Time, c Counts) time.Duration {
	high := drainSample{at: now}
	for _, s := range d.samples {
		if s.pending >= high.pending {
			high = s
		}
	}
	fall := min(high.pending-min(high.pending, c.Pending()), c.Delivered-min(c.Delivered, high.delivered))
	elapsed := now.Sub(high.at)
	if fall == 0 || c.Pending() == 0 || elapsed < drainTrend && !d.pausedBefore(high) {
		return 0
	}
	seconds := elapsed.Seconds() * float64(c.Pending()) / float64(fall)
	return time.Duration(min(max(1, seconds), 1e9) * float64(time.Second))
}

func (d *drain) pausedBefore(high drainSample) bool {
	for _, s := range d.samples {
		if high.at.Sub(s.at) <= drainTrend {
			return s.delivered == high.delivered
		}
	}
	return false
}
