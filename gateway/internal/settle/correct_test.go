package settle_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
)

var behind = offBy(-7 * time.Minute)

// slowlyFound is a backlog of a clock that is behind, which only its live readings show.
func slowlyFound(device string, buffered int) []sample {
	samples := flush(device, buffered, back, 2*time.Millisecond, behind)
	for i := range 12 {
		at := back.Add(time.Duration(i+1) * time.Minute)
		samples = append(samples, sample{device, at, behind(at), at})
	}
	return samples
}

func (s *site) corrected() (count int) {
	for _, r := range s.ofType(event.TypeCorrection) {
		count += len(r.Correction.Readings)
	}
	return count
}

func TestCorrection_EmptiesAWindowAndUndoesAMinimum(t *testing.T) {
	s := newSite(t, byCorrectedTime)
	for i, v := range []int{1, 9, 5, 6, 7, 8, 4, 3} {
		s.wait(t0.Add(time.Duration(i)*4*time.Minute).Sub(s.now), time.Second)
		s.offer("d", fmt.Sprintf(`{"ts":%d,"v":%d}`, behind(s.now).UnixMilli(), v))
	}
	s.play(nil)
	var results []string
	for _, r := range s.ofType(event.TypeWindow) {
		results = append(results, fmt.Sprintf("%s n=%d r%d %v", r.Window.Start.Format("15:04"), r.Window.Count, r.Window.Revision, r.Window.Stats))
	}
	slices.Sort(results)
	wantLines(t, results, "09:50 n=0 r3 <nil>", "09:50 n=1 r1 &{1 1 1 1}", "09:50 n=2 r2 &{10 1 9 5}",
		"10:00 n=1 r1 &{5 5 5 5}", "10:00 n=2 r2 &{11 5 6 5.5}", "10:00 n=3 r3 &{18 5 7 6}", "10:00 n=3 r4 &{15 1 9 5}",
		"10:10 n=2 r1 &{13 6 7 6.5}", "10:20 n=3 r1 &{15 3 8 5}")
}

func TestCorrection_LeavesWindowsOnEventTimeAlone(t *testing.T) {
	s := newSite(t, "[[window]]\nname='w'\nsize='1m'")
	s.play(slowlyFound("d", 30))
	for _, r := range s.ofType(event.TypeWindow) {
		if r.Window.Revision != 1 || r.Window.Count != 1 {
			t.Fatalf("got %s", r.AppendJSON(nil))
		}
	}
	s.want(42, 100, "true in the end", outcome.endsTrue)
}

func TestCorrection_ComesInSmallRecordsOfOneTopic(t *testing.T) {
	s := newSite(t, "[[source]]\ntopic='+/+'\ndevice='{topic.0}'\n")
	for i, p := range slowlyFound("d", 2500) {
		p.device = fmt.Sprint("d/", min(i/1200, 1))
		s.receive(p)
	}
	for i := range s.log {
		e := s.entryAt(i)
		if e.Correction == nil {
			continue
		}
		if n := len(e.Correction.Readings); n > 250 {
			t.Errorf("one record has %d readings", n)
		}
		for _, r := range e.Correction.Readings {
			if topic := s.EntryAt(r.ID.Offset).Message.Topic; topic != e.Message.Topic {
				t.Fatalf("a correction that is routed as %s has a reading of %s", e.Message.Topic, topic)
			}
		}
	}
	s.want(2512, 100, "true in the end", outcome.endsTrue)
}

func TestCorrection_ReachesBackAWeekOrTenPeriods(t *testing.T) {
	s := newSite(t, "")
	s.receive(sample{"d", t0, behind(t0), t0}, sample{"d", t0.Add(2 * day), behind(t0.Add(2 * day)), t0.Add(2 * day)})
	for i := range 12 {
		at := t0.Add(8*day + time.Duration(i)*time.Minute)
		s.receive(sample{"d", at, behind(at), at})
	}
	s.want(14, 100, "true, but for the first", func(o outcome) bool { return o.endsTrue() == o.taken.After(t0) })

	s = newSite(t, "")
	s.play(named("weekly", seeded(1, 1).every(7*day, 70*day, behind)))
	s.want(10, 100, "true in the end", outcome.endsTrue)
}

func TestCorrection_StopsWhereHistoryDoes(t *testing.T) {
	s, samples := newSite(t, byCorrectedTime), slowlyFound("d", 100)
	s.receive(samples[:102]...)
	s.trimmed = 50
	s.play(samples[102:])
	s.want(112, 100, "true if and only if they were kept", func(o outcome) bool { return o.endsTrue() == (o.id.Offset > 50) })
}

func TestCorrection_AWindowThatIsForgottenIsReported(t *testing.T) {
	s := newSite(t, "[watermark]\ntime='corrected_time'\n[[window]]\nname='w'\nsize='1m'\nallowed_lateness='1h'")
	s.play(named("d", seeded(1, 1).every(6*time.Hour, 2*day, behind)))
	if s.want(8, 100, "true in the end", outcome.endsTrue); s.leftOut() == 0 {
		t.Errorf("no gap says that windows could not follow: %q", s.results())
	}
}

