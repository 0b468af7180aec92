package audit

import (
	"time"

	"github.com/tidemark-iot/tidemark/internal/throttle"
)

// When records stop, nothing shows a collector that the last of them are missing, until the next
// watermark some minutes later. So a few manifests follow, after these pauses.
var tailPauses = [...]time.Duration{3 * time.Second, 12 * time.Second, 30 * time.Second, time.Minute}

// A quiet site must not pay for those after each reading. It has a few a day, and a burst earns its own.
const (
	tailsAtOnce    = 2 * len(tailPauses)
	tailEvery      = 6 * time.Hour
	recordsPerTail = 250
)

// tail times the manifests that follow the last records.
type tail struct {
	due     time.Time // zero for none
	step    int       // in tailPauses
	burst   int       // records since the last pause
	allowed throttle.Bucket
}

func newTail() tail { return tail{allowed: throttle.Bucket{Burst: tailsAtOnce, Every: tailEvery}} }

func (t *tail) sent(records int, now time.Time) {
	if t.step > 0 || !now.Before(t.due) {
		t.burst = 0
	}
	t.due, t.step, t.burst = now.Add(tailPauses[0]), 0, t.burst+records
}

// fires reports whether a manifest should go now.
func (t *tail) fires(now time.Time) bool {
	if t.due.IsZero() || now.Before(t.due) {
		return false
	}
	t.step++
	allowed := t.burst >= t.step*recordsPerTail || t.allowed.Allow(now)
	if t.due = (time.Time{}); allowed && t.step < len(tailPauses) {
		t.due = now.Add(tailPauses[t.step])
	}
	return allowed
}
