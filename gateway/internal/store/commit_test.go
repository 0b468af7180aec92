package store

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
)

func TestCommit_ShowsABatchOnlyOnceItIsStored(t *testing.T) {
	s := newSite(t, route("up"))
	first, second := s.add("d0", 1, 0), s.add("d0", 3, 0)
	s.Set("k/a", []byte("1"))
	if got := s.Feed("up").Poll(nil); len(got) > 0 || s.uplink("up").Accepted > 0 || first != 1 || second != 2 {
		t.Fatalf("offsets %d and %d; before the commit: %q", first, second, lines(got))
	}
	s.commit()
	s.add("d0", 1, 0)
	s.Set("k/b", []byte("2"))
	s.crash()
	keys, err := s.Load("k/")
	s.must(err)
	if got := s.drain("up"); len(got) != 4 || got[3].ID.Offset != 2 || got[3].ID.Index != 2 || got[3].Gateway != "test" || len(keys) != 1 {
		t.Errorf("keys %q, records %q", keys, lines(got))
	}
}

// failCommit tries the batch while the folder is gone.
func (s *site) failCommit() {
	s.must(os.Rename(s.options.Dir, s.options.Dir+".away"))
	err := s.Commit()
	s.must(os.Rename(s.options.Dir+".away", s.options.Dir))
	if err == nil {
		s.t.Fatal("the commit worked")
	}
}

func TestCommit_KeepsAFailedBatchAndCountsItOnce(t *testing.T) {
	s := newSite(t, route("up"))
	s.addTurns(2)
	s.add("d0", 3, 0)
	s.failCommit()
	plan, err := s.PlanReplay(t.Context(), "up", From{})
	s.must(err)
	if _, err := plan.Commit(); err == nil || s.Checkpoint() || s.uplink("up").Accepted != 2 {
		t.Fatalf("it went on as if the batch were stored: %v, %+v", err, s.uplink("up"))
	}
	s.commit()
	s.crash()
	if got := s.drain("up"); len(got) != 5 || s.count != 5 || s.Report().Totals.Readings != 5 || s.uplink("up").Accepted != 5 {
		t.Errorf("the state counts %d; %+v; %q", s.count, s.Report(), lines(got))
	}
}

func TestRestore_ReplaysOnlyWhatFollowsTheCheckpoint(t *testing.T) {
	s := newSite(t, route("up"))
	s.addTurns(7)
	s.Checkpoint()
	s.addTurns(3)
	if s.crash(); s.count != 10 || s.replayed != 3 || !s.lostBefore.IsZero() {
		t.Errorf("%d readings from %d entries; lost before %v", s.count, s.replayed, s.lostBefore)
	}
}

func TestRestore_SaysWhenTheLogStartsAfterTheState(t *testing.T) {
	s := newSite(t, route("up"))
	s.addTurns(1)
	s.Checkpoint()
	s.addTurns(3)
	s.now = t0.Add(time.Hour)
	s.addTurns(3)
	s.must(s.buf.Trim(5))
	if s.crash(); s.count != 1+3 || !s.lostBefore.Equal(s.now) {
		t.Fatalf("%d readings; lost before %v", s.count, s.lostBefore)
	}
	if s.crash(); s.count != 1+3 || s.replayed != 0 {
		t.Errorf("the next start has %d readings from %d entries", s.count, s.replayed)
	}
}

func TestInbox_ReleasesInOrderAndOnlyWithACommit(t *testing.T) {
	s := newSite(t, route("up"))
	for i := range 5 {
		s.Hold(&sensor.Message{Topic: fmt.Sprint(i), Stamp: clock.Stamp{Boot: 1, Elapsed: time.Duration(i) * time.Second}})
	}
	s.commit()
	release := func(before buffer.Offset, share float64) (topics string) {
		s.Release(before, s.Allow(share), func(m *sensor.Message, _ Ticket) bool { topics += m.Topic; return false })
		return topics
	}
	uncommitted := release(4, 1)
	s.crash()
	alone, again := release(4, 0), release(4, 1)
	s.commit()
	s.crash()
	report := s.Report()
	if got := fmt.Sprintln(uncommitted, alone, again, release(6, 1), report.Totals.Inbox, report.OldestHeld.Elapsed); got != "012 0 12 34 2 3s\n" {
		t.Error(got)
	}
}

func TestInbox_WaitsOnceItsReadingsHaveTakenTheReserve(t *testing.T) {
	s := newSite(t, route("up"))
	s.Hold(&sensor.Message{Topic: "held"})
	for s.fillUp(10_000); s.MakeRoom().HasReserve(); s.commit() {
		s.add("d0", 1, 10_000)
	}
	released := 0
	release := func() int {
		s.Release(2, s.Allow(1), func(*sensor.Message, Ticket) bool { released++; return false })
		return released
	}
	whileFull := release()
	if s.drain("up"); whileFull != 0 || release() != 1 {
		t.Errorf("%d released with no room, and %d in all", whileFull, released)
	}
}

func TestDropped_BecomesOneGapThatOutlastsACrash(t *testing.T) {
	s := newSite(t, route("up"))
	s.addTurns(1)
	s.Dropped(event.GapFull, 2)
	s.Dropped(event.GapFull, 5)
	s.must(s.SaveCursors())
	s.crash()
	s.drain("up")
	s.must(s.SaveCursors())
	s.crash()
	if got := s.drain("up"); len(got) != 2 || got[1].Gap.Count != 7 || s.Report().Totals.Full != 7 {
		t.Errorf("%+v; %q", s.Report().Totals, lines(got))
	}
}
