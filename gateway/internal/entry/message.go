package entry

import (
	"bytes"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

// What a message's first field says.
const (
	retain uint64 = 1 << iota
	subscribed
	verbatim
	noBytes
)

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
)

func (m *Message) write(w *varint.Writer, at time.Time) {
	w.Uint(varint.Bit(m.Retain, retain) | varint.Bit(m.Subscribed, subscribed) |
		varint.Bit(m.Verbatim, verbatim) | varint.Bit(m.Bytes == nil, noBytes))
	w.Fixed(m.Settings)
	w.Text(m.Topic)
	w.Bytes(m.Bytes)
	w.Uint(uint64(len(m.Readings)))
	for i := range m.Readings {
		m.writeReading(w, &m.Readings[i], at)
	}
}

func (m *Message) shapeOf(r *Reading) uint64 {
	shape := varint.Bit(r.Device != m.Topic, ownDevice) | varint.Bit(r.EventID != "", hasEventID) |
		varint.Bit(!r.Corrected.Equal(r.EventTime), ownCorrected) | varint.Bit(!r.Sent.IsZero(), hasSent)
	switch {
	case r.DeviceClock.Equal(r.EventTime):
		shape |= clockIsEventTime
	case !r.DeviceClock.IsZero():
		shape |= ownClock
	}
	var scratch [512]byte
	switch {
	case r.Payload == nil:
	case bytes.Equal(r.Payload, m.Bytes):
		shape |= payloadIsMessage
	case len(m.Readings) == 1 && !m.Verbatim && bytes.Equal(r.Payload, compact(scratch[:0], m.Bytes)):
		shape |= payloadIsCompacted
	default:
		shape |= ownPayload
	}
	return shape
}

func (m *Message) writeReading(w *varint.Writer, r *Reading, at time.Time) {
	shape := m.shapeOf(r)
	w.Uint(shape)
	w.Uint(uint64(r.Flags))
	w.Time(r.EventTime, at)
	if shape&ownDevice != 0 {
		w.Text(r.Device)
	}
	if shape&hasEventID != 0 {
		w.Text(r.EventID)
	}
	if shape&ownCorrected != 0 {
		w.Time(r.Corrected, at)
	}
	if shape&ownClock != 0 {
		w.Time(r.DeviceClock, varint.Epoch)
	}
	if shape&hasSent != 0 {
		w.Time(r.Sent, r.DeviceClock)
	}
	if shape&ownPayload != 0 {
		w.Bytes(r.Payload)
	}
}

func (m *Message) read(r *varint.Reader, at time.Time) {
	bits := r.Uint()
	m.Retain, m.Subscribed, m.Verbatim = bits&retain != 0, bits&subscribed != 0, bits&verbatim != 0
	m.Settings, m.Topic, m.Bytes = r.Fixed(), r.Text(), r.Bytes()
	if bits&noBytes != 0 {
		m.Bytes = nil
	}
	count := r.Count()
	for range count {
		m.Readings = append(m.Readings, m.readReading(r, at, count == 1))
	}
	if count == 0 {
		r.Err = varint.ErrDamaged
	}
}

func (m *Message) readReading(r *varint.Reader, at time.Time, alone bool) Reading {
	shape := r.Uint()
	reading := Reading{Device: m.Topic, Flags: event.Flags(r.Uint()), EventTime: r.Time(at)}
	reading.Corrected = reading.EventTime
	if shape&ownDevice != 0 {
		reading.Device = r.Text()
	}
	if shape&hasEventID != 0 {
		reading.EventID = r.Text()
	}
	if shape&ownCorrected != 0 {
		reading.Corrected = r.Time(at)
	}
	if shape&ownClock != 0 {
		reading.DeviceClock = r.Time(varint.Epoch)
	} else if shape&clockIsEventTime != 0 {
		reading.DeviceClock = reading.EventTime
	}
	if shape&hasSent != 0 {
		reading.Sent = r.Time(reading.DeviceClock)
	}
	switch {
	case shape&ownPayload != 0:
		reading.Payload = r.Bytes()
	case shape&payloadIsMessage != 0:
		reading.Payload = m.Bytes
	case shape&payloadIsCompacted != 0 && alone:
		reading.Payload = compact(make([]byte, 0, len(m.Bytes)), m.Bytes)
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
