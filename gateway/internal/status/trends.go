package status

import (
	"slices"
	"time"
)

// Readings that have waited less than this, beyond a linger, are on their way and no backlog.
const backlogAfter = 5 * time.Second

// findTrends keeps of the estimates only those that still hold, so that every view tells the same.
func (s *Status) findTrends() {
	for i := range s.Uplinks {
		u := &s.Uplinks[i]
		if u.LastError != "" { // that says more
			u.Unanswered = 0
		}
		if !u.Connected || u.Unanswered > 0 || u.Data.Exhausted || u.Pending <= s.Buffer.Inbox ||
			u.OldestAge.Duration() < backlogAfter+u.Data.Linger.Duration() {
			u.DrainedIn = 0
		}
		u.Evicting = u.Evicting && u.DrainedIn == 0
	}
	b := &s.Buffer
	b.Evicting, b.History = false, 0
	for _, u := range s.backlogs() {
		// While a required uplink is behind as well, the time until that loses readings matters more.
		if u.Evicting && (u.Required || !s.requiredBehind()) {
			b.Evicting, b.History = true, max(b.History, u.OldestAge)
		}
	}
	growing := slices.ContainsFunc(s.Uplinks, func(u Uplink) bool { return u.behind() && u.DrainedIn == 0 })
	if b.Evicting || s.slowestDrain() != nil && !growing {
		b.UntilFull = 0
	}
}

// backlogs are the uplinks, or one with no name while there is none.
func (s *Status) backlogs() []Uplink {
	if s.Unrouted != nil {
		return []Uplink{{Backlog: *s.Unrouted, Required: true}}
	}
	return s.Uplinks
}

// slowestDrain is nil unless an uplink is catching up.
func (s *Status) slowestDrain() (slowest *Uplink) {
	for i, u := range s.Uplinks {
		if u.DrainedIn > 0 && (slowest == nil || u.DrainedIn > slowest.DrainedIn) {
			slowest = &s.Uplinks[i]
		}
	}
	return slowest
}

func (u *Uplink) draining() string { return "uplink " + name(u.Name) + " is draining its backlog" }

func (u *Uplink) left() string { return "about " + roughly(u.DrainedIn.Duration()) + " left" }
