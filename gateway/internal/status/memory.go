package status

import (
	"sync"
	"time"
)

const day = 24 * time.Hour

// counter names a count of trouble. Only those of a backlog have an uplink.
type counter struct {
	code   Code
	uplink string
}

// rise is what a counter has gained since it last stood still for a day.
type rise struct {
	count uint64
	ago   time.Duration // since its last gain
	pause time.Duration // the longest between two gains, up to lately; zero after the first
}

// Memory tells recent trouble from old, which counters alone cannot: they last
// as long as the buffer. The zero value is ready, and safe for concurrent use.
type Memory struct {
	mu    sync.Mutex
	marks map[counter]mark // a fixed set, and three for each uplink
}

type mark struct {
	value, gained uint64
	gainedAt      time.Duration // in uptime, which no wrong clock disturbs
	pause         time.Duration
}

// FindWarnings is Status.FindWarnings with the warnings that need a past. What
// the first status counts is taken as old, and a gain is dated by the call that
// sees it, so call it at the start and then at least once a minute.
func (m *Memory) FindWarnings(s *Status) {
	s.rises = m.observe(s.counters(), s.Uptime.Duration())
	s.FindWarnings()
}

func (m *Memory) observe(values map[counter]uint64, now time.Duration) map[counter]rise {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.marks == nil {
		m.marks = map[counter]mark{}
	}
	rises := map[counter]rise{}
	for c, value := range values {
		k, known := m.marks[c]
		if now-k.gainedAt >= day {
			k.gained = 0
		}
		if known && value > k.value {
			if k.pause = max(k.pause, now-k.gainedAt); k.gained == 0 || now-k.gainedAt >= lately {
				k.pause = 0
			}
			k.gained, k.gainedAt = k.gained+value-k.value, now
		}
		// These can really fall, the last two at a reload. For the others, two callers have come out of order.
		if value > k.value || c.code == gatewayGaps || c.code == damagedFiles || c.code == commandsDropped || c.code == messagesTooLarge {
			k.value = value
		}
		m.marks[c] = k
		if k.gained > 0 {
			rises[c] = rise{count: k.gained, ago: max(0, now-k.gainedAt), pause: k.pause}
		}
	}
	return rises
}

func (s *Status) counters() map[counter]uint64 {
	values := map[counter]uint64{
		{code: qos0Dropped}:       s.Totals.Full,
		{code: recordsDamaged}:    s.Totals.Damaged,
		{code: damagedFiles}:      uint64(s.Buffer.DamagedFiles),
		{code: devicesUntracked}:  s.Untracked,
		{code: loginsFailing}:     s.Broker.FailedLogins,
		{code: messagesDenied}:    s.Broker.Denied,
		{code: messagesTooLarge}:  s.oversized(),
		{code: handshakesFailing}: s.Broker.FailedHandshakes,
		{code: windowsFull}:       s.NoWindow,
		{code: messageCrashes}:    s.Unread.Messages,
		{code: loop}:              s.Loop.Messages,
		{code: commandsDropped}:   s.Broker.DroppedCommands,
	}
	if s.Unrouted != nil {
		values[counter{code: readingsEvicted}] = s.Unrouted.Evicted
		values[counter{code: recordsDamaged}] += s.Unrouted.Damaged
	}
	for _, u := range s.Uplinks {
		values[counter{readingsEvicted, u.Name}] = u.Evicted
		values[counter{readingsRefused, u.Name}] = u.Refused
		values[counter{recordsDamaged, u.Name}] = u.Damaged
		if u.Downlink != nil {
			values[counter{code: commandsDropped}] += u.Downlink.Dropped
		}
	}
	if s.Fleet != nil {
		values[counter{code: gatewayGaps}] = s.Fleet.missing()
		values[counter{code: gatewaysUntracked}] = s.Fleet.Untracked
	}
	return values
}

func (s *Status) oversized() uint64 {
	count := s.Broker.Oversized
	for _, sub := range s.Subscriptions {
		count += sub.Oversized
	}
	return count
}

// roseWithin returns the gain of a counter that has no uplink, if it is that recent.
func (s *Status) roseWithin(code Code, limit time.Duration) (rise, bool) {
	r, rose := s.rises[counter{code: code}]
	return r, rose && r.ago < limit
}

// stillRising is roseWithin for a client's failures, which count as over once it has missed a few of its own retries.
func (s *Status) stillRising(code Code) (rise, bool) {
	const shortest, afterOne = time.Minute, 5 * time.Minute
	pause := s.rises[counter{code: code}].pause
	if pause == 0 {
		return s.roseWithin(code, afterOne)
	}
	return s.roseWithin(code, min(max(3*pause, shortest), lately))
}
