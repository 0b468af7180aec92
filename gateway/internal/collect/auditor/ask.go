package auditor

import (
	"slices"
	"time"
)

// A broker keeps the order only within a topic, so what seems to be missing may be about to come.
const reorderGrace = time.Second

// Request is one to publish.
type Request struct {
	Gateway string
	Data    []byte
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
			return s.request(u, largestWindow, now)
		}
	}
	return nil
}

// turn is an uplink that may be asked now.
type turn struct {
	*site
	*uplink
}

// Ask returns the requests that are due for gateways behind a broker.
func (a *Auditor) Ask(now time.Time) (requests []Request) {
	due, out := a.turns(now)
	slices.SortFunc(due, func(a, b turn) int { return a.asked.Compare(b.asked) })
	for _, t := range due {
		if out+smallestRequest > a.window.records {
			break
		}
		room := a.window.records - out
		if len(due) > 1 { // one that is slow to answer must not stop the rest
			room = min(room, max(a.window.records/4, smallestRequest))
		}
		if t.tries > 1 { // most likely its link is down, and the others should not wait for it
			room = smallestRequest / 2
		}
		requests = append(requests, Request{t.gateway, t.request(t.uplink, min(room*t.perMessage(), largestWindow), now)})
		out += t.weight
	}
	return requests
}

// Idle reports whether there is nothing to ask.
func (a *Auditor) Idle() bool { return len(a.open) == 0 }

// turns also returns how much of the window is taken, and closes the sites that there is nothing to ask.
func (a *Auditor) turns(now time.Time) (due []turn, out uint64) {
	for s := range a.open {
		open := false
		for _, u := range s.Uplinks {
			free := s.ByBroker && s.review(u, now)
			since := s.question(u, now)
			switch open = open || !since.IsZero(); {
			case free && !since.IsZero() && now.Sub(since) >= reorderGrace && !s.known().SharedID:
				due = append(due, turn{s, u})
			case !free && s.ByBroker && u.first != 0 && (u.filled > 0 || now.Sub(u.asked) < firstPatience):
				out, open = out+u.weight, true
			}
		}
		if !open {
			delete(a.open, s)
			for _, u := range s.Uplinks {
				u.rest(now)
			}
		}
	}
	return due, out
}
