package event

import (
	"math/bits"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/tidemark-iot/tidemark/event/internal/column"
)

// After a batch that is larger than these, the encoder lets go of its buffers.
const (
	maxKeptBytes  = 1 << 20
	maxKeptSeries = 4096 // more than an uplink puts in a batch whose devices all differ
)

// BatchEncoder makes batches. The zero value is ready. It reuses its buffers,
// and is for one goroutine at a time.
type BatchEncoder struct{ builder *batchBuilder }

// Append appends one self-contained, compressed batch to dst. It is for the
// caller to stay within MaxBatchRecords and MaxBatchBytes.
func (e *BatchEncoder) Append(dst []byte, records []Record) []byte {
	if e.builder == nil {
		e.builder = &batchBuilder{seriesByKey: map[seriesKey]int{}, originByKey: map[originKey]int{}}
	}
	b := e.builder
	for i := range records {
		b.put(&records[i])
	}
	frame := b.compress(len(records))
	dst = append(append(dst, batchMagic...), batchVersion)
	dst = append(column.AppendBytesHead(dst, len(frame)), frame...)
	if b.writer.Size() > maxKeptBytes || len(b.series) > maxKeptSeries {
		e.builder = nil
	} else {
		b.reset()
	}
	return dst
}

// seriesKey names the records that are expected to resemble each other.
type seriesKey struct {
	originKey
	device, topic string
}

type seriesBuilder struct {
	origin int
	timing
	gateway, stream, clock column.Span
	texts                  [textColumns]column.WriteState
}

type batchBuilder struct {
	numbers      [numberColumns]column.Numbers
	dictionaries [dictionaryColumns]column.DictionaryBuilder
	texts        [textColumns]column.TextBuilder
	// Event times are written on every basis, and the cheapest column is kept.
	events    [bases]column.Numbers
	eventBits [bases]int

	series      []seriesBuilder
	origins     []origin
	seriesByKey map[seriesKey]int
	originByKey map[originKey]int
	current     int // the series of the last record
	processing  int64

	scratch []byte
	writer  column.Writer
}

func (b *batchBuilder) put(r *Record) {
	f := formOf(r)
	s := b.putSeries(keyOf(r))
	o := &b.origins[s.origin]
	b.numbers[numForm].Put(uint64(f))
	b.numbers[numOffset].PutChange(&o.offset, int64(r.ID.Offset))
	if f&formSplit != 0 {
		b.numbers[numIndex].Put(uint64(r.ID.Index))
	}
	if f&formProcessed != 0 {
		millis, _ := instantOf(r.ProcessingTime).split()
		b.numbers[numProcessing].PutChange(&b.processing, millis)
	}
	if f&formBody != 0 {
		b.putBody(r, s, o)
	} else {
		b.putReading(&r.Reading, f, s, o)
	}
}

func formOf(r *Record) form {
	var f form
	if r.ID.Split {
		f |= formSplit
	}
	if r.processed() {
		f |= formProcessed
	}
	if r.Type != TypeReading {
		return f | formBody
	}
	if r.Reading.carriesMessage() {
		f |= formMessage
	}
	if r.Reading.Retain {
		f |= formRetain
	}
	// Going by the flags, a device's time that equals the ingestion time by chance does not disturb the column.
	if r.Reading.Flags&(FlagNoTime|FlagBadTime) != 0 {
		if event, _, ingest := r.Reading.instants(); event == ingest {
			f |= formUntimed
		}
	}
	return f
}

func keyOf(r *Record) seriesKey {
	key := seriesKey{originKey: originKey{r.Gateway, r.ID.Stream}, topic: string(r.Type)}
	switch {
	case r.Type == TypeReading:
		key.device, key.topic = r.Reading.Device, r.Reading.Topic
	case r.Type == TypeWindow && r.Window != nil:
		key.device = r.Window.Device
	}
	return key
}

// putSeries writes the step from the last record's series, which is constant
// both for devices that take turns and for one that sends a burst.
func (b *batchBuilder) putSeries(key seriesKey) *seriesBuilder {
	count := len(b.series)
	index, known := b.seriesByKey[key]
	if !known {
		index = count
		b.addSeries(key)
	}
	step := index - b.current
	if step < 0 {
		step += count + 1
	}
	b.numbers[numSeries].Put(uint64(step))
	b.current = index
	return &b.series[index]
}

