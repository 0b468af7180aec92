package pipeline

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/entry"
	"github.com/tidemark-iot/tidemark/gateway/internal/history"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
)

func lines(records []event.Record) (text []string) {
	for _, r := range records {
		text = append(text, string(r.AppendJSON(nil)))
	}
	return text
}

func (s *site) replay(name string, from buffer.Offset) []event.Record {
	_, err := s.Ledger.Replay(name, from)
	s.must(err)
	s.received[name] = nil
	s.deliver(name, 1<<30)
	return s.received[name]
}

func TestProperty_OutagesAndCrashesChangeNoAnswer(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 5))
			s := newSite(t, "[[window]]\nname='w'\nsize='10s'"+uplinkNamed("up")+uplinkNamed("lane", "topics=['d0']"))
			type window struct {
				device string
				start  int64
			}
			want, seq, inLane, syncAt := map[window]uint64{}, 0, 0, random.IntN(40)
			for step := range 80 {
				switch choice := random.IntN(10); {
				case step == syncAt:
					s.sync()
				case choice == 0:
					s.crash()
				case choice == 1:
					s.must(s.checkpoint())
				case choice < 5:
					s.deliver("up", random.IntN(20))
				}
				device, payload := fmt.Sprint("d", random.IntN(3)), []byte("[")
				for range 1 + random.IntN(3) {
					at := s.trueTime().Add(-time.Duration(random.IntN(60_000)) * time.Millisecond)
					payload = fmt.Appendf(payload, `{"ts":%d,"seq":%d},`, at.UnixMilli(), seq)
					want[window{device, at.Unix() / 10 * 10}]++
					if seq++; device == "d0" {
						inLane++
					}
				}
				payload[len(payload)-1] = ']'
				s.must(s.Put(t.Context(), intake.Item{Message: intake.Message{Topic: device, Payload: payload}, Waiter: s}))
				s.pass(time.Duration(random.IntN(5000)) * time.Millisecond)
			}
			s.pass(time.Minute)
			s.pass(5 * time.Minute)
			if pending := s.balance("lane").Pending(); int(pending) != inLane {
				t.Errorf("the lane has %d pending, want %d", pending, inLane)
			}
			s.drain("up")
			readings := s.readings("up")
			for i, r := range readings {
				if got := gjson.GetBytes(r.Reading.Payload, "seq").Int(); int(got) != i {
					t.Fatalf("reading %d is number %d", i, got)
				}
			}
			if b := s.balance("up"); len(readings) != seq || int(b.Delivered) != seq || int(b.Accepted) != seq {
				t.Errorf("%d of %d readings; %+v", len(readings), seq, b)
			}
			got := map[window]uint64{}
			var first []string
			for i, line := range lines(s.received["up"]) {
				if slices.Contains(first, line) {
					continue
				}
				if first = append(first, line); s.received["up"][i].Type == event.TypeWindow {
					w := s.received["up"][i].Window
					got[window{w.Device, w.Start.Unix()}] = w.Count
				}
			}
			if fmt.Sprint(got) != fmt.Sprint(want) {
				t.Errorf("windows\n%v, want\n%v", got, want)
			}
			if s.crash(); !slices.Equal(lines(s.replay("up", 1)), first) {
				t.Error("the replay differs from the first delivery")
			}
		})
	}
}

func TestReplay_NeverSkipsAndIgnoresOlderConfirmations(t *testing.T) {
	s := newSite(t, uplinkNamed("up", "types=['reading']"))
	s.sync()
	for seq := range 10 {
		s.put("a", seq, 0, s)
	}
	s.work()
	if got := s.replay("up", 8); len(got) != 10 {
		t.Fatalf("a replay from ahead of the cursor left %d records", len(got))
	}
	_, err := s.Ledger.Replay("up", 6)
	s.must(err)
	feed := s.Ledger.Feed("up")
	inFlight := feed.Poll(nil)
	_, err = s.Ledger.Replay("up", 1)
	s.must(err)
	feed.Confirm(len(inFlight))
	if again := feed.Poll(nil); len(inFlight) != 5 || len(again) != 10 || s.balance("up").Pending() != 10 {
		t.Errorf("%d in flight, then %d; %+v", len(inFlight), len(again), s.balance("up"))
	}
}

func TestNewUplink_StartsAtTheOldestRecord(t *testing.T) {
	s := newSite(t, "")
	s.sync()
	for seq := range 10 {
		s.put(fmt.Sprint("d", seq%2), seq, 0, s)
	}
	s.pass(0)
	s.pass(time.Minute)
	s.configure(uplinkNamed("all") + uplinkNamed("lane", "topics=['d1']"))
	s.crash()
	if all, lane := s.balance("all"), s.balance("lane"); all.Pending() != 10 || lane.Pending() != 5 || !lane.Oldest.Equal(t0) {
		t.Errorf("%+v, %+v", all, lane)
	}
	if s.drain("lane"); len(s.received["lane"]) != 5 {
		t.Errorf("the lane got %q", lines(s.received["lane"]))
	}
}

