package settle

import (
	"container/heap"
	"maps"
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
	"github.com/tidemark-iot/tidemark/internal/deviceclock"
	"github.com/tidemark-iot/tidemark/internal/sparkplug"
)

// The limits of a wait for the end of a flush.
const (
	// LongestWait is also how far ingestion times may go back in the log.
	LongestWait = 10 * time.Minute
	// An array is most often a whole backlog, so it waits only for another that follows at once.
	arrayWait = 500 * time.Millisecond

	maxWaitingReadings = 1_000_000
	maxWaitingNames    = 2 * MaxDevices // topics and devices
	waitingShare       = 4              // the waiting bytes take at most the buffer's capacity over this
)

// queue is messages that wait together, as they share a topic or a device.
type queue struct {
	topics  []string
	plans   plans
	waiting tickets // for the flush to end
	ready   tickets // dated, and to be settled in order
	load    load    // of waiting

	began, ends time.Duration // ages
	reached     time.Time     // the watermark goes no further while the queue lasts
}

type load struct{ readings, bytes int64 }

// waits is all the queues.
type waits struct {
	queues            []*queue // the oldest first
	byTopic, byDevice map[string]*queue
	ready             byTicket // the queues that have ready messages
	load              load
	due               time.Duration // no queue ends before this age
}

// Offer settles a message as Settle does, unless it must wait for the end of a flush.
// The caller then stores it under the ticket, and gives it to Release when Next says.
func (s *Settler) Offer(m *sensor.Message, parsed sensor.Parsed, date clock.Date, ticket store.Ticket, out Output) (waits bool) {
	s.arrive(m, date, out)
	e := s.entryOf(m, parsed, date)
	q := s.queueOf(e)
	if q == nil && !s.startsFlush(e) {
		s.settle(e, s.planArray(e), out)
		return false
	}
	s.enqueue(q, e, ticket)
	s.ids.endMessage(s.age)
	*e = store.Entry{}
	return true
}

// startsFlush goes by a message's last reading: an array that ends with a live one is whole.
func (s *Settler) startsFlush(e *store.Entry) bool {
	r := &e.Readings[len(e.Readings)-1]
	if s.expects(e, r) || s.waits.full(s.settings.Capacity) {
		return false
	}
	d := s.devices.byName[r.Device]
	return d == nil || !d.overdue || e.At.Sub(d.lastSeen) > deviceclock.FlushPause
}

func (w *waits) full(capacity int64) bool {
	return w.load.readings >= maxWaitingReadings || w.load.bytes >= capacity/waitingShare || len(w.byTopic)+len(w.byDevice) >= maxWaitingNames
}

// orderedBy is the topic within which messages keep their order. A Sparkplug node
// has one for all of its own, as an alias means what the birth before it said.
func orderedBy(topic string) string {
	if t, ok := sparkplug.ParseTopic(topic); ok {
		return t.Node
	}
	return topic
}

// queueOf returns the queue that a message must go behind, or nil. If there are several, they become one.
func (s *Settler) queueOf(e *store.Entry) *queue {
	w := &s.waits
	if len(w.queues) == 0 {
		return nil
	}
	q := w.byTopic[orderedBy(e.Message.Topic)]
	for i := range e.Readings {
		if other := w.byDevice[e.Readings[i].Device]; q == nil {
			q = other
		} else if other != nil && other != q {
			q = w.merge(q, other)
		}
	}
	return q
}

func (w *waits) merge(q, other *queue) *queue {
	if slices.Index(w.queues, other) < slices.Index(w.queues, q) {
		q, other = other, q
	}
	w.drop(other)
	q.topics, q.ends = append(q.topics, other.topics...), max(q.ends, other.ends)
	q.load = load{q.load.readings + other.load.readings, q.load.bytes + other.load.bytes}
	q.waiting, q.ready = mergeTickets(q.waiting, other.waiting), mergeTickets(q.ready, other.ready)
	maps.Copy(q.plans, other.plans)
	for _, topic := range other.topics {
		w.byTopic[topic] = q
	}
	for device := range other.plans {
		w.byDevice[device] = q
	}
	w.ready = slices.DeleteFunc(w.ready, func(listed *queue) bool { return listed == q || listed == other })
	if q.ready.first != 0 {
		w.ready = append(w.ready, q)
	}
	heap.Init(&w.ready)
	return q
}

