package pipeline

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
)

func TestFlush_EachMessageIsSettledOnceThroughCrashes(t *testing.T) {
	for seed := range uint64(6) {
		s, random := newSite(t, uplinkNamed("up")), rand.New(rand.NewPCG(seed, 2))
		s.sync()
		lengths, sent, total := []int{40, 150, 400}, make([]int, 3), 0
		for ; sent[2] < lengths[2]; s.pass(100 * time.Millisecond) {
			for logger, length := range lengths {
				if sent[logger] < length {
					sent[logger], total = sent[logger]+1, total+1
					s.putText(fmt.Sprint("logger/", logger), fmt.Sprintf(`{"ts":%d}`, 60*sent[logger]))
				}
			}
			s.putJSON("live", s.trueTime())
			total++
			s.work()
			if random.IntN(60) == 0 {
				s.crash()
			}
			if waiting := s.Store.Report().Totals.Inbox; s.balance("up").Pending()+waiting != uint64(total) {
				t.Fatalf("seed %d: of %d messages, %d are settled and %d wait", seed, total, s.balance("up").Pending(), waiting)
			}
		}
		s.pass(time.Minute)
		s.crash()
		s.drain("up")
		last := map[string]event.Reading{}
		for _, record := range s.readings("up") {
			r := record.Reading
			if before, found := last[r.Device]; found && r.Device != "live" && r.CorrectedTime.Sub(before.CorrectedTime) != time.Minute {
				t.Fatalf("seed %d: after %v came %s", seed, before.CorrectedTime, record.AppendJSON(nil))
			}
			last[r.Device] = r
		}
		if got := len(s.readings("up")); got != total || s.acked != total || s.Store.Report().Totals.Inbox != 0 {
			t.Errorf("seed %d: %d sent, %d acknowledged, %d delivered, %d waiting", seed, total, s.acked, got, s.Store.Report().Totals.Inbox)
		}
	}
}

func TestFlush_LargerThanTheBufferStillDrains(t *testing.T) {
	s := newSite(t, "[buffer]\nmax_size='256KiB'"+uplinkNamed("up"))
	s.sync()
	const count = 30_000
	for i := range count {
		if s.putText("logger", fmt.Sprintf(`{"ts":%d,"noise":%d}`, 60*i, s.random.Uint64())); i%100 == 0 {
			s.pass(10 * time.Millisecond)
			s.drain("up")
		}
	}
	s.pass(time.Minute)
	if s.drain("up"); s.acked != count || len(s.readings("up")) != count {
		t.Errorf("%d acknowledged, %d delivered", s.acked, len(s.readings("up")))
	}
}

func TestFlush_EndsWithASlowAnswerWhileTheHoldGoesOn(t *testing.T) {
	s := newSite(t, "[clock]\nhold='forever'"+uplinkNamed("up"))
	s.maxError = time.Nanosecond
	s.crash()
	s.putText("logger", `{"ts":100}`)
	s.pass(time.Minute)
	s.sync()
	s.drain("up")
	if holding := s.Report(0).Holding; !holding || len(s.readings("up")) != 1 {
		t.Errorf("holding %v, and %d readings are out", holding, len(s.readings("up")))
	}
}

func TestWitnesses_DateABootWithNoNTP(t *testing.T) {
	s := newSite(t, uplinkNamed("up", "types=['all']"))
	s.sync()
	report := func(minutes int, witnesses bool) {
		for range minutes {
			if s.putJSON("fast", s.trueTime().Add(time.Hour+7*time.Minute)); witnesses {
				s.putJSON("right", s.trueTime())
			}
			s.putText("no time", "on")
			s.pass(time.Minute)
		}
	}
	report(10, true)
	s.reboot(5 * time.Hour)
	s.reachable = true
	from := s.trueTime()
	report(3, false)
	if quality := s.Keeper.Date(s.Keeper.Stamp()).Quality; quality != clock.Unverified {
		t.Fatalf("a wrong clock made the time %s", quality)
	}
	report(5, true)
	s.reboot(time.Hour)
	s.sync()
	report(2, true)
	s.drain("up")

	ingested := map[event.ID]time.Time{}
	var ids []event.ID
	for _, r := range s.received["up"] {
		if r.Type == event.TypeReading && r.Reading.Topic == "no time" {
			ingested[r.ID], ids = r.Reading.IngestTime, append(ids, r.ID)
		} else if r.Type == event.TypeCorrection {
			for _, c := range r.Correction.Readings {
				ingested[c.ID] = c.IngestTime
			}
		}
	}
	for i, id := range ids[10:18] {
		if want := from.Add(time.Duration(i) * time.Minute); ingested[id].Sub(want).Abs() > time.Second {
			t.Errorf("message %d of the boot arrived at %v, and is dated %v", i, want, ingested[id])
		}
	}
}
