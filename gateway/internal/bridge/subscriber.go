// Package bridge takes messages from other brokers: readings from one that the site already
// has, and commands from upstream. It acknowledges a message only when that is stored.
package bridge

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"math/rand/v2"
	"net/url"
	"sync"
	"time"

	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/internal/mqtt"
	"github.com/tidemark-iot/tidemark/internal/plaintext"
	"github.com/tidemark-iot/tidemark/internal/throttle"
	"github.com/tidemark-iot/tidemark/internal/topic"
)

const (
	firstRetry = 500 * time.Millisecond
	maxRetry   = 15 * time.Second
	// steadyAfter is how long a connection must last to count as a recovery.
	steadyAfter = 10 * time.Second

	maxCausesLogged       = 3 // in one outage
	defaultMaxMessageSize = 1 << 20
)

// Config is one [[subscribe]] table, and where its messages go.
type Config struct {
	URL                          *url.URL // mqtt, mqtts, ws or wss
	Topics                       []string
	ClientID, Username, Password string
	TLS                          func() *tls.Config // called for each connection; nil for the defaults
	MaxMessageSize               int                // of a payload; 0 for 1 MiB
	MQTT5                        bool
	Sink                         intake.Sink
	Memory                       *Memory                 // nil to remember nothing across a restart
	Ignore                       func(topic string) bool // true for a topic not to store; may be nil
	OnConnect                    func()                  // called once a connection is subscribed; it must not block, and may be nil
	Logger                       *slog.Logger            // may be nil
}

// Status says how the subscription is doing.
type Status struct {
	Connected bool   // and subscribed
	LastError string // the cause and its fix; empty when healthy
	Oversized uint64 // messages skipped for being over MaxMessageSize

	RequestsError string // why a collector's requests do not get out; empty when they do
}

// Subscriber is safe for concurrent use.
type Subscriber struct {
	subscription
	cfg    Config
	log    *slog.Logger
	broker *mqtt.Broker

	oversized  throttle.Counter
	commanding sync.RWMutex

	mu           sync.Mutex
	status       Status
	outage       throttle.Episode
	online       *session // nil while there is no connection to publish on
	offlineSince time.Time
	firstRequest time.Time // on this connection; zero with none
	hangUps      hangUps   // soon after that
}

// New does no I/O.
func New(cfg Config) *Subscriber {
	if cfg.MaxMessageSize <= 0 {
		cfg.MaxMessageSize = defaultMaxMessageSize
	}
	if cfg.Ignore == nil {
		cfg.Ignore = func(string) bool { return false }
	}
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	s := &Subscriber{
		cfg: cfg, log: cfg.Logger.With("broker", cfg.URL.Host), broker: brokerOf(cfg),
		outage: throttle.Episode{MaxCauses: maxCausesLogged}, offlineSince: time.Now(),
	}
	s.subscription = subscription{
		persistent: true, watched: true, memory: cmp.Or(cfg.Memory, NewMemory(nil, nil)),
		hurry: func() { cfg.Sink.Hurry() }, take: s.takeReading, ready: func() bool { return true },
	}
	s.filters, s.covered = topic.Widest(cfg.Topics)
	return s
}

// Run connects, and reconnects, until ctx ends. It then sends the
// acknowledgements that come within a second, so the sink must outlive it.
func (s *Subscriber) Run(ctx context.Context) {
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.offlineSince = time.Time{} // no command need wait for it
	}()
	for delay := firstRetry; ; delay = min(2*delay, maxRetry) {
		steady, err := s.runSession(ctx)
		if ctx.Err() != nil {
			return
		}
		if s.noteLoss(); steady {
			delay = firstRetry
		}
		s.report(explain(s.cfg, err))
		if sleep(ctx, delay/2+rand.N(delay/2)) != nil {
			return
		}
	}
}

