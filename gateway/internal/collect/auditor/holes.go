package auditor

import (
	"cmp"
	"math/bits"
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/collect/seen"
)

const maxHoles = 256 // of an uplink; those beyond are joined, and listed again in their turn

// kind says what is known of a hole. The numbers are stored.
type kind uint8

const (
	missing  kind = iota // a manifest lists these records, and they have not come
	unlisted             // the offsets do not follow each other, and no manifest for them has come
	carried              // they are on a stick
)

// hole is a stretch of a gateway's log that the collector does not have in full, or cannot tell.
type hole struct {
	seen.Block // only its offsets, unless it is missing
	Kind       kind
	Stream     string
	Estimate   uint64 // of its records, unless it is missing
	Since      time.Time
}

func (h hole) records() uint64 {
	if h.Kind == missing {
		return h.Records()
	}
	return h.Estimate
}

// part returns the hole within some offsets, which may leave none.
func (h hole) part(from, before event.Offset) (_ hole, found bool) {
	length := uint64(h.Before - h.From)
	if h.From, h.Before = max(h.From, from), min(h.Before, before); h.From >= h.Before {
		return h, false
	}
	high, low := bits.Mul64(h.Estimate, uint64(h.Before-h.From))
	h.Estimate, _ = bits.Div64(high, low, length)
	return h, true
}

// holes are in the order of their offsets.
type holes []hole

func anyHole(hole) bool { return true }

func ofKind(k kind) func(hole) bool { return func(h hole) bool { return h.Kind == k } }

// cut removes and returns what the chosen holes have in [from, before).
func (hs *holes) cut(from, before event.Offset, chosen func(hole) bool) (removed holes) {
	var kept holes
	for _, h := range *hs {
		inside, found := h.part(from, before)
		if !found || !chosen(h) {
			kept = append(kept, h)
			continue
		}
		removed = append(removed, inside)
		if left, found := h.part(0, from); found {
			kept = append(kept, left)
		}
		if right, found := h.part(before, h.Before); found {
			kept = append(kept, right)
		}
	}
	*hs = kept
	hs.add()
	return removed
}

// add keeps the order and the bound.
func (hs *holes) add(more ...hole) {
	all := append(*hs, more...)
	slices.SortStableFunc(all, func(a, b hole) int { return cmp.Compare(a.From, b.From) })
	if len(all) > maxHoles {
		all = append(all[:maxHoles-1], all[maxHoles-1:].joined())
	}
	*hs = all
}

// joined is one hole that covers some, and has to be listed again.
func (hs holes) joined() hole {
	joined := hole{Block: seen.Block{From: hs[0].From}, Kind: unlisted, Estimate: hs.records(anyHole), Since: hs[0].Since}
	for _, h := range hs {
		joined.Before = max(joined.Before, h.Before)
	}
	return joined
}

func (hs holes) records(chosen func(hole) bool) (count uint64) {
	for _, h := range hs {
		if chosen(h) {
			count += h.records()
		}
	}
	return count
}

func (hs holes) overlap(from, before event.Offset) bool {
	return slices.ContainsFunc(hs, func(h hole) bool { return h.From < before && from < h.Before })
}

// arrived narrows the holes that begin with a record which is known to be its offset's only one.
func (hs *holes) arrived(offset event.Offset) {
	i := slices.IndexFunc(*hs, func(h hole) bool { return h.From == offset && h.Kind != missing })
	if i < 0 {
		return
	}
	h := &(*hs)[i]
	h.From, h.Estimate = h.From+1, h.Estimate-min(h.Estimate, 1)
	if h.From == h.Before {
		*hs = slices.Delete(*hs, i, i+1)
	}
}

// excuse takes one record out of the holes.
func (hs *holes) excuse(offset event.Offset, index int) {
	for _, h := range hs.cut(offset, offset+1, func(h hole) bool { return h.Kind == missing && h.Index <= index && index < h.Index+h.Count }) {
		before, after := h, h
		before.Count, after.Index, after.Count = index-h.Index, index+1, h.Index+h.Count-index-1
		hs.add(slices.DeleteFunc(holes{before, after}, func(h hole) bool { return h.Count == 0 })...)
	}
}
