package store

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/event"
)

func TestNewUplink_StartsAtTheOldestRecord(t *testing.T) {
	s := newSite(t)
	s.addTurns(10)
	s.expire()
	s.options.Routes = []Route{route("all"), route("lane", "d1")}
	s.crash()
	if all, lane := s.uplink("all"), s.uplink("lane"); all.Pending() != 10 || lane.Pending() != 5 || !lane.Oldest.Equal(t0) {
		t.Errorf("%+v, %+v", all, lane)
	}
	if got := s.drain("lane"); len(got) != 5 {
		t.Errorf("the lane got %q", lines(got))
	}
}

func TestNewest_IsTheUplinksLastReadingThatIsNotYetPolled(t *testing.T) {
	s := newSite(t, route("lane", "d0"))
	s.addTurns(10)
	feed := s.Feed("lane")
	newest, found := feed.Newest()
	polled := feed.Poll(nil)
	if _, again := feed.Newest(); !found || again || len(polled) != 5 || newest.ID != polled[4].ID {
		t.Errorf("got %v, then %v, among %q", newest.ID, again, lines(polled))
	}
}

func TestPollAtMost_GivesTheSameRecordsInSmallerParts(t *testing.T) {
	s := newSite(t, route("up"))
	s.addTurns(100)
	feed := s.Feed("up")
	want := feed.Poll(nil)
	feed.Rewind()
	feed.PollAtMost(7)
	var got []event.Record
	for polls := 1; polls <= 15; polls++ {
		if got = feed.Poll(got); len(got) != min(7*polls, 100) {
			t.Fatalf("%d records after %d polls", len(got), polls)
		}
	}
	if feed.Confirm(len(got)); !slices.Equal(lines(got), lines(want)) || s.uplink("up").Pending() != 0 {
		t.Errorf("got %q, want %q", lines(got), lines(want))
	}
}

func TestAwaitUrgent_FindsWhatIsNotPolledOnceAndOnlyForItsUplink(t *testing.T) {
	s := newSite(t, route("up", "d0", "alarm/door"))
	s.add("alarm/other", 1, 10)
	s.addTurns(2000)
	urgent := s.add("alarm/door", 1, 10)
	s.addTurns(2000)
	s.commit()
	feed := s.Feed("up")
	if s.must(feed.AwaitUrgent(t.Context(), []string{"alarm/#"})); !feed.UrgentAhead() {
		t.Fatal("it is not ahead")
	}
	var polled []event.Record
	for feed.UrgentAhead() {
		polled = feed.Poll(polled)
	}
	if !slices.ContainsFunc(polled, func(r event.Record) bool { return r.ID.Offset == urgent }) || !feed.Behind() {
		t.Errorf("after %d records, the alarm is not among them or none are left", len(polled))
	}
	if feed.Rewind(); !feed.UrgentAhead() {
		t.Error("it is not ahead after a failure")
	}
	s.drain("up")
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := feed.AwaitUrgent(ctx, []string{"alarm/#"}); err == nil || feed.Behind() {
		t.Error("it was found again, or the feed is still behind")
	}
	if s.replay("up", 1); feed.UrgentAhead() {
		t.Error("a replay is urgent")
	}
}

func TestReplay_NeverSkipsAndIgnoresOlderConfirmations(t *testing.T) {
	s := newSite(t, route("up"))
	s.addTurns(10)
	if s.replay("up", 8); len(s.drain("up")) != 10 {
		t.Fatalf("a replay from ahead of the cursor left %d records", len(s.received["up"]))
	}
	s.replay("up", 6)
	feed := s.Feed("up")
	inFlight := feed.Poll(nil)
	s.replay("up", 1)
	feed.Confirm(len(inFlight))
	if again := feed.Poll(nil); len(inFlight) != 5 || len(again) != 10 || s.uplink("up").Pending() != 10 {
		t.Errorf("%d in flight, then %d; %+v", len(inFlight), len(again), s.uplink("up"))
	}
}

func TestReplay_CountsWhatMovedWhileItWasPlanned(t *testing.T) {
	s := newSite(t, route("all"), route("lane", "d1"))
	for name, share := range map[string]uint64{"all": 1, "lane": 2} {
		s.addTurns(20)
		s.deliver(name, 4)
		plan, err := s.PlanReplay(t.Context(), name, From{Offset: 1})
		s.must(err)
		s.deliver(name, 3)
		s.addTurns(2)
		if result, err := plan.Commit(); err != nil || result.Pending != s.count/share {
			t.Errorf("%s: %+v of %d; %v", name, result, s.count, err)
		}
	}
}

func TestRefused_OutlastsTheLogAndIsReplayed(t *testing.T) {
	s := newSite(t, route("up"), route("other"))
	s.add("a", 3, 0)
	s.commit()
	feed := s.Feed("up")
	records := feed.Poll(nil)
	feed.Confirm(1)
	s.must(feed.Refuse(t.Context(), "422"))
	s.commit()
	s.crash()
	got := s.drain("up")
	if _, missing := s.tally("up", event.GapRefused); len(got) != 2 || got[0].ID != records[2].ID || missing != 1 || len(s.drain("other")) != 3 {
		t.Fatalf("after the refusal: %q", lines(got))
	}
	if s.expire(); s.Report().First == 1 {
		t.Fatal("the log has not expired")
	}
	if s.replay("up", 1); !slices.Equal(lines(s.drain("up")), lines(records[1:2])) {
		t.Errorf("the replay gave %q", lines(s.received["up"]))
	}
	if len(s.drain("other")) != 3 || s.Report().Totals.Readings != 3 {
		t.Errorf("the replay reached another uplink, or was counted: %+v", s.Report())
	}
}

