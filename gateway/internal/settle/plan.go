package settle

import (
	"hash/crc32"
	"time"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
	"github.com/tidemark-iot/tidemark/internal/deviceclock"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

// Only readings that are dated together need a digest.
const withDigest, withoutDigest = true, false

// evidence is what a reading says of its device's clock.
func (s *Settler) evidence(r *sensor.Reading, arrival clock.Date, digest bool) deviceclock.Reading {
	o := s.observation(r, arrival, digest)
	return o.Reading()
}

// preview is evidence before settling, when repeats are still there. One must not pass for a clock that has gone back.
func (s *Settler) preview(e *store.Entry, r *sensor.Reading, digest bool) deviceclock.Reading {
	o := s.observation(r, arrivalOf(e), digest)
	if !o.Passive && r.ID != "" {
		_, o.Passive = s.ids.find(r, e.Message.Payload, s.age)
	}
	return o.Reading()
}

func (s *Settler) observation(r *sensor.Reading, arrival clock.Date, digest bool) deviceclock.Observation {
	o := deviceclock.Observation{
		Arrival: arrival.Time, Time: r.Clock, Sent: r.Sent, Unset: r.Flags&event.FlagClockUnset != 0,
		Tolerance: s.settings.SkewTolerance + arrival.Error, Strict: s.settings.StrictSkew,
		// An estimate comes from devices, so it is no ground to accuse one.
		Passive: r.Flags&(event.FlagRetained|event.FlagQueued) != 0 || !verified(arrival.Quality),
	}
	if digest {
		o.Digest = uint16(crc32.ChecksumIEEE(r.Payload) >> 18) // two bytes as a varint
	}
	return o
}

// hasClock reports whether a reading of an entry has a time that may be corrected.
func hasClock(e *store.Entry, r *sensor.Reading) bool { return !r.Clock.IsZero() && !e.Timing.Trusted }

// expects reports whether a reading can be dated without those that follow it.
func (s *Settler) expects(e *store.Entry, r *sensor.Reading) bool {
	if !hasClock(e, r) {
		return true
	}
	d := s.devices.byName[r.Device]
	if d != nil && d.clock().Prompt() && r.Flags&event.FlagClockUnset == 0 && e.At.Sub(r.Clock).Abs() <= s.settings.SkewTolerance {
		return true // the usual case, at less cost
	}
	evidence := s.preview(e, r, withoutDigest)
	if d != nil {
		return d.clock().Expects(&evidence)
	}
	return !s.devices.hasRoom(r.Device, s.age) || new(deviceclock.Device).Expects(&evidence)
}

// plan dates some readings of one device by the newest of them, before any is settled.
type plan struct {
	flush deviceclock.Flush // not yet dated

	left    int           // dated, and not yet settled
	steps   varint.Reader // from one offset to the next; empty if they are to be dated one by one
	offset  deviceclock.Offset
	ahead   bool         // they show the clock to be ahead
	overdue bool         // the flush goes on past them
	firstAt event.Offset // where the first of them was settled
}

// plans are by device.
type plans map[string]*plan

// add takes a message's readings, and reports whether one shows that a flush goes on.
func (ps plans) add(s *Settler, e *store.Entry) (goesOn bool) {
	for i := range e.Readings {
		r := &e.Readings[i]
		p := ps[r.Device]
		if p == nil {
			p = &plan{}
			ps[r.Device] = p
		}
		if hasClock(e, r) {
			evidence := s.preview(e, r, withDigest)
			goesOn = p.flush.Add(&evidence) && (p.flush.Len() > 1 || !s.expects(e, r)) || goesOn
		}
	}
	return goesOn
}

// date is for when all earlier readings are settled. If the flush has not ended, its newest reading dates nothing.
func (ps plans) date(s *Settler, ended bool) {
	for name, p := range ps {
		readings := p.flush.Take()
		*p = plan{flush: p.flush, left: len(readings), overdue: !ended}
		var known deviceclock.Device
		if d := s.devices.byName[name]; d != nil {
			known = d.peek()
		}
		if !ended {
			continue
		}
		p.ahead = known.Plan(readings)
		var steps varint.Writer
		var last deviceclock.Offset
		for i := range readings {
			steps.Int(int64(readings[i].Offset - last))
			last = readings[i].Offset
		}
		p.steps.Rest = steps
	}
}

// apply gives a message's readings their planned times.
func (ps plans) apply(e *store.Entry) {
	for i := range e.Readings {
		r := &e.Readings[i]
		r.Corrected = time.Time{}
		p := ps[r.Device]
		if p == nil || !hasClock(e, r) || p.left == 0 {
			continue
		}
		if p.left--; len(p.steps.Rest) > 0 {
			p.offset += deviceclock.Offset(p.steps.Int())
			r.Corrected = p.offset.Apply(r.Clock, e.At)
			if p.firstAt == 0 {
				p.firstAt = e.Offset
			}
		}
	}
}

// planArray is for a message that has not waited. It returns nil if its readings need no plan.
func (s *Settler) planArray(e *store.Entry) plans {
	for i := range e.Readings {
		if len(e.Readings) > 1 && !s.expects(e, &e.Readings[i]) {
			ps := plans{}
			ps.add(s, e)
			ps.date(s, true)
			return ps
		}
	}
	return nil
}
