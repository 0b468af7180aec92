package uplink

import (
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/uplink/internal/link"
)

func TestUnanswered_ShowsAHangWithinSeconds(t *testing.T) {
	simulate(t, named("http json", "mqtt json"), func(t *testing.T, f farEnd) {
		cfg := f.config(t)
		cfg.Linger = time.Minute
		feed, far := newFeed(reading(1)), &simulated{decide: func(link.Message) error { return errSilence }}
		u := far.start(t, cfg, feed)
		time.Sleep(cfg.Linger + 2*time.Second)
		if wait := u.Status().Unanswered; wait != 0 {
			t.Errorf("a linger and 2 s count as a hang of %v", wait)
		}
		time.Sleep(2 * time.Second)
		if wait := u.Status().Unanswered; wait != 4*time.Second {
			t.Errorf("no answer for %v, want 4 s", wait)
		}
		far.with(func() { far.decide = nil })
		drainTime(t, feed)
		time.Sleep(10 * time.Second)
		if wait := u.Status().Unanswered; wait != 0 {
			t.Errorf("no answer for %v, with all delivered", wait)
		}
		u.stop()
	})
}

func TestUnanswered_ASlowLinkIsNoHang(t *testing.T) {
	simulate(t, named("http json"), func(t *testing.T, f farEnd) {
		feed, far := newFeed(readings(1, 3000)...), &simulated{roundTrip: time.Second, bytesPerSecond: 5000}
		u := far.start(t, f.config(t), feed)
		for feed.pending() > 0 {
			time.Sleep(100 * time.Millisecond)
			if wait := u.Status().Unanswered; wait != 0 {
				t.Fatalf("no answer for %v, with %d left", wait, feed.pending())
			}
		}
		u.stop()
	})
}
