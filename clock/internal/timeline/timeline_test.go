package timeline

import (
	"math/rand/v2"
	"testing"
	"time"
)

// However a crystal wanders within its limit, and however uneven the answers,
// every bound holds: live, afterwards and after thinning.
func TestLine_BoundsAreTrue(t *testing.T) {
	for seed := range uint64(40) {
		r := rand.New(rand.NewPCG(seed, 1))
		var line Line
		var truths []Anchor
		check := func(truth Anchor) {
			if fix := line.At(truth.Elapsed, time.Second); (fix.Offset - truth.Offset).Abs() > fix.Error+time.Microsecond {
				t.Fatalf("seed %d: %+v is dated %+v", seed, truth, fix)
			}
		}
		var now Anchor
		for range 400 {
			step := time.Second << r.IntN(17)
			now.Elapsed += step
			now.Offset += (Rate(r.IntN(3)-1) * crystalLimit).Over(step)
			truths = append(truths, now)
			if bound := time.Millisecond << r.IntN(12); r.IntN(3) == 0 {
				line.Add(Anchor{Elapsed: now.Elapsed, Offset: now.Offset + time.Duration(r.IntN(3)-1)*bound, Error: bound})
			}
			if len(line.Anchors) > MaxAnchors {
				t.Fatalf("%d anchors", len(line.Anchors))
			} else if len(line.Anchors) > 0 {
				check(now)
			}
		}
		for _, keep := range []int{MaxAnchors, 8, 2} {
			line.Thin(keep)
			for _, truth := range truths {
				check(truth)
			}
		}
	}
}

func TestLine_ASlowAnswerSpoilsNothing(t *testing.T) {
	var line Line
	line.Add(Anchor{Elapsed: time.Minute, Offset: time.Second, Error: 2 * time.Second})
	line.Add(Anchor{Elapsed: 2 * time.Minute, Error: time.Millisecond})
	line.Add(Anchor{Elapsed: 3 * time.Minute, Offset: time.Second, Error: 2 * time.Second})
	for _, at := range []time.Duration{0, 90 * time.Second, 4 * time.Minute} {
		if fix := line.At(at, time.Second); fix.Offset != 0 || fix.Error > 10*time.Millisecond {
			t.Errorf("at %v: %+v", at, fix)
		}
	}
}

func TestLine_ThinningKeepsTheEdgesOfAnOutage(t *testing.T) {
	var line Line
	for at := time.Duration(0); at < 130*time.Hour; at += 30 * time.Minute {
		if at <= 48*time.Hour || at >= 120*time.Hour {
			line.Add(Anchor{Elapsed: at, Error: time.Millisecond})
		}
	}
	line.Thin(12)
	for _, at := range []time.Duration{49 * time.Hour, 119 * time.Hour} {
		if fix := line.At(at, time.Second); fix.Error > time.Second {
			t.Errorf("at %v: %+v from %v", at, fix, line.Anchors)
		}
	}
}

func TestTrustedClocks_AreBoundedAndMakeRoom(t *testing.T) {
	var trusted TrustedClocks
	for device := range uint64(100) {
		trusted.Observe(device, 0, time.Second)
	}
	for device := range uint64(100) {
		trusted.Observe(100+device, 2*time.Hour, time.Minute)
	}
	if len(trusted) != MaxTrusted || trusted.Median() != time.Minute {
		t.Errorf("%d trusted clocks say %v", len(trusted), trusted.Median())
	}
}
