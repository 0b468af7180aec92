package collect

import (
	"cmp"
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/audit"
	"github.com/tidemark-iot/tidemark/gateway/internal/collect/auditor"
	"github.com/tidemark-iot/tidemark/gateway/internal/status"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

const (
	streamsPerSite = 4
	// sharedFor is how long the warning outlasts the last record of either gateway.
	sharedFor = time.Hour
	// clockSlack is allowed between two runs of one gateway, beyond their error bounds.
	clockSlack = 2 * time.Second
)

// site is one gateway id.
type site struct {
	status.Site
	watermarkID event.ID
	streams     []stream    // the latest few
	health      healthOrder // of Site.Health
	sharedAt    time.Time   // when a second gateway last used the id
	warned      bool
	dirty       bool
	healthDirty bool
}

// stream is what has come from one run of a gateway.
type stream struct {
	name             string
	began, ended     uint64 // the site's count of records at its first and its latest
	heard            time.Time
	lowest, highest  event.Offset
	earliest, latest time.Time // it was surely running by the one, and until the other; zero without NTP
}

func (s *site) sharedID(now time.Time) bool {
	return !s.sharedAt.IsZero() && now.Sub(s.sharedAt) < sharedFor
}

// count takes a record that is passed on.
func (s *site) count(e *store.Entry) {
	if s.dirty = true; e.Type == audit.TypeHealth {
		s.hear(e)
		return
	}
	s.Records++
	if e.Type == event.TypeGap {
		s.Gaps++
		s.Missing, s.LastGap = s.Missing+e.Gap.Count, e.Copy.Processed
	}
	if e.Type == event.TypeWatermark && len(e.Stream) <= maxIDLength && s.supersedes(e) {
		s.Watermark, s.watermarkID, s.Linger = e.Watermark.Time, idOf(e), status.In(min(e.Watermark.Linger, retireAfter))
	}
}

// received takes a new record as it comes, which the audit may withhold.
func (s *site) received(e *store.Entry) {
	if !e.Withheld() {
		s.count(e)
	}
	// These are from outside the gateway's log, so their streams and offsets say nothing of it.
	if e.Type == audit.TypeHealth || e.Type == audit.TypeManifest || auditor.Announces(e) || len(e.Stream) > maxIDLength {
		return
	}
	current := s.stream(e)
	current.extend(e, s.Records)
	for i := range s.streams {
		if other := &s.streams[i]; other != current && other.heard.After(s.sharedAt) && current.rivals(other) {
			s.sharedAt = other.heard
		}
	}
}

func (s *site) isPast(offset event.Offset) bool {
	return slices.ContainsFunc(s.streams, func(st stream) bool { return st.highest > offset })
}

// supersedes goes by log order, since a replay can bring an old watermark for the
// first time. Only a new stream can have started its offsets again, on a new card.
func (s *site) supersedes(e *store.Entry) bool {
	if e.Copy.Offset > s.watermarkID.Offset {
		return true
	}
	return e.Stream != s.watermarkID.Stream && (e.Watermark.Reset || e.Watermark.Time.After(s.Watermark))
}

func (s *site) stream(e *store.Entry) *stream {
	if i := slices.IndexFunc(s.streams, func(st stream) bool { return st.name == e.Stream }); i >= 0 {
		return &s.streams[i]
	}
	if len(s.streams) == streamsPerSite {
		slices.SortFunc(s.streams, func(a, b stream) int { return cmp.Compare(b.ended, a.ended) })
		s.streams = s.streams[:streamsPerSite-1]
	}
	s.streams = append(s.streams, stream{name: e.Stream, began: s.Records, lowest: e.Copy.Offset})
	return &s.streams[len(s.streams)-1]
}

func (st *stream) extend(e *store.Entry, count uint64) {
	st.ended, st.heard = count, e.Copy.Processed
	st.lowest, st.highest = min(st.lowest, e.Copy.Offset), max(st.highest, e.Copy.Offset)
	if e.Type != event.TypeReading || (e.Clock != event.Synced && e.Clock != event.Recovered) {
		return
	}
	if by := e.At.Add(e.ClockError); st.earliest.IsZero() || by.Before(st.earliest) {
		st.earliest = by
	}
	if until := e.At.Add(-e.ClockError); until.After(st.latest) {
		st.latest = until
	}
}

// rivals reports whether two streams cannot be runs of one gateway. Those may
// well arrive in turns, by a fast lane or a replay. But they do not run at the
// same time, and they share offsets only if one ended before the other began.
func (st *stream) rivals(other *stream) bool {
	if other.ended < st.began {
		return false
	}
	if !st.earliest.IsZero() && !other.earliest.IsZero() {
		if overlap := min(st.latest.Sub(other.earliest), other.latest.Sub(st.earliest)); overlap.Abs() > clockSlack {
			return overlap > 0
		}
	}
	return st.lowest <= other.highest && other.lowest <= st.highest
}

func (s *site) encode() []byte {
	var w varint.Writer
	for _, t := range [...]time.Time{s.Watermark, s.LastContact, s.sharedAt} {
		w.Time(t, varint.Epoch)
	}
	for _, n := range [...]uint64{s.Records, s.Repeats, s.Gaps, s.Missing, uint64(s.watermarkID.Offset)} {
		w.Uint(n)
	}
	w.Text(s.watermarkID.Stream)
	w.Uint(uint64(len(s.streams)))
	for _, st := range s.streams {
		w.Text(st.name)
		for _, n := range [...]uint64{st.began, st.ended, uint64(st.lowest), uint64(st.highest)} {
			w.Uint(n)
		}
		for _, t := range [...]time.Time{st.heard, st.earliest, st.latest} {
			w.Time(t, varint.Epoch)
		}
	}
	w.Uint(uint64(s.Linger.Duration().Milliseconds()))
	w.Time(s.LastGap, varint.Epoch)
	return w
}

func readSite(id string, value []byte) (*site, error) {
	r := varint.Reader{Rest: value}
	s := &site{Site: status.Site{Gateway: id}}
	s.Watermark, s.LastContact, s.sharedAt = r.Time(varint.Epoch), r.Time(varint.Epoch), r.Time(varint.Epoch)
	s.Records, s.Repeats, s.Gaps, s.Missing = r.Uint(), r.Uint(), r.Uint(), r.Uint()
	s.watermarkID = event.ID{Offset: event.Offset(r.Uint()), Stream: r.Text()}
	for range min(r.Count(), streamsPerSite) {
		s.streams = append(s.streams, stream{
			name: r.Text(), began: r.Uint(), ended: r.Uint(), lowest: event.Offset(r.Uint()), highest: event.Offset(r.Uint()),
			heard: r.Time(varint.Epoch), earliest: r.Time(varint.Epoch), latest: r.Time(varint.Epoch),
		})
	}
	if len(r.Rest) > 0 { // earlier releases end here
		s.Linger = status.In(time.Duration(r.Uint()) * time.Millisecond)
	}
	if len(r.Rest) > 0 {
		s.LastGap = r.Time(varint.Epoch)
	}
	return s, r.Err
}
