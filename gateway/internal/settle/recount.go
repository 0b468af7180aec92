package settle

import (
	"time"

	"github.com/tidemark-iot/tidemark/gateway/internal/settle/window"
)

// recounting is a walk through one device's history, for the windows that have lost readings.
type recounting struct {
	*window.Recount
	walk walk
}

// recount does a step of finding the minimum and maximum of windows that corrections
// have taken readings from. It returns false if there was nothing to do.
func (s *Settler) recount() (worked bool) {
	if s.recounting == nil {
		next := s.windows.NextRecount()
		if next == nil {
			return false
		}
		s.recounting = &recounting{Recount: next}
		if d := s.devices.byName[next.Device]; d != nil && s.history != nil {
			s.recounting.walk = d.walkBack(0)
		}
	}
	c := s.recounting
	since := c.Since.Add(-s.settings.SkewTolerance - time.Minute) // no reading arrives long before its time
	if !c.walk.step(s.history, func(p *past) bool {
		tooEarly := verified(p.arrival.Quality) && p.arrival.Time.Before(since)
		return c.Add(p.entry.Message.Topic, p.Reading, p.corrected) && !tooEarly
	}) {
		c.Finish()
		s.recounting = nil
	}
	return true
}
