package uplink

import (
	"context"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/uplink/internal/link"
)

const (
	// largeMessage is the size from which one record may take a slow link long.
	largeMessage = 4 << 10
	// A connection that has lasted this long is pinged less often.
	steadyAfter = 2 * time.Minute
)

// flight is a message that was sent and not yet accepted.
type flight struct {
	records int
	skipped int // records after it that the format has no place for
	size    int
	load    int // bytes in flight when it was sent, its own included
	sent    time.Time
	carried uint64 // the meter's count once the link has carried it; zero if it is small
	refusal *link.Error
	held    []event.Record // its records, if the far end may store some and refuse others
}

func (f flight) oneLargeRecord() bool { return f.records == 1 && f.size >= largeMessage }

// slowestCrossing is how long the message takes at 1 kB/s.
func (f flight) slowestCrossing() time.Duration { return time.Duration(f.size) * time.Millisecond }

// session is one connection, what is in flight on it, and the watch on its progress.
type session struct {
	conn      link.Conn
	report    *link.Report
	meter     *link.Meter
	awaited   *awaited
	timeout   time.Duration
	pingEvery time.Duration
	quietPing time.Duration
	opened    time.Time
	urgent    <-chan struct{} // ends a wait
	patience  time.Duration   // more time for one large record, after it timed out before
	timer     *time.Timer

	flights        []flight
	bytes, records int // in flight
	answered       int // of flights: they were refused, or stand behind one that was

	progress time.Time // the last sign of life, or when the wait for one began
	pinged   bool
	hint     error

	// Some brokers hang up after they have rejected a message. That says nothing of the next.
	afterRejection, lost bool

	sampled time.Time // when carried was read
	carried uint64
}

func (s *session) send(m link.Message, records int, now time.Time) {
	size := len(m.Data)
	if len(s.flights) == 0 && !s.pinged {
		s.progress = now
	}
	s.bytes += size
	s.records += records
	f := flight{records: records, size: size, load: s.bytes, sent: now}
	if size >= largeMessage {
		f.carried = s.meter.Carried() + uint64(s.bytes)
	}
	s.flights = append(s.flights, f)
	s.conn.Send(m)
}

// collect returns the messages that are done with since the last call, and the failure
// that followed them, if any. It also pings an idle connection.
func (s *session) collect(now time.Time) ([]flight, error) {
	news := s.report.Take()
	for _, r := range news.Refusals {
		s.flights[s.answered+r.Index].refusal = r.Error
	}
	s.answered += news.Accepted
	done, refusal := s.decided()
	accepted := s.flights[:done]
	if s.flights, s.answered = s.flights[done:], s.answered-done; len(s.flights) == 0 {
		s.flights = nil // free what a backlog needed
	}
	for _, f := range accepted {
		s.bytes -= f.size
		s.records -= f.records
	}
	if news.Accepted > 0 || news.Pong {
		s.progress, s.pinged, s.hint = now, false, nil
		s.awaited.answered(now)
	}
	s.afterRejection = s.afterRejection && news.Accepted == 0 && !news.Pong
	if s.lost = news.Err != nil; s.lost && refusal == nil && s.answered > 0 {
		refusal = s.flights[0].refusal
	}
	if refusal != nil {
		return accepted, refusal
	}
	if news.Hint != nil {
		s.hint = news.Hint
	}
	if news.Err != nil {
		return accepted, news.Err
	}
	return accepted, s.watch(now)
}

// decided counts the answered flights that are done with. A rejected record is, once a later one
// is accepted: that shows a far end that takes others, and nothing has to be sent twice.
func (s *session) decided() (done int, failure *link.Error) {
	for i := range s.answered {
		f := &s.flights[i]
		if f.refusal == nil {
			done = i + 1
		} else if f.refusal.Kind != link.Rejected {
			return done, f.refusal
		} else if f.records > 1 {
			break
		}
	}
	if done < s.answered && s.answered == len(s.flights) {
		return done, s.flights[done].refusal
	}
	return done, nil
}

// forget drops what was rejected, so that the connection can go on.
func (s *session) forget() {
	s.flights, s.bytes, s.records, s.answered, s.progress = nil, 0, 0, 0, time.Now()
	s.afterRejection = true
	s.awaited.set(time.Time{})
}

func (s *session) watch(now time.Time) error {
	if len(s.flights) > 0 && !now.Before(s.nextSample()) {
		s.sample(now)
	}
	switch due := s.deadline(); {
	case due.IsZero() || now.Before(due):
	case len(s.flights) == 0 && !s.pinged:
		s.pinged = true
		s.progress = now.Add(-min(s.pingEvery, s.timeout/2)) // a late ping still gets its time
		s.awaited.set(now)
		s.conn.Ping()
	case s.hint != nil:
		return link.Errorf(link.Stalled, "timeout: no progress for %v: %v", s.timeout, s.hint)
	default:
		return link.Errorf(link.Stalled, "timeout: no progress for %v; the link is silent, or the far end has stopped reading", s.timeout)
	}
	return nil
}

// deadline is when to ping or to give up, or zero for never.
func (s *session) deadline() time.Time {
	switch {
	case len(s.flights) > 0 && s.flights[0].oneLargeRecord():
		return s.progress.Add(s.timeout + min(s.patience, s.flights[0].slowestCrossing()))
	case len(s.flights) > 0 || s.pinged:
		return s.progress.Add(s.timeout)
	case s.quietPing > s.pingEvery && s.progress.Sub(s.opened) >= steadyAfter:
		return s.progress.Add(s.quietPing)
	case s.pingEvery > 0:
		return s.progress.Add(s.pingEvery)
	}
	return time.Time{}
}

func (s *session) nextSample() time.Time { return latest(s.sampled, s.progress).Add(s.timeout / 8) }

// sample counts it as progress when the peer's TCP takes more of the oldest
// message. Later messages do not count: a peer that has stopped reading goes on
// taking them until its buffer is full.
func (s *session) sample(now time.Time) {
	carried := s.meter.Carried()
	if carried > s.carried && s.carried < s.flights[0].carried && s.sampled.After(s.progress) {
		s.progress = s.sampled // the earliest that it can have been
	}
	s.carried, s.sampled = carried, now
}

// wait blocks until collect has something to do, until is reached (if not zero),
// or more is ready. It returns whether more was.
func (s *session) wait(ctx context.Context, until time.Time, more <-chan error) (bool, error) {
	until = earliest(until, s.deadline())
	if len(s.flights) > 0 {
		until = earliest(until, s.nextSample())
		if !s.pinged { // else the wait began with the ping
			s.awaited.set(s.progress)
		}
	}
	if until.IsZero() {
		s.timer.Stop()
	} else {
		s.timer.Reset(time.Until(until))
	}
	select {
	case err := <-more:
		return true, err
	case <-ctx.Done():
	case <-s.report.Wake():
	case <-s.urgent:
	case <-s.timer.C:
	}
	return false, ctx.Err()
}

func (s *session) close() {
	s.timer.Stop()
	s.awaited.set(time.Time{})
	s.conn.Close()
}
