package uplink

import (
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/internal/dataplan"
	"github.com/tidemark-iot/tidemark/uplink/internal/link"
)

const (
	lingerRecords = 256 // as many single messages end a linger

	// For this long after a reading, a watermark waits to share the next one's message.
	watermarkWait = 5 * time.Second
	// A collector that has yet to learn of a long linger is told before it would warn.
	announceWithin = 10 * time.Minute
)

// linger is why the records that are polled do not leave yet.
type linger struct {
	until       time.Time // by cfg.Linger; zero while none wait
	lastReading time.Time // when it was sent

	// Under a budget, a round sends all that waits, or as much as is left.
	inRound  bool
	mustSend bool           // the round has sent nothing yet
	room     dataplan.Bytes // for the next message; zero for no limit
	dials    uint64         // the meter's, when the round began
}

// gather polls for the next message, and reports whether that is full.
func (d *delivery) gather(within bounds) (full bool) {
	if d.traits.MaxRecords == 1 && (d.cfg.Linger > 0 || d.plan.Budget > 0) {
		within = bounds{records: lingerRecords, target: maxWindow}
	}
	if full = d.batcher.gather(within); full && d.onlyWatermarkWaits() { // it may wait for what follows
		full = d.batcher.gather(bounds{records: 2, target: maxWindow})
	}
	if d.linger.inRound && len(d.batcher.waiting()) == 0 && !d.plan.Log.Behind() {
		d.endRound(false)
	}
	return full
}

func (d *delivery) onlyWatermarkWaits() bool {
	waiting := d.batcher.waiting()
	return len(waiting) == 1 && waiting[0].Type == event.TypeWatermark
}

// lingerEnd returns until when the waiting records stay, or zero if the next message may go.
func (d *delivery) lingerEnd(full bool, inFlight int) time.Time {
	l := &d.linger
	if l.room = 0; d.cfg.Linger == 0 && d.plan.Budget == 0 && !d.onlyWatermarkWaits() {
		return time.Time{}
	}
	now, overdue := time.Now(), d.failures > 0 || d.bisection.left > 0 || !d.health.since.IsZero()
	if l.until.IsZero() {
		l.until = now.Add(d.cfg.Linger)
	}
	if feed, ok := d.feed.(appending); overdue || ok && feed.Answering() {
		l.until = now
	}
	switch {
	case d.urgent():
		if d.plan.Budget > 0 && !l.inRound { // it takes the place of the next round
			d.beginRound(d.roundDue())
		}
	case !full && now.Before(l.until):
		d.endRound(false)
		return l.until
	case d.plan.Budget > 0:
		return d.nextRound(now, overdue, inFlight)
	case !overdue && d.onlyWatermarkWaits() && now.Sub(l.lastReading) < watermarkWait:
		return l.lastReading.Add(watermarkWait)
	}
	return time.Time{}
}

// nextRound is lingerEnd under a budget.
func (d *delivery) nextRound(now time.Time, overdue bool, inFlight int) time.Time {
	l, pacer := &d.linger, d.plan.pacer
	need := dataplan.Bytes(link.Weight(&d.batcher.waiting()[0]))
	if l.inRound {
		left := pacer.Left() - dataplan.Bytes(inFlight)
		if l.mustSend || pacer.Covers(left, need) {
			l.room = max(left, dataplan.SmallMessage)
			return time.Time{}
		}
	}
	if inFlight > 0 { // its cost is not known yet, and its answer ends the wait
		return now.Add(d.cfg.Timeout)
	}
	d.endRound(true)
	small := need < largeMessage
	if need += dataplan.SmallMessage; d.session == nil {
		need += d.plan.connectCost
	}
	due := d.roundDue()
	until := due
	if overdue {
		until = now
	} else if d.batcher.watermarks.announceLinger(d.batcher.waiting()) {
		until = earliest(until, d.began.Add(announceWithin))
	}
	if affordable := pacer.Affordable(need, small); affordable.After(latest(until, time.Now())) {
		pacer.Exhausted(true)
		return affordable
	}
	if now.Before(until) {
		return until
	}
	d.beginRound(due)
	l.room = max(pacer.Left(), dataplan.SmallMessage)
	return time.Time{}
}

func (d *delivery) roundDue() time.Time {
	if d.meter.Dials() > d.linger.dials {
		return d.plan.pacer.Due(d.plan.connectCost)
	}
	return d.plan.pacer.Due(0)
}

func (d *delivery) beginRound(due time.Time) {
	d.plan.pacer.Begin(due)
	d.linger.inRound, d.linger.mustSend, d.linger.dials = true, true, d.meter.Dials()
}

func (d *delivery) endRound(exhausted bool) {
	if d.linger.inRound {
		d.linger.inRound = false
		d.plan.pacer.Exhausted(exhausted)
	}
}

// within narrows a message to what the budget has left.
func (l *linger) within(b bounds) bounds {
	if l.room > 0 && l.room < dataplan.Bytes(b.limit) {
		b.limit = int(l.room)
		b.target = min(b.target, b.limit-b.limit/16)
	}
	return b
}

// sending notes the records of a message.
func (l *linger) sending(records []event.Record) {
	l.mustSend = false
	if slices.ContainsFunc(records, func(r event.Record) bool { return r.Type == event.TypeReading }) {
		l.lastReading = time.Now()
	}
}
