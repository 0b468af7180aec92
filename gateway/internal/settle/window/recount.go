package window

import (
	"hash/crc32"
	"time"

	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

// Recount finds the statistics of one device's stale windows again, from its readings.
// Readings may be added to the windows meanwhile, but none may be moved.
type Recount struct {
	Device string
	Since  time.Time // the earliest of the windows starts then

	set     *Set
	windows map[id]*recounted
}

type recounted struct {
	tally
	want uint64
}

// staleKey starts with a digest of the device, so that its windows lie together.
func staleKey(w id) string {
	return stalePrefix + store.SortableNumber(int64(crc32.ChecksumIEEE([]byte(w.device)))) + w.key()
}

// NextRecount returns nil if no window is stale.
func (s *Set) NextRecount() *Recount {
	var c *Recount
	s.table.Scan(stalePrefix, "", func(key string, _ []byte) bool {
		_, key = store.CutNumber(key)
		w := parseID(key)
		if c == nil {
			c = &Recount{Device: w.device, Since: w.start.time(), set: s, windows: map[id]*recounted{}}
		} else if w.device != c.Device {
			return false
		}
		c.windows[w] = &recounted{}
		return len(c.windows) < step
	})
	if c == nil {
		return nil
	}
	for w, r := range c.windows {
		t, _ := s.load(w.key())
		if r.want = t.count; w.start < millisOf(c.Since) {
			c.Since = w.start.time()
		}
	}
	return c
}

// Add takes the device's readings by their latest times, until it returns false.
func (c *Recount) Add(topic string, r *sensor.Reading, at time.Time) (more bool) {
	s := c.set
	for i := range s.specs {
		spec := &s.specs[i]
		for w := range spec.windows(r.Device, at) {
			if found := c.windows[w]; found != nil && spec.Takes(topic, r.Payload) {
				if found.add(s.valueOf(i, r)); found.count == found.want {
					c.adopt(w, &found.tally)
				}
			}
		}
	}
	return len(c.windows) > 0
}

// adopt leaves a window stale that has grown since the recount began.
func (c *Recount) adopt(w id, found *tally) {
	s, key := c.set, w.key()
	delete(c.windows, w)
	t, kept := s.load(key)
	if kept && t.count != found.count {
		return
	}
	if s.table.Delete(staleKey(w)); kept && (t.min != found.min || t.max != found.max) {
		s.makeDue(w, key, &t)
	}
	if t.numbers, t.sum, t.min, t.max = found.numbers, found.sum, found.min, found.max; kept {
		s.table.Set(statePrefix+key, t.encode())
	}
}

// Finish leaves the old minimum and maximum to windows whose readings were not all added.
func (c *Recount) Finish() {
	for w := range c.windows {
		c.set.table.Delete(staleKey(w))
	}
}
