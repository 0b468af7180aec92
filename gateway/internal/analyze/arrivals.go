package analyze

import (
	"hash/fnv"
	"time"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

// A gateway's own records may have corrections from NTP that came late. They
// stand in for NTP here, so that those readings are dated again.

const arrivalPrefix = "a/t" // + stamp: the corrected ingestion time and its clock

// stampOf names the message that a record came from.
func stampOf(gateway string, id event.ID) clock.Stamp {
	name := fnv.New64a()
	name.Write([]byte(gateway + "\x00" + id.Stream))
	return clock.Stamp{Boot: clock.Boot(name.Sum64()), Elapsed: time.Duration(id.Offset) * time.Microsecond}
}

func arrivalKey(stamp clock.Stamp) string {
	return arrivalPrefix + store.SortableNumber(int64(stamp.Boot)) + store.SortableNumber(int64(stamp.Elapsed))
}

func noteArrivals(table *store.Table, correction *event.Record) {
	for _, r := range correction.Correction.Readings {
		if r.Clock == event.Estimated || r.Clock == event.Recovered || r.Clock == event.Synced {
			var w varint.Writer
			w.Time(r.IngestTime, varint.Epoch)
			w.Text(string(r.Clock))
			table.Set(arrivalKey(stampOf(correction.Gateway, r.ID)), w)
		}
	}
}

// history implements settle.History.
type history struct {
	*entries
	arrivals *store.Table
}

// Date has no quality for an arrival that was not corrected.
func (h history) Date(stamp clock.Stamp) clock.Date {
	r := varint.Reader{Rest: h.arrivals.Get(arrivalKey(stamp))}
	return clock.Date{Time: r.Time(varint.Epoch), Quality: clock.Quality(r.Text())}
}
