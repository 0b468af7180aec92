package audit

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

const (
	// A stretch is listed when a watermark follows it, since the collector holds that until then, or at this length.
	longestUnlisted  = 4096
	lastIntroduction = 256 // they come ever more rarely
	positionEvery    = time.Hour
)

// position is what the collector has yet to be told of the records from the log.
type position struct {
	next      event.Offset // after the last poll
	unlisted  event.Offset // the records do not speak for themselves from here on; zero if they do
	watermark event.Offset // the last that was polled since a manifest
	thinnable event.Offset // the last that was polled

	began  event.Offset // the end of the log when the feed was made
	rounds int          // with a watermark, since the first other record

	wanted  bool   // a manifest should go now, with the Origin
	answers Serial // what that one answers
	told    time.Time
	tail    tail
}

func (p *position) begin(f *Feed) {
	if f.Manifests {
		*p = position{next: f.Place().Offset, unlisted: f.Audit().Unlisted, began: f.Bounds().Before, wanted: true, tail: newTail()}
	}
}

// doubt notes that a manifest is owed from an offset on.
func (f *Feed) doubt(from event.Offset) {
	if p := &f.position; (p.unlisted == 0 || from < p.unlisted) && f.sends(TypeManifest) {
		p.unlisted = from
		f.saveUnlisted()
	}
}

// saveUnlisted has the store keep, and remember through a restart, what no confirmed manifest has listed.
func (f *Feed) saveUnlisted() {
	oldest := f.position.unlisted
	for i := range f.out {
		if from := f.out[i].unlisted; from > 0 && (oldest == 0 || from < oldest) {
			oldest = from
		}
	}
	f.SetUnlisted(oldest)
}

// notePolled takes the records of one poll of the log, and returns their offsets.
func (f *Feed) notePolled(from store.Place, records []event.Record) (offsets []event.Offset) {
	if !f.Manifests {
		return nil
	}
	p, next := &f.position, f.Place().Offset
	plain := from.Offset <= p.next && from.Offset+event.Offset(len(records)) == next
	offsets, news := make([]event.Offset, len(records)), 0
	for i := range records {
		r := &records[i]
		offsets[i] = max(r.ID.Offset, from.Offset) // a record that a replay put back has its old id
		plain = plain && !r.ID.Split && r.ID.Offset == from.Offset+event.Offset(i) && r.Gateway == f.ids.gateway
		if r.Type != event.TypeWatermark {
			news++
			continue
		}
		if f.Thin && p.thinnable > 0 && (p.thinnable >= from.Offset || f.isOut(p.thinnable)) {
			f.doubt(p.thinnable)
		}
		p.watermark, p.thinnable = r.ID.Offset, r.ID.Offset
	}
	if !plain {
		f.doubt(min(from.Offset, p.next))
	}
	p.next = next
	f.noteSent(news)
	return offsets
}

func (f *Feed) origin() *Origin {
	origin := originOf(f.Feed, f.Audit())
	origin.Run, origin.Began = f.Stream(), f.position.began
	return origin
}

// introduction returns a manifest to go ahead of records that were polled from a place, or nil. A collector
// that missed the first one does not know of the audit, so it is repeated before a start's first watermarks.
func (f *Feed) introduction(from store.Place, records []event.Record) *Manifest {
	p := &f.position
	if !f.Manifests || p.rounds >= lastIntroduction || f.refusals.suspect() || !f.sends(TypeManifest) {
		return nil
	}
	isWatermark := func(r event.Record) bool { return r.Type == event.TypeWatermark }
	if p.rounds == 0 && slices.ContainsFunc(records, func(r event.Record) bool { return !isWatermark(r) }) {
		p.rounds = 1
	}
	if p.rounds == 0 || !slices.ContainsFunc(records, isWatermark) || slices.ContainsFunc(f.out, func(h handed) bool { return h.introduces }) {
		return nil
	}
	if p.rounds++; p.rounds > 4 && bits.OnesCount(uint(p.rounds)) > 1 {
		return nil
	}
	at := min(from.Offset, p.next)
	return &Manifest{Audit: ID(f.Audit().ID), Origin: f.origin(), From: min(cmp.Or(f.Audit().Unlisted, at), at)}
}

// isOut reports whether the far end has yet to answer for an offset of the log.
func (f *Feed) isOut(offset event.Offset) bool {
	for i := range f.out {
		if h := &f.out[i]; h.source == fromLog {
			return h.offsets[0] <= offset
		}
	}
	return false
}

func (f *Feed) noteSent(records int) {
	if records > 0 && !f.Lingers {
		f.position.tail.sent(records, time.Now())
		f.wake() // Wait has a timer for it
	}
}

// positionDue reports whether a manifest is worth a message of its own.
func (f *Feed) positionDue() bool {
	p := &f.position
	p.wanted = p.tail.fires(time.Now()) || p.wanted
	return p.wanted && f.mayList()
}

// mayList is false in the middle of a long message, whose last readings would seem to be missing.
func (f *Feed) mayList() bool { return f.Manifests && f.sends(TypeManifest) && f.Place().Index == 0 }

// appendPosition appends the manifests that are due, the last of which ends where the next poll begins.
func (f *Feed) appendPosition(dst []event.Record) []event.Record {
	p := &f.position
	if !f.Manifests {
		return dst
	}
	whole := p.wanted || time.Since(p.told) >= positionEvery
	if owed := p.unlisted > 0 && (p.watermark >= p.unlisted || p.next >= p.unlisted+longestUnlisted); !owed && !whole || !f.mayList() {
		return dst
	}
	next := f.Place().Offset
	if next > p.next { // an eviction, or a carry
		f.doubt(p.next)
	}
	l := lister{log: f.Feed, audit: f.Audit(), state: Sent, thin: f.Thin}
	if whole { // again and again, until the collector says that it has them
		for _, carried := range l.audit.Carried {
			if p.unlisted == 0 || carried.Before <= p.unlisted {
				l.manifests = append(l.manifests, carriedManifest(l.audit, carried))
			}
		}
	}
	if p.unlisted > 0 && l.list(p.unlisted, next, math.MaxInt) != nil {
		p.wanted = false // the log's own poll reports the failure, and the next watermark tries again
		return dst
	}
	if n := len(l.manifests); n == 0 || l.manifests[n-1].State != Sent {
		l.manifests = append(l.manifests, Manifest{Audit: ID(l.audit.ID), From: next})
	}
	if last := &l.manifests[len(l.manifests)-1]; whole {
		if last.Origin, last.Answers, p.told = f.origin(), p.answers, time.Now(); p.answers != 0 {
			last.End = f.Bounds().Before
		}
	}
	for i := range l.manifests {
		dst = f.appendOutside(dst, TypeManifest, l.manifests[i].Encode(), handed{source: fromPosition, unlisted: p.unlisted, whole: whole})
	}
	p.next, p.unlisted, p.watermark, p.wanted, p.answers = next, 0, 0, false, 0
	return dst
}

// rewindPosition comes after the log's own Rewind, and before the records that were out are forgotten.
func (f *Feed) rewindPosition() {
	if !f.Manifests {
		return
	}
	p := &f.position
	for _, h := range f.out {
		if h.source == fromLog {
			p.next = min(p.next, h.offsets[0]) // they may have been evicted since
		}
		p.wanted = p.wanted || h.whole || h.unlisted > 0 && !f.Lingers
	}
	p.unlisted, p.thinnable = f.Audit().Unlisted, 0
	p.watermark = max(p.watermark, p.unlisted) // one may have been confirmed without its manifest
}
