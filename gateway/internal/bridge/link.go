package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
	"github.com/tidemark-iot/tidemark/internal/mqtt"
	"github.com/tidemark-iot/tidemark/internal/mqtt/packet"
	"github.com/tidemark-iot/tidemark/internal/throttle"
	"github.com/tidemark-iot/tidemark/internal/topic"
)

const (
	lastCommandAcks = 300 * time.Millisecond
	// Some clouds hang up on a subscription at QoS 2, or on one that they deny, as a bad link may too. After so
	// many connections without an answer it is made at QoS 1 for a while, and then only once readings have had a turn.
	unansweredForQoS1  = 3
	unansweredForDelay = 5
	qos1Time           = 6 * time.Hour
	firstDelay         = 5 * time.Second
	longestDelay       = 10 * time.Minute

	// A stale command must not pass for a live one, also where the broker sends one at a time.
	liveOnlyRounds = 256
)

// LinkConfig is what the gateway does on an MQTT uplink's connection, beside sending records.
type LinkConfig struct {
	Downlinks      []Downlink
	MaxCommandSize int
	Sites          func() []Site // where commands go

	Requests Requests

	StatusTopic string            // empty for none
	OnStatus    func(online bool) // for local_status_topic
	NoRetain    bool
	Timeout     time.Duration // the uplink's

	// These are for a raw uplink, and else unset.
	Feed           *Feed
	ResendRetained bool
	Fallbacks      bool // so what it has delivered may be at another broker
	UpstreamTopic  func(local string) string

	Sink   intake.Sink
	Memory *Memory
	Guard  *Guard
	Logger *slog.Logger
}

// LinkStatus says how commands, the status topic and requests are doing.
type LinkStatus struct {
	Subscribed bool
	LastError  string // with the downlinks; empty when healthy
	Commands   uint64 // passed on
	Dropped    uint64 // acknowledged, and not passed on
	LastDrop   string // the topic and the cause

	StatusTopicError string

	TakesRequests bool   // the broker has granted the subscription on this connection
	RequestsError string // why a collector's requests cannot come; empty when they can
}

// Link implements mqtt.Bridge, for one uplink.
type Link struct {
	subscription
	cfg      LinkConfig
	clientID string

	// These belong to the connection of the moment.
	unanswered int
	qos1Until  time.Time
	delivered  buffer.Offset // the broker is known to have the log before it
	wipes      int           // of the site's broker, as of the last opening
	loops      commandLoops
	failing    failingCommand
	hangUps    map[string]*hangUps // on the subscription to requests, by the broker's address

	dropped throttle.Counter
	mu      sync.Mutex
	status  LinkStatus
}

// NewLink does no I/O.
func NewLink(cfg LinkConfig, clientID string) *Link {
	l := &Link{cfg: cfg, clientID: clientID, hangUps: map[string]*hangUps{}}
	l.subscription = subscription{memory: cfg.Memory, hurry: cfg.Sink.Hurry, take: l.takeCommand, ready: l.sitesReady}
	var filters []string
	for _, d := range cfg.Downlinks {
		filters, l.persistent = append(filters, d.Topics...), l.persistent || d.Queue
		if !d.queues() {
			l.queueRounds = liveOnlyRounds
		}
	}
	l.filters, l.covered = topic.Widest(filters)
	return l
}

// Status may be called at any time.
func (l *Link) Status() LinkStatus {
	l.mu.Lock()
	defer l.mu.Unlock()
	status := l.status
	status.Dropped = l.dropped.Count()
	return status
}

func (l *Link) update(change func(*LinkStatus)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.status)
}

// Options implements mqtt.Bridge.
func (l *Link) Options(o mqtt.Options) mqtt.Options {
	o.CleanSession, o.BridgeBit = !l.persistent, len(l.filters) > 0 || l.cfg.ResendRetained
	if len(l.filters) > 0 {
		o.MaxPayload, o.Commands = l.cfg.MaxCommandSize, true
	}
	if l.cfg.Requests.Take != nil {
		o.MaxPayload = max(o.MaxPayload, topic.MaxResendRequest)
	}
	if l.cfg.StatusTopic != "" {
		o.Will = &packet.Will{Topic: l.cfg.StatusTopic, Payload: []byte("0"), QoS: 1, Retain: !l.cfg.NoRetain}
		// The centre learns of a silent site after one and a half of these.
		o.KeepAlive = min(o.KeepAlive, max(2*l.cfg.Timeout, 2*time.Second))
	}
	return o
}

