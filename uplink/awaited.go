package uplink

import (
	"sync"
	"time"
)

// shortestHang is the least wait for an answer that is worth showing.
const shortestHang = 3 * time.Second

// awaited tells a far end that hangs from one that is slow, long before the timeout does.
type awaited struct {
	mu    sync.Mutex
	since time.Time     // zero while no answer is due
	last  time.Duration // how long the last one took
}

func (a *awaited) set(since time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.since = since
}

func (a *awaited) answered(now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.since.IsZero() {
		a.since, a.last = time.Time{}, now.Sub(a.since)
	}
}

// overdue returns how long an answer has been awaited, or zero if that is usual.
// On a slow link the next message may be larger than the last by the window's growth.
func (a *awaited) overdue(now time.Time, timeout time.Duration) time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	if wait := now.Sub(a.since); !a.since.IsZero() && wait >= max(shortestHang, min(growth*a.last, timeout/2)) {
		return wait
	}
	return 0
}
