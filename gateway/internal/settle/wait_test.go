package settle_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/gateway/internal/settle"
)

// flush is a reading for each minute up to a time, sent from then on at a pace.
func flush(device string, count int, end time.Time, pace time.Duration, c deviceClock) (samples []sample) {
	for i := range count {
		taken := end.Add(time.Duration(i+1-count) * time.Minute)
		samples = append(samples, sample{device, taken, c(taken), end.Add(time.Duration(i+1) * pace)})
	}
	return samples
}

func arrayOf(samples []sample) string {
	var rows []string
	for _, p := range samples {
		rows = append(rows, p.payload())
	}
	return "[" + strings.Join(rows, ",") + "]"
}

var (
	back         = t0.Add(7*time.Hour + 13*time.Second)
	unset, ahead = unsetSince(t0), offBy(7 * time.Minute)
	// datable are the clocks whose backlog shows what is wrong.
	datable = map[string]deviceClock{
		"unset": unset, "ahead": ahead, "eastern zone": offBy(330 * time.Minute),
		"factory date": startedAt(t0.Add(time.Hour), time.Date(2021, 1, 1, 0, 0, 4, 0, time.UTC)),
		"rebooted":     unset.then(t0.Add(3*time.Hour), unsetSince(t0.Add(3*time.Hour))),
		"wrapped": func(t time.Time) time.Time {
			return time.UnixMilli(int64(uint32(t.Sub(t0.Add(4 * time.Hour)).Milliseconds())))
		},
	}
)

func (s *site) wantNoCorrections() {
	s.t.Helper()
	if found := s.ofType(event.TypeCorrection); len(found) > 0 {
		s.t.Errorf("%d corrections, such as %.200s", len(found), found[0].AppendJSON(nil))
	}
}

func TestFlush_IsTrueAtFirstDelivery(t *testing.T) {
	backlogOf := func(c deviceClock, pace time.Duration) []sample { return flush("d", 360, back, pace, c) }
	ways := map[string]func(s *site, c deviceClock){
		"quickly": func(s *site, c deviceClock) { s.receive(backlogOf(c, time.Millisecond)...) },
		"slowly":  func(s *site, c deviceClock) { s.receive(backlogOf(c, 100*time.Millisecond)...) },
		"one array": func(s *site, c deviceClock) {
			s.wait(back.Sub(s.now), time.Hour)
			s.offer("d", arrayOf(backlogOf(c, 0)))
		},
		"several arrays": func(s *site, c deviceClock) {
			s.wait(back.Sub(s.now), time.Hour)
			for part := range slices.Chunk(backlogOf(c, 0), 50) {
				s.offer("d", arrayOf(part))
				s.wait(200*time.Millisecond, time.Second)
			}
		},
		"before a long power cut": func(s *site, c deviceClock) {
			s.receive(backlogOf(c, time.Millisecond)...)
			s.now = s.now.Add(time.Hour)
			s.crash()
			s.Resume()
		},
		"through a crash": func(s *site, c deviceClock) {
			samples := backlogOf(c, 10*time.Millisecond)
			s.receive(samples[:200]...)
			s.crash()
			s.receive(samples[200:]...)
		},
	}
	for clockName, c := range datable {
		for way, send := range ways {
			t.Run(clockName+", "+way, func(t *testing.T) {
				s := newSite(t, byCorrectedTime)
				send(s, c)
				s.play(nil)
				s.want(360, 100, "true at first", outcome.startsTrue)
				s.wantNoCorrections()
				s.wantWindowsToMatch()
				if all := s.outcomes(); !slices.IsSortedFunc(all, func(a, b outcome) int { return a.taken.Compare(b.taken) }) {
					t.Error("the readings changed their order")
				}
			})
		}
	}
}