func TestCorrection_AClockThatFlapsCannotFloodTheLog(t *testing.T) {
	for _, every := range []time.Duration{time.Minute, 3 * time.Minute, 15 * time.Minute} {
		for name, wrong := range map[string]deviceClock{"behind": behind, "ahead": ahead, "unset": unset} {
			s := newSite(t, "")
			samples := named("d", seeded(1, 1).every(10*time.Second, 12*time.Hour, func(t time.Time) time.Time {
				if t.Sub(t0)/every%2 == 0 {
					return t
				}
				return wrong(t)
			}))
			s.play(samples)
			if records := len(s.ofType(event.TypeCorrection)); records > 9+12 || s.corrected() > len(samples) {
				t.Errorf("%s every %v: %d corrections in 12 hours, of %d readings", name, every, records, s.corrected())
			}
		}
	}
}

func TestCorrection_BatchesDoNotEachMoveAllBeforeThem(t *testing.T) {
	for name, c := range map[string]deviceClock{"unset": unset, "ahead": ahead} {
		s, r := newSite(t, ""), seeded(1, 1)
		samples := r.sentAt(r.every(61*time.Second, 4*day, c), func(t time.Time) time.Time { return t.Truncate(time.Hour).Add(time.Hour) })
		if s.play(named("d", samples)); s.corrected() > len(samples)*3/2 {
			t.Errorf("%s: %d corrections of %d readings", name, s.corrected(), len(samples))
		}
	}
}

func TestAbsurdTimes_ChangeNoOtherReading(t *testing.T) {
	absurd := []time.Time{time.Date(2036, 2, 7, 6, 28, 16, 0, time.UTC), time.Date(4020, 1, 1, 0, 0, 0, 0, time.UTC), time.Unix(0, 0), time.Date(1601, 1, 1, 0, 0, 0, 0, time.UTC)}
	for name, c := range map[string]deviceClock{"right": right, "ahead": ahead, "behind": behind, "unset": unset} {
		base := named("d", seeded(1, 1).buffered(seeded(1, 1).every(time.Minute, 3*time.Hour, c), t0.Add(time.Hour), t0.Add(2*time.Hour)))
		for _, shown := range absurd {
			for _, at := range []int{3, 30, 60, 90, 119, 150} { // before a verdict, live, and at each end of the flush
				s, samples := newSite(t, byCorrectedTime), slices.Clone(base)
				samples[at].shown = shown
				s.play(samples)
				s.want(len(samples), 100, fmt.Sprintf("true beside %d at reading %d of a clock that is %s", shown.Year(), at, name), func(o outcome) bool {
					if o.taken.Equal(samples[at].taken) {
						return !o.final.After(o.IngestTime) && o.final.After(t0.Add(-time.Minute))
					}
					return o.endsTrue() && (name != "right" || o.untouched())
				})
				if s.lastWatermark().After(s.now) {
					t.Errorf("the watermark is at %v", s.lastWatermark())
				}
			}
		}
	}
}

func TestAbsurdTimes_AtTheStartOfAFirstFlush(t *testing.T) {
	for _, by := range []time.Duration{12 * time.Hour, 3650 * day} {
		s, samples := newSite(t, ""), flush("d", 60, back, time.Millisecond, right)
		samples[0].shown = samples[0].shown.Add(by)
		s.play(samples)
		s.want(60, 100, "left alone", func(o outcome) bool { return o.untouched() || o.taken.Equal(samples[0].taken) })
	}
}

func TestCorrection_ComesInShortStepsAndGoesOnAfterACrash(t *testing.T) {
	for crashAt := range 25 {
		s := newSite(t, byCorrectedTime)
		s.paused = true
		s.receive(slowlyFound("d", 400)...)
		for step := range crashAt {
			s.read = 0
			if s.Correct(s); s.read > 260 {
				t.Fatalf("step %d read %d entries", step, s.read)
			}
		}
		s.checkpoint()
		s.paused = false
		s.crash()
		s.play(nil)
		s.want(412, 100, "true in the end", outcome.endsTrue)
		s.wantWindowsToMatch()
	}
}

func TestRedate_WhatLeftBeforeNTPAnswered(t *testing.T) {
	const slow = 3 * day // the gateway's own clock
	for _, crash := range []bool{false, true} {
		s := newSite(t, byCorrectedTime)
		r := seeded(1, 1)
		samples := byArrival(
			named("right", r.every(time.Minute, time.Hour, right)), named("unset", r.every(time.Minute, time.Hour, unset)),
			flush("logger", 100, t0.Add(30*time.Minute), 10*time.Millisecond, unsetSince(t0.Add(-day))),
		)
		s.quality, s.slow = clock.Unverified, slow
		for i, p := range samples {
			if s.receive(p); i%20 == 0 {
				s.offer("no time", fmt.Sprintf(`{"true":%d,"v":1}`, s.now.UnixMilli()))
			}
		}
		s.wait(time.Minute, time.Second)
		count := len(s.outcomes())
		if s.quality, s.slow = clock.Recovered, 0; crash {
			s.crash()
		}
		s.play(nil)
		s.want(count, 100, "true in the end", outcome.endsTrue)
		s.wantWindowsToMatch()
		for _, record := range s.ofType(event.TypeCorrection) {
			for _, c := range record.Correction.Readings {
				if was := s.EntryAt(c.ID.Offset); c.Clock != event.Recovered || !c.IngestTime.Equal(was.At.Add(slow)) {
					t.Fatalf("%+v for an arrival at %v", c, was.At)
				}
			}
		}
		for _, d := range s.Report().Devices {
			if d.LastSeen.Before(t0) {
				t.Errorf("%s was last seen at %v", d.Name, d.LastSeen)
			}
		}
		s.crash()
		if s.play(nil); s.corrected() != count {
			t.Errorf("%d corrections for %d readings", s.corrected(), count)
		}
	}
}
