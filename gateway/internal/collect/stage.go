// Package collect is the upstream end. It takes the records of many gateways,
// over HTTP or from a broker, and logs each of them once.
package collect

import (
	"log/slog"
	"time"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/collect/seen"
	"github.com/tidemark-iot/tidemark/gateway/internal/entry"
	"github.com/tidemark-iot/tidemark/gateway/internal/kv"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
	"github.com/tidemark-iot/tidemark/gateway/internal/settle"
	"github.com/tidemark-iot/tidemark/gateway/internal/status"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

// Stage is a collector's pipeline.Stage. It is for one goroutine.
type Stage struct {
	seen  *seen.Set
	fleet *fleet
	log   *slog.Logger
	entry entry.Entry
}

// NewStage loads the state that the table holds. The memory of ids may take an
// eighth of the buffer's quota.
func NewStage(table *kv.Table, quota int64, log *slog.Logger) *Stage {
	return &Stage{seen: seen.Load(table, quota/8), fleet: loadFleet(table), log: log}
}

func idOf(e *entry.Entry) event.ID {
	return event.ID{Stream: e.Stream, Offset: e.Copy.Offset, Split: e.Copy.Split, Index: e.Copy.Index}
}

// Settle appends the records of a parcel that are new.
func (s *Stage) Settle(m *intake.Message, date clock.Date, out settle.Output) {
	if m.Topic != parcelTopic {
		out.Append(unreadable(m, date))
		return
	}
	e := &s.entry
	for parcel := (varint.Reader{Rest: m.Payload}); len(parcel.Rest) > 0; {
		if e.Decode(parcel.Bytes()) != nil || e.Copy == nil {
			out.Append(unreadable(m, date))
			break
		}
		if !s.seen.Add(e.Gateway, idOf(e)) {
			s.fleet.repeated(e.Gateway, date.Time)
			out.Repeats(e.Readings())
			continue
		}
		if e.Copy.Processed = date.Time; e.Type != event.TypeReading {
			e.At = date.Time
		}
		out.Append(e)
		s.warnIfShared(s.fleet.received(e), date.Time)
	}
	*e = entry.Entry{} // it points into the parcel
}

func (s *Stage) warnIfShared(site *site, now time.Time) {
	if site == nil {
		return
	}
	shared := site.sharedID(now)
	if shared && !site.warned {
		s.log.Warn("two gateways share an id, as after cloning a card; no record is lost, but give each its own id", "gateway", site.Gateway)
	}
	site.warned = shared
}

// unreadable makes a message that holds no records a reading of the collector's own.
func unreadable(m *intake.Message, date clock.Date) *entry.Entry {
	return &entry.Entry{
		Type: event.TypeReading, At: date.Time, Clock: event.ClockQuality(date.Quality), ClockError: date.Error,
		Message: entry.Message{
			Topic: m.Topic, Bytes: m.Payload, Retain: m.Retain, Subscribed: m.Subscribed, Verbatim: true,
			Readings: []entry.Reading{{Device: m.Topic, EventTime: date.Time, Corrected: date.Time, Flags: event.FlagNoTime}},
		},
	}
}

// Replay brings the state up to an entry that is already in the log.
func (s *Stage) Replay(e *entry.Entry) {
	if e.Copy != nil && e.Copy.Only == "" {
		s.seen.Add(e.Gateway, idOf(e))
		s.fleet.received(e)
	}
}

// Tick forgets the gateways that have been silent for long. It appends nothing.
func (s *Stage) Tick(date clock.Date, _ settle.Output) (more bool) {
	if date.Quality == clock.Synced {
		s.fleet.retire(date.Time)
	}
	return false
}

// Save puts all state in the table, for a checkpoint.
func (s *Stage) Save() {
	s.seen.Save()
	s.fleet.save()
}

// Fleet reports on the gateways.
func (s *Stage) Fleet(now time.Time) *status.Fleet { return s.fleet.report(now) }

// LostBefore needs to do nothing: an id that was forgotten is forwarded again.
func (*Stage) LostBefore(time.Time) {}

// Resume needs to do nothing, as a collector has no watermark of its own.
func (*Stage) Resume() {}

// GatewayClock appends nothing, as a collector's clock dates no reading.
func (*Stage) GatewayClock(clock.Status, event.Offset, settle.Output) {}
