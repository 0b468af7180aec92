package entry

import (
	"time"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

// Arrival is a message that has not been settled: an entry of the inbox.
type Arrival struct {
	intake.Message
	Stamp clock.Stamp // stored in whole microseconds
	// Resumed marks the first message after a time in which the gateway could not take any.
	Resumed bool
}

// What an arrival's first field says, beside retain and subscribed.
const (
	queued uint64 = 1 << (iota + 2)
	resumed
)

// Append appends the stored form.
func (a *Arrival) Append(dst []byte) []byte {
	w := varint.Writer(dst)
	w.Uint(varint.Bit(a.Retain, retain) | varint.Bit(a.Subscribed, subscribed) | varint.Bit(a.Queued, queued) | varint.Bit(a.Resumed, resumed))
	w.Fixed(uint64(a.Stamp.Boot))
	w.Fixed(uint64(a.Stamp.Elapsed.Microseconds()))
	w.Text(a.ClientID)
	w.Text(a.Topic)
	w.Bytes(a.Payload)
	return w
}

// DecodeArrival does not copy the payload.
func DecodeArrival(data []byte) (Arrival, error) {
	r := varint.Reader{Rest: data}
	bits := r.Uint()
	a := Arrival{
		Resumed: bits&resumed != 0,
		Stamp:   clock.Stamp{Boot: clock.Boot(r.Fixed()), Elapsed: time.Duration(r.Fixed()) * time.Microsecond},
		Message: intake.Message{
			ClientID: r.Text(), Topic: r.Text(), Payload: r.Bytes(),
			Retain: bits&retain != 0, Subscribed: bits&subscribed != 0, Queued: bits&queued != 0,
		},
	}
	return a, r.Err
}
