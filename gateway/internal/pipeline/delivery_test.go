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
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

func lines(records []event.Record) (text []string) {
	for _, r := range records {
		text = append(text, string(r.AppendJSON(nil)))
	}
	return text
}

func (s *site) replay(name string, from buffer.Offset) []event.Record {
	plan, err := s.Store.PlanReplay(s.t.Context(), name, store.From{Offset: from})
	s.must(err)
	_, err = plan.Commit()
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
			sent := map[string][]int{}
			for step := range 80 {
				switch choice := random.IntN(10); {
				case step == syncAt:
					s.sync()
				case choice == 0:
					s.crash()
				case choice == 1:
					if !s.Store.Checkpoint() {
						t.Fatal(&s.log)
					}
				case choice < 5:
					s.deliver("up", random.IntN(20))
				}
				device, payload := fmt.Sprint("d", random.IntN(3)), []byte("[")
				for range 1 + random.IntN(3) {
					at := s.trueTime().Add(-time.Duration(random.IntN(60_000)) * time.Millisecond)
					payload = fmt.Appendf(payload, `{"ts":%d,"seq":%d},`, at.UnixMilli(), seq)
					want[window{device, at.Unix() / 10 * 10}]++
					sent[device] = append(sent[device], seq)
					if seq++; device == "d0" {
						inLane++
					}
				}
				payload[len(payload)-1] = ']'
				s.must(s.Put(t.Context(), intake.Item{Message: sensor.Message{Topic: device, Payload: payload}, Waiter: s}))
				s.pass(time.Duration(random.IntN(5000)) * time.Millisecond)
			}
			s.pass(time.Minute)
			s.pass(5 * time.Minute)
			if pending := s.balance("lane").Pending(); int(pending) != inLane {
				t.Errorf("the lane has %d pending, want %d", pending, inLane)
			}
			s.drain("up")
			readings := s.readings("up")
			for _, r := range readings { // devices may overtake each other
				device := r.Reading.Device
				if got := gjson.GetBytes(r.Reading.Payload, "seq").Int(); len(sent[device]) == 0 || int(got) != sent[device][0] {
					t.Fatalf("%s has number %d where %v are to come", device, got, sent[device])
				}
				sent[device] = sent[device][1:]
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

func TestSkippedMessage_IsAcknowledgedWithItsGap(t *testing.T) {
	s := newSite(t, uplinkNamed("up"))
	s.must(s.Put(t.Context(), intake.Item{Skipped: true, Waiter: s}))
	s.turn()
	s.crash()
	if s.drain("up"); s.acked != 1 || s.missing("up", event.GapRefused) != 1 {
		t.Errorf("%d acknowledged; got %q", s.acked, lines(s.received["up"]))
	}
}
