// Package bridge takes readings from a broker that the site already has. It
// keeps a persistent session there, and acknowledges a message only when it is stored.
package bridge

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"log/slog"
	random "math/rand/v2"
	"net/url"
	"sync"
	"time"

	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
	"github.com/tidemark-iot/tidemark/internal/mqtt"
	"github.com/tidemark-iot/tidemark/internal/throttle"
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
	URL                          *url.URL // mqtt or mqtts, with a port
	Topics                       []string
	ClientID, Username, Password string
	TLS                          func() *tls.Config // called for each connection; nil for the defaults
	MaxMessageSize               int                // of a payload; 0 for 1 MiB
	Sink                         intake.Sink
	Ignore                       func(topic string) bool // true for a topic not to store; may be nil
	Logger                       *slog.Logger            // may be nil
}

// Status says how the subscription is doing.
type Status struct {
	Connected bool   // and subscribed
	LastError string // the cause and its fix; empty when healthy
	Oversized uint64 // messages skipped for being over MaxMessageSize
}

// Subscriber is safe for concurrent use.
type Subscriber struct {
	cfg Config
	log *slog.Logger

	oversized throttle.Counter

	mu     sync.Mutex
	status Status
	outage throttle.Episode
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
	return &Subscriber{cfg: cfg, log: cfg.Logger.With("broker", cfg.URL.Host), outage: throttle.Episode{MaxCauses: maxCausesLogged}}
}

// Run connects, and reconnects, until ctx ends. It then sends the
// acknowledgements that come within a second, so the sink must outlive it.
func (s *Subscriber) Run(ctx context.Context) {
	for delay := firstRetry; ; delay = min(2*delay, maxRetry) {
		began := time.Now()
		err := s.runSession(ctx)
		if ctx.Err() != nil {
			s.update(func(st *Status) { st.Connected = false })
			return
		}
		if s.Status().Connected && time.Since(began) >= steadyAfter {
			delay = firstRetry
		}
		s.failed(explain(s.cfg, err))
		select {
		case <-time.After(delay/2 + random.N(delay/2)):
		case <-ctx.Done():
			return
		}
	}
}

// Status may be called at any time.
func (s *Subscriber) Status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := s.status
	status.Oversized = s.oversized.Count()
	return status
}

func (s *Subscriber) update(change func(*Status)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.status)
}

// subscribed notes a working connection, with the filters that were refused, if any.
func (s *Subscriber) subscribed(refusal error) {
	if refusal != nil {
		s.failed(refusal)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status.Connected = true
	if refusal == nil {
		s.status.LastError = ""
	}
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

func (s *Subscriber) failed(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status.Connected, s.status.LastError = false, err.Error()
	if s.outage.Failed(err.Error()) {
		s.log.Warn("trouble with the subscription; trying on", "error", err)
	}
}

func (s *Subscriber) skipped(topic string) {
	if n, worthLogging := s.oversized.Add(); worthLogging {
		s.log.Warn("skipped a message that is too large; raise max_message_size to take such messages",
			"topic", topic, "max_message_size", s.cfg.MaxMessageSize, "skipped", n)
	}
}

// Probe connects and subscribes under a name of its own, with a clean session.
// It stores nothing, and leaves the persistent session alone.
func Probe(ctx context.Context, cfg Config) error {
	cfg = New(cfg).cfg
	cfg.ClientID = "tidemark-" + rand.Text()[:12]
	client, err := connect(ctx, cfg, true)
	if err != nil {
		return explain(cfg, err)
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	ctx, lose := context.WithCancelCause(ctx)
	defer lose(nil)
	client.Start(mqtt.Handler{Lost: lose})
	answer := make(chan error, 1)
	if err := client.Subscribe(cfg.Topics, func(refusal error) { answer <- refusal }); err != nil {
		return err
	}
	select {
	case refusal := <-answer:
		return refusal
	case <-ctx.Done():
		return explain(cfg, context.Cause(ctx))
	}
}
