package audit

import (
	"cmp"
	"crypto/rand"
	"math"
	"slices"
	"strings"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

// lister makes the manifests for a stretch of the log.
type lister struct {
	log   *store.Feed
	audit store.Audit
	state State // Sent or Listed
	thin  bool  // the uplink may leave out watermarks
	// asked means that the collector has had no earlier word of these offsets. What is no longer there is then gone.
	asked bool

	manifests []Manifest
	end       event.Offset // of the last run
	surveyed  int
}

// list adds the manifests for [from, before), or for as much of it as limit entries take.
func (l *lister) list(from, before event.Offset, limit int) (err error) {
	for _, carried := range l.audit.Carried {
		if carried.From < before && from < carried.Before && err == nil {
			err = l.survey(from, carried.From, limit)
			l.manifests, from = append(l.manifests, carriedManifest(l.audit, carried)), carried.Before
		}
	}
	if err != nil {
		return err
	}
	return l.survey(from, before, limit)
}

func carriedManifest(a store.Audit, s store.Stretch) Manifest {
	return Manifest{Audit: ID(a.ID), State: Carried, From: s.From, Offsets: uint64(s.Before - s.From), Readings: s.Readings}
}

func refusedManifests(a store.Audit, s store.Share) (manifests []Manifest) {
	for indexes := range slices.Chunk(s.Refused, maxRuns) {
		manifests = append(manifests, Manifest{Audit: ID(a.ID), State: Refused, From: s.From, Offsets: 1, Indexes: indexes})
	}
	return manifests
}

func (l *lister) survey(from, before event.Offset, limit int) error {
	if from >= before || l.surveyed >= limit {
		return nil
	}
	var refusals []Manifest
	defer func() { l.manifests = append(l.manifests, refusals...) }()
	return l.log.Survey(from, before, func(s store.Share) bool {
		switch {
		case len(s.Refused) > 0 && len(s.Refused) == s.Records:
			l.add(s.Stretch, "", 0)
		case s.Gone && l.asked:
			l.addGone(s.Stretch)
		case l.thin && s.Type == event.TypeWatermark, s.Gateway != l.log.Gateway(): // the id was changed
			l.add(s.Stretch, "", 0)
		default:
			l.add(s.Stretch, s.Stream, uint64(s.Records))
			refusals = append(refusals, refusedManifests(l.audit, s)...)
		}
		l.surveyed++
		return l.surveyed < limit
	})
}

// addGone leaves out what the uplink never sent, since a gap or a stick has accounted for that.
func (l *lister) addGone(s store.Stretch) {
	gone := func(before event.Offset) {
		if s.From < before {
			l.manifests = append(l.manifests, Manifest{Audit: ID(l.audit.ID), State: Gone, From: s.From, Offsets: uint64(before - s.From)})
			s.From = before
		}
	}
	for _, skipped := range l.audit.Skipped {
		if skipped.From < s.Before && s.From < skipped.Before {
			gone(skipped.From)
			l.add(store.Stretch{From: s.From, Before: min(skipped.Before, s.Before)}, "", 0)
			s.From = min(skipped.Before, s.Before)
		}
	}
	gone(s.Before)
}

// add notes so many records at each of some offsets. Where there are none, any stream will do.
func (l *lister) add(s store.Stretch, stream string, records uint64) {
	var m *Manifest
	if n := len(l.manifests); n > 0 {
		m = &l.manifests[n-1]
	}
	if m == nil || m.State != l.state || len(m.Runs) == 2*maxRuns || stream != "" && m.Stream != "" && stream != m.Stream || l.end != s.From {
		l.manifests = append(l.manifests, Manifest{Audit: ID(l.audit.ID), State: l.state, From: s.From})
		m = &l.manifests[len(l.manifests)-1]
	}
	if l.end = s.Before; stream != "" {
		m.Stream = stream
	}
	if n := len(m.Runs); n > 0 && m.Runs[n-1] == records {
		m.Runs[n-2] += uint64(s.Before - s.From)
	} else {
		m.Runs = append(m.Runs, uint64(s.Before-s.From), records)
	}
}

func originOf(log *store.Feed, a store.Audit) *Origin {
	return &Origin{Uplink: log.Route().Name, Since: a.Since, Oldest: log.Bounds().From}
}

// outside gives ids to records that are not in the log.
type outside struct {
	gateway string
	last    event.ID
}

func newOutside(gateway string) outside {
	return outside{gateway, event.ID{Stream: strings.ToLower(rand.Text()[:12])}}
}

func (o *outside) record(t event.Type, fields []byte) event.Record {
	o.last.Offset++
	return event.Record{Type: t, Gateway: o.gateway, ID: o.last, Unknown: fields}
}

// Manifests returns the records that list an uplink's offsets in [from, before), for a stick that holds
// those. They also list what the link has left unlisted. There are none unless the uplink is audited.
func Manifests(log *store.Feed, from, before event.Offset) (records []event.Record, _ error) {
	l := lister{log: log, audit: log.Audit(), state: Listed}
	if l.audit.ID == "" {
		return nil, nil
	}
	var err error
	if at := l.audit.Unlisted; at > 0 {
		l.thin = true // it may have
		for _, skipped := range append(slices.Clone(l.audit.Skipped), store.Stretch{From: from, Before: from}) {
			err = cmp.Or(err, l.survey(at, min(skipped.From, from), math.MaxInt))
			at = max(at, skipped.Before)
		}
		l.thin = false
	}
	err = cmp.Or(err, l.survey(from, before, math.MaxInt))
	for _, carried := range l.audit.Carried { // their sticks may come later than this one
		l.manifests = append(l.manifests, carriedManifest(l.audit, carried))
	}
	ids, origin := newOutside(log.Gateway()), originOf(log, l.audit)
	for _, m := range l.manifests {
		m.Origin = origin
		records = append(records, ids.record(TypeManifest, m.Encode()))
	}
	return records, err
}
