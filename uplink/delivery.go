package uplink

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/tidemark-iot/tidemark/uplink/internal/link"
)

const (
	// A size limit is guessed after "too large", and for a shorter time after a
	// hang-up, which is how an MQTT broker says it.
	tooLargeMemory = 10 * time.Minute
	hangUpMemory   = time.Minute
	smallestHangUp = 16 << 10

	// commandsTimeout keeps what is in flight to half a second of the link.
	commandsTimeout = 3 * time.Second
)

// delivery is the state of one Run. It belongs to one goroutine.
type delivery struct {
	*Uplink
	feed    Feed
	traits  link.Traits
	batcher batcher
	backoff backoff
	rate    rateLimit
	window  window
	guess   sizeGuess
	session *session // nil while not connected

	began    time.Time
	plan     *plan
	linger   linger
	fallback fallback

	failures   int           // since the far end last accepted a record
	failedSize int           // of the last message that failed
	timeout    time.Duration // of the next session: cfg.Timeout, but for a trial
	patience   time.Duration // see session.patience

	bisection bisection
	alone     bool // the next record goes by itself
	refusal   refusal
	trial     trial
	search    search
	knownGood knownGood
}

func newDelivery(u *Uplink, feed Feed, plan *plan) *delivery {
	traits := u.backend.Traits()
	maxSize := int(min(cmp.Or(u.cfg.MaxMessageSize, math.MaxInt32), math.MaxInt32))
	windowTimeout := u.cfg.Timeout
	if traits.Commands {
		windowTimeout = min(windowTimeout, commandsTimeout)
	}
	return &delivery{
		Uplink: u, feed: feed, traits: traits, timeout: u.cfg.Timeout, began: time.Now(), plan: plan,
		batcher: batcher{
			feed: feed, backend: u.backend, traits: traits, maxSize: maxSize, ratio: u.cfg.firstRatio(), urgentTopics: plan.Urgent,
			watermarks: watermarks{thin: plan.Budget > 0},
		},
		backoff:   backoff{schedule: u.retries},
		rate:      rateLimit{bytesPerSecond: float64(u.cfg.MaxBytesPerSecond), messagesPerSecond: u.cfg.MaxMessagesPerSecond},
		window:    window{bytes: startWindow, timeout: windowTimeout},
		refusal:   refusal{topics: map[string]string{}},
		knownGood: knownGood{noIDs: u.cfg.Format == Raw},
	}
}

func (d *delivery) run(ctx context.Context) {
	if d.outOfBudget() && !d.plan.StaysConnected { // or each restart would cost a handshake
		d.health.set(Status{Connected: true}) // as with an idle connection closed. The wait for NTP ends by it
		_ = d.awaitRecords(ctx)               // a failure to read comes again, and is reported then
	}
	for ctx.Err() == nil {
		began := time.Now()
		err := d.connect(ctx)
		unreachable := err != nil
		if unreachable {
			d.window.restart()
			d.trial.due = nil // it was the link
		} else {
			err = d.deliver(ctx)
		}
		d.disconnect()
		d.batcher.rewind()
		d.batcher.release()
		if ctx.Err() != nil {
			return
		}
		if d.health.up && time.Since(began) > d.retries.early {
			d.backoff.reset() // the connection was good, even if idle
		}
		failure := link.AsError(err)
		if !unreachable && !blamesMessage(failure) && d.failures > 1 {
			d.fallback.failed()
		}
		d.health.failed(failure.Text, unreachable)
		if d.rest(ctx, began, failure) != nil || d.payForFailure(ctx) != nil {
			return
		}
	}
}

func (d *delivery) connect(ctx context.Context) error {
	if d.session != nil {
		return nil
	}
	before := d.meter.Used()
	d.awaited.set(time.Now())
	conn, report, err := d.dial(ctx)
	if err != nil {
		d.awaited.set(time.Time{})
		return err
	}
	d.awaited.answered(time.Now())
	d.plan.connected(d.meter.Used() - before)
	d.session = &session{
		conn: conn, report: report, meter: d.meter, awaited: &d.awaited, timer: time.NewTimer(d.cfg.Timeout),
		timeout: d.timeout, pingEvery: d.traits.PingEvery, patience: d.patience, progress: time.Now(),
		quietPing: d.traits.QuietPing, opened: time.Now(), urgent: d.plan.urgentFound,
	}
	d.health.connected()
	return nil
}

func (d *delivery) disconnect() {
	if d.session != nil {
		d.session.close()
		d.session = nil
	}
}

