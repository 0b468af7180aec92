package collect

import (
	"context"
	"errors"
	"log/slog"
	"runtime"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/internal/throttle"
)

const (
	maxDecoders  = 4 // more would only wait for the one writer
	maxChunkSize = 512 << 10
)

// Receiver decodes messages, and hands their records to the writer. It is the
// intake.Sink of a collector's subscriptions, and is safe for concurrent use.
type Receiver struct {
	writer     intake.Sink
	log        *slog.Logger
	decoders   chan *decoder // those that are free
	unreadable throttle.Counter
}

// NewReceiver returns a receiver for a buffer with this quota.
func NewReceiver(writer intake.Sink, quota int64, log *slog.Logger) *Receiver {
	r := &Receiver{writer: writer, log: log, decoders: make(chan *decoder, min(runtime.GOMAXPROCS(0), maxDecoders))}
	for range cap(r.decoders) {
		r.decoders <- &decoder{chunkSize: int(min(quota/32, maxChunkSize)), maxRecord: int(min(quota/8, 1<<30))}
	}
	return r
}

// undecodable wraps an error that is about the message, which no retry will mend.
type undecodable struct{ error }

func (e undecodable) Unwrap() error { return e.error }

// origin is what is known of a message before it is decoded.
type origin struct {
	limit      int  // of its expansion
	subscribed bool // it came from a broker
	queued     bool // which had kept it
	// admits is set for a site's token. The records must then be of one gateway, which passes it.
	admits func(gateway string) bool
}

// take queues a message's records, and returns the gateway if they are all of one.
// The waiter hears once, when all are stored.
func (r *Receiver) take(ctx context.Context, data []byte, from origin, waiter intake.Waiter) (gateway string, _ error) {
	var d *decoder
	select {
	case d = <-r.decoders:
	case <-ctx.Done():
		return "", ctx.Err()
	}
	// It is kept until the chunks are queued, which bounds the memory that they take.
	defer func() { r.decoders <- d }()
	records, err := d.decode(data, from)
	if err != nil {
		return "", undecodable{err}
	}
	if len(records.chunks) == 0 {
		return "", r.writer.Put(ctx, intake.Item{Waiter: waiter})
	}
	for i, chunk := range records.chunks {
		item := intake.Item{Message: sensor.Message{Subscribed: from.subscribed, Queued: from.queued}, Records: chunk, Waiter: waiter}
		if waiter != nil && i < len(records.chunks)-1 {
			item.Waiter = intake.Nobody{}
		}
		if err := r.writer.Put(ctx, item); err != nil {
			return "", err
		}
	}
	return records.sender(), nil
}

// Put implements intake.Sink. A broker cannot be told that a message is bad, so
// one that cannot be decoded goes on as it is.
func (r *Receiver) Put(ctx context.Context, item intake.Item) error {
	if item.Skipped {
		return r.writer.Put(ctx, item)
	}
	_, err := r.take(ctx, item.Message.Payload, origin{limit: event.MaxBatchBytes, subscribed: item.Message.Subscribed, queued: item.Message.Queued}, item.Waiter)
	if !errors.As(err, new(undecodable)) {
		return err
	}
	if n, worthLogging := r.unreadable.Add(); worthLogging {
		r.log.Warn("a message from the broker holds no records, and is forwarded as a reading of this collector; "+
			`check topics, and that the gateways use format = "json" or "cbor"`, "topic", item.Message.Topic, "why", err, "so_far", n)
	}
	return r.writer.Put(ctx, item)
}

// Hurry implements intake.Sink.
func (r *Receiver) Hurry() { r.writer.Hurry() }

// Unreadable counts the messages from brokers that could not be decoded.
func (r *Receiver) Unreadable() uint64 { return r.unreadable.Count() }
