package store

import (
	"time"

	"github.com/tidemark-iot/tidemark/buffer"
)

const (
	growthInterval = 10 * time.Second
	growthSamples  = 30
)

// growth follows the size of the backlog over the last minutes.
type growth struct {
	samples []growthSample
}

type growthSample struct {
	at      time.Time
	entries int64
}

func (g *growth) sample(now time.Time, entries int64) {
	if n := len(g.samples); n > 0 && now.Sub(g.samples[n-1].at) < growthInterval {
		return
	}
	if g.samples = append(g.samples, growthSample{now, entries}); len(g.samples) > growthSamples {
		g.samples = g.samples[1:]
	}
}

// perSecond is measured from the backlog's last low, so an outage shows at once.
func (g *growth) perSecond(now time.Time, entries int64) float64 {
	const noise = 300 // a commit's worth is always on its way
	low := growthSample{now, entries}
	for _, s := range g.samples {
		if s.entries <= low.entries {
			low = s
		}
	}
	if elapsed := now.Sub(low.at); elapsed >= growthInterval && (entries-low.entries > noise || elapsed > time.Minute) {
		return float64(entries-low.entries) / elapsed.Seconds()
	}
	return 0
}

// backlog counts the entries that some uplink has yet to pass, the inbox's included.
func (s *Store) backlog() int64 { return int64(s.counted.Offset-s.slowest()) + int64(s.totals.Inbox) }

// untilFull is zero unless the backlog is growing.
func (s *Store) untilFull(floor buffer.Offset) time.Duration {
	backlog, space := s.backlog(), s.space
	stored := float64(s.counted.Offset-floor) + float64(s.totals.Inbox)
	rate := s.growth.perSecond(time.Now(), backlog)
	if rate <= 0 || stored == 0 || space.Full {
		return 0
	}
	// A small log is mostly the files' own overhead, which says nothing of an entry's size.
	bytesPerEntry := (float64(max(0, space.Segments-512<<10)) + 40*1000) / (stored + 1000)
	bytesPerEntry = max(bytesPerEntry, min(40, float64(space.Segments)/stored))
	room := float64(space.Room+space.Segments) - float64(backlog)*bytesPerEntry
	return time.Duration(min(max(1, room/bytesPerEntry/rate), 1e9) * float64(time.Second))
}
