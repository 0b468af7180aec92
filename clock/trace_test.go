package clock

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

var noon = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

// reading is one simulated reading. Its times count from noon, by a true clock.
type reading struct{ taken, sent, arrived time.Duration }

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

// link gives a reading's delay in transit.
type link func(r *rand.Rand, sent time.Duration) time.Duration

// mobile has a median of about 100 ms, with rare stalls of seconds.
func mobile(r *rand.Rand, _ time.Duration) time.Duration {
	if r.IntN(500) == 0 {
		return seconds(5 * r.Float64())
	}
	return seconds(0.04 + 0.06*math.Exp(0.6*r.NormFloat64()))
}

func logNormal(r *rand.Rand, _ time.Duration) time.Duration {
	return seconds(math.Exp(1.2 * r.NormFloat64()))
}

func uniform(r *rand.Rand, _ time.Duration) time.Duration { return seconds(10 * r.Float64()) }

func congested(r *rand.Rand, sent time.Duration) time.Duration {
	if sent >= 20*time.Minute && sent < 25*time.Minute {
		return 8*time.Second + mobile(r, sent)
	}
	return mobile(r, sent)
}

// sender gives the time at which a reading is sent.
type sender func(taken time.Duration) time.Duration

func live(taken time.Duration) time.Duration { return taken }

// outage buffers from start for length, then drains at speed times real time.
func outage(start, length time.Duration, speed float64) sender {
	return func(taken time.Duration) time.Duration {
		if taken < start {
			return taken
		}
		return max(taken, start+length+time.Duration(float64(taken-start)/speed))
	}
}

func newestFirst(start, length time.Duration) sender {
	return func(taken time.Duration) time.Duration {
		if end := start + length; taken >= start && taken < end {
			return end + (end-taken)/200
		}
		return taken
	}
}

// batches uploads every 15 minutes, lead after the batch closes, at speed times real time.
func batches(lead func(batch int) time.Duration, speed float64) sender {
	const every = 15 * time.Minute
	return func(taken time.Duration) time.Duration {
		batch := int(taken / every)
		return time.Duration(batch+1)*every + lead(batch) + time.Duration(float64(taken%every)/speed)
	}
}

type scenario struct {
	name   string
	length time.Duration
	send   sender
	link   link
	off    [2]time.Duration // it takes no readings between these
}

const instant = 1e4

func leadOf(d time.Duration) func(int) time.Duration { return func(int) time.Duration { return d } }

var scenarios = []scenario{
	{name: "live", length: time.Hour, send: live, link: mobile},
	{name: "90 s buffer", length: time.Hour, send: outage(20*time.Minute, 90*time.Second, instant), link: mobile},
	{name: "90 s buffer at first contact", length: time.Hour, send: outage(0, 90*time.Second, instant), link: mobile},
	{name: "6 h buffer", length: 7 * time.Hour, send: outage(20*time.Minute, 6*time.Hour, instant), link: mobile},
	{name: "6 h buffer at first contact", length: 7 * time.Hour, send: outage(0, 6*time.Hour, instant), link: mobile},
	{name: "flush at 10x", length: 2 * time.Hour, send: outage(20*time.Minute, time.Hour, 10), link: mobile},
	{name: "flush at 2x", length: 3 * time.Hour, send: outage(20*time.Minute, time.Hour, 2), link: mobile},
	{name: "flush at 2x at first contact", length: 3 * time.Hour, send: outage(0, time.Hour, 2), link: mobile},
	{name: "flush at 1.1x", length: 3 * time.Hour, send: outage(20*time.Minute, 10*time.Minute, 1.1), link: mobile},
	{name: "flush at 1.1x at first contact", length: 3 * time.Hour, send: outage(0, 10*time.Minute, 1.1), link: mobile},
	{name: "newest first", length: 2 * time.Hour, send: newestFirst(20*time.Minute, time.Hour), link: mobile},
	{name: "batches", length: 4 * time.Hour, send: batches(leadOf(0), instant), link: mobile},
	{name: "batches after a 20 s dial-up", length: 4 * time.Hour, send: batches(leadOf(20*time.Second), instant), link: mobile},
	{name: "batches at uneven times", length: 4 * time.Hour, send: batches(func(i int) time.Duration { return time.Duration(i*37%60) * time.Second }, instant), link: mobile},
	{name: "batches sent slowly", length: 4 * time.Hour, send: batches(leadOf(5*time.Second), 10), link: mobile},
	{name: "log-normal jitter", length: 2 * time.Hour, send: live, link: logNormal},
	{name: "0-10 s jitter", length: 2 * time.Hour, send: live, link: uniform},
	{name: "congestion", length: time.Hour, send: live, link: congested},
}

// trace returns the scenario's readings in order of arrival.
func (s scenario) trace(seed uint64, period time.Duration) []reading {
	r := rand.New(rand.NewPCG(seed, uint64(period)))
	var all []reading
	for taken := time.Duration(r.Int64N(int64(period))); taken < s.length; taken += period {
		if taken >= s.off[0] && taken < s.off[1] {
			continue
		}
		at := taken + seconds(0.02*r.Float64())
		sent := s.send(at)
		all = append(all, reading{at, sent, sent + s.link(r, sent)})
	}
	slices.SortFunc(all, func(a, b reading) int { return cmp.Compare(a.arrived, b.arrived) })
	return all
}

// face is what a device's clock shows at a true time.
type face func(at time.Duration) time.Time

func offBy(d time.Duration) face { return func(at time.Duration) time.Time { return noon.Add(at + d) } }

func countingFrom(start time.Time) face {
	return func(at time.Duration) time.Time { return start.Add(at) }
}

// changing shows one face before a moment, and another from then on.
func changing(before face, when time.Duration, after face) face {
	return func(at time.Duration) time.Time {
		if at < when {
			return before(at)
		}
		return after(at)
	}
}

func drifting(ppm float64) face {
	return func(at time.Duration) time.Time { return noon.Add(at + time.Duration(float64(at)*ppm/1e6)) }
}

const counterWrap = 1 << 32 * time.Millisecond

// uptime counts milliseconds in 32 bits, starting at from.
func uptime(from time.Duration) face {
	return func(at time.Duration) time.Time { return time.UnixMilli(int64(uint32((from + at).Milliseconds()))) }
}

func (r reading) seenWith(clock face, resolution time.Duration) Observation {
	t := clock(r.taken).Truncate(resolution)
	return Observation{Arrival: noon.Add(r.arrived).Truncate(time.Millisecond), Time: t, Unset: t.Year() < 2001}
}
