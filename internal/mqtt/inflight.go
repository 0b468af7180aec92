package mqtt

import (
	"math"
	"sync"

	"github.com/tidemark-iot/tidemark/internal/mqtt/packet"
)

// request is a packet whose answer goes to a function of its own: a SUBSCRIBE, an UNSUBSCRIBE, or the PUBLISH of Send.
type request struct {
	answer   packet.Type
	codes    int // how many the answer must hold at least
	answered func(codes []byte)
}

// inFlight numbers publishes and requests in one series, and puts their answers in
// order, which clustered brokers do not always do.
type inFlight struct {
	mu       sync.Mutex
	sent     uint64
	done     uint64 // answered without a hole
	requests map[packet.ID]*request
	early    map[packet.ID]int // answered beyond a hole: 1 for a publish, 0 for a request

	optional   *request // it counts as answered from the start, and so leaves no hole
	optionalID packet.ID
}

// packetID names packet number n, counting from zero. Far fewer than 65,535 are
// ever in flight, so an id is free again long before its next turn.
func packetID(n uint64) packet.ID { return packet.ID(n%math.MaxUint16) + 1 }

// next gives the identifier for a request, or for a publish if r is nil.
func (f *inFlight) next(r *request) packet.ID {
	f.mu.Lock()
	defer f.mu.Unlock()
	id := packetID(f.sent)
	f.sent++
	if r != nil {
		if f.requests == nil {
			f.requests = map[packet.ID]*request{}
		}
		f.requests[id] = r
	}
	return id
}

// nextOptional gives the identifier for a request that may never be answered.
func (f *inFlight) nextOptional(r *request) packet.ID {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.optional, f.optionalID = r, packetID(f.sent)
	if f.sent == f.done {
		f.done++
	} else {
		f.noteEarly(f.optionalID, 0)
	}
	f.sent++
	return f.optionalID
}

func (f *inFlight) noteEarly(id packet.ID, publishes int) {
	if f.early == nil {
		f.early = map[packet.ID]int{}
	}
	f.early[id] = publishes
}

func (f *inFlight) awaits(id packet.ID, answer packet.Type) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.requests[id] != nil && f.requests[id].answer == answer
}

// publishesAhead counts the publishes that are older than one and not yet reported. It fails if id names none in flight.
func (f *inFlight) publishesAhead(id packet.ID) (count int, ok bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for n := f.done; n < f.sent; n++ {
		publishes, early := f.early[packetID(n)]
		waits := !early && f.requests[packetID(n)] == nil
		if packetID(n) == id {
			return count, waits
		}
		if count += publishes; waits {
			count++
		}
	}
	return 0, false
}

// answer takes the last answer to a packet, and ignores one that nothing waits for. It returns
// how many more publishes are now acknowledged without a hole, and the request, if it was one.
func (f *inFlight) answer(kind packet.Type, id packet.ID) (accepted int, r *request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if r = f.optional; r != nil && id == f.optionalID && kind == r.answer && f.requests[id] == nil {
		f.optional = nil
		return 0, r
	}
	ahead := (uint64(id) + math.MaxUint16 - uint64(packetID(f.done))) % math.MaxUint16
	if _, again := f.early[id]; again || id == 0 || ahead >= f.sent-f.done {
		return 0, nil
	}
	switch r = f.requests[id]; {
	case r == nil && kind == packet.TypePuback:
		accepted = 1
	case r != nil && (kind == r.answer || kind == packet.TypePubrec && r.answer == packet.TypePubcomp):
		delete(f.requests, id)
	default:
		return 0, nil
	}
	if ahead > 0 {
		f.noteEarly(id, accepted)
		return 0, r
	}
	for f.done++; ; f.done++ {
		publishes, ok := f.early[packetID(f.done)]
		if !ok {
			return accepted, r
		}
		accepted += publishes
		delete(f.early, packetID(f.done))
	}
}
