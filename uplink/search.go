package uplink

import (
	"cmp"
	"context"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/uplink/internal/link"
)

const (
	// Looking ahead for a good record goes record by record for nearSearch records,
	// which keeps good ones in order, and then in growing strides.
	searchAfter     = 3 // failures of one record
	nearSearch      = 64
	farSearch       = 1 << 16 // the feed keeps a note of each record that is polled
	farSearchHangUp = 1 << 12
	searchBytes     = 32 << 10 // for each attempt
	searchRarely    = 8        // attempts between searches when the known-good record fails too
	searchTime      = 2 * time.Second
	searchPause     = 5 * time.Millisecond

	// A far end that recovers during a search gets a record early, so each search is
	// followed by a rest of many times its length.
	searchRest  = 20
	longestRest = 10 * time.Minute

	probeAbove = 16 << 10
)

// retriesBeforeSearch is how many more times to send the failing record before the
// first search. A later record that passes a good one is out of order, so chance
// must be ruled out first.
func (d *delivery) retriesBeforeSearch(failing *event.Record, failure *link.Error) int {
	if d.refusal.times != searchAfter || failure.Kind == link.Unsendable || comparesWith(d.knownGood.record, failing) {
		return 0
	}
	return min(8, searchBytes/link.Weight(failing))
}

// findKnownGood returns nil once the far end has accepted another record. One that
// it already has is best, as sending that again disturbs no order.
func (d *delivery) findKnownGood(ctx context.Context, failing *event.Record, failure *link.Error) error {
	search := d.refusal.times >= searchAfter || failure.Kind == link.Unsendable
	if comparesWith(d.knownGood.record, failing) {
		if failure.Kind == link.Unsendable {
			return nil
		}
		err := d.exchange(ctx, d.knownGood.record)
		if err == nil || !blamesMessage(link.AsError(err)) {
			return err
		}
		// Most likely everything is refused. But that record may have gone bad, by age for one.
		search = d.refusal.times%searchRarely == 0
	}
	began := time.Now()
	if !search || began.Before(d.refusal.nextSearch) {
		return failure
	}
	err := d.searchAhead(ctx, failing, failure)
	d.refusal.nextSearch = time.Now().Add(min(searchRest*time.Since(began), longestRest))
	return err
}

// searchAhead sends a few of the records after the failing one, each by itself, until
// one is accepted. That one is not confirmed: it comes again in its turn.
func (d *delivery) searchAhead(ctx context.Context, failing *event.Record, failure *link.Error) error {
	tries, far := 8, farSearch
	if failure.Kind == link.Dropped {
		tries, far = 4, farSearchHangUp
	}
	r, spent := &d.refusal, d.meter.Sent()
	for passed := 0; tries > 0 && d.meter.Sent()-spent < searchBytes; {
		distance := r.distance
		next, reached := d.lookAhead(ctx, failing, distance-passed)
		if passed = r.distance + 1; r.distance < nearSearch {
			r.distance++
		} else {
			r.distance, tries = 2*r.distance, 0
		}
		if reached && r.distance > far {
			next = cmp.Or(d.newest(failing), next)
		}
		if !reached || r.distance > far {
			r.distance, tries = 0, 0
		}
		if next == nil {
			break
		}
		err := d.exchange(ctx, next)
		if err == nil {
			d.knownGood.keep(next)
			return nil
		}
		if !blamesMessage(link.AsError(err)) {
			r.distance = distance // it may be good, and then no later one may pass it
			return err
		}
		if link.AsError(err).Kind != link.Unsendable {
			tries--
		}
	}
	return failure
}

// lookAhead passes over skip comparable records and returns the next. If the log
// ends first it returns the last that it saw, if any.
func (d *delivery) lookAhead(ctx context.Context, failing *event.Record, skip int) (found *event.Record, reached bool) {
	var last event.Record
	for skip >= 0 && d.pollOne(ctx) {
		if r := &d.batcher.waiting()[0]; comparesWith(r, failing) {
			last, found = *r, &last
			skip--
		}
		d.batcher.drop(1)
	}
	return found, skip < 0
}

// newest returns the last record to try, or nil. A backlog that has outlived the
// far end's retention is refused further than polling can look.
func (d *delivery) newest(failing *event.Record) *event.Record {
	if feed, ok := d.feed.(interface{ Newest() (event.Record, bool) }); ok {
		if r, ok := feed.Newest(); ok && comparesWith(&r, failing) {
			return &r
		}
	}
	return nil
}

// pollOne reports whether a record waits. An empty poll is not yet the end of the
// log: the feed may be reading through records that are meant for other uplinks.
func (d *delivery) pollOne(ctx context.Context) bool {
	var deadline time.Time
	for !d.batcher.gather(bounds{records: 1, target: 1}) {
		deadline = earliest(deadline, time.Now().Add(searchTime))
		pause, cancel := context.WithTimeout(ctx, searchPause)
		err := d.feed.Wait(pause)
		cancel()
		if err != nil || time.Now().After(deadline) {
			return false
		}
	}
	return ctx.Err() == nil
}

// probeFirst sends the known-good record ahead of a large one that keeps failing, so
// that a far end that refuses everything does not cost those bytes at each retry.
func (d *delivery) probeFirst(ctx context.Context) error {
	if d.failures < 3 || d.failedSize < probeAbove || d.knownGood.record == nil || d.failures%(2*searchRarely) == 0 {
		return nil
	}
	err := d.exchange(ctx, d.knownGood.record)
	if err != nil {
		d.failures++
	}
	return err
}
