package store

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tidemark-iot/tidemark/event"
)

// load reads about limit records of a backlog.
func (s *site) load(name string, limit int) (load *Load, records []event.Record) {
	carrier, err := s.Carrier(name)
	s.must(err)
	end, _, _ := carrier.Backlog()
	load, err = carrier.Read(s.t.Context(), end, func(_ event.Offset, page []event.Record) (bool, error) {
		records = append(records, page...)
		return len(records) >= limit, nil
	})
	s.must(err)
	return load, records
}

func (s *site) commitLoad(load *Load) int {
	readings, err := load.Commit(s.date())
	s.must(err)
	return int(readings)
}

// carry takes all of a backlog, and adds it to what the uplink has received.
func (s *site) carry(name string) {
	for load, records := s.load(name, 100); load != nil; load, records = s.load(name, 100) {
		s.received[name] = append(s.received[name], records...)
		s.commitLoad(load)
	}
}

func TestCarry_TakesWhatTheUplinkWouldSend(t *testing.T) {
	for _, sent := range []int{0, 3, 5 + readingsPerPage + 7} { // the last two end within a message
		s := newSite(t, route("sent", "d0"), route("carried", "d0"))
		for _, readings := range []int{5, 3*readingsPerPage + 1, 1} {
			s.add("d0", readings, 0)
			s.add("d1", 2, 0)
		}
		s.commit()
		s.deliver("carried", sent)
		s.carry("carried")
		s.crash()
		if got, want := lines(s.drain("carried")), lines(s.drain("sent")); !slices.Equal(got, want) {
			t.Errorf("after %d were sent: got %d records, want %d", sent, len(got), len(want))
		}
		if got, want := s.uplink("carried").Counts, s.uplink("sent").Counts; got != want {
			t.Errorf("after %d were sent: got %+v, want %+v", sent, got, want)
		}
	}
}

func TestCarry_CountsEachReadingOnceWhileTheUplinkSends(t *testing.T) {
	for seed := range uint64(12) {
		s, random := newSite(t, route("up", "d0")), rand.New(rand.NewPCG(seed, 0))
		total := 0
		for range 150 {
			readings := 1 + random.IntN(3) + readingsPerPage*(random.IntN(30)/29)
			s.add("d0", readings, 0)
			s.add("d1", 1, 0)
			total += readings
		}
		s.commit()
		feed, arrived := s.Feed("up"), map[event.ID]bool{}
		var out, loaded []event.Record
		var load *Load
		arrive := func(records []event.Record) {
			for _, r := range records {
				arrived[r.ID] = true
			}
		}
		for s.uplink("up").Pending() > 0 {
			switch n := random.IntN(min(len(out), 90) + 1); random.IntN(6) {
			case 0:
				out = feed.Poll(out)
			case 1, 2:
				arrive(out[:n])
				feed.Confirm(n)
				out = out[n:]
			case 3:
				feed.Rewind()
				out = nil
			default:
				if load != nil {
					arrive(loaded)
					s.commitLoad(load)
				}
				load, loaded = s.load("up", 40)
			}
			if got := s.uplink("up"); int(got.Delivered) > len(arrived) {
				t.Fatalf("seed %d: %+v, but only %d have arrived", seed, got.Counts, len(arrived))
			}
		}
		if got := s.uplink("up").Counts; got != (Counts{Accepted: uint64(total), Delivered: uint64(total)}) || len(arrived) != total {
			t.Errorf("seed %d: %+v, and %d of %d arrived", seed, got, len(arrived), total)
		}
	}
}

func TestCarry_DoesNotUndoAReplay(t *testing.T) {
	s := newSite(t, route("up"))
	s.addTurns(30)
	s.deliver("up", 10)
	load, _ := s.load("up", 5)
	s.replay("up", 1)
	if moved := s.commitLoad(load); moved != 0 || len(s.drain("up")) != 30 {
		t.Errorf("the load counted %d readings, and the replay sent %d of 30", moved, len(s.received["up"]))
	}
}

func TestCarry_StopsAtAReloadThatChangesItsUplink(t *testing.T) {
	s := newSite(t, route("up", "d0"))
	s.addTurns(10)
	load, _ := s.load("up", 100)
	s.must(s.SetRoutes([]Route{route("up")}))
	if _, err := load.Commit(s.date()); err == nil || len(s.drain("up")) != 10 {
		t.Errorf("got %v, and the uplink then sent %d of 10", err, len(s.received["up"]))
	}
}

func TestCarry_LeavesWhatWasEvictedMeanwhileToItsGap(t *testing.T) {
	evictable := route("up")
	evictable.Evictable = true
	s := newSite(t, evictable)
	added := s.fillUp(300)
	load, records := s.load("up", added)
	for s.uplink("up").Evicted == 0 {
		added += s.fillUp(10)
	}
	carried, up := s.commitLoad(load), s.uplink("up")
	if carried == 0 || carried+int(up.Evicted) != len(records) || int(up.Pending()) != added-len(records) {
		t.Errorf("carried %d of a load of %d; %+v of %d", carried, len(records), up.Counts, added)
	}
}

func TestCarry_AnnouncesDamage(t *testing.T) {
	s := newSite(t, route("up"))
	added := s.fillUp(500)
	s.must(s.Close())
	segments, err := filepath.Glob(filepath.Join(s.options.Dir, "*.seg"))
	s.must(err)
	s.must(os.Remove(segments[1]))
	s.start()
	s.carry("up")
	got, missing := s.tally("up", event.GapDamaged)
	if up := s.uplink("up"); missing == 0 || got+missing != added || int(up.Damaged) != missing || int(up.Delivered) != got {
		t.Errorf("%d carried and %d in gaps, of %d; %+v", got, missing, added, up.Counts)
	}
}

func TestCarry_KeepsHistoryPastRetainButGivesItUpForRoom(t *testing.T) {
	s := newSite(t, route("up"))
	s.fillUp(300)
	s.carry("up")
	s.crash()
	if s.expire(); s.Report().First != 1 {
		t.Errorf("the log begins at %d", s.Report().First)
	}
	added := s.fillUp(10_000)
	s.carry("up")
	if more := s.fillUp(10_000); more < added/2 {
		t.Errorf("a buffer that held %d readings took only %d after the carry", added, more)
	}
}
