package node

import (
	"fmt"
	"maps"
	"time"

	"github.com/tidemark-iot/tidemark/gateway/internal/status"
)

// Each change of one subject doubles the wait before the next is sent, so
// that a warning that flaps costs little, and does not delay the others.
const (
	firstHold         = 250 * time.Millisecond
	longestHold       = 30 * time.Minute
	longestNoticeHold = 12 * time.Hour // the hourly record shows it meanwhile
	holdMemory        = 2 * time.Hour  // with no change for this long after a wait, the next is short again
)

// noticeTextEvery is how often a standing notice is spelled out. Many sites have one for good, and it would double their cost.
const noticeTextEvery = 24 * time.Hour

// healthPace decides when one uplink gets a health record.
type healthPace struct {
	sentAt, spelledAt time.Time
	sent              map[subject]string
	backlog           uint64 // as sent
	holds             map[subject]hold
	wasUp             bool
	lost              bool   // what was sent may not have arrived
	draining          uint64 // the backlog that was sent when the link came up, until it is nearly gone
}

// subject is a warning, or one of these.
type subject struct {
	code     status.Code
	severity status.Severity
}

var silentDevices, drained, sentAgain = subject{code: "silent devices"}, subject{code: "drained"}, subject{code: "sent again"}

type hold struct {
	since  time.Time
	length time.Duration
}

// gist is what is worth a message when it changes. Wording, counts and ages are not.
func gist(h *status.Health) map[subject]string {
	gist := map[subject]string{silentDevices: fmt.Sprint(h.SilentDevices, h.SilentNames)}
	for _, w := range h.Warnings {
		gist[subject{w.Code, w.Severity}] += w.Uplink + "\n"
	}
	return gist
}

// next says whether to send h, and whether that is worth a message of its own. It may shorten h.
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
	if !changed && !cameUp && now.Sub(p.sentAt) < status.HealthInterval {
		return false, false
	}
	if changed || cameUp || !maps.Equal(current, p.sent) || now.Sub(p.spelledAt) >= noticeTextEvery {
		p.spelledAt = now
	} else {
		h.OmitNoticeTexts()
	}
	p.sentAt, p.sent, p.backlog, p.lost = now, current, h.Backlog.Pending, false
	return true, changed
}

func (p *healthPace) allow(s subject, now time.Time) bool {
	h, longest := p.holds[s], longestHold
	if s.severity == status.Notice {
		longest = longestNoticeHold
	}
	switch quiet := now.Sub(h.since); {
	case quiet < h.length:
		return false
	case quiet >= h.length+holdMemory:
		p.holds[s] = hold{now, firstHold}
	default:
		p.holds[s] = hold{now, min(2*h.length, longest)}
	}
	return true
}
