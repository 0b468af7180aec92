package store

import (
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/clock"
)

// History expires at least this promptly, at the price of a checkpoint.
const expiryInterval = 10 * time.Second

// Expire gives up what was delivered longer ago than the retention. It goes by
// verified time only, so a wrong clock never costs history.
func (s *Store) Expire(now clock.Date) {
	if now.Quality != clock.Synced && now.Quality != clock.Recovered {
		return
	}
	before := s.wanted(s.expired(now.Time))
	next, found := s.buf.NextTrim()
	if time.Since(s.checkpoints.taken) < expiryInterval && (!found || next > before) {
		before = min(before, s.checkpoints.offset)
	}
	if floor, _ := s.buf.Bounds(buffer.Log); before > floor || (found && next <= floor) {
		s.trim(max(before, floor), false)
	}
}

// deliveryMark says that the log before an offset had been delivered by a time.
type deliveryMark struct {
	before buffer.Offset
	by     time.Time
}

const (
	marksPerRetention = 32
	maxMarks          = 2 * marksPerRetention
)

// expired returns the offset before which the log was delivered longer ago than
// the retention.
func (s *Store) expired(now time.Time) buffer.Offset {
	s.mu.Lock()
	defer s.mu.Unlock()
	delivered := s.slowest()
	grain := max(s.options.Retain/marksPerRetention, 100*time.Millisecond)
	mark := deliveryMark{before: delivered, by: now.Truncate(grain).Add(grain)}
	// A replay takes the cursor back, and its records are then delivered anew.
	for n := len(s.delivered); n > 0 && s.delivered[n-1].before > delivered; n-- {
		s.delivered = s.delivered[:n-1]
	}
	for i := range s.delivered { // NTP was ahead when these were made
		if m := &s.delivered[i]; m.by.After(mark.by) {
			m.by = mark.by
		}
	}
	switch n := len(s.delivered); {
	case n > 0 && s.delivered[n-1].before == delivered:
	case n > 0 && (n >= maxMarks || !mark.by.After(s.delivered[n-1].by)):
		s.delivered[n-1] = mark
	default:
		s.delivered = append(s.delivered, mark)
	}
	expired := slices.IndexFunc(s.delivered, func(m deliveryMark) bool { return now.Sub(m.by) < s.options.Retain })
	if expired < 0 {
		expired = len(s.delivered)
	}
	if expired == 0 {
		return 0
	}
	s.delivered = slices.Delete(s.delivered, 0, expired-1)
	return s.delivered[0].before
}
