package timeline

import (
	"slices"
	"time"
)

const (
	// MaxTrusted is how many devices a TrustedClocks holds.
	MaxTrusted = 15

	// An old best offset loses this much, so that drift is followed both ways.
	offsetDecay = 100 * PPM
	// A lone reading this far ahead of the next one was a glitch.
	glitch = 24 * time.Hour
	// A device quiet for this long makes room for another.
	trustedIdle = time.Hour
)

// TrustedClock is what one device with a trusted clock says about the offset. A
// reading can arrive late but not early, so its highest offset is its best.
type TrustedClock struct {
	Device  uint64
	Elapsed time.Duration // when it was last heard
	Offset  time.Duration
	Before  time.Duration // Offset before the last reading
}

// TrustedClocks dates a boot that has no anchor. The zero value is empty.
type TrustedClocks []TrustedClock

// Observe takes in the offset that one reading implies.
func (t *TrustedClocks) Observe(device uint64, elapsed, offset time.Duration) {
	i := slices.IndexFunc(*t, func(c TrustedClock) bool { return c.Device == device })
	if i < 0 {
		t.add(TrustedClock{Device: device, Elapsed: elapsed, Offset: offset})
		return
	}
	c := &(*t)[i]
	best := c.Offset
	if best-offset > glitch && best-c.Before > glitch {
		best = c.Before
	}
	best -= offsetDecay.Over(max(0, elapsed-c.Elapsed))
	c.Elapsed, c.Offset, c.Before = max(c.Elapsed, elapsed), max(best, offset), best
}

func (t *TrustedClocks) add(c TrustedClock) {
	if len(*t) < MaxTrusted {
		*t = append(*t, c)
	} else if i := slices.IndexFunc(*t, func(old TrustedClock) bool { return c.Elapsed-old.Elapsed > trustedIdle }); i >= 0 {
		(*t)[i] = c
	}
}

// Median returns the middle offset. There must be at least one.
func (t TrustedClocks) Median() time.Duration {
	offsets := make([]time.Duration, 0, MaxTrusted)
	for _, c := range t {
		offsets = append(offsets, c.Offset)
	}
	slices.Sort(offsets)
	low, high := offsets[(len(t)-1)/2], offsets[len(t)/2]
	return low + (high-low)/2
}
