package seen

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

const plenty = 1 << 30

// disk is a store.Base.
type disk struct {
	values map[string][]byte
	keys   []string
}

func (d *disk) Get(key string) ([]byte, error) { return d.values[key], nil }

func (d *disk) Scan(from string, visit func(string, []byte) bool) error {
	for at, _ := slices.BinarySearch(d.keys, from); at < len(d.keys) && visit(d.keys[at], d.values[d.keys[at]]); {
		at++
	}
	return nil
}

func (d *disk) size() (size int64) {
	for key, value := range d.values {
		size += int64(len(key) + len(value))
	}
	return size
}

func newSet(budget int64) (*Set, *disk) {
	d := &disk{values: map[string][]byte{}}
	return Load(store.NewTable(d), budget), d
}

func (d *disk) checkpoint(t *testing.T, s *Set) {
	t.Helper()
	s.Save()
	err := s.table.Flush(func(changes []buffer.Change) error {
		for _, c := range changes {
			if d.values[c.Key] = c.Value; c.Value == nil {
				delete(d.values, c.Key)
			}
		}
		d.keys = slices.Sorted(maps.Keys(d.values))
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

type record struct {
	gateway string
	event.ID
}

// wander makes ids that mostly follow each other, with jumps, holes and repeats.
func wander(random *rand.Rand, count int) (records []record) {
	span, parts := uint64(1)<<(3+random.IntN(11)), 1<<random.IntN(9)
	base := []uint64{0, 1 << 40, math.MaxUint64 - span + 1}[random.IntN(3)]
	r := record{gateway: "g"}
	for range count {
		switch n := random.IntN(20); {
		case n == 0:
			r.gateway, r.Stream = "g"+"s"[:random.IntN(2)], "s"[:random.IntN(2)] // names that would run together
		case n < 3:
			r.Offset = event.Offset(random.Uint64N(span))
		case n < 6:
			r.Split, r.Index = true, random.IntN(parts)
		case n < 12 && r.Split:
			r.Index++
		default:
			r.Offset, r.Split, r.Index = r.Offset+1, n%4 == 0, 0
		}
		placed := r
		placed.Offset = event.Offset(base + uint64(r.Offset)%span)
		records = append(records, placed)
	}
	return records
}

func TestSet_IsExactWithinItsBudgetAndNeverDropsANewIDBeyondIt(t *testing.T) {
	for seed := range uint64(60) {
		random, budget := rand.New(rand.NewPCG(seed, 1)), []int64{plenty, 2000}[seed%2]
		s, d := newSet(budget)
		known := map[record]bool{}
		records := wander(random, 3000)
		for i, r := range append(records, records...) {
			isNew := s.Add(r.gateway, r.ID)
			if (!isNew && !known[r]) || (isNew && known[r] && budget == plenty) {
				t.Fatalf("seed %d, step %d: %v: new is %v", seed, i, r, isNew)
			}
			known[r] = true
			if random.IntN(300) == 0 {
				if d.checkpoint(t, s); d.size() > budget {
					t.Fatalf("seed %d: %d bytes stored", seed, d.size())
				}
				if random.IntN(2) == 0 {
					s = Load(store.NewTable(d), budget)
				}
			}
		}
	}
}

func TestSet_AWholeStreamTakesOneRunInAnyOrder(t *testing.T) {
	for _, parts := range []int{0, 1, 3} {
		var ids []event.ID
		for offset := range event.Offset(20_000) {
			for index := range max(parts, 1) {
				ids = append(ids, event.ID{Stream: "s", Offset: offset, Split: parts > 0, Index: index})
			}
		}
		random := rand.New(rand.NewPCG(1, 2))
		s, d := newSet(plenty)
		for nearby := range slices.Chunk(ids, 40) {
			for _, i := range random.Perm(len(nearby)) {
				s.Add("g", nearby[i])
			}
		}
		if d.checkpoint(t, s); len(s.current.runs) != 1 || d.size() > 128 {
			t.Errorf("%d parts: runs %v, %d bytes", parts, s.current.runs, d.size())
		}
	}
}

func TestSet_ForgetsWhatHasLongestStoodStill(t *testing.T) {
	const budget, rounds = 20_000, 200
	s, d := newSet(budget)
	s.Add("gone", event.ID{Offset: 1})
	for round := range event.Offset(rounds) {
		s.Add("steady", event.ID{Offset: round})
		for i := range event.Offset(100) {
			s.Add("filtered", event.ID{Offset: 2 * (round*100 + i)})
		}
		d.checkpoint(t, s)
	}
	if d.size() > budget {
		t.Errorf("%d bytes stored", d.size())
	}
	for r, wantNew := range map[record]bool{
		{"gone", event.ID{Offset: 1}}: true, {"filtered", event.ID{Offset: 0}}: true,
		{"steady", event.ID{Offset: 0}}: false, {"filtered", event.ID{Offset: 200*rounds - 2000}}: false,
	} {
		if got := s.Add(r.gateway, r.ID); got != wantNew {
			t.Errorf("%v: new is %v", r, got)
		}
	}
}

func TestSet_BoundsWhatItHoldsOpen(t *testing.T) {
	s, _ := newSet(plenty)
	for _, wantNew := range []bool{true, false} {
		for i := range maxOpenPages + 100 {
			if s.Add("g", event.ID{Stream: fmt.Sprint(i), Offset: 1}) != wantNew {
				t.Fatalf("stream %d: new is not %v", i, wantNew)
			}
		}
	}
	for index := range 2 * runsPerMessage {
		s.Add("g", event.ID{Split: true, Index: 2 * index})
	}
	if len(s.open) > maxOpenPages || len(s.current.runs) > runsPerMessage || s.Add("g", event.ID{Split: true}) {
		t.Errorf("%d pages, and %d runs in one", len(s.open), len(s.current.runs))
	}
}