func (w *waits) drop(q *queue) {
	w.queues = slices.DeleteFunc(w.queues, func(listed *queue) bool { return listed == q })
	for _, topic := range q.topics {
		delete(w.byTopic, topic)
	}
	for device := range q.plans {
		delete(w.byDevice, device)
	}
}

func (s *Settler) enqueue(q *queue, e *store.Entry, ticket store.Ticket) {
	w, pause := &s.waits, deviceclock.FlushPause
	if q == nil {
		q = &queue{plans: plans{}, began: s.age, reached: s.watermark.Add(s.settings.Watermark.MaxOutOfOrder)}
		if w.queues = append(w.queues, q); len(e.Readings) > 1 && e.Readings[0].Device == e.Readings[1].Device {
			pause = arrayWait
		}
	}
	if topic := orderedBy(e.Message.Topic); w.byTopic[topic] == nil {
		w.byTopic[topic], q.topics = q, append(q.topics, topic)
	}
	if q.plans.add(s, e) {
		q.ends = max(q.ends, s.age+pause)
	}
	longest := 0
	for i := range e.Readings {
		device := e.Readings[i].Device
		w.byDevice[device], longest = q, max(longest, q.plans[device].flush.Len())
	}
	readings, bytes := int64(len(e.Readings)), int64(len(e.Message.Topic)+len(e.Message.Payload))
	q.waiting.add(ticket)
	q.load = load{q.load.readings + readings, q.load.bytes + bytes}
	w.load, w.due = load{w.load.readings + readings, w.load.bytes + bytes}, min(w.due, q.ends)
	if longest >= maxHindsight || w.full(s.settings.Capacity) {
		q.began, w.due = s.age-LongestWait, 0
	}
}

// endWaits dates the flushes that have stopped, or have reached a limit.
func (s *Settler) endWaits() {
	w := &s.waits
	if s.age < w.due {
		return
	}
	w.due = s.age + deviceclock.FlushPause
	for _, q := range w.queues {
		s.endWait(q)
	}
}

func (s *Settler) endWait(q *queue) {
	w, end := &s.waits, min(q.ends, q.began+LongestWait)
	switch {
	case q.ready.first != 0:
	case s.age < end:
		w.due = min(w.due, end)
	default:
		q.plans.date(s, s.age >= q.ends)
		w.load = load{w.load.readings - q.load.readings, w.load.bytes - q.load.bytes}
		q.ready, q.waiting, q.load = q.waiting, tickets{}, load{}
		heap.Push(&w.ready, q)
	}
}

// EndWaits stops waiting for any flush. If they have ended, as at the end of a
// recording, each is dated by its newest reading.
func (s *Settler) EndWaits(ended bool) {
	for _, q := range s.waits.queues {
		if q.began = s.age - LongestWait; ended {
			q.ends = s.age
		}
		s.endWait(q)
	}
}

// prolongWaits lets devices come back and finish, after a time in which the gateway took no messages.
func (s *Settler) prolongWaits() {
	for _, q := range s.waits.queues {
		q.began, q.ends = s.age, max(q.ends, s.restUntil)
	}
}

// Waits reports whether any message does.
func (s *Settler) Waits() bool { return len(s.waits.queues) > 0 }

// Next returns the waiting message that is to be released now, if there is one. They
// come in the order of their tickets, so that the store reads each of its blocks once.
func (s *Settler) Next() (ticket store.Ticket, ok bool) {
	if len(s.waits.ready) == 0 {
		return 0, false
	}
	return s.waits.ready[0].ready.first, true
}

// Release settles the message that Next named. m is nil if it is lost.
func (s *Settler) Release(m *sensor.Message, parsed sensor.Parsed, date clock.Date, out Output) {
	w := &s.waits
	q := w.ready[0]
	if m != nil {
		s.settle(s.entryOf(m, parsed, date), q.plans, out)
	} else {
		for _, p := range q.plans { // there is no telling which dates were its own
			p.steps.Rest, p.left, p.firstAt = nil, 0, 0
		}
	}
	if q.ready.dropFirst(); q.ready.first != 0 {
		heap.Fix(&w.ready, 0)
		return
	}
	if heap.Pop(&w.ready); q.waiting.first == 0 {
		w.drop(q)
	} else {
		s.endWait(q)
	}
}