func TestFlush_InAnotherOrder(t *testing.T) {
	orders := map[string]func([]sample) []sample{
		"newest first":    func(s []sample) []sample { slices.Reverse(s); return s },
		"live one first":  func(s []sample) []sample { return slices.Concat(s[359:], s[:359]) },
		"part sent twice": func(s []sample) []sample { return slices.Concat(s[:200], s[150:]) },
		"channel by channel": func(s []sample) []sample {
			second := slices.Clone(s)
			for i := range second {
				second[i].taken, second[i].shown = s[i].taken.Add(-time.Second), s[i].shown.Add(-time.Second)
			}
			return slices.Concat(s, second)
		},
		"whole sent twice": func(s []sample) []sample { return slices.Concat(s, s) },
	}
	for name, reorder := range orders {
		for clockName, c := range map[string]deviceClock{"unset": unset, "ahead": ahead, "right": right} {
			t.Run(name+", "+clockName, func(t *testing.T) {
				s, samples := newSite(t, byCorrectedTime), reorder(flush("d", 360, back, 0, c))
				for i := range samples {
					samples[i].arrived = back.Add(time.Duration(i) * 5 * time.Millisecond)
				}
				s.play(samples)
				s.want(len(samples), 100, "true at first", outcome.startsTrue)
			})
		}
	}
}

func TestFlush_ThatPausesIsCorrectedWhenItEnds(t *testing.T) {
	for name, c := range datable {
		for _, pause := range []time.Duration{4 * time.Second, 8 * time.Second} {
			t.Run(fmt.Sprint(name, ", ", pause), func(t *testing.T) {
				s, samples := newSite(t, byCorrectedTime), flush("d", 360, back, time.Millisecond, c)
				for i := 100; i < len(samples); i++ {
					samples[i].arrived = samples[i].arrived.Add(pause)
				}
				s.play(samples)
				s.want(360, 100, "true in the end", outcome.endsTrue)
				s.wantWindowsToMatch()
			})
		}
	}
}

func TestWait_OnlyTheFlushingDeviceAndItsTopicWait(t *testing.T) {
	s := newSite(t, "[[source]]\ntopic='#'\ndevice='{payload.name}'\n"+byCorrectedTime)
	send := func(topic, device string, at time.Time) {
		s.offer(topic, fmt.Sprintf(`{"ts":%d,"name":%q}`, at.UnixMilli(), device))
	}
	settled := func() (names []string) {
		for _, o := range s.outcomes() {
			names = append(names, o.Topic+" "+o.Device)
		}
		return names
	}
	s.wait(time.Hour, time.Second)
	began := s.now
	for i := range 600 {
		send("shared", "logger", time.Unix(int64(60*i), 0))
		s.wait(100*time.Millisecond, time.Second)
	}
	send("shared", "neighbour", s.now)
	send("other", "logger", time.Unix(60*599, 0))
	send("own", "live", s.now)
	s.wait(2800*time.Millisecond, 100*time.Millisecond)
	if wantLines(t, settled(), "own live"); s.lastWatermark().After(began) {
		t.Errorf("the watermark is at %v, past what has waited since %v", s.lastWatermark(), began)
	}
	s.wait(200*time.Millisecond, 100*time.Millisecond)
	wantLines(t, settled(), slices.Concat([]string{"own live"}, slices.Repeat([]string{"shared logger"}, 600), []string{"shared neighbour", "other logger"})...)
	if s.wait(10*time.Minute, time.Second); !s.lastWatermark().After(began.Add(time.Minute)) {
		t.Errorf("the watermark stays at %v", s.lastWatermark())
	}
}

