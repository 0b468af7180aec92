package pipeline

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
)

const smallBuffer = "[buffer]\nmax_size='1MiB'\n"

func (s *site) checkQuota() {
	s.t.Helper()
	files, err := os.ReadDir(s.dir)
	s.must(err)
	var total int64
	for _, file := range files {
		info, err := file.Info()
		s.must(err)
		total += info.Size()
	}
	if total > int64(s.cfg.Buffer.MaxSize) {
		s.t.Fatalf("the files take %d bytes", total)
	}
}

// flood offers about twice what the small buffer holds.
func (s *site) flood(each func()) (sent int) {
	for ; sent < 3000; sent++ {
		if s.put("a", sent, 1000, s); sent%50 == 49 {
			s.pass(time.Second)
			s.checkQuota()
			each()
		}
	}
	return sent
}

func TestFull_BlockStopsAcksCountsQoS0AndResumes(t *testing.T) {
	s := newSite(t, smallBuffer+uplinkNamed("up"))
	s.sync()
	sent := s.flood(func() {})
	if s.acked < 300 || s.acked == sent || !s.Health().Full {
		t.Fatalf("%d of %d acknowledged", s.acked, sent)
	}
	for seq := range 7 {
		s.put("qos0", seq, 0, nil)
	}
	s.drain("up")
	readings := s.readings("up")
	if s.acked != sent || len(readings) != sent || s.missing("up", event.GapFull) != 7 || s.Health().Full {
		t.Errorf("%d acknowledged, %d delivered, %d in gaps", s.acked, len(readings), s.missing("up", event.GapFull))
	}
	for _, r := range readings {
		if r.Reading.Flags != 0 {
			t.Fatalf("waiting for room gave %s", r.AppendJSON(nil))
		}
	}
	if n := strings.Count(s.log.String(), "the buffer is full"); n != 1 {
		t.Errorf("it said so %d times", n)
	}
}

func TestFull_EvictionIsAnnouncedInFullToThoseAffected(t *testing.T) {
	for name, configuration := range map[string]string{
		"drop_oldest":  smallBuffer + "when_full='drop_oldest'" + uplinkNamed("down") + uplinkNamed("up"),
		"not required": smallBuffer + uplinkNamed("down", "required=false") + uplinkNamed("up") + uplinkNamed("lane", "topics=['alarm']"),
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, configuration)
			s.sync()
			sent := s.flood(func() { s.deliver("up", 1<<30) })
			s.crash()
			sent += s.flood(func() { s.deliver("up", 1<<30) })
			s.drain("down")
			s.drain("up")
			got, evicted := len(s.readings("down")), s.missing("down", event.GapEvicted)
			if b := s.balance("down"); s.acked != sent || got+evicted != sent || got < 300 || int(b.Evicted) != evicted || int(b.Accepted) != sent || b.Pending() != 0 {
				t.Errorf("sent %d, acknowledged %d, delivered %d, in gaps %d; %+v", sent, s.acked, got, evicted, b)
			}
			if len(s.readings("up")) != sent || s.missing("up", event.GapEvicted) != 0 {
				t.Errorf("the healthy uplink got %d readings", len(s.readings("up")))
			}
		})
	}
}

func TestFull_EvictionUnderRecordsInFlightKeepsTheCountsTrue(t *testing.T) {
	s := newSite(t, smallBuffer+"when_full='drop_oldest'"+uplinkNamed("slow"))
	s.sync()
	feed := s.Store.Feed("slow")
	var inFlight []event.Record
	sent := s.flood(func() {
		if len(inFlight) < 100 {
			inFlight = feed.Poll(inFlight)
		}
		n := min(3, len(inFlight))
		feed.Confirm(n)
		s.received["slow"], inFlight = append(s.received["slow"], inFlight[:n]...), inFlight[n:]
	})
	feed.Rewind()
	s.drain("slow")
	if b := s.balance("slow"); int(b.Delivered+b.Evicted) != sent || b.Damaged != 0 || len(s.readings("slow"))+s.missing("slow", event.GapEvicted) < sent {
		t.Errorf("%+v", b)
	}
}

