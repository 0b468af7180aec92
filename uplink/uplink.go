// Package uplink delivers records upstream, in log order and at least once.
//
// One delivery loop owns batching, rate limits, retries, timeouts and refusals.
// The back ends under internal only encode, send and report.
package uplink

import (
	"context"
	"time"

	"github.com/tidemark-iot/tidemark/uplink/internal/link"
)

// Status is an uplink's health.
type Status struct {
	Connected bool   // the far end is reached, and takes what it is sent
	LastError string // the cause and the fix in plain words; empty when healthy
	BytesSent uint64 // written to the link since New, TLS and repeats included
	Fallback  string // the host of the fallback URL in use; empty for none

	// Unanswered is how long the far end has owed an answer, once that is unusually
	// long, and else zero. Connected stays true until Timeout has passed.
	Unanswered time.Duration
}

// Uplink delivers the records of one Feed to one far end.
type Uplink struct {
	cfg       Config
	backend   link.Backend
	fallbacks []link.Backend
	dialer    *link.Dialer
	meter     *link.Meter
	health    *health
	awaited   awaited
	retries   schedule
}

// New checks cfg and returns an Uplink. It does no I/O.
func New(cfg Config) (*Uplink, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	cfg = cfg.withDefaults()
	dialer := newDialer(cfg)
	backend, err := newBackend(cfg, dialer)
	if err != nil {
		return nil, err
	}
	u := &Uplink{cfg: cfg, backend: backend, dialer: dialer, meter: dialer.Meter, health: newHealth(cfg), retries: defaultSchedule}
	for _, address := range cfg.FallbackURLs {
		if backend, err = newBackend(cfg.at(address), dialer); err != nil {
			return nil, err
		}
		u.fallbacks = append(u.fallbacks, backend)
	}
	return u, nil
}

// Run delivers until ctx ends, and then returns within a second. It connects
// even with nothing to send. Only one Run may be active at a time.
func (u *Uplink) Run(ctx context.Context, feed Feed) {
	defer u.health.stopped()
	u.share(feed)
	plan, stop := u.startPlan(ctx, feed)
	defer stop()
	newDelivery(u, feed, plan).run(ctx)
}

// Status is safe to call at any time.
func (u *Uplink) Status() Status {
	status := u.health.status()
	status.BytesSent, status.Unanswered = u.meter.Sent(), u.awaited.overdue(time.Now(), u.cfg.Timeout)
	return status
}

// prober is a back end with a better or a gentler test than Dial.
type prober interface {
	Probe(ctx context.Context) error
}

// Probe tries the far end at URL once and sends no record. It adds "-check" to the
// client id, so that it does not take over a running gateway's MQTT session.
func Probe(ctx context.Context, cfg Config) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	cfg = cfg.withDefaults()
	cfg.ClientID += probeSuffix
	backend, err := newBackend(cfg, newDialer(cfg))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, cfg.Timeout)
	defer cancel()
	return probe(ctx, backend)
}

func probe(ctx context.Context, backend link.Backend) error {
	if p, ok := backend.(prober); ok {
		return p.Probe(ctx)
	}
	conn, err := backend.Dial(ctx, link.NewReport())
	if err == nil {
		conn.Close()
	}
	return err
}
