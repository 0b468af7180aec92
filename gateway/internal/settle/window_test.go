package settle_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/event"
)

func TestWindows_StatsWhereAndOddFields(t *testing.T) {
	s := newSite(t, "[[window]]\nname='w'\ntopic='plant/#'\nsize='1m'\nfield='a.v'\nwhere='state == on'")
	for _, rest := range []string{`"a":{"v":1}`, `"a":{"v":"5"}`, `"a":{"v":"warm"}`, `"a":{"v":1e999}`, `"b":1`} {
		s.publish("plant/m", fmt.Sprintf(`{"ts":%d,"state":"on",%s}`, t0.Unix(), rest))
	}
	s.publish("plant/m", fmt.Sprintf(`{"ts":%d,"state":"off","a":{"v":100}}`, t0.Unix()))
	s.publish("office/m", fmt.Sprintf(`{"ts":%d,"state":"on","a":{"v":100}}`, t0.Unix()))
	s.publish("plant/m", "\xff\x00")
	s.wait(5*time.Minute, time.Second)
	results := s.ofType(event.TypeWindow)
	if len(results) != 1 || results[0].Window.Count != 5 || *results[0].Window.Stats != (event.Stats{Sum: 6, Min: 1, Max: 5, Mean: 3}) {
		t.Errorf("results %q", s.results())
	}
}

func TestWindows_AFlushCostsOneRevisionAWindow(t *testing.T) {
	s := newSite(t, "[[window]]\nname='w'\nsize='30m'")
	s.reading("a", s.now)
	s.wait(2*time.Hour, 10*time.Second)
	s.reading("b", s.now)
	s.wait(time.Second, time.Second)
	s.JustAnnounced() // the flush begins just after a tick
	for i := 1; i < 3600; i++ {
		s.now = s.now.Add(time.Millisecond)
		s.reading("a", t0.Add(time.Duration(i)*time.Second))
	}
	s.wait(20*time.Second, time.Second)
	wantLines(t, s.results(), "a 03-02 10:00:00 n=1 r1", "a 03-02 10:00:00 n=1800 r2", "a 03-02 10:30:00 n=1800 r1")
}

func TestWindows_TooLateOnlyWhenForgotten(t *testing.T) {
	s := newSite(t, "[[window]]\nname='w'\nsize='1m'\nallowed_lateness='1h'")
	s.reading("a", s.now)
	s.wait(7*24*time.Hour, 5*time.Minute)
	s.checkpoint()
	s.crash()
	if kept := s.Report().Windows; kept != 0 {
		t.Fatalf("%d windows are still kept", kept)
	}
	s.reading("a", t0.Add(time.Second))      // its window is forgotten
	s.reading("a", s.now.Add(2*time.Hour))   // further ahead than the lateness
	s.reading("a", t0.Add(time.Hour))        // the backlog of a silent device
	s.reading("a", t0.Add(-30*24*time.Hour)) // an old recording
	s.reading("b", t0)                       // nothing of this device was forgotten
	s.wait(5*time.Minute, time.Second)
	got := s.results()
	slices.Sort(got)
	wantLines(t, got, "a 01-31 10:00:00 n=1 r1", "a 03-02 10:00:00 n=1 r1", "a 03-02 11:00:00 n=1 r1", "b 03-02 10:00:00 n=1 r1")
	if s.leftOut() != 2 || len(s.ofType(event.TypeReading)) != 6 {
		t.Errorf("%d left out, %d readings", s.leftOut(), len(s.ofType(event.TypeReading)))
	}
}

func TestWindows_ManyCloseInStepsBeforeTheirWatermark(t *testing.T) {
	s := newSite(t, "[[window]]\nname='w'\nsize='1m'")
	for i := range 5000 {
		s.reading(fmt.Sprint("d", i), s.now)
	}
	s.wait(5*time.Minute, time.Minute)
	closed := 0
	for _, r := range s.records {
		if r.Type == event.TypeWindow {
			closed++
		} else if r.Type == event.TypeWatermark && r.Watermark.Time.After(t0.Add(time.Minute)) && closed != 5000 {
			t.Fatalf("a watermark passed with %d results out", closed)
		}
	}
	if closed != 5000 {
		t.Errorf("%d results", closed)
	}
}

func TestWindows_PastTheirRoomTheOldestAreForgotten(t *testing.T) {
	s := newSite(t, "[buffer]\nmax_size='1MiB'\n[[window]]\nname='w'\nsize='1s'")
	for range 120 {
		s.live(100*time.Second, skews{"a": 0})
		s.checkpoint()
	}
	if kept := s.Report().Windows; kept > 10_010 || len(s.results()) < 11990 || s.leftOut() != 0 {
		t.Errorf("%d kept, %d results, %d left out", kept, len(s.results()), s.leftOut())
	}
}

type windowKey struct {
	name, device string
	start        time.Time
}

type windowTruth struct {
	count         uint64
	sum, min, max float64
}

