package settle

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/gateway/internal/settle/period"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
	"github.com/tidemark-iot/tidemark/internal/topic"
)

const (
	silentAfter = 3 // periods of expect_every
	// A client that backs off is away for about as long again as its broker was, within these bounds.
	minReconnect, maxReconnect = 10 * time.Second, 2 * time.Minute
	silentPerStep              = 256 // records in one call of Watch

	notDue = time.Duration(math.MaxInt64)
)

// presence is whether one device is reporting.
type presence struct {
	topic      string // whose source says what to expect; empty until the first sign of life
	expect     sensor.Expectation
	learnt     period.Learner
	lastAlive  time.Time
	silent     bool // its last presence record says so
	subscribed bool // it is heard through another broker,
	cutOff     bool // which is down
	connected  bool // it was heard after the start, before the first Watch

	// These are listening times, and are not saved: a start gives each device its full limit.
	heard, notBefore, cutOffAt time.Duration
}

// limit is zero for a device that is not watched.
func (p *presence) limit() time.Duration {
	switch p.expect {
	case sensor.Never:
		return 0
	case sensor.Learnt:
		return p.learnt.Limit()
	}
	return silentAfter * time.Duration(p.expect)
}

func (p *presence) period() time.Duration {
	if p.expect == sensor.Learnt {
		return p.learnt.Period()
	}
	return max(0, time.Duration(p.expect))
}

func (p *presence) deadline() time.Duration {
	limit := p.limit()
	if limit == 0 || p.silent || p.cutOff {
		return notDue
	}
	return max(p.heard+limit, p.notBefore)
}

// listening is a clock that runs only while the gateway can hear its devices.
type listening struct {
	now     time.Duration
	date    time.Time     // at now
	watched time.Duration // now, at the last Watch
	due     time.Duration // no device goes silent before this
	began   bool          // since the start
	stopped time.Time     // the last date before the start
	down    []string      // the filters of brokers that are down
}

func (l *listening) pass(date time.Time) {
	if step := date.Sub(l.date); step > 0 {
		l.now, l.date = l.now+min(step, 366*maxRewind), date
	}
}

// rank says which of a device's topics decides: one with a period, before "never", before one with no setting.
func rank(e sensor.Expectation) int {
	if e > sensor.Learnt {
		return 2
	} else if e == sensor.Never {
		return 1
	}
	return 0
}

// hear takes a device's first reading in a message that is a sign of life.
func (s *Settler) hear(d *device, e *store.Entry, r *sensor.Reading) {
	p, l := &d.presence, &s.listening
	if m := &e.Message; len(m.Topic) <= maxNameLength && rank(e.Timing.Expect) >= rank(p.expect) {
		if p.topic == "" && m.Subscribed && topic.MatchAny(l.down, m.Topic) { // its broker was back only between two looks
			p.cutOff, p.cutOffAt = true, l.now
		}
		if p.topic, p.expect, p.subscribed = m.Topic, e.Timing.Expect, m.Subscribed; m.Topic == d.name {
			p.topic = d.name // one copy
		}
	}
	p.learnt.Observe(e.At, r.Clock, p.silent)
	if p.lastAlive = e.At; !l.began {
		p.connected = s.started
		return
	}
	l.pass(e.At)
	if p.cutOff && l.now-p.cutOffAt > minReconnect { // so this was not still on its way: another broker has the device
		p.cutOff = false
	}
	p.heard, p.notBefore = l.now, 0
	if limit := p.limit(); limit > 0 {
		l.due = min(l.due, p.heard+limit)
	}
}

// Deaf says that the gateway could not hear its devices since the last Watch, which was
// so long ago, or that its clock has stepped. That time counts toward no silence.
func (s *Settler) Deaf(present time.Time, lasted time.Duration) {
	l := &s.listening
	l.now, l.date, l.due = l.watched, present, 0
	for _, d := range s.devices.byName {
		p := &d.presence
		p.heard, p.notBefore = min(p.heard, l.now), max(p.notBefore, l.now+min(lasted, maxReconnect))
	}
}