func (b *batchBuilder) addSeries(key seriesKey) {
	var previous seriesBuilder
	index := len(b.series)
	if index > 0 {
		previous = b.series[b.current]
	}
	b.seriesByKey[key] = index
	b.series = slices.Grow(b.series, 1)[:index+1] // what an earlier batch left there has memory to reuse
	s := &b.series[index]
	s.timing, s.gateway, s.stream, s.clock = previous.timing, previous.gateway, previous.stream, previous.clock
	for i := range s.texts {
		s.texts[i].Follow(&previous.texts[i])
	}
	var known bool
	if s.origin, known = b.originByKey[key.originKey]; !known {
		s.origin = len(b.origins)
		b.originByKey[key.originKey] = s.origin
		b.origins = append(b.origins, origin{})
	}
	b.dictionaries[dictGateway].PutChange(&s.gateway, b.utf8(key.gateway))
	b.dictionaries[dictStream].PutChange(&s.stream, b.utf8(key.stream))
	b.dictionaries[dictTopic].Put(b.utf8(key.topic))
	if key.device == key.topic {
		b.dictionaries[dictDevice].PutUsual()
	} else {
		b.dictionaries[dictDevice].Put(b.utf8(key.device))
	}
}

// utf8 returns text as the JSON encoding has it, in a buffer that the next call reuses.
func (b *batchBuilder) utf8(text string) []byte {
	if !utf8.ValidString(text) {
		text = string([]rune(text))
	}
	b.scratch = append(b.scratch[:0], text...)
	return b.scratch
}

func (b *batchBuilder) putReading(r *Reading, f form, s *seriesBuilder, o *origin) {
	event, corrected, ingest := r.instants()
	ingestMillis, _ := ingest.split()
	b.numbers[numIngest].PutChange(&o.ingest, ingestMillis)
	if f&formUntimed == 0 {
		b.putEventTime(event, s, o)
	}
	eventMillis, eventNanos := event.split()
	correctedMillis, correctedNanos := corrected.split()
	b.numbers[numSkew].PutChange(&s.skew, eventMillis-correctedMillis)
	b.numbers[numSkewNanos].PutSigned(eventNanos - correctedNanos)
	b.dictionaries[dictClock].PutChange(&s.clock, b.utf8(string(r.Clock)))
	b.numbers[numClockError].PutChange(&o.clockError, max(r.ClockError.Milliseconds(), 0))
	b.numbers[numFlags].Put(uint64(r.Flags & knownFlags))

	eventTime := event.time()
	b.putText(textPayload, s, r.Payload, eventTime)
	if f&formMessage != 0 {
		b.putText(textMessage, s, r.Message, eventTime)
	}
	b.putText(textEventID, s, b.utf8(r.EventID), eventTime)
}

// putBody writes a record that is not a reading as a text, with its main time as the event time.
func (b *batchBuilder) putBody(r *Record, s *seriesBuilder, o *origin) {
	var at instant
	switch {
	case r.Type == TypeWatermark && r.Watermark != nil:
		at = instantOf(r.Watermark.Time).wholeMillis()
	case r.Type == TypeWindow && r.Window != nil:
		at = instantOf(r.Window.Start).wholeMillis()
	}
	b.putEventTime(at, s, o)
	b.scratch = append(r.appendBody(append(b.scratch[:0], '{')), '}')
	if b.scratch[1] == ',' {
		b.scratch = slices.Delete(b.scratch, 1, 2)
	}
	b.putText(textBody, s, b.scratch, at.time())
}

func (b *batchBuilder) putEventTime(event instant, s *seriesBuilder, o *origin) {
	millis, nanos := event.split()
	for candidate := range bases {
		miss := millis - s.predict(candidate, o.ingest)
		b.events[candidate].PutSigned(miss)
		b.eventBits[candidate] += bits.Len64(uint64(max(miss, -miss)))
	}
	s.advance(millis, o.ingest)
	b.numbers[numMicros].Put(uint64(nanos) / 1000)
	b.numbers[numNanos].Put(uint64(nanos) % 1000)
}

func (b *batchBuilder) putText(which int, s *seriesBuilder, text []byte, eventTime time.Time) {
	b.texts[which].Put(&s.texts[which], text, eventTime)
}

func (b *batchBuilder) compress(count int) []byte {
	cheapest := slices.Index(b.eventBits[:], slices.Min(b.eventBits[:]))
	b.numbers[numEvent] = b.events[cheapest]
	w := &b.writer
	w.Begin()
	w.Array(5)
	w.Uint(count)
	w.Uint(cheapest)
	w.Array(numberColumns)
	for i := range b.numbers {
		b.numbers[i].Write(w)
	}
	w.Array(dictionaryColumns)
	for i := range b.dictionaries {
		b.dictionaries[i].Write(w)
	}
	w.Array(textColumns)
	for i := range b.texts {
		b.texts[i].Write(w)
	}
	return w.End()
}

func (b *batchBuilder) reset() {
	for i := range b.numbers {
		b.numbers[i].Reset()
	}
	for i := range b.events {
		b.events[i].Reset()
	}
	for i := range b.dictionaries {
		b.dictionaries[i].Reset()
	}
	for i := range b.texts {
		b.texts[i].Reset()
	}
	clear(b.seriesByKey)
	clear(b.originByKey)
	b.series, b.origins = b.series[:0], b.origins[:0]
	b.eventBits, b.current, b.processing = [bases]int{}, 0, 0
}