// deliver sends until a failure calls for a pause, and returns that failure.
func (d *delivery) deliver(ctx context.Context) error {
	first := d.probeFirst
	if d.trial.due != nil {
		first = d.resumeTrial
	}
	if err := first(ctx); err != nil {
		return err
	}
	for {
		if err := d.connect(ctx); err != nil { // a record sent by itself may have lost the connection
			return err
		}
		failure := link.AsError(d.stream(ctx))
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if failure == errIdle {
			d.disconnect()
			if err := d.awaitRecords(ctx); err != nil {
				return err
			}
			continue
		}
		if failure == errPrimaryBack || d.hungUpAfterRejection(failure) {
			d.disconnect()
		} else if err := d.recoverFrom(ctx, failure); err != nil {
			return err
		}
		d.batcher.rewind()
	}
}

// recoverFrom learns from a failure. It returns nil if sending can go on at once.
func (d *delivery) recoverFrom(ctx context.Context, failure *link.Error) error {
	if failure.Kind == link.Unsendable {
		return d.checkRefusal(ctx, failure, 0)
	}
	if len(d.session.flights) == 0 {
		d.window.restart()
		return failure
	}
	oldest, inFlight := d.session.flights[0], d.session.records
	d.failures++
	d.failedSize = oldest.size
	d.slowDown(failure.Kind, oldest)
	d.abandon(failure)
	if d.mayBeFault(failure) {
		return d.recoverFromFault(ctx, failure, oldest, inFlight)
	}
	if !blamesMessage(failure) {
		return failure
	}
	if failure.Blame != nil {
		if settled, err := d.sift(ctx, oldest, failure); settled || err != nil {
			return err
		}
	}
	d.bisection = bisection{left: inFlight}
	d.alone = d.failures > 1 || d.traits.MaxRecords == 1
	switch {
	case inFlight == 1:
		if err := d.checkRefusal(ctx, failure, time.Since(oldest.sent)); err != nil || !d.beginsRun(failure) {
			return err
		}
		return d.clearRun(ctx)
	case failure.Kind == link.Dropped:
		return failure
	}
	return nil
}

func (d *delivery) hungUpAfterRejection(err error) bool {
	return d.traits.TopicRules && d.session.afterRejection && link.AsError(err).Kind == link.Dropped
}

// blamesMessage reports whether the message may well have caused the failure.
func blamesMessage(failure *link.Error) bool {
	return failure.Kind == link.Dropped || failure.Kind == link.Unsendable || rejects(failure)
}

// rejects reports whether the far end has said that it does not take the message.
func rejects(failure *link.Error) bool {
	return failure.Kind == link.Rejected || failure.Kind == link.TooLarge
}

// abandon clears what is in flight, and keeps the connection if it is still good.
func (d *delivery) abandon(failure *link.Error) {
	serial := d.traits.MaxInFlight == 1
	if rejects(failure) && (serial || !d.session.lost) || failure.Kind == link.Faulted && serial {
		d.session.forget()
	} else {
		d.disconnect()
	}
}

// slowDown makes the next messages smaller, as far as the failure calls for it.
func (d *delivery) slowDown(kind link.Kind, oldest flight) {
	switch kind {
	case link.Stalled:
		d.window.shrink()
		d.window.restart()
		if oldest.oneLargeRecord() {
			d.patience = min(2*d.patience+d.cfg.Timeout, 24*time.Hour)
		}
	case link.Dropped:
		d.window.restart()
		if oldest.records > 1 && oldest.size >= smallestHangUp {
			d.guess = sizeGuess{oldest.size / 2, time.Now().Add(hangUpMemory)}
		}
	case link.TooLarge:
		if oldest.records > 1 {
			d.guess = sizeGuess{oldest.size / 2, time.Now().Add(tooLargeMemory)}
		}
	case link.Unavailable:
		if d.failures > 1 { // keep the retries of a long outage small
			d.window.bytes = min(d.window.bytes, oldest.size)
			d.window.shrink()
		}
	}
}

// accepted notes that the oldest n records are done with, and that the far end took some.
func (d *delivery) accepted(n int, now time.Time) {
	d.refusal.accepted(now)
	d.alone, d.trial.unwitnessed = false, false
	d.advanced(n)
}

// advanced notes that the oldest n records are confirmed or set aside.
func (d *delivery) advanced(n int) {
	d.bisection.advanced(n)
	d.search, d.trial.suspect = search{}, suspect{}
	d.failures, d.fallback.first = 0, 0
	d.backoff.reset()
	d.health.working()
	if d.plan.Budget > 0 {
		d.plan.lastDelivery = d.meter.Used()
	}
}

func (d *delivery) send(m link.Message, records int) {
	now, messages := time.Now(), 1
	if d.traits.RatePerRecord {
		messages = records
	}
	d.rate.spend(now, len(m.Data), messages)
	d.session.send(m, records, now)
}
