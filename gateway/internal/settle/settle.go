// Package settle turns messages into records. It is a function of its state,
// the messages, their dates and the configuration, with no clock of its own.
package settle

import (
	"time"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/config"
	"github.com/tidemark-iot/tidemark/gateway/internal/entry"
	"github.com/tidemark-iot/tidemark/gateway/internal/kv"
	"github.com/tidemark-iot/tidemark/gateway/internal/payload"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
	"github.com/tidemark-iot/tidemark/gateway/internal/settle/window"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

// Output takes what settling makes.
type Output interface {
	// Append gives the entry its stream, gateway and offset. It must not keep e.
	Append(e *entry.Entry) event.Offset
	// Repeats counts readings that were dropped as repeats.
	Repeats(n int)
	// Problem says, once for each device, why its payloads cannot be read in full.
	Problem(device, why string)
}

// A stored window takes about this much of the state file, with its index.
const bytesPerWindow = 256

// Settler is for one goroutine.
type Settler struct {
	cfg      *config.Config
	table    *kv.Table
	devices  *devices
	ids      *idMemory
	retained *retainedMemory
	windows  *window.Set
	progress

	reviewed       bool // the devices were checked against this configuration
	replayedStream string
	scratch        []payload.Reading
	entry          entry.Entry
	changes        []event.ClockChange
}

// New loads the state that the table holds. Entries that were logged after it
// was saved go through Replay, and then Resume starts the work.
func New(cfg *config.Config, table *kv.Table) *Settler {
	s := &Settler{
		cfg: cfg, table: table,
		devices: loadDevices(table), ids: loadIDs(table), retained: loadRetained(table),
		windows: window.NewSet(cfg.Windows, table, max(10_000, int64(cfg.Buffer.MaxSize)/4/bytesPerWindow)),
	}
	s.load(table)
	s.windows.Pass(s.announced)
	return s
}

// Save puts all state in the table, for a checkpoint.
func (s *Settler) Save() {
	s.save(s.table)
	s.devices.save(s.table)
	s.ids.save(s.table)
	s.retained.save(s.table)
	s.windows.Save()
}

// Resume says that the gateway has just started, or could take no messages for a
// while. The watermark then rests, while devices show up.
func (s *Settler) Resume() {
	s.resuming = true
	if !s.reviewed {
		s.reviewed = true
		s.devices.review(s.cfg.Sources)
	}
	s.windows.Resume(s.announced)
}

// LostBefore says that the state was rebuilt from a log that starts at this time,
// so windows that began earlier may have been forgotten.
func (s *Settler) LostBefore(t time.Time) { s.windows.ForgetBefore(t) }

// Settle appends the records that a message gives rise to, after any that the
// passing of time does.
func (s *Settler) Settle(m *intake.Message, date clock.Date, out Output) {
	source := s.cfg.Sources.Match(m.Topic)
	result := source.Read(payload.Message{Topic: m.Topic, ClientID: m.ClientID, Payload: m.Payload, Arrival: date.Time}, s.scratch[:0])
	s.SettleRead(m, source, result, date, out)
	// The lists are kept for the next message, unless a large one has grown them.
	if s.scratch = result.Readings; cap(s.scratch) > 256 {
		s.scratch, s.entry, s.changes, s.ids.fresh = nil, entry.Entry{}, nil, nil
	}
}

// SettleRead is Settle for a message whose readings are already known.
func (s *Settler) SettleRead(m *intake.Message, source *payload.Source, result payload.Result, date clock.Date, out Output) {
	s.Tick(date, out)
	if m.Subscribed && s.retained.repeats(m.Topic, m.Payload, m.Retain) {
		out.Repeats(1)
		return
	}
	e := s.entryFor(m, date, result)
	if dropped := len(result.Readings) - len(e.Message.Readings); dropped > 0 {
		out.Repeats(dropped)
	}
	if len(e.Message.Readings) > 0 {
		e.Message.Settings = source.TimeSettings
		s.absorb(e, source)
		offset := out.Append(e)
		for i := range s.changes {
			s.changes[i].SinceOffset = offset
			out.Append(notice(entry.Entry{Type: event.TypeClock, Change: &s.changes[i]}, date))
		}
		if name := e.Message.Readings[0].Device; result.Problem != "" && s.devices.firstProblem(name, result.Problem) {
			out.Problem(name, result.Problem)
		}
	}
}

// entryFor leaves out the readings that are repeats.
func (s *Settler) entryFor(m *intake.Message, date clock.Date, result payload.Result) *entry.Entry {
	e := &s.entry
	*e = entry.Entry{
		Type: event.TypeReading, At: date.Time, Clock: event.ClockQuality(date.Quality), ClockError: date.Error,
		Message: entry.Message{
			Topic: m.Topic, Bytes: m.Payload, Retain: m.Retain, Subscribed: m.Subscribed,
			Verbatim: result.Verbatim, Readings: e.Message.Readings[:0],
		},
	}
	if m.Payload == nil {
		e.Message.Bytes = []byte{}
	}
	stale := varint.Bit(m.Subscribed && m.Retain, event.FlagRetained) | varint.Bit(m.Queued, event.FlagQueued)
	for i := range result.Readings {
		found := &result.Readings[i]
		r := entry.Reading{
			Device: found.Device, EventID: found.ID, EventTime: found.Time, Corrected: found.Time,
			Flags: found.Flags | stale, Payload: found.Payload, DeviceClock: found.Clock, Sent: found.Sent,
		}
		if r.EventID == "" || !s.ids.repeats(&r, m.Payload, found.SharedID, s.age) {
			e.Message.Readings = append(e.Message.Readings, r)
		}
	}
	s.ids.endMessage(s.age)
	return e
}

// absorb updates the state with a message's readings, and gives them their
// corrected times and flags.
func (s *Settler) absorb(e *entry.Entry, source *payload.Source) {
	s.changes, s.readSince = s.changes[:0], true
	for i := range e.Message.Readings {
		r := &e.Message.Readings[i]
		d := s.devices.touch(e, r, s.age)
		s.judge(e, r, d, source)
		s.place(e, r, d)
	}
}

// place puts a judged reading in order: against its device, the watermark and its windows.
func (s *Settler) place(e *entry.Entry, r *entry.Reading, d *device) {
	at := r.EventTime
	if s.cfg.Watermark.Corrected {
		at = r.Corrected
	}
	r.Flags |= varint.Bit(at.Before(s.watermark), event.FlagLate)
	if d != nil {
		r.Flags |= varint.Bit(d.outOfOrder(r, e.At), event.FlagOutOfOrder)
		s.follow(d, r.Flags, at, e.At)
	}
	s.count(e, r, at)
}

// judge compares a device's clock with the gateway's. d is nil for a device
// that there is no room to track.
func (s *Settler) judge(e *entry.Entry, r *entry.Reading, d *device, source *payload.Source) {
	if e.Clock == event.Unverified {
		return
	}
	tolerance := s.cfg.Clock.SkewTolerance + e.ClockError
	r.Flags |= varint.Bit(r.EventTime.After(e.At.Add(tolerance)), event.FlagFuture)
	if d == nil || r.DeviceClock.IsZero() || source.TrustClock {
		return
	}
	verdict := d.clock.Observe(clock.Observation{
		Arrival: e.At, Time: r.DeviceClock, Sent: r.Sent, Unset: r.Flags&event.FlagClockUnset != 0, Tolerance: tolerance,
		// An estimate comes from devices, so it is no ground to accuse one.
		Passive: r.Flags&(event.FlagRetained|event.FlagQueued) != 0 || e.Clock == event.Estimated,
	})
	r.Corrected = verdict.Corrected
	r.Flags |= varint.Bit(!r.Corrected.Equal(r.EventTime), event.FlagSkewed)
	if verdict.Changed {
		s.changes = append(s.changes, event.ClockChange{
			Device: d.name, State: event.ClockState(verdict.State), Skew: verdict.Skew.Truncate(time.Millisecond),
		})
	}
}

func (s *Settler) count(e *entry.Entry, r *entry.Reading, at time.Time) {
	if len(s.cfg.Windows) == 0 {
		return
	}
	reading := window.Reading{Topic: e.Message.Topic, Device: r.Device, Time: at, Payload: r.Payload}
	if r.Flags&event.FlagFuture != 0 { // within the tolerance, a clock is right
		reading.Ahead = at.Sub(e.At)
	}
	if !s.windows.Add(reading) {
		s.tooLate++
	}
}

func notice(e entry.Entry, date clock.Date) *entry.Entry {
	e.At, e.Clock = date.Time, event.ClockQuality(date.Quality)
	return &e
}

// GatewayClock appends a clock record if the verdict on the system clock has changed.
func (s *Settler) GatewayClock(status clock.Status, next event.Offset, out Output) {
	state := event.ClockState(status.State)
	if state == "" || state == s.gatewayClock || !verified(status.Now.Quality) {
		return
	}
	s.gatewayClock = state
	change := &event.ClockChange{State: state, Skew: status.Skew.Truncate(time.Millisecond), SinceOffset: next}
	out.Append(notice(entry.Entry{Type: event.TypeClock, Change: change}, status.Now))
}

func verified(quality clock.Quality) bool {
	return quality == clock.Synced || quality == clock.Recovered
}
