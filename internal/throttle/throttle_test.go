package throttle

import (
	"fmt"
	"testing"
	"time"
)

var t0 = time.Date(2026, 3, 2, 10, 0, 0, 0, time.UTC)

func TestBucket_KeepsToItsRateOnceTheBurstIsSpent(t *testing.T) {
	b := Bucket{Burst: 8, Every: 700 * time.Millisecond}
	allowed, now := 0, t0
	for ; now.Before(t0.Add(70 * time.Second)); now = now.Add(20 * time.Millisecond) {
		if b.Allow(now) {
			allowed++
		}
	}
	if allowed < 100 || allowed > 100+b.Burst {
		t.Errorf("%d in 70 s", allowed)
	}
	for range 1000 {
		b.Spend(now)
	}
	if wait := b.Wait(now); wait != b.Every {
		t.Errorf("events that went ahead anyway ran up a wait of %v", wait)
	}
}

func TestCounter_ThinsOut(t *testing.T) {
	var c Counter
	var logged []uint64
	for range 100 {
		if count, worthLogging := c.Add(); worthLogging {
			logged = append(logged, count)
		}
	}
	if got := fmt.Sprint(logged, c.Count()); got != "[1 2 3 4 5 6 7 8 9 10 16 32 64] 100" {
		t.Error(got)
	}
}

func TestEpisode_LogsEachCauseOnceUpToItsLimit(t *testing.T) {
	e := Episode{MaxCauses: 2}
	got := fmt.Sprint(e.Failed("a"), e.Failed("a"), e.Failed("b"), e.Failed("c"), e.End(), e.End(), e.Failed("a"))
	if got != "true false true false 2 0 true" {
		t.Error(got)
	}
}
