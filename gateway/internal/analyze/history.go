package analyze

import (
	"cmp"
	"time"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

// origin is where in the recording an entry comes from.
type origin struct {
	line       int
	processing time.Time
	gateway    string // empty unless it is one of Tidemark's own records
}

// entries keeps entries with their origins. It stands in for the store's log, and for its inbox.
type entries struct {
	spool
	item  varint.Writer
	entry store.Entry
}

func (es *entries) put(e *store.Entry, from origin) uint64 {
	w := es.item[:0]
	w.Uint(uint64(from.line))
	w.Time(from.processing, varint.Epoch)
	w.Text(from.gateway)
	w.Text(e.Problem)
	w.Bool(e.Timing.Trusted)
	w.Bool(e.Message.Queued)
	w.Uint(uint64(len(e.Readings)))
	for i := range e.Readings {
		w.Bool(e.Readings[i].SharedID)
	}
	packed := store.Packed(w)
	packed.Add(e)
	es.item = varint.Writer(packed)
	return es.add(es.item)
}

// at returns nil if the entry cannot be read. It lasts until the next call.
func (es *entries) at(number uint64) (*store.Entry, origin) {
	r := varint.Reader{Rest: es.get(number)}
	from := origin{line: int(r.Uint()), processing: r.Time(varint.Epoch), gateway: r.Text()}
	problem, trusted, queued, shared := r.Text(), r.Bool(), r.Bool(), r.Bytes()
	e := &es.entry
	if r.Err != nil || store.Packed(r.Rest).Each(func(stored *store.Entry) { *e = *stored }) != nil {
		return nil, from
	}
	e.Offset, e.Problem, e.Timing.Trusted, e.Message.Queued = event.Offset(number), problem, trusted, queued
	for i := range e.Readings {
		e.Readings[i].SharedID = shared[i] != 0
	}
	return e, from
}

func (es *entries) EntryAt(offset event.Offset) *store.Entry {
	e, _ := es.at(uint64(offset))
	return e
}

// offer settles a message, or keeps it until its flush has ended.
func (a *analysis) offer(m *sensor.Message, parsed sensor.Parsed, date clock.Date) {
	if a.settler.Offer(m, parsed, date, store.Ticket(a.waiting.count+1), a) {
		a.waiting.put(&store.Entry{
			Type: event.TypeReading, At: date.Time, Clock: event.ClockQuality(date.Quality), ClockError: date.Error, Message: *m, Parsed: parsed,
		}, a.origin)
	}
}

// release settles the flushes that have ended, and makes the corrections that are due.
func (a *analysis) release() error {
	defer func(row origin) { a.origin = row }(a.origin)
	for ticket, ready := a.settler.Next(); ready; ticket, ready = a.settler.Next() {
		var e *store.Entry
		if e, a.origin = a.waiting.at(uint64(ticket)); e == nil {
			return explainScratch(cmp.Or(a.waiting.err, varint.ErrDamaged))
		}
		a.settler.Release(&e.Message, e.Parsed, clock.Date{Time: e.At, Quality: clock.Quality(e.Clock), Error: e.ClockError}, a)
		if err := a.check(); err != nil {
			return err
		}
	}
	return a.repeat(func() bool { return a.settler.Correct(a) })
}
