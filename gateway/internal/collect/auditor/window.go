package auditor

import (
	"time"

	"github.com/tidemark-iot/tidemark/gateway/internal/audit"
)

const (
	smallestWindow  = 32
	largestWindow   = audit.MaxResend
	smallestRequest = 16
	requestWeight   = 2 // of one that asks for no records
	dropMemory      = 10 * time.Minute
)

// window is how many records may be asked for at once through brokers. One that has dropped records
// for want of room in the collector's queue would drop them again if they all came together.
type window struct {
	records uint64
	dropped time.Time // when an answer last came in part
}

func newWindow() window { return window{records: 2 * smallestWindow} }

// learn takes the outcome of a request. One that brought nothing at all says more of the site's link than of the broker.
func (w *window) learn(asked uint64, whole, inPart bool, now time.Time) {
	switch {
	case asked < smallestRequest:
	case whole && now.Sub(w.dropped) > dropMemory:
		w.records = min(w.records+asked, max(w.records, 4*asked), largestWindow)
	case whole:
		w.records = min(w.records+1+asked/128, largestWindow)
	case inPart:
		w.records, w.dropped = max(w.records/2, smallestWindow), now
	}
}
