package seen

import (
	"slices"
	"sort"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

// part numbers the records of an offset: 0 is the only record of a message that
// was not split, and n+1 is index n of one that was.
type part uint32

func partOf(id event.ID) part {
	if id.Split {
		return part(id.Index) + 1
	}
	return 0
}

// run is the parts from low to high of each offset from first to last. No record
// says how many parts its message has, so a later offset never vouches for them.
type run struct {
	first, last event.Offset
	low, high   part
}

// runs are in order. Two of them share an offset only if neither has another.
type runs []run

// add reports whether the record is new.
func (rs *runs) add(offset event.Offset, p part) bool {
	all := *rs
	at := sort.Search(len(all), func(i int) bool {
		return all[i].last >= offset && (all[i].first > offset || all[i].first != all[i].last || all[i].high >= p)
	})
	if at < len(all) && all[at].first <= offset {
		if r := all[at]; r.low <= p && p <= r.high {
			return false
		} else if r.first != r.last {
			*rs = slices.Replace(all, at, at+1, r.cutAt(offset)...)
			return rs.add(offset, p)
		}
	}
	all = slices.Insert(all, at, run{offset, offset, p, p})
	all, at = all.join(at, runs.partsTouch)
	*rs, _ = all.join(at, runs.offsetsTouch)
	return true
}

// cutAt gives an offset a run of its own.
func (r run) cutAt(offset event.Offset) []run {
	var pieces []run
	if r.first < offset {
		pieces = append(pieces, run{r.first, offset - 1, r.low, r.high})
	}
	pieces = append(pieces, run{offset, offset, r.low, r.high})
	if offset < r.last {
		pieces = append(pieces, run{offset + 1, r.last, r.low, r.high})
	}
	return pieces
}

// join merges a run with each neighbour that it touches, and returns its new place.
func (rs runs) join(at int, touchesNext func(runs, int) bool) (runs, int) {
	for _, i := range [...]int{at, at - 1} {
		if i >= 0 && i+1 < len(rs) && touchesNext(rs, i) {
			rs[i].last, rs[i].high = rs[i+1].last, rs[i+1].high
			rs, at = slices.Delete(rs, i+1, i+2), i
		}
	}
	return rs, at
}

func (rs runs) sharesOffsetWithNext(i int) bool {
	return i >= 0 && i+1 < len(rs) && rs[i].last == rs[i+1].first
}

func (rs runs) partsTouch(i int) bool {
	return rs.sharesOffsetWithNext(i) && rs[i].high+1 == rs[i+1].low
}

func (rs runs) offsetsTouch(i int) bool {
	a, b := rs[i], rs[i+1]
	return a.last+1 == b.first && a.low == b.low && a.high == b.high && !rs.sharesOffsetWithNext(i-1) && !rs.sharesOffsetWithNext(i+1)
}

// middle returns a place to divide the runs between two offsets, or 0 if there is none.
func (rs runs) middle() int {
	for at := len(rs) / 2; at < len(rs); at++ {
		if !rs.sharesOffsetWithNext(at - 1) {
			return at
		}
	}
	return slices.IndexFunc(rs, func(r run) bool { return r.first == rs[len(rs)-1].first })
}

func (rs runs) write(w *varint.Writer) {
	w.Uint(uint64(len(rs)))
	var previous event.Offset
	for _, r := range rs {
		w.Uint(uint64(r.first - previous))
		w.Uint(uint64(r.last - r.first))
		w.Uint(uint64(r.low))
		w.Uint(uint64(r.high - r.low))
		previous = r.last
	}
}

func readRuns(r *varint.Reader) runs {
	rs := make(runs, r.Count())
	var previous event.Offset
	for i := range rs {
		first := previous + event.Offset(r.Uint())
		previous = first + event.Offset(r.Uint())
		low := part(r.Uint())
		rs[i] = run{first, previous, low, low + part(r.Uint())}
	}
	return rs
}