func TestWait_NotForAClockThatIsKnown(t *testing.T) {
	for name, c := range map[string]deviceClock{"right": right, "unset": unset, "ahead": ahead} {
		s := newSite(t, "")
		for i, p := range named("d", seeded(1, 1).every(time.Minute, time.Hour, c)) {
			if s.receive(p); i > 0 && len(s.outcomes()) != i+1 {
				t.Fatalf("%s: live reading %d waits", name, i)
			}
		}
	}
	sleeper := newSite(t, "")
	for i, p := range named("d", seeded(1, 1).every(time.Minute, time.Hour, func(t time.Time) time.Time { return time.Unix(3+t.Unix()/60%2, 0) })) {
		if sleeper.receive(p); i > 0 && len(sleeper.outcomes()) != i+1 {
			t.Fatalf("wake %d of a board that starts again each time waits", i)
		}
	}
	for name, source := range map[string]string{"seen to be right": "", "trusted": "[[source]]\ntopic='#'\ntrust_clock=true"} {
		s := newSite(t, source)
		if source == "" {
			s.offer("d", sample{shown: s.now}.payload())
		}
		if s.receive(flush("d", 360, back, time.Millisecond, right)...); len(s.inbox) > 0 {
			t.Errorf("%s: %d messages waited", name, len(s.inbox))
		}
	}
}

func TestWait_EndsAtALimitAndCorrectsLater(t *testing.T) {
	for name, limit := range map[string]struct {
		configuration string
		pace          time.Duration
	}{"time": {"", time.Second}, "size": {"[buffer]\nmax_size='256KiB'\n", time.Millisecond}} {
		t.Run(name, func(t *testing.T) {
			s, count := newSite(t, limit.configuration+byCorrectedTime), 1500
			c := unsetSince(t0.Add(-day))
			samples := flush("d", count, back, limit.pace, c)
			for i, p := range samples {
				if s.receive(p); i == 0 {
					continue
				}
				if first := slices.IndexFunc(s.inbox, func(w *waiting) bool { return w != nil }); first >= 0 && s.now.Sub(s.inbox[first].date.Time) > settle.LongestWait {
					t.Fatalf("reading %d has waited since %v", first, s.inbox[first].date.Time)
				}
			}
			if len(s.outcomes()) == 0 {
				t.Fatal("the whole flush waits")
			}
			for range 20 {
				s.wait(time.Minute, time.Second)
				s.receive(sample{"d", s.now, c(s.now), s.now})
			}
			s.play(nil)
			s.want(count+20, 100, "true in the end", outcome.endsTrue)
			s.wantWindowsToMatch()
		})
	}
}

func TestWait_ALiveDeviceDoesNotPassForAFlush(t *testing.T) {
	for name, c := range map[string]deviceClock{
		"milliseconds read as seconds": func(t time.Time) time.Time { return time.Unix(t.Sub(t0).Milliseconds(), 0) },
		"stopped":                      func(time.Time) time.Time { return time.Unix(77, 0) },
		"backwards":                    func(t time.Time) time.Time { return time.Unix(1e6, 0).Add(-t.Sub(t0)) },
		"to and fro":                   func(t time.Time) time.Time { return time.Unix(t.Unix()%2*1e6, 0) },
	} {
		s := newSite(t, "")
		for i := range 120 {
			at := t0.Add(time.Duration(i) * time.Second)
			if s.receive(sample{"d", at, c(at), at}); i-len(s.outcomes()) > 25 {
				t.Fatalf("%s: %d of %d readings are out", name, len(s.outcomes()), i)
			}
		}
	}
}

func TestWait_AnUptimeBesideATrueTimeIsOfThePresent(t *testing.T) {
	s := newSite(t, "")
	for i, p := range named("d", seeded(1, 1).every(time.Minute, time.Hour, right)) {
		if i%5 == 4 {
			s.receive(sample{"d", p.taken, unset(p.taken), p.arrived})
		}
		s.receive(p)
	}
	s.play(nil)
	s.want(72, 100, "true in the end", outcome.endsTrue)
}

func TestWait_GoesOnPastAMessageThatIsLost(t *testing.T) {
	s := newSite(t, "")
	s.receive(flush("d", 10, back, time.Millisecond, unset)...)
	s.EndWaits(true)
	s.Release(nil, sensor.Parsed{}, clock.Date{}, s)
	s.catchUp()
	s.want(9, 100, "dated by their arrival at the latest", func(o outcome) bool {
		return !o.final.After(o.IngestTime) && !o.final.Before(o.taken.Add(-nearEnough))
	})
}
