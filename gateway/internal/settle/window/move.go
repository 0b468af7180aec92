package window

import (
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
)

// Revision is the moving of some of one device's readings to other windows. A minimum
// cannot be undone, so a window with statistics that loses a reading is left for a Recount.
type Revision struct {
	set     *Set
	emptied map[id]bool // windows that were sent under a watermark that has been taken back
}

// Revise starts a revision: Move, and then Finish.
func (s *Set) Revise() *Revision { return &Revision{set: s, emptied: map[id]bool{}} }

// Move counts a reading by another time. It returns false if a window could not follow.
func (v *Revision) Move(topic string, r *sensor.Reading, from, to time.Time) bool {
	s, followed := v.set, true
	for i := range s.specs {
		spec := &s.specs[i]
		if !spec.Takes(topic, r.Payload) {
			continue
		}
		value := s.valueOf(i, r)
		for w := range spec.windows(r.Device, from) {
			followed = (w.holds(to) || v.remove(w, value)) && followed
		}
		for w := range spec.windows(r.Device, to) {
			followed = (w.holds(from) || s.add(w, value)) && followed
		}
	}
	return followed
}

func (v *Revision) remove(w id, value value) bool {
	s, key := v.set, w.key()
	t, found := s.load(key)
	if !found || t.count == 0 {
		return found || !s.mayBeForgotten(w)
	}
	s.makeDue(w, key, &t)
	if t.count--; value.isNumber && t.numbers > 0 {
		t.numbers, t.sum = t.numbers-1, t.sum-value.number
		s.table.Set(staleKey(w), []byte{})
	}
	if t.numbers = min(t.numbers, t.count); t.numbers == 0 {
		t.sum = 0
		s.table.Delete(staleKey(w))
	}
	if t.count == 0 && t.revision == 0 { // nobody has heard of it
		s.table.Delete(duePrefix + key)
		s.table.Delete(statePrefix + key)
		s.kept--
		return true
	}
	if t.count == 0 && w.end > s.closedThrough {
		v.emptied[w] = true
	}
	s.table.Set(statePrefix+key, t.encode())
	return true
}

// Finish emits the results that cannot wait for the watermark to pass them a second time.
func (v *Revision) Finish(age time.Duration, emit func(*event.Window)) {
	keys := make([]string, 0, len(v.emptied))
	for w := range v.emptied {
		keys = append(keys, w.key())
	}
	slices.Sort(keys)
	for _, key := range keys {
		if t, _ := v.set.load(key); t.count == 0 {
			v.set.send(key, age, emit)
		}
	}
}
