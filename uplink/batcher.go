package uplink

import (
	"cmp"
	"slices"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/internal/topic"
	"github.com/tidemark-iot/tidemark/uplink/internal/link"
)

const (
	// hopefulRatio is the first guess at bytes for each unit of weight. Too low a
	// guess costs a second encoding, and too high a one costs a round trip.
	hopefulRatio = 1.0 / 32
	pollRoom     = 1024 // records that one Poll may add
	leastPoll    = 16   // records that are worth a Poll
	floodSample  = 2048
	worthKeeping = 32 // weight for each place in the queue: about a tenth of it was used
)

// firstRatio is less hopeful of plain JSON, or the first message would poll 32 times what it holds.
func (c Config) firstRatio() float64 {
	if c.transport() == overHTTP && c.Format == JSON && cmp.Or(c.Compression, compressNone) == compressNone {
		return 1.0 / 2
	}
	return hopefulRatio
}

// bounds limit one message.
type bounds struct {
	records int
	target  int // bytes to aim for
	limit   int // bytes that several records may not exceed
}

// batcher holds polled records until they are encoded.
type batcher struct {
	feed    Feed
	backend link.Backend
	traits  link.Traits
	maxSize int // of any message

	watermarks   watermarks
	urgentTopics []string
	urgent       int // how many of the records that wait it takes to include the last urgent one

	encoder link.Encoder // nil until needed
	polled  []event.Record
	next    int     // index in polled of the first that waits
	weight  int     // of those that wait
	ratio   float64 // encoded bytes for each unit of weight, lately
	each    int     // the weight of a record, in the last Poll
	peak    int     // the greatest weight since trim

	sampled, flood bool // what isFlood has found of those that wait
}

func (b *batcher) waiting() []event.Record { return b.polled[b.next:] }

func (b *batcher) maxWeight(within bounds) int {
	return int(min(float64(within.target)/b.ratio, float64(b.traits.MaxWeight))) + 1
}

// gather polls until a full message waits, and reports whether one does.
func (b *batcher) gather(within bounds) (full bool) {
	for len(b.waiting()) < within.records && b.weight < b.maxWeight(within) {
		if b.isFlood() {
			break
		}
		n := copy(b.polled, b.waiting())
		clear(b.polled[n:])
		b.polled, b.next = b.polled[:n], 0
		if n >= floodSample { // a backlog: grow once, not in steps
			b.polled = slices.Grow(b.polled, max(b.traits.MaxRecords+pollRoom-n, 0))
		}
		b.limitPoll(within)
		if b.polled = b.feed.Poll(b.polled); len(b.polled) == n {
			return false
		}
		before := b.weight
		b.weigh(n)
		b.each = (b.weight - before) / (len(b.polled) - n)
	}
	return true
}

// limitPoll asks for little more than the link takes next. An addendum goes behind
// all that was polled, and a whole Poll can take a slow link minutes.
func (b *batcher) limitPoll(within bounds) {
	feed, ok := b.feed.(interface{ PollAtMost(records int) })
	if !ok {
		return
	}
	room, each := float64(within.target)/b.ratio-float64(b.weight), cmp.Or(b.each, link.Weight(&event.Record{}))
	if within.records == 1 { // the target is then all that may be in flight
		room = float64(within.target) / 4
	}
	feed.PollAtMost(max(leastPoll, int(min(room/float64(each), maxRecordsInFlight))+1))
}

// appending is a Feed of the gateway, which has records that go with others and are worth no message of their own.
type appending interface {
	Addendum(dst []event.Record) []event.Record
	// Resending reports whether the last Poll gave records that were sent before. Those are never urgent.
	Resending() bool
	// Answering reports whether a collector waits for an answer. That ends a linger, though not the wait for a budget.
	Answering() bool
}

// takeAddendum is for when the waiting records are about to leave.
func (b *batcher) takeAddendum() {
	if feed, ok := b.feed.(appending); ok {
		n := len(b.polled)
		b.polled = feed.Addendum(b.polled)
		b.weigh(n)
	}
}

