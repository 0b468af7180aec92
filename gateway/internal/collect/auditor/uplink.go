package auditor

import (
	"math"
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/audit"
	"github.com/tidemark-iot/tidemark/gateway/internal/collect/seen"
)

const (
	// An uplink sends a manifest each hour. One that sends none for longer while its site's watermarks
	// keep coming, not even when it is asked, was removed or no longer has types = ["all"].
	overdueAfter = 65 * time.Minute
	dormantAfter = 80 * time.Minute
	watermarkGap = 6 * time.Minute // any more between two is an outage, which does not count

	// A hole that the gateway no longer has, and that no answer has settled, becomes a gap after these.
	unansweredLimit = 10 * time.Minute
	carriedLimit    = 30 * 24 * time.Hour
)

// uplink is the audit of one uplink of a gateway. Its exported fields are stored.
type uplink struct {
	ID   audit.ID
	Name string // empty until a manifest with the Origin has come
	Run  string // the stream of the last such manifest

	Start, Next event.Offset // the collector has all between these, but for the holes
	Oldest      event.Offset // that the gateway has
	Holes       holes

	Told event.Offset // the end of the last manifest that said how far it is

	Dormant bool
	Heard   time.Time     // its last manifest
	Unheard time.Duration // of the site's watermarks since then

	beyond hole // from Next to the last watermark that is held, if no uplink has got there
	asking
}

// arrived takes a record that is the only one at its offset. Such records in a row need no manifest.
func (u *uplink) arrived(offset event.Offset) {
	if offset == u.Next {
		u.Next++
	} else if len(u.Holes) > 0 {
		u.Holes.arrived(offset)
	}
}

// apply takes a manifest of this uplink, which came with a stream of its own.
func (s *site) apply(u *uplink, m *audit.Manifest, run string, now time.Time) {
	from, before := m.From, m.Before()
	u.Dormant, u.Heard, u.Unheard = false, now, 0
	if m.Origin != nil {
		s.introduce(u, m.Origin, now)
		s.chooseBuffer(u, m.State == audit.Sent)
	}
	if m.State == audit.Sent {
		s.follow(u, m, run, now)
	}
	had := slices.Clone(u.Holes)
	switch m.State {
	case audit.Sent, audit.Listed:
		s.extend(u, from, now)
		s.compare(u, m, now)
		u.Next = max(u.Next, before)
	case audit.Carried:
		s.extend(u, before, now)
		whole := hole{Block: seen.Block{From: from, Before: before}, Kind: carried, Estimate: m.Readings, Since: now}
		for _, h := range u.Holes.cut(from, before, ofKind(unlisted)) {
			part, _ := whole.part(h.From, h.Before)
			u.Holes.add(part)
		}
		if m.Origin == nil { // else it is from a stick
			u.noteCarried(audit.Range{From: from, Before: before})
		}
	case audit.Refused:
		for _, index := range m.Indexes {
			u.Holes.excuse(from, index)
		}
	case audit.Gone:
		s.recheck(u)
		s.lose(u, u.Holes.cut(from, before, func(h hole) bool { return h.Kind != carried && (m.Stream == "" || m.Stream == h.Stream) }))
	}
	u.progress = u.progress || m.State != audit.Sent && !slices.Equal(had, u.Holes)
	if u.answered(m.Answers); u.ended || s.replaying && m.Answers != 0 {
		s.Sure = now
	}
}

// introduce begins the audit with the oldest record that the gateway has, or an older one that has come.
// What expired before the collector knew of the gateway is no loss.
func (s *site) introduce(u *uplink, origin *audit.Origin, now time.Time) {
	u.Name, u.Oldest = origin.Uplink, origin.Oldest
	if begin := max(origin.Since, min(origin.Oldest, s.known().lowest()), 1); begin < u.Start {
		u.Holes.cut(begin, u.Start, anyHole)
		u.Holes.add(s.unlisted(begin, u.Start, now))
		u.Start = begin
	}
}

// chooseBuffer ends one of two audits with the same name, as the gateway has had a new buffer. A stick may be from either.
func (s *site) chooseBuffer(u *uplink, live bool) {
	for _, other := range s.Uplinks {
		if other == u || other.Name != u.Name || other.Dormant {
			continue
		}
		if u.Dormant = !live; live {
			s.giveUp(other)
			s.free()
		}
	}
}

