package auditor

import (
	"time"

	"github.com/tidemark-iot/tidemark/internal/varint"
)

const (
	queueKey  = "c/queued"
	queueTime = time.Minute // is enough for a broker to hand over what it has kept

	recordsPerBatch = 64 // at least, in a large answer
)

// Way is how a record came. The zero value is HTTP.
type Way struct {
	Stick  bool
	Broker bool
	Queued bool // the broker had kept it while the collector was away
	Batch  bool // it was not the first in its message
}

// brokerQueue is when a broker last handed over a queue. It may have dropped
// the newest records of any site then, and all that would show it.
type brokerQueue struct {
	at    time.Time
	noted bool // on this connection
}

func (a *Auditor) loadQueue() {
	if saved, _ := a.Log.Load(queueKey); len(saved) > 0 { // the sites are asked in any case
		r := varint.Reader{Rest: saved[0].Value}
		a.queue.at = r.Time(varint.Epoch)
	}
}

// noteQueue stores the time with the records, since the log does not say how they came.
func (a *Auditor) noteQueue(way Way, now time.Time) {
	if way.Queued && (!a.queue.noted || now.Sub(a.queue.at) > queueTime) {
		var w varint.Writer
		w.Time(now, varint.Epoch)
		a.Log.Set(queueKey, w)
		a.queue = brokerQueue{now, true}
	}
}

// Connected notes a new connection to a broker. Each site behind one is asked how far it is.
func (a *Auditor) Connected(now time.Time) {
	a.connected, a.queue.noted = now, false
	for _, s := range a.sites {
		if s.ByBroker {
			s.doubted, a.open[s] = now, struct{}{}
		}
	}
}

func (s *site) cameBy(way Way, now time.Time) {
	if way.Stick {
		return
	}
	s.ByBroker, s.batches, s.contact = way.Broker, s.batches || way.Batch, now
	if !way.Queued {
		s.heardAt(now)
	} else if s.doubted.Before(s.connected) {
		s.doubted, s.open[s] = s.connected, struct{}{}
	}
}

func (s *site) heardAt(now time.Time) {
	if now.Sub(s.queue.at) > queueTime {
		s.Sure = now
	}
}

func (s *site) unsure() bool { return s.ByBroker && s.Sure.Before(s.queue.at) }

// perMessage is how many of the site's records take one place in a broker's queue.
func (s *site) perMessage() uint64 {
	if s.batches {
		return recordsPerBatch
	}
	return 1
}
