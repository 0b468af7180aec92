package seen

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tidemark-iot/tidemark/event"
)

func TestAbsent_AgreesWithAPlainSet(t *testing.T) {
	for seed := range uint64(20) {
		random, have, offsets := rand.New(rand.NewPCG(seed, 0)), map[event.ID]bool{}, map[event.Offset]bool{}
		set, _ := newSet(1 << 20)
		for range random.IntN(1500) {
			id := event.ID{Stream: "s", Offset: event.Offset(1 + random.IntN(300)), Split: random.IntN(3) > 0}
			if id.Split {
				id.Index = random.IntN(4)
			}
			set.Add("barn", id)
			have[id], offsets[id.Offset] = true, true
		}
		for range 50 {
			from := event.Offset(1 + random.IntN(300))
			block := Block{From: from, Before: from + event.Offset(1+random.IntN(200)), Count: 1}
			if block.Split = random.IntN(2) == 0; block.Split {
				block.Index, block.Count = random.IntN(3), 1+random.IntN(3)
			}
			var got []event.ID
			set.Absent("barn", "s", block, func(b Block) { got = append(got, idsOf(b)...) })
			if want := slices.DeleteFunc(idsOf(block), func(id event.ID) bool { return have[id] }); len(got) != len(want) ||
				slices.ContainsFunc(want, func(id event.ID) bool { return !slices.Contains(got, id) }) {
				t.Fatalf("seed %d, %+v: got %v, want %v", seed, block, got, want)
			}
			var want uint64
			for offset := range offsets {
				if block.From <= offset && offset < block.Before {
					want++
				}
			}
			if got := set.Offsets("barn", "s", block.From, block.Before); got != want {
				t.Fatalf("seed %d, %+v: got %d offsets, want %d", seed, block, got, want)
			}
		}
	}
}

func idsOf(b Block) (ids []event.ID) {
	for offset := b.From; offset < b.Before; offset++ {
		for index := range b.Count {
			ids = append(ids, event.ID{Stream: "s", Offset: offset, Split: b.Split, Index: b.Index + index})
		}
	}
	return ids
}