func (s *Subscriber) runSession(run context.Context) (steady bool, err error) {
	client, err := s.connect(run, false)
	if err != nil {
		return false, err
	}
	defer client.Close()
	ctx, lose := context.WithCancelCause(run)
	session := s.newSession(ctx, client, s.cfg.ClientID, s.subscriptions())
	if _, known := s.memory.session(session.key); known && !client.Resumed() {
		s.memory.countWipes(1)
	}
	lost := func(err error) {
		lose(err)
		session.hangUp()
	}
	client.Start(mqtt.Handler{Lost: lost, Message: func(m mqtt.Message) { session.receive(ctx, m) }})
	err = s.serve(ctx, session)
	lose(nil)
	s.goOffline()
	s.commanding.Lock() // one that is under way gets its answer
	defer s.commanding.Unlock()
	if run.Err() != nil {
		session.finish(lastAcks)
	}
	session.pacer.Stop()
	return time.Since(session.began) >= steadyAfter, err
}

// serve subscribes, and lasts until the connection must end.
func (s *Subscriber) serve(ctx context.Context, session *session) error {
	defer time.AfterFunc(steadyAfter, s.steady).Stop()
	// A resumed session is subscribed already, and a long opening must hold up nothing.
	late := time.AfterFunc(openingLimit, func() {
		if session.client.Resumed() {
			s.goOnline(session, nil)
		}
	})
	defer late.Stop()
	if err := session.drainQueue(ctx); err != nil {
		return err
	}
	refusal, err := session.subscribe(ctx)
	if err != nil {
		return err
	}
	late.Stop()
	defer time.AfterFunc(openingLimit, func() { s.goOnline(session, refusal) }).Stop()
	if err := session.drainCopies(ctx); err != nil {
		return err
	}
	s.goOnline(session, refusal)
	return session.stay(ctx)
}

// takeReading hands a message to the sink.
func (s *Subscriber) takeReading(ctx context.Context, session *session, m inbound) (deferred bool, err error) {
	item := intake.Item{Message: sensor.Message{Topic: m.Topic, Payload: m.Payload, Retain: m.Retain, Subscribed: true, Copy: m.copy, Queued: m.queued}}
	switch {
	case topic.IsResend(m.Topic): // a collector's, and for a gateway's uplink
		return false, nil
	case m.TooLarge:
		s.skipped(shownTopic(m.Topic))
		item = intake.Item{Skipped: true}
	case m.Topic == "" || s.cfg.Ignore(m.Topic) || m.copy && s.memory.PassedOn(m.Topic, m.Payload):
		return false, nil
	}
	if m.QoS > 0 {
		item.Waiter = session
	}
	return m.QoS > 0, s.cfg.Sink.Put(ctx, item)
}

// Status may be called at any time.
func (s *Subscriber) Status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := s.status
	if status.Oversized = s.oversized.Count(); s.requestsPass() {
		status.RequestsError = ""
	}
	return status
}

// goOnline notes a working connection, with the filters that were refused, if any.
func (s *Subscriber) goOnline(session *session, refusal error) {
	if refusal != nil {
		s.report(refusal)
	}
	s.mu.Lock()
	alive, known := session.ctx.Err() == nil, s.online == session
	if alive {
		if s.online, s.status.Connected = session, true; refusal == nil {
			s.status.LastError = ""
		}
	}
	s.mu.Unlock()
	if alive && !known && s.cfg.OnConnect != nil {
		s.cfg.OnConnect()
	}
}

func (s *Subscriber) goOffline() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.online, s.offlineSince, s.status.Connected = nil, time.Now(), false
}

// steady logs a recovery late, so that a flapping link does not fill the log.
func (s *Subscriber) steady() {
	s.mu.Lock()
	defer s.mu.Unlock()
	logged := s.outage.End()
	if refusal := s.status.LastError; refusal != "" {
		s.outage.Failed(refusal) // it lasts and is known, but later causes are news
	} else if logged > 0 {
		s.log.Info("subscribed to the broker again")
	}
}

func (s *Subscriber) report(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status.LastError = err.Error()
	if s.outage.Failed(err.Error()) {
		s.log.Warn("trouble with the subscription; trying on", "error", err)
	}
}

// shownTopic keeps a long topic from filling the log or the status.
func shownTopic(name string) string { return plaintext.Clip(name, 200) }

func (s *Subscriber) skipped(topic string) {
	if n, worthLogging := s.oversized.Add(); worthLogging {
		s.log.Warn("skipped a message that is too large; raise max_message_size to take such messages",
			"topic", topic, "max_message_size", s.cfg.MaxMessageSize, "skipped", n)
	}
}