func TestProperty_WindowsEqualAGroupBy(t *testing.T) {
	const configuration = `
[[source]]
topic = "#"
id_field = "id"
[[window]]
name = "tumbling"
size = "10s"
field = "v"
[[window]]
name = "sliding"
size = "30s"
slide = "10s"
field = "v"
where = "v >= 50"`
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := newSite(t, configuration)
		want := map[windowKey]windowTruth{}
		count := func(key windowKey, v float64) {
			w, known := want[key]
			if !known {
				w.min, w.max = v, v
			}
			want[key] = windowTruth{w.count + 1, w.sum + v, min(w.min, v), max(w.max, v)}
		}
		type message struct{ device, payload string }
		var sent []message
		for id := range 200 {
			switch random.IntN(25) {
			case 0:
				s.crash()
			case 1:
				s.checkpoint()
			case 2: // the gateway is down
				s.crash()
				s.now = s.now.Add(time.Duration(random.IntN(600)) * time.Second)
			case 3:
				s.wait(time.Duration(random.IntN(300))*time.Second, 7*time.Second)
			case 4, 5:
				if len(sent) > 0 {
					again := sent[random.IntN(len(sent))]
					s.publish(again.device, again.payload)
				}
			}
			s.wait(time.Duration(random.IntN(3000))*time.Millisecond, time.Second)
			delay := []int{0, 100, 4000, 20_000, 900_000}[random.IntN(5)]
			at, v := s.now.Add(-time.Duration(random.IntN(delay+1))*time.Millisecond), float64(random.IntN(100))
			m := message{fmt.Sprint("d", random.IntN(4)), fmt.Sprintf(`{"id":%d,"ts":%d,"v":%v}`, id, at.UnixMilli(), v)}
			s.publish(m.device, m.payload)
			sent = append(sent, m)
			start := at.Truncate(10 * time.Second)
			count(windowKey{"tumbling", m.device, start}, v)
			for back := time.Duration(0); back < 30*time.Second && v >= 50; back += 10 * time.Second {
				count(windowKey{"sliding", m.device, start.Add(-back)}, v)
			}
		}
		s.wait(10*time.Minute, 10*time.Second)
		checkLog(t, seed, s, want)
	}
}

func checkLog(t *testing.T, seed uint64, s *site, want map[windowKey]windowTruth) {
	t.Helper()
	var watermark time.Time
	last := map[windowKey]*event.Window{}
	for i, r := range s.records {
		switch r.Type {
		case event.TypeWatermark:
			if r.Watermark.Time.Before(watermark) || r.Watermark.Time.After(s.entryAt(i).At) {
				t.Fatalf("seed %d: watermark %v after %v", seed, r.Watermark.Time, watermark)
			}
			watermark = r.Watermark.Time
		case event.TypeReading:
			if r.Reading.EventTime.Before(watermark) && r.Reading.Flags&event.FlagLate == 0 {
				t.Fatalf("seed %d: offset %d is behind the watermark and not late", seed, r.ID.Offset)
			}
		case event.TypeWindow:
			key := windowKey{r.Window.Name, r.Window.Device, r.Window.Start}
			before := last[key]
			if before == nil {
				before = &event.Window{}
			}
			if r.Window.Revision != before.Revision+1 || r.Window.Count <= before.Count {
				t.Fatalf("seed %d: %+v follows %+v", seed, r.Window, before)
			}
			last[key] = r.Window
		}
	}
	if len(last) != len(want) || s.leftOut() != 0 {
		t.Fatalf("seed %d: %d windows, want %d; %d readings left out", seed, len(last), len(want), s.leftOut())
	}
	for key, truth := range want {
		if w := last[key]; w == nil || (windowTruth{w.Count, w.Stats.Sum, w.Stats.Min, w.Stats.Max}) != truth {
			t.Fatalf("seed %d: %v is %+v, want %+v", seed, key, w, truth)
		}
	}
}

// A backlog is settled with no ticks between its messages.
func TestProperty_ABacklogSettlesAsItWouldHaveLive(t *testing.T) {
	for seed := range uint64(30) {
		var flags [2][]event.Flags
		for run := range flags {
			random := rand.New(rand.NewPCG(seed, 1))
			s := newSite(t, "[watermark]\nidle_after='20s'")
			for range 300 {
				pause := time.Duration(random.IntN([]int{500, 3000, 40_000}[random.IntN(3)])) * time.Millisecond
				if run == 0 && len(s.records) > 0 {
					s.wait(pause, 200*time.Millisecond)
				} else {
					s.now = s.now.Add(pause)
				}
				r := s.reading(fmt.Sprint("d", random.IntN(3)), s.now.Add(-time.Duration(random.IntN(12_000))*time.Millisecond))
				flags[run] = append(flags[run], r.Flags)
			}
		}
		if !slices.Equal(flags[0], flags[1]) {
			t.Fatalf("seed %d: the flags differ:\n%v\n%v", seed, flags[0], flags[1])
		}
	}
}

func TestWindows_NoLatenessStillCountsARightClock(t *testing.T) {
	s := newSite(t, "[[window]]\nname='w'\nsize='10s'\nallowed_lateness='0s'")
	s.live(30*time.Second, skews{"a": 5 * time.Millisecond})
	wantLines(t, s.results(), "a 03-02 10:00:00 n=9 r1", "a 03-02 10:00:10 n=10 r1")
}

func TestWindows_FromBeforeALostStateAreTooLate(t *testing.T) {
	s := newSite(t, "[[window]]\nname='w'\nsize='1m'\nallowed_lateness='2m'")
	s.LostBefore(t0)
	s.live(5*time.Minute, skews{"a": 0})
	s.reading("a", t0.Add(-time.Minute))
	if s.wait(time.Minute, time.Second); s.leftOut() != 1 {
		t.Errorf("results %q", s.results())
	}
}
