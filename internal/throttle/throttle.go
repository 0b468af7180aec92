// Package throttle keeps what can happen without end, such as a line in the log,
// from happening too often. Its types are not safe for concurrent use, but for Counter.
package throttle

import (
	"slices"
	"sync/atomic"
	"time"
)

// Bucket is a token bucket: it allows Burst events at once, and then one each Every.
type Bucket struct {
	Burst int
	Every time.Duration

	fullAt time.Time
}

// Wait is how long it is until there is a token.
func (b *Bucket) Wait(now time.Time) time.Duration {
	return max(0, b.fullAt.Sub(now.Add(time.Duration(b.Burst-1)*b.Every)))
}

// Allow takes a token, and reports whether there was one.
func (b *Bucket) Allow(now time.Time) bool {
	if b.Wait(now) > 0 {
		return false
	}
	b.Spend(now)
	return true
}

// Spend is Allow for an event that happens anyway. With no token left it puts
// the next one a whole interval off, and runs up no more debt than that.
func (b *Bucket) Spend(now time.Time) {
	ahead := max(0, b.fullAt.Sub(now))
	b.fullAt = now.Add(min(ahead+b.Every, time.Duration(b.Burst)*b.Every))
}

// Counter counts trouble that others can cause any amount of.
type Counter struct{ count atomic.Uint64 }

// Add returns the new count, and whether it is worth a line in the log. The
// first ten are, and then each power of two.
func (c *Counter) Add() (count uint64, worthLogging bool) {
	count = c.count.Add(1)
	return count, count <= 10 || count&(count-1) == 0
}

// Count is how often Add was called.
func (c *Counter) Count() uint64 { return c.count.Load() }

// Episode is a failure that lasts, in which each cause is worth one line in the log.
type Episode struct {
	MaxCauses int // that are logged; zero means one

	causes []string
}

// Failed reports whether the cause is worth logging.
func (e *Episode) Failed(cause string) bool {
	if len(e.causes) >= max(1, e.MaxCauses) || slices.Contains(e.causes, cause) {
		return false
	}
	e.causes = append(e.causes, cause)
	return true
}

// End returns how many causes were logged, so none if all was well.
func (e *Episode) End() (logged int) {
	logged, e.causes = len(e.causes), nil
	return logged
}
