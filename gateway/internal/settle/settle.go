// Package settle turns readings into the log's entries. It is a function of its
// state, the readings, their dates, its settings and a read-only view of history,
// with no clock of its own.
package settle

import (
	"time"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/gateway/internal/settle/births"
	"github.com/tidemark-iot/tidemark/gateway/internal/settle/window"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
	"github.com/tidemark-iot/tidemark/internal/deviceclock"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

// Output takes what settling makes.
type Output interface {
	// Append gives the entry its stream, gateway and offset. It must not keep e.
	Append(e *store.Entry) event.Offset
	// NextOffset is what the next Append will return.
	NextOffset() event.Offset
	// Repeats counts readings that were dropped as repeats.
	Repeats(n int)
	// Problem says, once for each device, why its payloads cannot be read in full.
	Problem(device, why string)
}

// The capacity over these is what the state file holds of each. Memory has more, until a restart.
const (
	devicesShare  = 16
	idsShare      = 16
	retainedShare = 32
)

// Settler is for one goroutine.
type Settler struct {
	settings   Settings
	table      *store.Table
	history    History
	devices    *devices
	ids        *idMemory
	retained   *retainedMemory
	births     *births.Births
	windows    *window.Set
	waits      waits
	reviews    reviews
	redating   redating
	recounting *recounting // nil if there is none
	listening  listening
	progress

	date           clock.Date // of the last tick
	steps          clockSteps
	followed       *Settler // whose waits hold this one's watermark
	started        bool     // the devices were checked against these settings
	replayedStream string
	entry          store.Entry // so that a message costs no allocation
}

// New loads the state that the table holds. Entries that were logged after it
// was saved go through Replay, and then Resume starts the work. With no
// history, nothing is corrected afterwards.
func New(settings Settings, table *store.Table, history History) *Settler {
	s := &Settler{
		settings: settings, table: table, history: history,
		waits:   waits{byTopic: map[string]*queue{}, byDevice: map[string]*queue{}},
		devices: loadDevices(table), ids: loadIDs(table), retained: loadRetained(table), births: births.Load(table),
	}
	s.load(table)
	s.loadWindows()
	s.loadExpectations()
	return s
}

func (s *Settler) loadWindows() {
	before := s.windows
	if s.windows = window.NewSet(s.settings.Windows, s.table, s.settings.Capacity); before != nil {
		s.windows.NoRoom = before.NoRoom
	}
	s.windows.Age = s.windowAge()
	s.windows.Pass(s.announced)
}

// Reconfigure takes new windows and sources, as a restart would. Prepare comes next.
func (s *Settler) Reconfigure(settings Settings) {
	s.windows.Save()
	s.settings, s.recounting = settings, nil
	s.loadWindows()
	s.applySettings()
	if !settings.LastValues {
		for _, d := range s.devices.byName {
			s.devices.forgetValues(d)
		}
	}
}

// Fit says how much the buffer can take now.
func (s *Settler) Fit(capacity int64) { s.settings.Capacity, s.windows.Capacity = capacity, capacity }

// Prepare is that of a store.State.
func (s *Settler) Prepare(capacity, limit int64) (more bool) {
	s.Fit(capacity)
	leftOut, more := s.windows.Prepare(limit)
	if s.tooLate += leftOut; !more {
		s.windows.Resume()
	}
	return more
}

// Save puts all state in the table, for a checkpoint.
func (s *Settler) Save() {
	s.save(s.table)
	s.devices.save(s.table, s.settings.Capacity/devicesShare)
	s.ids.save(s.table, s.settings.Capacity/idsShare)
	s.retained.save(s.table, s.settings.Capacity/retainedShare)
	s.windows.Save()
}

// Resume says that the gateway has just started, or could take no messages for a
// while. The watermark then rests, while devices show up.
func (s *Settler) Resume() {
	s.resuming = true
	if !s.started {
		s.started, s.redating.wanted = true, true
		s.listening.stopped = s.now
		s.applySettings()
		for element := s.devices.recent.Front(); element != nil; element = element.Next() {
			d := element.Value.(*device)
			known := d.peek()
			if _, _, due := known.Due(); due {
				s.noteIfDue(d, 0)
			}
		}
	}
	s.windows.Resume()
}

// LostBefore says that the state was rebuilt from a log that starts at this time,
// so windows that began earlier may have been forgotten.
func (s *Settler) LostBefore(t time.Time) { s.windows.ForgetBefore(t) }

// Settle appends the entries that a message gives rise to, after any that the
// passing of time does. It changes the readings in place. Unlike Offer, it never waits.
func (s *Settler) Settle(m *sensor.Message, parsed sensor.Parsed, date clock.Date, out Output) {
	s.arrive(m, date, out)
	e := s.entryOf(m, parsed, date)
	s.settle(e, s.planArray(e), out)
}

func (s *Settler) arrive(m *sensor.Message, date clock.Date, out Output) {
	if m.Resumed {
		s.Resume()
	}
	work := window.Step
	if s.closing || s.forgetting { // one message may have made millions of results due
		work = window.ShortStep
	}
	s.tick(date, work, out)
}

func (s *Settler) entryOf(m *sensor.Message, parsed sensor.Parsed, date clock.Date) *store.Entry {
	e := &s.entry
	*e = store.Entry{Type: event.TypeReading, At: date.Time, Clock: event.ClockQuality(date.Quality), ClockError: date.Error, Message: *m, Parsed: parsed}
	if m.Payload == nil {
		e.Message.Payload = []byte{}
	}
	stale := varint.Bit(m.Copy, event.FlagRetained) | varint.Bit(m.Queued, event.FlagQueued)
	for i := range e.Readings {
		e.Readings[i].Flags |= stale
	}
	return e
}

func (s *Settler) settle(e *store.Entry, planned plans, out Output) {
	e.Offset = out.NextOffset()
	planned.apply(e)
	if m := &e.Message; m.Subscribed && s.retained.repeats(m) {
		e.Readings = nil
		out.Repeats(1)
	} else {
		s.births.Learn(m, e.Readings, s.settings.Capacity)
		s.births.Name(m.Topic, &e.Parsed)
		if repeats := s.dropRepeats(e); repeats > 0 {
			out.Repeats(repeats)
		}
	}
	if s.ids.endMessage(s.age); len(e.Readings) > 0 {
		s.apply(e, planned, out)
	}
	*e = store.Entry{} // hold on to nothing of a large message
}

func (s *Settler) dropRepeats(e *store.Entry) (dropped int) {
	all := e.Readings
	e.Readings = all[:0]
	for i := range all {
		if r := &all[i]; r.ID == "" || !s.ids.repeats(r, e.Message.Payload, r.SharedID, s.age) {
			e.Readings = append(e.Readings, *r)
		}
	}
	return len(all) - len(e.Readings)
}

// apply updates the state with a message's readings, gives them their corrected
// times and flags, and appends them, followed by what they showed of clocks.
func (s *Settler) apply(e *store.Entry, planned plans, out Output) {
	var changes []event.ClockChange
	var few [4]*device
	senders := few[:0]
	s.readSince = true
	alive := showsLife(e)
	for i := range e.Readings {
		r := &e.Readings[i]
		d := s.devices.touch(e, r, s.age)
		if d != nil && d.last != e.Offset {
			if r.Previous, senders = d.link(e.Offset), append(senders, d); alive {
				s.hear(d, e, r)
			}
		}
		if s.judge(e, r, d) {
			changes = append(changes, d.change(e.Offset))
		}
		s.place(e, r, d)
	}
	out.Append(e)
	for _, d := range senders {
		if p := planned[d.name]; p != nil && p.ahead && p.left == 0 && d.clock().ProvedAhead(s.settings.SkewTolerance+e.ClockError) {
			changes = append(changes, d.change(p.firstAt))
		}
	}
	for i := range changes {
		out.Append(&store.Entry{Type: event.TypeClock, Change: &changes[i], At: e.At, Clock: e.Clock})
	}
	for _, d := range senders {
		if p := planned[d.name]; p == nil {
			s.noteIfDue(d, 0)
		} else if p.left == 0 {
			if d.overdue = p.overdue; !p.overdue {
				d.clock().FlushEnded()
			}
			s.noteIfDue(d, p.firstAt)
		}
		if alive && d.presence.silent {
			d.announce(false, arrivalOf(e), out)
		}
		s.devices.packIfNew(d, s.table)
	}
	if len(senders) > 0 && senders[0].problem.note(e.Message.Topic, e.Problem) {
		out.Problem(senders[0].name, e.Problem)
	}
}

// place puts a judged reading in order: against its device, the watermark and its windows.
func (s *Settler) place(e *store.Entry, r *sensor.Reading, d *device) {
	at := s.settings.Watermark.TimeOf(r)
	r.Flags |= varint.Bit(at.Before(s.watermark), event.FlagLate)
	if d != nil {
		r.Flags |= varint.Bit(d.outOfOrder(r, e.At), event.FlagOutOfOrder)
		s.follow(d, r.Flags, at, e.At)
		if s.settings.LastValues {
			s.devices.noteValues(d, e, r)
		}
	}
	s.count(e, r, at)
}

// judge compares a device's clock with the gateway's, and dates the reading unless a plan
// has. d is nil for a device that there is no room to track. It reports whether the verdict has changed.
func (s *Settler) judge(e *store.Entry, r *sensor.Reading, d *device) (changed bool) {
	planned, arrival := r.Corrected, arrivalOf(e)
	r.Corrected = r.Time
	if e.Clock != event.Unverified {
		r.Flags |= varint.Bit(r.Time.After(e.At.Add(s.settings.SkewTolerance+e.ClockError)), event.FlagFuture)
	}
	if d == nil || !hasClock(e, r) {
		return false
	}
	at := deviceclock.Position(e.Offset)
	if !verified(arrival.Quality) || r.Flags&event.FlagQueued != 0 {
		d.clock().Suspect(at)
	}
	if e.Clock == event.Unverified {
		return false
	}
	evidence := s.evidence(r, arrival, withoutDigest)
	changed = d.clock().Observe(&evidence, at)
	if r.Corrected = planned; planned.IsZero() {
		r.Corrected = evidence.Offset.Apply(r.Clock, e.At)
	}
	r.Flags |= varint.Bit(!r.Corrected.Equal(r.Time), event.FlagSkewed)
	return changed
}

// Follow places the readings that another settler has just settled, to see which
// would be late under these settings. It changes their flags.
func (s *Settler) Follow(other *Settler, e *store.Entry, out Output) {
	s.followed = other
	s.Tick(other.date, out)
	s.readSince = true
	for i := range e.Readings {
		r := &e.Readings[i]
		r.Flags &^= event.FlagLate
		s.place(e, r, s.devices.touch(e, r, s.age))
	}
}

func (s *Settler) count(e *store.Entry, r *sensor.Reading, at time.Time) {
	var ahead time.Duration
	if r.Flags&event.FlagFuture != 0 { // within the tolerance, a clock is right
		ahead = at.Sub(e.At)
	}
	if !s.windows.Add(e.Message.Topic, r, at, ahead) {
		s.tooLate++
	}
}

func notice(e store.Entry, date clock.Date) *store.Entry {
	e.At, e.Clock = date.Time, event.ClockQuality(date.Quality)
	return &e
}

// GatewayClock appends a clock record if the verdict on the system clock has changed.
func (s *Settler) GatewayClock(status clock.Status, out Output) {
	state := event.ClockState(status.State)
	if state == "" || state == s.gatewayClock || !verified(status.Now.Quality) {
		return
	}
	s.gatewayClock = state
	change := &event.ClockChange{State: state, Skew: status.Skew.Truncate(time.Millisecond), SinceOffset: out.NextOffset()}
	out.Append(notice(store.Entry{Type: event.TypeClock, Change: change}, status.Now))
}

func verified(quality clock.Quality) bool {
	return quality == clock.Synced || quality == clock.Recovered
}