// follow notices that offsets which the collector has been told of are no longer the gateway's.
func (s *site) follow(u *uplink, m *audit.Manifest, run string, now time.Time) {
	switch {
	case run == u.Run:
	case m.Origin == nil: // the first manifest of a start is missing
		s.doubted = now
		return
	default:
		if u.Run = run; m.Began > 0 && (m.Began < u.Told || s.known().reached(m.Began, m.Run)) { // a card was restored from a copy
			s.recheck(u)
			s.lose(u, u.Holes.cut(m.Began, math.MaxUint64, func(h hole) bool { return h.Kind == unlisted || h.Kind == missing && h.Stream != m.Run }))
			u.Next = min(u.Next, m.Began)
			s.free()
		}
	}
	if u.Told = m.Before(); m.End > 0 && m.End < u.Next { // some manifest was false
		u.Holes.cut(m.End, math.MaxUint64, anyHole)
		u.Next = m.End
	}
}

// extend notes that the uplink has got as far as an offset.
func (s *site) extend(u *uplink, to event.Offset, now time.Time) {
	if to > u.Next {
		u.Holes.cut(u.Next, to, anyHole)
		u.Holes.add(s.unlisted(u.Next, to, now))
		u.Next = to
	}
}

// unlisted takes each offset with no record for one missing record.
func (s *site) unlisted(from, before event.Offset, now time.Time) hole {
	h := hole{Block: seen.Block{From: from, Before: before}, Kind: unlisted, Estimate: uint64(before - from), Since: now}
	for _, stream := range s.known().Streams {
		h.Estimate -= min(h.Estimate, s.seen.Offsets(s.gateway, stream.Name, from, before))
	}
	return h
}

// compare replaces what was known of a manifest's offsets with the records that it lists and that have not come.
func (s *site) compare(u *uplink, m *audit.Manifest, now time.Time) {
	since := now
	if len(u.Holes) > 0 {
		for _, h := range u.Holes.cut(m.From, m.Before(), anyHole) {
			if h.Kind != carried && h.Since.Before(since) {
				since = h.Since
			}
		}
	}
	var found holes
	at := m.From
	for run := range slices.Chunk(m.Runs, 2) {
		listed := seen.Block{From: at, Before: at + event.Offset(run[0]), Split: run[1] > 1, Count: int(run[1])}
		if at = listed.Before; listed.Count > 0 {
			s.findAbsent(&found, hole{Block: listed, Stream: m.Stream, Since: since})
		}
	}
	u.Holes.add(found...)
}

func (s *site) findAbsent(found *holes, of hole) {
	s.seen.Absent(s.gateway, of.Stream, of.Block, func(b seen.Block) {
		if *found = append(*found, hole{Block: b, Stream: of.Stream, Since: of.Since}); len(*found) > 2*maxHoles {
			found.add()
		}
	})
}

// recheck takes the records that have come out of the holes.
func (s *site) recheck(u *uplink) {
	var left holes
	before := u.Holes.records(ofKind(missing))
	for _, h := range u.Holes {
		if h.Kind == missing {
			s.findAbsent(&left, h)
		} else {
			left = append(left, h)
		}
	}
	left.add()
	u.Holes = left
	u.filled += before - min(before, left.records(ofKind(missing)))
}

// lose owes a gap for some holes, which are no longer the uplink's.
func (s *site) lose(u *uplink, lost holes) {
	gap := event.Gap{Reason: audit.GapLost, Uplink: u.Name, FirstOffset: math.MaxUint64}
	for _, h := range lost {
		if h.Kind == unlisted {
			h = s.unlisted(h.From, h.Before, h.Since)
		}
		if h.records() > 0 {
			gap.Count, gap.FirstOffset, gap.LastOffset = gap.Count+h.records(), min(gap.FirstOffset, h.From), max(gap.LastOffset, h.Before-1)
		}
	}
	if gap.Count > 0 {
		s.Owed = append(s.Owed, gap)
	}
}

// giveUp stops waiting for an uplink, but not for its sticks.
func (s *site) giveUp(u *uplink) {
	s.recheck(u)
	s.lose(u, u.Holes.cut(0, math.MaxUint64, func(h hole) bool { return h.Kind != carried }))
	u.Dormant = true
}

// age runs with each watermark of the site, so that an outage of its link never counts as an uplink's silence.
func (s *site) age(u *uplink, now time.Time) {
	u.Unheard += max(0, min(now.Sub(latest(s.LastWatermark, u.Heard)), watermarkGap+s.Linger))
	if !u.Dormant && u.Unheard >= dormantAfter+3*s.Linger {
		s.giveUp(u)
	}
	overdue := func(h hole) bool {
		if h.Kind == carried {
			return now.Sub(h.Since) >= carriedLimit
		}
		return now.Sub(h.Since) >= unansweredLimit+2*s.Linger
	}
	gone := u.Oldest
	if u.Dormant {
		gone = math.MaxUint64
	}
	if slices.ContainsFunc(u.Holes, func(h hole) bool { return h.From < gone && overdue(h) }) {
		s.recheck(u)
		s.lose(u, u.Holes.cut(0, gone, overdue))
	}
}