// weigh takes the records from an index of polled on, which are new.
func (b *batcher) weigh(from int) {
	feed, ok := b.feed.(appending)
	resent := ok && len(b.urgentTopics) > 0 && feed.Resending()
	for i := from; i < len(b.polled); i++ {
		if b.weight += link.Weight(&b.polled[i]); !resent && b.isUrgent(&b.polled[i]) {
			b.urgent = i + 1 - b.next
		}
	}
	b.peak = max(b.peak, b.weight)
}

func (b *batcher) isUrgent(r *event.Record) bool {
	return len(b.urgentTopics) > 0 && r.Type == event.TypeReading && topic.MatchAny(b.urgentTopics, r.Reading.Topic)
}

// isFlood reports whether the waiting records are nearly all of different devices. More of those
// would compress no better, and each takes an encoder as much memory again.
func (b *batcher) isFlood() bool {
	if waiting := b.waiting(); !b.sampled && len(waiting) >= floodSample {
		series := make(map[[2]string]struct{}, floodSample)
		for i := range waiting[:floodSample] {
			series[[2]string{waiting[i].Reading.Topic, link.DeviceOf(&waiting[i])}] = struct{}{}
		}
		b.sampled, b.flood = true, len(series) > floodSample*9/10
	}
	return b.flood
}

// pack encodes as many of the waiting records as fit, and at least one. An error
// is about the first.
func (b *batcher) pack(within bounds) (m link.Message, n int, err error) {
	for maxWeight := b.maxWeight(within); ; {
		n, weight := b.fit(within.records, maxWeight)
		chosen, lastWatermark := b.watermarks.choose(b.waiting(), n)
		if len(chosen) == 0 {
			return link.Message{}, n, nil
		}
		m, err := b.encode(chosen)
		size := len(m.Data)
		tooLarge := size > within.limit || size/3 > within.target/2
		if n > 1 && size > 0 && (tooLarge || n < len(b.waiting())) {
			b.ratio = float64(size) / float64(weight)
		}
		if n == 1 || err == nil && !tooLarge {
			b.watermarks.last = lastWatermark
			return m, n, err
		}
		maxWeight = weight / 2
		if size > 0 {
			maxWeight = min(b.maxWeight(within), weight*9/10)
		}
	}
}

func (b *batcher) fit(maxRecords, maxWeight int) (n, weight int) {
	waiting := b.waiting()
	for ; n < min(len(waiting), maxRecords); n++ {
		more := weight + link.Weight(&waiting[n])
		if n > 0 && more > maxWeight {
			break
		}
		weight = more
	}
	return n, weight
}

func (b *batcher) encode(records []event.Record) (link.Message, error) {
	if b.encoder == nil {
		b.encoder = b.backend.NewEncoder()
	}
	m, err := b.encoder.Encode(records)
	if err != nil {
		return m, link.Errorf(link.Unsendable, "record %s cannot be sent: %v", records[0].ID, err)
	}
	if len(m.Data) > b.maxSize {
		return m, link.Errorf(link.Unsendable, "record %s is too large: it takes %d bytes, and max_message_size is %d",
			records[0].ID, len(m.Data), b.maxSize)
	}
	return m, nil
}

// drop forgets the first n waiting records.
func (b *batcher) drop(n int) {
	dropped := b.waiting()[:n]
	for i := range dropped {
		b.weight -= link.Weight(&dropped[i])
	}
	b.urgent = max(0, b.urgent-n)
	clear(dropped)
	b.next, b.sampled, b.flood = b.next+n, false, false
}

// rewind forgets all that was polled.
func (b *batcher) rewind() {
	b.drop(len(b.waiting()))
	b.feed.Rewind()
}

// trim frees the buffers unless they have been put to good use since it was last called.
func (b *batcher) trim() {
	if b.peak <= cap(b.polled)*worthKeeping {
		b.release()
	}
	b.peak = b.weight
}

func (b *batcher) release() {
	b.polled, b.next, b.encoder = append([]event.Record(nil), b.waiting()...), 0, nil
}
