package audit

import (
	"time"

	"github.com/tidemark-iot/tidemark/event"
)

const (
	// After a refusal a type is left out for a time, which grows with each.
	firstPause, longestPause = 5 * time.Minute, 6 * time.Hour

	suspectAfter = 3 // failures of one that is first in line
	proofRounds  = 2
)

// refusals keeps a far end that takes no manifests or health from holding up the log behind them.
type refusals struct {
	failing  event.Type
	failures int // in a row
	rounds   int // times that the log has passed after such failures
	pauses   map[event.Type]pause
}

type pause struct {
	since  time.Time
	length time.Duration
}

// suspect reports whether the log should go first.
func (r *refusals) suspect() bool { return r.failures >= suspectAfter }

// failed takes the oldest record that was out at a Rewind, if that is a manifest or health.
func (r *refusals) failed(oldest *event.Record) {
	if oldest != nil {
		r.failing, r.failures = oldest.Type, r.failures+1
	}
}

func (r *refusals) passed(t event.Type) {
	if delete(r.pauses, t); t == r.failing {
		r.failures, r.rounds = 0, 0
	}
}

func (f *Feed) sends(t event.Type) bool {
	p := f.refusals.pauses[t]
	return time.Since(p.since) >= p.length
}

func (f *Feed) logPassed() {
	r := &f.refusals
	if r.suspect() {
		if r.failures, r.rounds = 0, r.rounds+1; r.rounds >= proofRounds {
			f.stopSending(r.failing, "it fails again and again, while other records pass")
		}
	}
}

func (f *Feed) stopSending(t event.Type, reason string) {
	r := &f.refusals
	if r.failures = 0; !f.sends(t) {
		return
	}
	if r.pauses[t].length == 0 {
		f.Logger.Warn("the far end refuses a type of record, which is left out for a while; allow its topic, or upgrade the collector",
			"uplink", f.Route().Name, "type", t, "reason", reason)
	}
	if r.pauses == nil {
		r.pauses = map[event.Type]pause{}
	}
	r.pauses[t] = pause{time.Now(), min(max(4*r.pauses[t].length, firstPause), longestPause)}
}
