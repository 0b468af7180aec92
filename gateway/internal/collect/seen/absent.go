package seen

import (
	"iter"
	"math"
	"sort"

	"github.com/tidemark-iot/tidemark/event"
)

// Block is the records with indexes in [Index, Index+Count) of each offset in [From, Before).
// Those of a message that was not split have no index, and count as one at index 0.
type Block struct {
	From, Before event.Offset
	Split        bool
	Index, Count int
}

// Records counts them.
func (b Block) Records() uint64 { return uint64(b.Before-b.From) * uint64(b.Count) }

// within yields a stream's runs, cut to the offsets in [from, before).
func (s *Set) within(gateway, stream string, from, before event.Offset) iter.Seq[run] {
	return func(yield func(run) bool) {
		for at := from; at < before; {
			p := s.pageFor(gateway, event.ID{Stream: stream, Offset: at})
			for _, r := range p.runs[sort.Search(len(p.runs), func(i int) bool { return p.runs[i].last >= at }):] {
				if r.first >= before || !yield(run{max(r.first, at), min(r.last, before-1), r.low, r.high}) {
					return
				}
			}
			if p.upTo == math.MaxUint64 {
				return
			}
			at = p.upTo + 1
		}
	}
}

// Offsets counts those in [from, before) that have some record of a stream.
func (s *Set) Offsets(gateway, stream string, from, before event.Offset) (count uint64) {
	for r := range s.within(gateway, stream, from, before) {
		count, from = count+uint64(r.last+1-max(r.first, from)), r.last+1
	}
	return count
}

// Absent visits, in order, the parts of a block that have not come. visit must not use the set.
func (s *Set) Absent(gateway, stream string, want Block, visit func(Block)) {
	low := partOf(event.ID{Split: want.Split, Index: want.Index})
	end := low + part(want.Count)
	lack := func(from, before event.Offset, first, limit part) {
		if from < before && first < limit {
			visit(Block{from, before, want.Split, want.Index + int(first-low), int(limit - first)})
		}
	}
	// Runs either have the same offsets or none in common. Of the last ones, the parts before next are dealt with.
	from, before, next := want.From, want.From, end
	for r := range s.within(gateway, stream, want.From, want.Before) {
		if r.first >= before {
			lack(from, before, next, end)
			lack(before, r.first, low, end)
			from, before, next = r.first, r.last+1, low
		}
		lack(from, before, next, min(r.low, end))
		next = max(next, r.high+1)
	}
	lack(from, before, next, end)
	lack(before, want.Before, low, end)
}
