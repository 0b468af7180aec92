package audit

import (
	"time"

	"github.com/tidemark-iot/tidemark/event"
)

// However many requests come, in a day they get the log's records a few times over, and a little more.
const (
	allowanceSpan = 24 * time.Hour
	copiesADay    = 3
	baseAllowance = 2048

	// These are in records.
	requestCost   = 16
	manifestCost  = 4
	surveyedAsOne = 64

	// A large record goes only a few times, or the allowance could all be spent on the largest.
	largeRecord = 1 << 10
	largeTimes  = 6
	maxLarge    = 4096 // that are counted; others cost by their size
)

// allowance bounds what a gateway sends on request.
type allowance struct {
	spent, limit float64 // records
	at           time.Time

	large      map[event.ID]int // times sent
	largeSince time.Time
}

func (a *allowance) left() bool { return a.spent < a.limit }

// admits reports whether a request may be answered, and charges for it. logged is the number of records in the log.
func (a *allowance) admits(logged func() uint64, now time.Time) bool {
	if a.left() || now.Sub(a.at) > time.Second { // a flood of requests must not keep the disk busy
		a.limit = float64(baseAllowance + copiesADay*logged())
		a.spent, a.at = max(0, a.spent-a.limit*float64(now.Sub(a.at))/float64(allowanceSpan)), now
	}
	if now.Sub(a.largeSince) > allowanceSpan {
		a.large, a.largeSince = map[event.ID]int{}, now
	}
	if !a.left() {
		return false
	}
	a.spent += requestCost
	return true
}

func (a *allowance) listed(manifests, surveyed int) {
	a.spent += float64(manifests*manifestCost + surveyed/surveyedAsOne)
}

// take reports whether a record may be sent again, and charges for it.
func (a *allowance) take(r *event.Record) bool {
	switch size, times := sizeOf([]event.Record{*r}), a.large[r.ID]; {
	case size <= largeRecord:
	case times >= largeTimes:
		return false
	case times > 0 || len(a.large) < maxLarge:
		a.large[r.ID]++
	default:
		a.spent += float64(size / largeRecord)
	}
	a.spent++
	return true
}

// sizeOf is about what the readings among some records take on the link, but for their names and times.
func sizeOf(records []event.Record) (bytes int) {
	for i := range records {
		r := &records[i].Reading
		if bytes += len(r.Payload); r.Verbatim {
			bytes += len(r.Message)
		}
	}
	return bytes
}
