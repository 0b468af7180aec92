package node

import (
	"fmt"
	"time"

	"github.com/tidemark-iot/tidemark/gateway/internal/status"
)

// Each change of one subject doubles the wait before the next is sent, so
// that a warning that flaps costs little, and does not delay the others.
const (
	firstHold   = 250 * time.Millisecond
	longestHold = 30 * time.Minute
	holdMemory  = 2 * time.Hour // without a change, after which the wait is short again
)

// healthPace decides when one uplink gets a health record.
type healthPace struct {
	sentAt   time.Time
	sent     map[subject]string
	backlog  uint64 // as sent
	holds    map[subject]hold
	wasUp    bool
	lost     bool   // what was sent may not have arrived
	draining uint64 // the backlog that was sent when the link came up, until it is nearly gone
}

// subject is a warning's code, or one of these.
type subject string

const (
	silentDevices subject = "silent devices"
	drained       subject = "drained"
	sentAgain     subject = "sent again"
)

type hold struct {
	since  time.Time
	length time.Duration
}

// gist is what is worth a message when it changes. Wording, counts and ages are not.
func gist(h *status.Health) map[subject]string {
	gist := map[subject]string{silentDevices: fmt.Sprint(h.SilentDevices, h.SilentNames)}
	for _, w := range h.Warnings {
		gist[subject(w.Code)] += string(w.Severity) + " " + w.Uplink + "\n"
	}
	return gist
}

// next says whether to send h, and whether that is worth a message of its own.
func (p *healthPace) next(h *status.Health, up bool, now time.Time) (send, changed bool) {
	current, cameUp := gist(h), up && !p.wasUp
	if p.wasUp = up; p.sent == nil {
		p.holds, changed = map[subject]hold{}, true
	} else {
		for _, of := range []map[subject]string{current, p.sent} {
			for s := range of {
				changed = current[s] != p.sent[s] && p.allow(s, now) || changed
			}
		}
	}
	if cameUp {
		p.draining = max(p.backlog, h.Backlog.Pending)
	}
	// Else the far end would show for an hour a backlog that was gone in seconds.
	if up && p.draining > 0 && h.Backlog.Pending <= p.draining/10 && p.allow(drained, now) {
		p.draining, changed = 0, true
	}
	changed = changed || p.lost && p.allow(sentAgain, now)
	if send = changed || cameUp || now.Sub(p.sentAt) >= status.HealthInterval; send {
		p.sentAt, p.sent, p.backlog, p.lost = now, current, h.Backlog.Pending, false
	}
	return send, changed
}

func (p *healthPace) allow(s subject, now time.Time) bool {
	h := p.holds[s]
	switch quiet := now.Sub(h.since); {
	case quiet < h.length:
		return false
	case quiet >= holdMemory:
		p.holds[s] = hold{now, firstHold}
	default:
		p.holds[s] = hold{now, min(2*h.length, longestHold)}
	}
	return true
}
