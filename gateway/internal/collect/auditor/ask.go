package auditor

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/audit"
	"github.com/tidemark-iot/tidemark/internal/throttle"
)

const (
	// The wait for an answer doubles from the first of these, to the second while the site is heard from, and else to the third.
	firstPatience, heardPatience, longestPatience = 2 * time.Second, time.Minute, time.Hour

	reorderGrace  = time.Second     // a broker keeps the order only within a topic
	manifestGrace = 3 * time.Second // from a watermark to the manifest behind it
	queueTime     = time.Minute     // for a broker to hand over what it kept
	checkTries    = 7
	carriedCheck  = time.Hour

	maxListed = 16 // ranges in a request
)

// asking is the state of an uplink's requests. A start begins it afresh.
type asking struct {
	first, serial audit.Serial // of the requests that an answer would settle; first is zero if none is out
	records       uint64       // that the last one asked for
	weight        uint64       // what that takes of the window
	due           time.Time    // when it has failed, or else the earliest for the next
	asked         time.Time
	tries         int // in a row that brought nothing
	failingSince  time.Time

	filled, noticed uint64 // records that have come since, and how many of those have put off due
	progress        bool   // a manifest has changed the holes since
	ended           bool   // the end of the answer has come
	heard           bool   // anything has come since

	checked time.Time // when the gateway last said how far it is, on request
	checks  throttle.Bucket
	sticks  []audit.Range // that the gateway has yet to learn the arrival of
}

func (k *asking) answered(serial audit.Serial) {
	k.ended = k.ended || k.first != 0 && k.first <= serial && serial <= k.serial
}

func (k *asking) noteCarried(stick audit.Range) {
	k.sticks = slices.DeleteFunc(k.sticks, func(r audit.Range) bool { return r.From < stick.Before && stick.From < r.Before })
	k.sticks = append(k.sticks[max(0, len(k.sticks)-maxListed+1):], stick)
}

func (u *uplink) arrivedSticks() []audit.Range {
	return slices.DeleteFunc(slices.Clone(u.sticks), func(r audit.Range) bool { return u.Holes.overlap(r.From, r.Before) })
}

func (s *site) patience(u *uplink) time.Duration {
	return min(firstPatience<<min(u.tries, 16), longestPatience) + s.Linger
}

// review ends the request that is out, if it has been answered or has failed. It reports whether another may go.
func (s *site) review(u *uplink, now time.Time) bool {
	if u.filled > u.noticed && u.first != 0 {
		u.noticed, u.due = u.filled, now.Add(firstPatience+s.Linger)
	}
	late := !now.Before(u.due) || u.heard && now.Sub(u.asked) >= heardPatience+s.Linger && u.filled == 0
	if u.first == 0 {
		return late
	}
	whole := u.records > 0 && u.filled >= u.records
	if !whole && !u.ended && !late {
		return false
	}
	if s.ByBroker {
		s.window.learn(u.records, whole, u.ended || u.filled > 0, now)
	}
	useful := u.filled > 0 || u.progress
	if u.ended {
		u.checked = now
		u.sticks = slices.DeleteFunc(u.sticks, func(r audit.Range) bool { return !u.Holes.overlap(r.From, r.Before) })
	}
	switch u.weight = 0; {
	case useful || u.ended && !s.hasQuestion(u, now):
		u.first, u.tries, u.due, u.failingSince = 0, 0, now, time.Time{}
		return true
	case u.ended:
		u.first, u.tries = 0, u.tries+1
		u.due = now.Add(s.patience(u))
		return false
	}
	if u.tries++; u.tries == checkTries {
		u.checked = now
	}
	return true
}

// hasQuestion reports whether there is something to ask an uplink, now or in a moment.
func (s *site) hasQuestion(u *uplink, now time.Time) bool { return !s.question(u, now).IsZero() }

// question returns since when there has been something to ask, or zero. That may be still to come.
func (s *site) question(u *uplink, now time.Time) time.Time {
	if u.Dormant {
		return time.Time{}
	}
	for _, h := range u.Holes {
		if h.Kind != carried {
			return h.Since
		}
	}
	switch last := len(s.Held) - 1; {
	case u.Name == "" || len(u.arrivedSticks()) > 0 && u.tries < checkTries:
		return u.Heard
	case last >= 0 && u.Next < s.Held[last].Offset && !s.reached(s.Held[last].Offset):
		first := s.Held[slices.IndexFunc(s.Held, func(w watermark) bool { return w.Offset > u.Next })]
		if first.Since.Sub(u.Heard) > heardPatience { // else one is likely on its way
			return first.Since
		}
		return first.Since.Add(manifestGrace)
	case s.ByBroker && u.checked.Before(s.connected) && u.checks.Wait(now) == 0:
		return s.connected // the broker may have dropped the newest records, and all that would show it
	case len(u.Holes) > 0: // a replay may have taken the place of the stick
		return latest(u.Holes[0].Since, u.asked).Add(carriedCheck)
	}
	return time.Time{}
}

