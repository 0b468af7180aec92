package uplink

import (
	"math"
	"time"
)

const (
	minWindow   = 1 << 10
	startWindow = 8 << 10 // four seconds of a 2 kB/s link
	maxWindow   = 2 << 20
	growth      = 4 // for each round trip

	maxRecordsInFlight = 32768
)

// window is how many bytes may be in flight. It grows to what the link has
// shown that it carries in a small part of the timeout.
type window struct {
	bytes    int
	timeout  time.Duration
	quickest time.Duration // the shortest round trip seen
}

// learn takes a message that was accepted after took, with load bytes in flight
// up to its end.
func (w *window) learn(load int, took time.Duration) {
	took = max(took, time.Microsecond)
	if w.quickest == 0 || took < w.quickest {
		w.quickest = took
	}
	budget := w.quickest + max(w.timeout-w.quickest, 0)/6
	fits := int(min(float64(load)*float64(budget)/float64(took), maxWindow))
	if took > budget {
		w.bytes = max(min(w.bytes, fits), minWindow)
	} else {
		w.bytes = max(w.bytes, min(fits, growth*min(load, maxWindow)))
	}
}

// restart forgets what was learnt: the next connection may take another route.
func (w *window) restart() { w.bytes, w.quickest = min(w.bytes, startWindow), 0 }

func (w *window) shrink() { w.bytes = max(w.bytes/growth, minWindow) }

// sizeGuess is a limit on messages that the far end seems to have. It lapses,
// as the guess may be wrong and the limit may be raised.
type sizeGuess struct {
	bytes int
	until time.Time
}

func (g sizeGuess) limit(now time.Time) int {
	if now.Before(g.until) {
		return g.bytes
	}
	return math.MaxInt
}

// rateSlack lets a rate limit make up for timers that fire late.
const rateSlack = 20 * time.Millisecond

// rateLimit spaces messages evenly, with no burst. A zero rate is no limit.
type rateLimit struct {
	bytesPerSecond, messagesPerSecond float64
	next                              time.Time // when the next message may go
}

func (r *rateLimit) spend(now time.Time, bytes, messages int) {
	var seconds float64
	if r.bytesPerSecond > 0 {
		seconds = float64(bytes) / r.bytesPerSecond
	}
	if r.messagesPerSecond > 0 {
		seconds = max(seconds, float64(messages)/r.messagesPerSecond)
	}
	if seconds == 0 {
		return
	}
	if now.Sub(r.next) > rateSlack {
		r.next = now
	}
	r.next = r.next.Add(time.Duration(min(seconds, math.MaxInt32) * float64(time.Second)))
}

// worth returns what a rate allows in the given part of a second, but no less than floor.
func worth(rate, seconds float64, floor int) int {
	if rate == 0 {
		return math.MaxInt
	}
	return max(int(min(rate*seconds, math.MaxInt32)), floor)
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// earliest takes the zero time as never.
func earliest(a, b time.Time) time.Time {
	if b.IsZero() || !a.IsZero() && a.Before(b) {
		return a
	}
	return b
}