func TestRefused_OutlastsTheLogAndIsReplayed(t *testing.T) {
	s := newSite(t, "[buffer]\nretain='1m'"+uplinkNamed("up", "types=['reading']")+uplinkNamed("other", "types=['reading']"))
	s.sync()
	s.must(s.Put(t.Context(), intake.Item{Message: intake.Message{Topic: "a", Payload: []byte(`[{"n":0},{"n":1},{"n":2}]`)}}))
	s.work()
	feed := s.Ledger.Feed("up")
	records := feed.Poll(nil)
	feed.Confirm(1)
	s.must(feed.Refuse(t.Context(), "422"))
	s.work()
	s.crash()
	s.drain("up")
	s.drain("other")
	if got := s.received["up"]; len(got) != 2 || got[0].ID != records[2].ID || s.missing("up", event.GapRefused) != 1 || len(s.received["other"]) != 3 {
		t.Fatalf("after the refusal: %q", lines(got))
	}
	s.pass(2 * time.Minute)
	if floor, _ := s.Buffer.Bounds(buffer.Log); floor == 1 {
		t.Fatal("the log has not expired")
	}
	if got := lines(s.replay("up", 1)); !slices.Equal(got, lines(records[1:2])) {
		t.Errorf("the replay gave %q", got)
	}
	if s.drain("other"); len(s.received["other"]) != 3 {
		t.Error("the replay reached another uplink")
	}
}

func TestRefused_AreBoundedAndAGapCausesNoGap(t *testing.T) {
	s := newSite(t, uplinkNamed("up", "types=['reading']"))
	s.sync()
	for seq := range 20 {
		s.put("a", seq, 200, s)
	}
	feed, refused := s.Ledger.Feed("up"), 0
	for range 4 {
		s.work()
		for range feed.Poll(nil) {
			s.must(feed.Refuse(t.Context(), "400"))
			refused++
		}
	}
	var kept []buffer.Offset
	s.must(history.EachRefused(s.Buffer, 0, history.Everything, func(offset buffer.Offset, _ *entry.Entry) bool {
		kept = append(kept, offset)
		return true
	}))
	if refused != 21 || len(kept) < 3 || len(kept) > 7 || !slices.Contains(kept, 20) {
		t.Errorf("%d refused, and these kept: %v", refused, kept)
	}
}

func TestSkippedMessage_IsAcknowledgedWithItsGap(t *testing.T) {
	s := newSite(t, uplinkNamed("up"))
	s.must(s.Put(t.Context(), intake.Item{Skipped: true, Waiter: s}))
	s.turn()
	s.crash()
	if s.drain("up"); s.acked != 1 || s.missing("up", event.GapRefused) != 1 {
		t.Errorf("%d acknowledged; got %q", s.acked, lines(s.received["up"]))
	}
}

func TestReplay_CountsWhatMovedWhileItWasPlanned(t *testing.T) {
	s := newSite(t, uplinkNamed("all")+uplinkNamed("lane", "topics=['d1']"))
	s.sync()
	for name, share := range map[string]uint64{"all": 1, "lane": 2} {
		for seq := range 20 {
			s.put(fmt.Sprint("d", seq%2), seq, 0, s)
		}
		s.work()
		s.deliver(name, 4)
		plan, err := s.Ledger.PlanReplay(name, 1)
		s.must(err)
		s.deliver(name, 3)
		s.put("d0", 0, 0, s)
		s.put("d1", 0, 0, s)
		s.work()
		if result, err := plan.Commit(); err != nil || result.Pending != uint64(s.acked)/share {
			t.Errorf("%s: %+v of %d; %v", name, result, s.acked, err)
		}
	}
}

func TestNewest_IsTheUplinksLastReadingThatIsNotYetPolled(t *testing.T) {
	s := newSite(t, uplinkNamed("lane", "topics=['d0']"))
	s.sync()
	for seq := range 10 {
		s.put(fmt.Sprint("d", seq%2), seq, 0, s)
	}
	s.work()
	feed := s.Ledger.Feed("lane")
	newest, found := feed.Newest()
	polled := feed.Poll(nil)
	if _, again := feed.Newest(); !found || again || len(polled) != 5 || newest.ID != polled[4].ID {
		t.Errorf("got %v, then %v, among %q", newest.ID, again, lines(polled))
	}
}
