package settle_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/settle"
)

func (s *site) verdicts() (lines []string) {
	for _, r := range s.ofType(event.TypeClock) {
		lines = append(lines, fmt.Sprint(r.Clock.Device, " ", r.Clock.State, " ", r.Clock.Skew))
	}
	return lines
}

func TestClocks_AVerdictIsAnnouncedOnceAndOutlivesRestarts(t *testing.T) {
	s := newSite(t, "")
	s.live(90*time.Second, skews{"tele/boiler": 2 * time.Hour, "slow": -40 * time.Second})
	s.crash()
	s.live(5*time.Second, skews{"tele/boiler": 2 * time.Hour})
	s.checkpoint()
	s.crash()
	said := s.now.Add(-40 * time.Second)
	if r := s.reading("slow", said); !r.EventTime.Equal(said) || !r.CorrectedTime.Equal(s.now) || r.Flags&event.FlagSkewed == 0 {
		t.Errorf("after a restart: %+v", r)
	}
	wantLines(t, s.verdicts(), "tele/boiler timezone 2h0m0s", "slow behind -40s")
	boiler := s.Report().Devices[1]
	wantLines(t, []string{boiler.Name + " " + boiler.Advice()}, "tele/boiler is 2 h ahead: looks like a time zone, in a time that claims to be UTC; have the device send true UTC")
}

func TestAdvice_NamesTimezoneOnlyWhereItWorks(t *testing.T) {
	for layout, works := range map[string]bool{`"2006-01-02 15:04:05"`: true, `"2006-01-02T15:04:05Z"`: false, `"2006-01-02T15:04:05+00:00"`: false, "": false} {
		s := newSite(t, "")
		report := func() settle.Device {
			for range 20 {
				s.wait(10*time.Second, time.Second)
				local := s.now.Add(2 * time.Hour)
				s.publish("d", `{"ts":`+cmp.Or(local.Format(layout), fmt.Sprint(local.Unix()))+"}")
			}
			s.checkpoint()
			s.crash()
			return s.Report().Devices[0]
		}
		advice := report().Advice()
		s.configure("[[source]]\ntopic='d'\ntimezone='Africa/Johannesburg'")
		if mended := report().State == clock.OK; mended != works || strings.Contains(advice, "set `timezone`") != works {
			t.Errorf("%s: the advice is %q, and with the key the clock is right: %v", layout, advice, mended)
		}
	}
}

func TestReport_AClockIsUnjudgedUntilItShowsItself(t *testing.T) {
	s := newSite(t, "")
	judged := func() (names []string) {
		for _, d := range s.Report().Devices {
			if d.Judged {
				names = append(names, fmt.Sprint(d.Name, " ", d.State))
			}
		}
		slices.Sort(names)
		return names
	}
	s.publish("no time", "on")
	s.live(5*time.Second, skews{"right": 0, "slow": -time.Minute})
	wantLines(t, judged(), "right ok")
	s.live(2*time.Minute, skews{"right": 0, "slow": -time.Minute})
	wantLines(t, judged(), "right ok", "slow behind")
}

func TestClocks_AreNotJudgedWithoutGrounds(t *testing.T) {
	s := newSite(t, "[[source]]\ntopic='trusted'\ntrust_clock=true")
	if r := s.reading("trusted", s.now.Add(time.Hour)); r.Flags != event.FlagFuture {
		t.Errorf("a trusted clock has flags %v", r.Flags.Names())
	}
	s.quality = clock.Unverified
	if r := s.reading("other", s.now.Add(time.Hour)); r.Flags != 0 {
		t.Errorf("under an unverified clock: flags %v", r.Flags.Names())
	}
	s.quality = clock.Estimated
	s.live(90*time.Second, skews{"other": -time.Hour})
	wantLines(t, s.verdicts())
}

func TestClocks_AreLearntAfreshWhenTimeSettingsChange(t *testing.T) {
	for _, checkpoint := range []bool{false, true} {
		s := newSite(t, "")
		s.live(90*time.Second, skews{"a": -time.Hour, "b": -time.Hour})
		if checkpoint {
			s.checkpoint()
		}
		s.configure("[[source]]\ntopic='a'\ntimezone='Atlantic/Azores'")
		s.crash()
		for _, d := range s.Report().Devices {
			if kept := d.State == clock.Timezone; kept != (d.Name == "b") {
				t.Errorf("checkpoint %v: %s is %q", checkpoint, d.Name, d.State)
			}
		}
	}
}

func TestClocks_ADeviceMayHaveSeveralSources(t *testing.T) {
	s := newSite(t, "[[source]]\ntopic='d/x'\ndevice='d'\ntime_field='ts'\n[[source]]\ntopic='d/y'\ndevice='d'")
	s.live(90*time.Second, skews{"d/x": -40 * time.Second, "d/y": -40 * time.Second})
	wantLines(t, s.verdicts(), "d behind -40s")
}

func TestOutOfOrder_RecoversFromOneAbsurdTime(t *testing.T) {
	s := newSite(t, "")
	s.reading("a", s.now.AddDate(10, 0, 0))
	s.live(2*time.Second, skews{"a": 0})
	if r := s.reading("a", s.now); r.Flags != 0 {
		t.Errorf("flags %v", r.Flags.Names())
	}
}

func TestDevices_AFloodOfNamesDisplacesOnlyTheLongQuiet(t *testing.T) {
	s := newSite(t, "")
	s.live(90*time.Second, skews{"real": -40 * time.Second})
	for i := range settle.MaxDevices + 99 {
		s.publish(fmt.Sprint("flood/", i), "1")
	}
	if report := s.Report(); len(report.Devices) != settle.MaxDevices || report.Untracked != 100 {
		t.Fatalf("%d devices, %d untracked", len(report.Devices), report.Untracked)
	}
	s.wait(50*time.Minute, time.Minute)
	s.live(time.Second, skews{"real": -40 * time.Second})
	s.wait(20*time.Minute, time.Minute)
	s.reading("new", s.now)
	s.checkpoint()
	s.crash()
	if devices := s.Report().Devices; len(devices) != settle.MaxDevices || devices[0].Name != "new" || devices[1].State != clock.Behind {
		t.Errorf("%d devices, led by %+v", len(devices), devices[:2])
	}
}

func TestProblems_AreReportedOncePerDevice(t *testing.T) {
	s := newSite(t, "")
	for i := range 6 {
		s.publish(fmt.Sprint("d", i%2), fmt.Sprintf(`{"time":"soon %d"}`, i))
	}
	wantLines(t, s.problems, "d0", "d1")
}

func TestRoughly(t *testing.T) {
	var got []string
	for _, d := range []time.Duration{40 * time.Millisecond, 40 * time.Second, 5 * time.Minute, 345 * time.Minute, 2*time.Hour - time.Second, 100 * time.Hour} {
		got = append(got, settle.Roughly(d))
	}
	wantLines(t, got, "40 ms", "40 s", "5 min", "5 h 45 min", "2 h", "4 days")
}