func (s *site) reached(offset event.Offset) bool {
	return slices.ContainsFunc(s.Uplinks, func(u *uplink) bool { return !u.Dormant && u.Next >= offset })
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// request asks for the oldest holes, and for no more than so many records.
func (s *site) request(u *uplink, room uint64, now time.Time) []byte {
	if u.serial == 0 || u.serial > 1<<31 {
		u.first, u.serial = 0, 1+rand.N[audit.Serial](1<<30) // a gateway ignores one that it has had
	}
	u.serial++
	if u.first == 0 {
		u.first = u.serial
	}
	r := audit.Request{Audit: u.ID, Serial: u.serial, Have: u.arrivedSticks()}
	u.records = 0
	for _, h := range u.Holes {
		if h.Kind == missing && u.records < room && len(r.Resend) < audit.MaxRanges {
			left := room - u.records
			h.Count = int(min(uint64(h.Count), left))
			h.Before = min(h.Before, h.From+event.Offset(left/uint64(h.Count)))
			part := audit.Range{From: h.From, Before: h.Before, Stream: h.Stream}
			if u.records += h.Records(); h.Split {
				part.Index, part.Count = h.Index, h.Count
			}
			r.Resend = append(r.Resend, part)
		}
	}
	for _, h := range u.Holes {
		if len(r.Resend) == 0 && len(r.List) < maxListed && (h.Kind == unlisted || now.Sub(latest(h.Since, u.asked)) >= carriedCheck) {
			r.List = append(r.List, audit.Range{From: h.From, Before: h.Before})
		}
	}
	if u.tries == 0 && len(u.Holes) == 0 && u.checked.Before(s.connected) {
		u.checks.Burst, u.checks.Every = 4, 30*time.Minute // a broker that keeps hanging up must not cost each site a message
		u.checks.Spend(now)
	}
	if u.failingSince.IsZero() {
		u.failingSince = now
	}
	u.weight, u.asked, u.due = max(u.records, requestWeight), now, now.Add(s.patience(u))
	u.filled, u.noticed, u.progress, u.ended, u.heard = 0, 0, false, false, false
	return r.Encode()
}

// Answer returns the request for a gateway that has just posted records, or nil.
func (a *Auditor) Answer(gateway string, now time.Time) []byte {
	s := a.sites[gateway]
	if _, open := a.open[s]; !open || s.known().SharedID {
		return nil
	}
	for _, u := range s.Uplinks {
		if !s.review(u, now) {
			continue
		}
		if since := s.question(u, now); !since.IsZero() && !now.Before(since) {
			return s.request(u, audit.MaxResend, now)
		}
	}
	return nil
}

// Connected notes a new connection to a broker, which may have dropped records while there was none.
func (a *Auditor) Connected(now time.Time) {
	a.connected = now
	for _, s := range a.sites {
		a.open[s] = struct{}{}
	}
}

// Request is one to publish.
type Request struct {
	Gateway string
	Data    []byte
}

// Ask returns the requests that are due for gateways behind a broker.
func (a *Auditor) Ask(now time.Time) (requests []Request) {
	type turn struct {
		*site
		*uplink
	}
	var due []turn
	var out uint64
	for s := range a.open {
		open := false
		for _, u := range s.Uplinks {
			free := !s.ByBroker || s.review(u, now)
			since := s.question(u, now)
			if open = open || !since.IsZero(); !s.ByBroker {
				continue
			}
			if free && !since.IsZero() && now.Sub(since) >= reorderGrace && !s.known().SharedID {
				due = append(due, turn{s, u})
			} else if !free && u.first != 0 && (u.filled > 0 || now.Sub(u.asked) < firstPatience) {
				out, open = out+u.weight, true
			}
		}
		if !open {
			delete(a.open, s)
			for _, u := range s.Uplinks {
				u.first, u.tries, u.failingSince = 0, 0, time.Time{}
			}
		}
	}
	slices.SortFunc(due, func(a, b turn) int { return a.asked.Compare(b.asked) })
	for _, t := range due {
		if out+min(smallestRequest, a.window.records/2) > a.window.records {
			break
		}
		room := a.window.records - out
		if t.tries > 1 { // most likely its link is down, and the others should not wait for it
			room = min(room, smallestRequest/2)
		}
		requests = append(requests, Request{t.gateway, t.request(t.uplink, room, now)})
		out += t.weight
	}
	return requests
}
