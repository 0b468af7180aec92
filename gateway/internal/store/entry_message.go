package store

import (
	"bytes"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

// What a message's first field says.
const (
	retain uint64 = 1 << iota
	subscribed
	verbatim
	noBytes
	stamped
	otherwise // subscribed and retain together mark a copy, and nothing else does; this turns that round
	_         // the inbox's hasUsername
	will
)

func originBits(m *sensor.Message) uint64 {
	return varint.Bit(m.Retain, retain) | varint.Bit(m.Subscribed, subscribed) | varint.Bit(m.Copy != (m.Retain && m.Subscribed), otherwise) |
		varint.Bit(m.Will, will)
}

func setOrigin(m *sensor.Message, bits uint64) {
	m.Retain, m.Subscribed, m.Will = bits&retain != 0, bits&subscribed != 0, bits&will != 0
	m.Copy = (m.Retain && m.Subscribed) != (bits&otherwise != 0)
}

// What a reading's first field says. Whatever can be derived is left out.
const (
	ownDevice uint64 = 1 << iota // else the topic
	clockIsEventTime
	payloadIsMessage
	payloadIsCompacted
	ownPayload
	hasEventID
	ownCorrected
	ownClock
	hasSent
	hasPrevious
	localTime
)

func (e *Entry) writeMessage(w *varint.Writer) {
	m := &e.Message
	// With the stamp, NTP can date the message later.
	undated := (e.Clock == event.Unverified || e.Clock == event.Estimated) && m.Stamp != clock.Stamp{}
	w.Uint(originBits(m) | varint.Bit(e.Verbatim, verbatim) | varint.Bit(m.Payload == nil, noBytes) | varint.Bit(undated, stamped))
	if undated {
		writeStamp(w, m.Stamp)
	}
	w.Fixed(e.Timing.Settings)
	w.Text(m.Topic)
	w.Bytes(m.Payload)
	w.Uint(uint64(len(e.Readings)))
	for i := range e.Readings {
		e.writeReading(w, &e.Readings[i])
	}
}

func (e *Entry) shapeOf(r *sensor.Reading) uint64 {
	m := &e.Message
	shape := varint.Bit(r.Device != m.Topic, ownDevice) | varint.Bit(r.ID != "", hasEventID) |
		varint.Bit(!r.Corrected.Equal(r.Time), ownCorrected) | varint.Bit(!r.Sent.IsZero(), hasSent) |
		varint.Bit(r.Previous != 0, hasPrevious) | varint.Bit(r.Local, localTime)
	switch {
	case r.Clock.Equal(r.Time):
		shape |= clockIsEventTime
	case !r.Clock.IsZero():
		shape |= ownClock
	}
	switch {
	case r.Payload == nil:
	case bytes.Equal(r.Payload, m.Payload):
		shape |= payloadIsMessage
	case len(e.Readings) == 1 && !e.Verbatim && isCompacted(r.Payload, m.Payload):
		shape |= payloadIsCompacted
	default:
		shape |= ownPayload
	}
	return shape
}

// isCompacted is apart so that the usual message does not pay for clearing the scratch.
func isCompacted(payload, message []byte) bool {
	var scratch [512]byte
	return bytes.Equal(payload, compact(scratch[:0], message))
}

func (e *Entry) writeReading(w *varint.Writer, r *sensor.Reading) {
	shape, at := e.shapeOf(r), e.At
	w.Uint(shape)
	w.Uint(uint64(r.Flags))
	w.Time(r.Time, at)
	if shape&ownDevice != 0 {
		w.Text(r.Device)
	}
	if shape&hasEventID != 0 {
		w.Text(r.ID)
	}
	if shape&ownCorrected != 0 {
		w.Time(r.Corrected, at)
	}
	if shape&ownClock != 0 {
		w.Time(r.Clock, varint.Epoch)
	}
	if shape&hasSent != 0 {
		w.Time(r.Sent, r.Clock)
	}
	if shape&hasPrevious != 0 {
		w.Uint(uint64(r.Previous))
	}
	if shape&ownPayload != 0 {
		w.Bytes(r.Payload)
	}
}

func (e *Entry) readMessage(r *varint.Reader) {
	m, bits := &e.Message, r.Uint()
	setOrigin(m, bits)
	e.Verbatim = bits&verbatim != 0
	if bits&stamped != 0 {
		m.Stamp = readStamp(r)
	}
	e.Timing.Settings, m.Topic, m.Payload = r.Fixed(), r.Text(), r.Bytes()
	if bits&noBytes != 0 {
		m.Payload = nil
	}
	if e.page.total = r.Count(); e.page.total == 0 {
		r.Err = varint.ErrDamaged
	}
	e.readReadings(r, readingsPerPage)
}

func (e *Entry) readReading(r *varint.Reader, alone bool) sensor.Reading {
	m, at, shape := &e.Message, e.At, r.Uint()
	reading := sensor.Reading{Device: m.Topic, Flags: event.Flags(r.Uint()), Time: r.Time(at)}
	reading.Corrected, reading.Local = reading.Time, shape&localTime != 0
	if shape&ownDevice != 0 {
		reading.Device = r.Text()
	}
	if shape&hasEventID != 0 {
		reading.ID = r.Text()
	}
	if shape&ownCorrected != 0 {
		reading.Corrected = r.Time(at)
	}
	if shape&ownClock != 0 {
		reading.Clock = r.Time(varint.Epoch)
	} else if shape&clockIsEventTime != 0 {
		reading.Clock = reading.Time
	}
	if shape&hasSent != 0 {
		reading.Sent = r.Time(reading.Clock)
	}
	if shape&hasPrevious != 0 {
		reading.Previous = event.Offset(r.Uint())
	}
	switch {
	case shape&ownPayload != 0:
		reading.Payload = r.Bytes()
	case shape&payloadIsMessage != 0:
		reading.Payload = m.Payload
	case shape&payloadIsCompacted != 0 && alone:
		reading.Payload = compact(make([]byte, 0, len(m.Payload)), m.Payload)
	}
	return reading
}

// compact drops the white space outside strings. It is part of the stored
// format, so it does not lean on a parser that may change.
func compact(dst, text []byte) []byte {
	inString, escaped := false, false
	for _, c := range text {
		switch {
		case escaped:
			escaped = false
		case c == '"':
			inString = !inString
		case inString:
			escaped = c == '\\'
		case c == ' ' || c == '\t' || c == '\r' || c == '\n':
			continue
		}
		dst = append(dst, c)
	}
	return dst
}