func TestRetain_CountsFromDelivery(t *testing.T) {
	s := newSite(t, "[clock]\nmax_error='1h'\n[buffer]\nretain='1h'"+uplinkNamed("up"))
	s.sync()
	sent := s.flood(func() {})
	s.pass(3 * time.Hour)
	s.drain("up")
	s.pass(50 * time.Minute)
	s.crash()
	s.hold.Never = true
	if s.work(); s.Store.Report().Segments < int64(sent)*500 {
		t.Fatal("history went early")
	}
	s.pass(15 * time.Minute)
	if floor := s.Store.Report().First; int(floor) < sent {
		t.Errorf("history starts at %d", floor)
	}
	s.drain("up")
	s.pass(65 * time.Minute)
	s.drain("up")
	if used := s.Store.Report().Segments; used > 600<<10 {
		t.Errorf("%d bytes are still in use", used)
	}
}

func TestRemovedUplink_StopsPinningTheLog(t *testing.T) {
	s := newSite(t, smallBuffer+uplinkNamed("up")+uplinkNamed("gone"))
	s.sync()
	s.flood(func() { s.deliver("up", 1<<30) })
	s.configure(smallBuffer + uplinkNamed("up"))
	s.crash()
	s.acked = 0
	if sent := s.flood(func() { s.deliver("up", 1<<30) }); s.acked != sent {
		t.Errorf("%d of %d acknowledged", s.acked, sent)
	}
}

func TestFull_AnEvictedGapIsCarriedOnlyToItsOwnUplink(t *testing.T) {
	s := newSite(t, smallBuffer+"when_full='drop_oldest'\n[[window]]\nname='w'\nsize='1m'"+uplinkNamed("a")+uplinkNamed("b")+uplinkNamed("healthy"))
	s.sync()
	s.putJSON("x", s.trueTime().Add(48*time.Hour))
	s.flood(func() { s.deliver("healthy", 1<<30) })
	for _, name := range []string{"a", "b", "healthy"} {
		if s.drain(name); s.missing(name, event.GapTooLate) != 1 {
			t.Errorf("%s was told of %d readings", name, s.missing(name, event.GapTooLate))
		}
	}
}

func TestFull_DevicesThatHadToWaitAreNotLate(t *testing.T) {
	s := newSite(t, "[clock]\nmax_error='1h'\n"+smallBuffer+uplinkNamed("up"))
	s.sync()
	s.fillUp(1000)
	blockedAt := s.trueTime()
	s.putJSON("a", blockedAt) // the device keeps the rest until this is acknowledged
	s.pass(time.Hour)
	s.fullSince = s.fullSince.Add(-time.Hour)
	s.drain("up")
	s.pass(200 * time.Millisecond)
	s.putJSON("a", blockedAt.Add(time.Second))
	s.drain("up")
	if all := s.readings("up"); all[len(all)-1].Reading.Flags != 0 {
		t.Errorf("got %s", all[len(all)-1].AppendJSON(nil))
	}
}

func TestFull_AFailedCommitCostsNoWindowItsCount(t *testing.T) {
	s := newSite(t, smallBuffer+"[[window]]\nname='w'\nsize='1h'"+uplinkNamed("up", "types=['reading','window']"))
	s.sync()
	sent := s.fillUp(1000)
	s.deliver("up", 1<<30)
	s.Store.Hold(&sensor.Message{Topic: "a", Stamp: s.Keeper.Stamp()})
	s.must(os.Rename(s.dir, s.dir+".away"))
	err := s.commit()
	s.must(os.Rename(s.dir+".away", s.dir))
	if err == nil {
		t.Fatal("the commit worked")
	}
	s.work()
	s.pass(time.Second)
	s.crash()
	s.work()
	s.pass(2 * time.Hour)
	s.drain("up")
	if last := s.received["up"][len(s.received["up"])-1]; last.Window == nil || int(last.Window.Count) != sent+1 {
		t.Errorf("%d readings, and then %s", sent+1, last.AppendJSON(nil))
	}
}
