package settle

import (
	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/settle/window"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

// Replay brings the state up to an entry that is already in the log. It goes by
// what the entry says, so it holds even if the configuration has changed since.
// It may change e.
func (s *Settler) Replay(e *store.Entry) {
	if e.Copy != nil || (e.Type == event.TypeGap && (e.Gap.Reason != event.GapTooLate || e.Gap.Uplink != "")) {
		return
	}
	if e.Stream != s.replayedStream {
		s.resuming, s.replayedStream = true, e.Stream
	}
	s.passTo(clock.Date{Time: e.At, Quality: clock.Quality(e.Clock)})
	switch e.Type {
	case event.TypeReading:
		if s.windows.Crowded() { // as the tick before it did
			s.windows.Forget(window.Step)
		}
		s.replayMessage(e)
	case event.TypeWatermark:
		s.watermark, s.unproven = e.Watermark.Time, !s.verified
		if s.sent(); e.Watermark.Reset {
			s.takeBack(e.At, 0)
		}
		s.windows.Pass(s.watermark)
		s.windows.Forget(window.Step)
	case event.TypeWindow:
		if end := e.Window.End; e.Window.Count > 0 && end.After(s.watermark) { // its record may not have followed
			s.watermark, s.unproven = end, !s.verified
		}
		s.windows.Replay(e.Window)
	case event.TypeCorrection:
		s.replayCorrection(e)
	case typePresence:
		s.replayPresence(e)
	case event.TypeGap:
		s.tooLate = 0
	case event.TypeClock:
		if e.Change.Device == "" {
			s.gatewayClock = e.Change.State
		}
	}
}

func (s *Settler) replayMessage(e *store.Entry) {
	m := &e.Message
	if m.Subscribed {
		s.retained.repeats(m)
	}
	s.births.Learn(m, e.Readings, s.settings.Capacity)
	for i := range e.Readings {
		if r := &e.Readings[i]; r.ID != "" {
			s.ids.repeats(r, m.Payload, true, s.age)
		}
	}
	s.ids.endMessage(s.age)
	timing, alive := s.settings.Timing(m.Topic), showsLife(e)
	s.readSince, e.Timing.Trusted, e.Timing.Expect = true, timing.Trusted, timing.Expect
	for i := range e.Readings {
		r := &e.Readings[i]
		d := s.devices.touch(e, r, s.age)
		if d != nil && d.last != e.Offset {
			if d.link(e.Offset); alive {
				s.hear(d, e, r)
			}
		}
		relearn := *r // the verdict that stands is the one in the log
		s.judge(e, &relearn, d)
		if s.place(e, r, d); d != nil {
			s.devices.packIfNew(d, s.table)
		}
	}
}
