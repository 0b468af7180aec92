package store

import (
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
)

// Entry is one offset of the log: a message with its readings, or one other
// record. Only the body that Type names is set.
type Entry struct {
	Type            event.Type
	Stream, Gateway string
	Offset          event.Offset // where it was read from; it is not stored
	At              time.Time    // the ingestion time, or when the gateway made the record
	Clock           event.ClockQuality
	ClockError      time.Duration

	// Of a message the log keeps Topic, Payload, Retain, Subscribed and Copy, and Stamp unless
	// Clock is verified. Payload is nil only in a copy of a reading that was not its
	// message's first. A correction has only the Topic of its readings.
	Message sensor.Message
	// Of what was parsed it keeps all but Problem, Timing.Trusted and SharedID.
	sensor.Parsed

	Watermark *event.Watermark
	Window    *event.Window
	Change    *event.ClockChange
	Gap       *event.Gap

	Correction *Correction
	Unknown    []byte // as in an event.Record

	Copy *Copy // set if the entry holds one record that was settled at another place

	page page
}

// Correction is a correction record, with what settling needs to go through it again.
type Correction struct {
	event.Correction
	Previous event.Offset // as in a sensor.Reading
	Was      []time.Time  // each reading's corrected time until now; empty in a copy
}

// Copy keeps the identity of a record from another gateway or an earlier offset.
type Copy struct {
	Offset    event.Offset
	Split     bool
	Index     int
	Processed time.Time // zero unless a collector received it
	Only      string    // the one uplink that it is meant for; empty for all
}

// CopyOf returns an entry that gives back exactly this record, wherever it is stored.
// at is the entry's own time, if the record is not a reading.
func CopyOf(r *event.Record, at time.Time) (e Entry) {
	e.SetCopyOf(r, at)
	return e
}

// SetCopyOf is CopyOf for many records in turn. It reuses e's Copy and its list of readings.
func (e *Entry) SetCopyOf(r *event.Record, at time.Time) {
	kept, readings := e.Copy, e.Readings[:0]
	if kept == nil {
		kept = new(Copy)
	}
	*kept = Copy{Offset: r.ID.Offset, Split: r.ID.Split, Index: r.ID.Index, Processed: r.ProcessingTime}
	*e = Entry{
		Type: r.Type, Stream: r.ID.Stream, Gateway: r.Gateway, At: at, Copy: kept, Parsed: sensor.Parsed{Readings: readings},
		Watermark: r.Watermark, Window: r.Window, Change: r.Clock, Gap: r.Gap, Unknown: r.Unknown,
	}
	if r.Correction != nil {
		e.Correction = &Correction{Correction: *r.Correction}
	}
	if r.Type == event.TypeReading {
		reading := &r.Reading
		e.At, e.Clock, e.ClockError = reading.IngestTime, reading.Clock, reading.ClockError
		e.Message = sensor.Message{Topic: reading.Topic, Payload: reading.Message, Retain: reading.Retain}
		e.Verbatim, e.Readings = reading.Verbatim, append(readings, sensor.Reading{
			Device: reading.Device, ID: reading.EventID, Time: reading.EventTime,
			Corrected: reading.CorrectedTime, Flags: reading.Flags, Payload: reading.Payload,
		})
	}
}

// PutBack reports whether the entry is a refused record that a replay has appended for one uplink, or is withheld.
func (e *Entry) PutBack() bool { return e.Copy != nil && e.Copy.Only != "" }

// withheld stands for no uplink, as a name has no control characters.
const withheld = "\x00"

// Withhold keeps a copy from every uplink and command. Only a replay of the state sees it.
func (e *Entry) Withhold() { e.Copy.Only = withheld }

// Withheld reports whether Withhold was called.
func (e *Entry) Withheld() bool { return e.Copy != nil && e.Copy.Only == withheld }

// IDOf returns the id of a reading in an entry that was read from the log.
func (e *Entry) IDOf(index int) event.ID {
	return event.ID{Stream: e.Stream, Offset: e.Offset, Split: len(e.Readings) > 1, Index: index}
}

// AppendRecords appends the records of the entry at an offset. They share its bytes.
func (e *Entry) AppendRecords(dst []event.Record, offset event.Offset) []event.Record {
	record := event.Record{
		Type: e.Type, Gateway: e.Gateway, ID: event.ID{Stream: e.Stream, Offset: offset, Split: e.readingCount() > 1, Index: e.page.first},
		Watermark: e.Watermark, Window: e.Window, Clock: e.Change, Gap: e.Gap, Unknown: e.Unknown,
	}
	if e.Correction != nil {
		record.Correction = &e.Correction.Correction
	}
	if c := e.Copy; c != nil {
		record.ID.Offset, record.ID.Split, record.ID.Index, record.ProcessingTime = c.Offset, c.Split, c.Index, c.Processed
	}
	if e.Type != event.TypeReading {
		return append(dst, record)
	}
	m := &e.Message
	for i := range e.Readings {
		r := &e.Readings[i]
		record.Reading = event.Reading{
			Device: r.Device, Topic: m.Topic, EventID: r.ID,
			EventTime: r.Time, CorrectedTime: r.Corrected, IngestTime: e.At,
			Clock: e.Clock, ClockError: e.ClockError, Flags: r.Flags, Payload: r.Payload, Retain: m.Retain,
		}
		if e.page.first+i == 0 {
			record.Reading.Message, record.Reading.Verbatim = m.Payload, e.Verbatim
		}
		dst = append(dst, record)
		record.ID.Index++
	}
	return dst
}