func TestRefused_AreBoundedAndAGapCausesNoGap(t *testing.T) {
	s := newSite(t, route("up"))
	s.refused.budget = 2000
	for range 20 {
		s.add("a", 1, 200)
	}
	feed, refused := s.Feed("up"), 0
	for range 4 {
		s.commit()
		for range feed.Poll(nil) {
			s.must(feed.Refuse(t.Context(), "400"))
			refused++
		}
	}
	var kept []buffer.Offset
	s.must(s.eachRefused(0, everything, func(offset buffer.Offset, _ *Entry) bool {
		kept = append(kept, offset)
		return true
	}))
	if refused != 21 || len(kept) < 3 || len(kept) > 7 || !slices.Contains(kept, 20) {
		t.Errorf("%d refused, and these kept: %v", refused, kept)
	}
}

func TestLongMessage_ComesInPagesAndEachRefusalCostsTheSame(t *testing.T) {
	var allocated []float64
	for _, length := range []int{4 * readingsPerPage, 40_000} {
		s := newSite(t, route("up"))
		s.add("a", length, 0)
		s.commit()
		feed, next := s.Feed("up"), length-2*readingsPerPage
		for done := 0; done < next; {
			polled := len(feed.Poll(nil))
			if polled > readingsPerPage {
				t.Fatalf("one poll gave %d records", polled)
			}
			feed.Confirm(min(polled, next-done))
			done += polled
		}
		allocated = append(allocated, testing.AllocsPerRun(readingsPerPage-1, func() {
			feed.Rewind()
			if first := feed.Poll(nil)[0]; first.ID.Index != next || !first.ID.Split || first.Reading.Message != nil {
				t.Fatalf("at %d came %s", next, lines([]event.Record{first}))
			}
			s.must(feed.Refuse(t.Context(), "400"))
			next++
		}))
		s.commit()
		s.crash()
		index := next - readingsPerPage
		s.must(s.eachRefused(0, everything, func(_ buffer.Offset, e *Entry) bool {
			if index++; e.Copy.Index != index-1 || !e.Copy.Split {
				t.Fatalf("at %d is %+v", index-1, e.Copy)
			}
			return true
		}))
		s.drain("up")
		if got, missing := s.tally("up", event.GapRefused); index != next || got != readingsPerPage || missing != readingsPerPage {
			t.Errorf("set aside up to %d of %d; %d came after, and %d are in gaps", index, next, got, missing)
		}
	}
	if allocated[1] > 1.5*allocated[0] {
		t.Errorf("a refusal took %v allocations", allocated)
	}
}

func TestFeed_ATrickleSharesMessages(t *testing.T) {
	for _, c := range []struct {
		batches, hurried bool
		polls            int
	}{{false, false, 100}, {true, true, 100}, {true, false, 37}} {
		synctest.Test(t, func(t *testing.T) {
			r := route("up")
			r.Batches = c.batches
			s := newSite(t, r)
			feed, polls, longest := s.Feed("up"), 0, time.Duration(0)
			var stored [100]time.Time
			var polling sync.WaitGroup
			polling.Go(func() {
				for got := 0; got < len(stored) && feed.Wait(t.Context()) == nil; {
					if n := len(feed.Poll(feed.Poll(nil))); n > 0 {
						got, polls, longest = got+n, polls+1, max(longest, time.Since(stored[got]))
					}
				}
			})
			for i := range stored {
				if s.add("d0", 1, 0); c.hurried {
					s.Hurried()
				}
				stored[i] = time.Now()
				s.commit()
				time.Sleep(200 * time.Millisecond)
			}
			if polling.Wait(); longest > trickleInterval || polls != c.polls {
				t.Errorf("%+v: %d polls, and a reading waited for %v", c, polls, longest)
			}
		})
	}
}

func TestFeed_EveryUplinkSeesTheSameLinger(t *testing.T) {
	slow, readingsOnly := route("slow"), Route{Name: "readings", Types: []event.Type{event.TypeReading}, Linger: 2 * time.Hour}
	slow.Types = []event.Type{AllTypes}
	prompt := slow
	prompt.Name, slow.Linger = "prompt", time.Hour
	s := newSite(t, prompt, slow, readingsOnly)
	s.Append(&Entry{Type: event.TypeWatermark, Watermark: &event.Watermark{Time: t0}, At: t0})
	s.commit()
	s.options.Routes[1].Linger = 0
	s.crash()
	for _, name := range []string{"prompt", "slow"} {
		if got := s.drain(name); len(got) != 1 || got[0].Watermark.Linger != time.Hour {
			t.Errorf("%s got %q", name, lines(got))
		}
	}
}
