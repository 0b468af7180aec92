package pipeline

import (
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/event"
)

func TestHold_AnAnswerDatesWhatWaitedAcrossACrash(t *testing.T) {
	s := newSite(t, uplinkNamed("up"))
	for seq := range 30 {
		s.put("a", seq, 0, s)
		s.pass(10 * time.Minute)
		if seq == 10 {
			s.crash()
		}
	}
	s.drain("up")
	if holding := s.Report(0).Holding; s.acked != 30 || len(s.received["up"]) != 0 || !holding {
		t.Fatalf("%d acknowledged, and %d records out before NTP", s.acked, len(s.received["up"]))
	}
	s.sync()
	s.put("a", 30, 0, s)
	s.drain("up")
	readings := s.readings("up")
	for i, record := range readings {
		r := record.Reading
		if want := t0.Add(time.Duration(i) * 10 * time.Minute); !r.EventTime.Equal(want) || r.IngestTime.Sub(want).Abs() > r.ClockError || r.Flags != 0 {
			t.Errorf("reading %d: %s", i, record.AppendJSON(nil))
		}
	}
	if len(readings) != 31 || readings[0].Reading.Clock != event.Recovered || readings[30].Reading.Clock != event.Synced {
		t.Errorf("%d readings, from %s to %s", len(readings), readings[0].Reading.Clock, readings[len(readings)-1].Reading.Clock)
	}
}

func TestHold_RunsOnceAndOnlyWhileAnUplinkIsReachable(t *testing.T) {
	s := newSite(t, uplinkNamed("up"))
	s.put("a", 0, 0, s)
	for i, step := range []struct {
		reachable bool
		pass      time.Duration
		pending   uint64
	}{{false, 0, 0}, {false, time.Hour, 0}, {true, 20 * time.Second, 0}, {false, time.Hour, 0}, {true, 9 * time.Second, 0}, {true, time.Second, 1}} {
		s.reachable = step.reachable
		if s.pass(step.pass); s.balance("up").Pending() != step.pending {
			t.Fatalf("step %d: %d readings are settled", i, s.balance("up").Pending())
		}
	}
	s.reachable = false
	s.put("a", 1, 0, s)
	s.drain("up")
	if readings := s.readings("up"); len(readings) != 2 || readings[1].Reading.Clock != event.Unverified || readings[1].Reading.ClockError != 0 {
		t.Errorf("got %+v", readings)
	}
}

func TestHold_EndsWhenTheInboxFillsTheBuffer(t *testing.T) {
	s := newSite(t, "[clock]\nhold='forever'\n[buffer]\nmax_size='1MiB'"+uplinkNamed("up"))
	s.reachable = true
	for seq := range 3000 {
		if s.put("a", seq, 1000, s); seq%20 == 0 {
			s.pass(time.Second)
			s.deliver("up", 1<<30)
		}
		if seq == 250 && len(s.received["up"]) > 0 {
			t.Fatal("the hold ended early")
		}
	}
	if s.drain("up"); s.acked != 3000 || len(s.readings("up")) != 3000 {
		t.Errorf("%d acknowledged, %d delivered", s.acked, len(s.readings("up")))
	}
}

func TestHold_ASlowAnswerReleasesWhatWaitsButNoMore(t *testing.T) {
	h := hold{Hold: Hold{Limit: time.Minute}}
	h.update(conditions{inboxEnd: 5})
	h.update(conditions{inboxEnd: 7, answers: 1})
	h.update(conditions{inboxEnd: 9, answers: 1})
	if h.released != 7 || h.flowing() {
		t.Errorf("released up to %d, flowing %v", h.released, h.flowing())
	}
}

func TestHold_AnInboxThatTookTheReserveStillSettles(t *testing.T) {
	for quota, size := range map[string]int{"256KiB": 1000, "512KiB": 1000, "1MiB": 600_000} {
		s := newSite(t, "[buffer]\nmax_size='"+quota+"'"+uplinkNamed("up"))
		sent := s.fillUp(size)
		s.sync()
		for range 5 {
			s.drain("up")
		}
		if got := len(s.readings("up")); got != sent {
			t.Errorf("%s: %d of %d delivered", quota, got, sent)
		}
	}
}