// BrokersDown takes the filters of the subscriptions that have no connection.
// The time until they are back counts toward no silence of their devices.
func (s *Settler) BrokersDown(filters []string) {
	l := &s.listening
	if slices.Equal(filters, l.down) {
		return
	}
	l.down, l.due = filters, 0
	for _, d := range s.devices.byName {
		p := &d.presence
		switch cutOff := p.subscribed && topic.MatchAny(filters, p.topic); {
		case cutOff && !p.cutOff:
			p.cutOff, p.cutOffAt = true, l.now
		case !cutOff && p.cutOff:
			lasted := l.now - p.cutOffAt
			p.cutOff, p.heard = false, min(p.heard+lasted, l.now)
			p.notBefore = max(p.notBefore, l.now+reconnectTime(lasted))
		}
	}
}

func reconnectTime(outage time.Duration) time.Duration {
	return min(max(outage, minReconnect), maxReconnect)
}

// Watch appends a presence record for each device that has gone silent. Every message
// from before the date must have been offered. It returns true if it has more to do at once.
func (s *Settler) Watch(date clock.Date, out Output) (more bool) {
	l := &s.listening
	if !l.began {
		s.beginListening(date.Time)
	} else if l.pass(date.Time); l.date.Sub(date.Time) > clockSlack { // a recording that is out of order
		l.date = date.Time
	}
	if l.watched = l.now; l.now < l.due {
		return false
	}
	l.due = notDue
	left := silentPerStep
	for element := s.devices.recent.Front(); element != nil && left > 0; element = element.Next() {
		d := element.Value.(*device)
		if deadline := d.presence.deadline(); deadline > l.now {
			l.due = min(l.due, deadline)
		} else if s.waits.byDevice[d.name] != nil { // it is sending a flush
			l.due = min(l.due, l.now+time.Second)
		} else {
			d.announce(true, date, out)
			left--
		}
	}
	if left == 0 {
		l.due = 0
	}
	return left == 0
}

func (s *Settler) beginListening(present time.Time) {
	l := &s.listening
	l.began, l.date, l.due = true, present, 0
	outage := present.Sub(cmp.Or(l.stopped, present)).Abs()
	for _, d := range s.devices.byName {
		// The inbox may also hold messages from before the start.
		if p := &d.presence; !p.connected || present.Sub(p.lastAlive) > p.limit() {
			p.notBefore = reconnectTime(outage)
		}
	}
}

// applySettings takes what the sources say now of the devices that are known.
func (s *Settler) applySettings() {
	s.devices.unlearnChanged(s.settings.Timing)
	for _, d := range s.devices.byName {
		d.trusted = d.topic != "" && s.settings.Timing(d.topic).Trusted
	}
	s.loadExpectations()
}

func (s *Settler) loadExpectations() {
	for _, d := range s.devices.byName {
		if p := &d.presence; p.topic != "" {
			p.expect = s.settings.Timing(p.topic).Expect
		}
	}
	s.listening.due = 0
}

// Forget drops what is known of a device: its period, its silence and its clock. Its ids and
// its windows stay. It is not in the log, so a checkpoint must follow.
func (s *Settler) Forget(name string) {
	if d := s.devices.byName[name]; d != nil {
		s.devices.remove(d)
		s.table.Delete(devicePrefix + name)
	}
}

// Tracks reports whether a device is known.
func (s *Settler) Tracks(name string) bool { return s.devices.byName[name] != nil }

func (d *device) announce(silent bool, date clock.Date, out Output) {
	d.presence.silent, d.dirty = silent, true
	out.Append(notice(store.Entry{Type: typePresence, Unknown: presenceFields(d.name, silent, d.presence.lastAlive)}, date))
}
