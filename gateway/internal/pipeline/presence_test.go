package pipeline

import (
	"strings"
	"testing"
	"time"
)

const everySecond = "[[source]]\ntopic = 'probe'\nexpect_every = '1s'\n"

func (s *site) listen(d time.Duration) {
	for range d / (500 * time.Millisecond) {
		s.pass(500 * time.Millisecond)
	}
}

func (s *site) reports(n int) {
	for range n {
		s.listen(time.Second)
		s.putText("probe", "1")
		s.work()
	}
}

func (s *site) wantPresence(want int) {
	s.t.Helper()
	s.drain("up")
	got := 0
	for _, r := range s.received["up"] {
		if r.Type == "presence" {
			got++
		}
	}
	if got != want {
		s.t.Fatalf("%d presence records, want %d", got, want)
	}
}

func TestPresence_TimeWithoutHearingDoesNotCount(t *testing.T) {
	for name, interrupt := range map[string]func(*site){
		"nothing":        func(*site) {},
		"a stalled loop": func(s *site) { s.pass(time.Minute) },
		"a power cut":    func(s *site) { s.reboot(24 * time.Hour); s.sync() },
		"a hold for NTP": func(s *site) { s.reboot(time.Second); s.listen(5 * time.Minute); s.sync() },
		"a closing input": func(s *site) {
			s.WatchInputs(func() Inputs { return Inputs{Closed: true} })
			s.listen(time.Minute)
			s.WatchInputs(nil)
		},
		"a full buffer": func(s *site) {
			for !s.space.Full {
				s.put("other", 0, 200_000, s)
				s.work()
			}
			s.listen(time.Minute)
			s.drain("up")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, everySecond+"[buffer]\nmax_size = '4MiB'\n"+uplinkNamed("up", "types = ['all']"))
			s.sync()
			s.reports(3)
			interrupt(s)
			s.reports(3)
			s.listen(2500 * time.Millisecond)
			s.wantPresence(0)
			s.listen(500 * time.Millisecond)
			s.wantPresence(1)
		})
	}
}

// The first answer of NTP moves the gateway's time by three days.
func TestPresence_AStepOfTheClockIsNoSilence(t *testing.T) {
	s := newSite(t, everySecond+"[clock]\nhold = '0s'\n"+uplinkNamed("up", "types = ['all']"))
	s.reachable = true
	s.reports(3)
	if s.Report(0).Holding {
		t.Fatal("it holds")
	}
	s.sync()
	s.listen(2500 * time.Millisecond)
	s.wantPresence(0)
	s.listen(time.Second)
	s.wantPresence(1)
	if seen := s.Report(10).Devices[0].LastSeen; seen.Sub(t0.Add(3*time.Second)).Abs() > time.Second {
		t.Errorf("last seen at %v", seen)
	}
}

func TestForget_LastsThroughACrash(t *testing.T) {
	s := newSite(t, everySecond+uplinkNamed("up"))
	s.sync()
	s.reports(1)
	if err := s.Forget([]string{"probe", "prob"}); err == nil || !strings.Contains(err.Error(), `"prob"`) || len(s.Report(10).Devices) != 1 {
		t.Fatalf("with an unknown name: %v", err)
	}
	s.must(s.Forget([]string{"probe", "probe"}))
	if s.crash(); len(s.Report(10).Devices) != 0 {
		t.Error("it came back")
	}
}