// Start implements mqtt.Bridge.
func (l *Link) Start(dialing context.Context, client *mqtt.Client, uplink mqtt.Handler) (stop func(), err error) {
	ctx, lose := context.WithCancelCause(context.Background())
	handler := uplink
	handler.Lost = func(err error) {
		uplink.Lost(err)
		lose(err)
	}
	var running sync.WaitGroup
	opened := make(chan struct{})
	s := l.newSession(ctx, client, l.clientID, l.subscriptions())
	stop = func() {
		alive := ctx.Err() == nil
		lose(nil)
		running.Wait()
		if s.pacer.Stop(); alive {
			s.finish(lastCommandAcks)
		}
		l.update(func(st *LinkStatus) { st.Subscribed, st.TakesRequests = false, false })
		l.cfg.OnStatus(false)
	}
	if l.cfg.Feed != nil && !l.cfg.Fallbacks && (!l.copiesCutShort || l.delivered == 0) { // those are as old as the last connection
		l.delivered = l.cfg.Feed.Cursor()
	}
	l.listen(s, &handler)
	client.Start(handler)
	running.Go(func() { handler.Lost(l.serve(ctx, s, opened)) })

	select {
	case <-opened:
	case <-time.After(min(openingLimit, l.cfg.Timeout/2)):
	case <-dialing.Done():
	case <-ctx.Done():
	}
	if err = cmp.Or(context.Cause(ctx), l.sayOnline(dialing, s)); err != nil {
		stop()
		return nil, err
	}
	if l.cfg.Requests.Take != nil {
		keep := l.subscribeToRequests(client, opened)
		running.Go(func() { keep(ctx) })
	}
	l.cfg.OnStatus(true)
	return stop, nil
}

func (l *Link) listen(s *session, handler *mqtt.Handler) {
	receives := len(l.filters) > 0
	if receives {
		handler.Message = func(m mqtt.Message) { s.receive(s.ctx, m) }
		handler.Released = func(id packet.ID) { l.release(s, id) }
	}
	if l.cfg.Requests.Take != nil {
		handler.Message = l.listenForRequests(s.client, handler.Message)
	}
	if receives || l.cfg.Feed != nil {
		handler.Publishing = func(name, payload []byte) (answered func()) {
			if l.cfg.Feed != nil {
				l.cfg.Feed.sending(name, payload)
			}
			if receives && s.mayEcho() {
				return s.publishing(string(name), payload)
			}
			return nil
		}
	}
}

// subscriptions gives each filter the highest QoS of those that it covers.
func (l *Link) subscriptions() (list []packet.Subscription) {
	for _, filter := range l.filters {
		var qos packet.QoS
		for _, d := range l.cfg.Downlinks {
			if slices.ContainsFunc(d.Topics, func(other string) bool { return topic.Covers(filter, other) }) {
				qos = max(qos, d.QoS)
			}
		}
		if l.unanswered >= unansweredForQoS1 || time.Now().Before(l.qos1Until) {
			qos = min(qos, 1)
		}
		list = append(list, packet.Subscription{Filter: filter, QoS: qos})
	}
	return list
}

// serve lasts until the connection must end.
func (l *Link) serve(ctx context.Context, s *session, opened chan<- struct{}) error {
	if len(l.filters) > 0 {
		if err := l.open(ctx, s); err != nil {
			return err
		}
	}
	if l.cfg.ResendRetained { // only now is it known what the centre has changed
		l.cfg.Feed.resend()
	}
	close(opened)
	return s.stay(ctx)
}

func (l *Link) open(ctx context.Context, s *session) error {
	wipes := l.memory.countWipes(0)
	if err := s.drainQueue(ctx); err != nil {
		return err
	}
	if l.unanswered >= unansweredForDelay && sleep(ctx, min(firstDelay<<min(l.unanswered-unansweredForDelay, 10), longestDelay)) != nil {
		return context.Cause(ctx)
	}
	refusal, err := s.subscribe(ctx)
	if err != nil {
		l.unanswered++
		l.update(func(st *LinkStatus) { st.LastError = errUnanswered.Error() })
		return err
	}
	if l.unanswered >= unansweredForQoS1 {
		l.qos1Until = time.Now().Add(qos1Time)
	}
	l.unanswered = 0
	if err := s.drainCopies(ctx); err != nil {
		return err
	}
	l.update(func(st *LinkStatus) {
		l.wipes, st.Subscribed = wipes, true
		l.noteError(&st.LastError, refusal, "some commands cannot come")
	})
	return nil
}

// noteError logs an error that is new, and keeps its text.
func (l *Link) noteError(last *string, err error, message string) {
	if err == nil {
		*last = ""
	} else if *last != err.Error() {
		*last = err.Error()
		l.cfg.Logger.Warn(message, "error", err)
	}
}

// sayOnline waits for the answer, so that no record is blamed if the broker hangs up.
func (l *Link) sayOnline(dialing context.Context, s *session) error {
	if l.cfg.StatusTopic == "" || s.ctx.Err() != nil {
		return nil
	}
	answer := make(chan packet.Reason, 1)
	s.client.Send(mqtt.Message{Topic: l.cfg.StatusTopic, Payload: []byte("1"), QoS: 1, Retain: !l.cfg.NoRetain}, func(r packet.Reason) { answer <- r })
	select {
	case reason := <-answer:
		var refusal error
		if reason.Failed() {
			refusal = errors.New(mqtt.Explain(reason))
		}
		l.update(func(st *LinkStatus) { l.noteError(&st.StatusTopicError, refusal, "the broker refuses status_topic") })
		return nil
	case <-s.ctx.Done():
		return fmt.Errorf("the connection ended at the message on status_topic; if this repeats, allow %s there, or set retain = false", l.cfg.StatusTopic)
	case <-dialing.Done():
		return dialing.Err()
	}
}
