package collect

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync/atomic"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
)

const (
	maxDecoders   = 4 // more would only wait for the one pipeline
	maxParcelSize = 512 << 10
)

// Receiver decodes messages, and hands their records to the pipeline. It is the
// intake.Sink of a collector's subscriptions, and is safe for concurrent use.
type Receiver struct {
	pipeline   intake.Sink
	log        *slog.Logger
	decoders   chan *decoder // those that are free
	unreadable tally
}

// NewReceiver returns a receiver for a buffer with this quota.
func NewReceiver(pipeline intake.Sink, quota int64, log *slog.Logger) *Receiver {
	r := &Receiver{pipeline: pipeline, log: log, decoders: make(chan *decoder, min(runtime.GOMAXPROCS(0), maxDecoders))}
	for range cap(r.decoders) {
		r.decoders <- &decoder{parcelSize: int(min(quota/32, maxParcelSize)), maxRecord: int(min(quota/8, 1<<30))}
	}
	return r
}

// undecodable wraps an error that is about the message, which no retry will mend.
type undecodable struct{ error }

func (e undecodable) Unwrap() error { return e.error }

// take queues a message's records. The waiter hears once, when all are stored.
func (r *Receiver) take(ctx context.Context, data []byte, limit int, waiter intake.Waiter) error {
	var d *decoder
	select {
	case d = <-r.decoders:
	case <-ctx.Done():
		return ctx.Err()
	}
	// It is kept until the parcels are queued, which bounds the memory that they take.
	defer func() { r.decoders <- d }()
	parcels, err := d.decode(data, limit)
	if err != nil {
		return undecodable{err}
	}
	if len(parcels) == 0 {
		return r.pipeline.Put(ctx, intake.Item{Waiter: waiter})
	}
	for i, parcel := range parcels {
		item := intake.Item{Message: intake.Message{Topic: parcelTopic, Payload: parcel}, Waiter: waiter}
		if waiter != nil && i < len(parcels)-1 {
			item.Waiter = patient{}
		}
		if err := r.pipeline.Put(ctx, item); err != nil {
			return err
		}
	}
	return nil
}

// patient keeps a parcel from being dropped while the buffer is full. Items are
// stored in order, so the last parcel's waiter speaks for it.
type patient struct{}

func (patient) Stored(int) {}

// Put implements intake.Sink. A broker cannot be told that a message is bad, so
// one that cannot be decoded goes on as it is.
func (r *Receiver) Put(ctx context.Context, item intake.Item) error {
	if item.Skipped {
		return r.pipeline.Put(ctx, item)
	}
	err := r.take(ctx, item.Message.Payload, event.MaxBatchBytes, item.Waiter)
	if !errors.As(err, new(undecodable)) {
		return err
	}
	if n, news := r.unreadable.add(); news {
		r.log.Warn("a message from the broker holds no records, and is forwarded as a reading of this collector; "+
			`check topics, and that the gateways use format = "json" or "cbor"`, "topic", item.Message.Topic, "why", err, "so_far", n)
	}
	return r.pipeline.Put(ctx, item)
}

// Hurry implements intake.Sink.
func (r *Receiver) Hurry() { r.pipeline.Hurry() }

// Unreadable counts the messages from brokers that could not be decoded.
func (r *Receiver) Unreadable() uint64 { return r.unreadable.Load() }

// tally counts a kind of trouble that others can cause any amount of.
type tally struct{ atomic.Uint64 }

// add says, ever more rarely, that this time is worth a line in the log.
func (t *tally) add() (n uint64, news bool) {
	n = t.Add(1)
	return n, n&(n-1) == 0
}
