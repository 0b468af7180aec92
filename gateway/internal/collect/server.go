package collect

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"

	"github.com/tidemark-iot/tidemark/gateway/internal/broker/access"
	"github.com/tidemark-iot/tidemark/gateway/internal/config"
	"github.com/tidemark-iot/tidemark/gateway/internal/status"
	"github.com/tidemark-iot/tidemark/internal/throttle"
	"github.com/tidemark-iot/tidemark/internal/tlsconfig"
)

const (
	headerLimit = 30 * time.Second // for the TLS handshake too
	stopGrace   = 2 * time.Second
)

// ServerConfig is what the HTTP listeners work with.
type ServerConfig struct {
	Listen   []config.Listen
	Receiver *Receiver
	// Blocked says why nothing can be stored at present, or is nil.
	Blocked func() error
	// Answer gives a gateway whose records were just stored a request to resend, or nothing. It may be nil.
	Answer func(gateway string) []byte
	Now    func() time.Time // for checking certificates
	Logger *slog.Logger
}

// Server is a collector's HTTP listeners.
type Server struct {
	ServerConfig
	listeners []*listener
	memory    *bodyMemory
	strangers strangers
	turns     *turns
	denials   denials

	connections                                         atomic.Int64
	busy, failedLogins, forbidden, malformed, oversized throttle.Counter
}

type listener struct {
	*Server
	config.Listen
	socket net.Listener
	policy atomic.Pointer[policy]
}

// policy is the part of a listener that a reload replaces.
type policy struct {
	tls       *tls.Config
	token     *[sha256.Size]byte // the whole fleet's, or nil. It is hashed, so that comparing takes the same time for any length
	sites     *access.Tokens     // nil with no tokens_file
	anonymous bool
}

// open reports whether the listener asks for no token.
func (p *policy) open() bool { return p.token == nil && p.sites == nil }

// CheckFiles reads a listener's certificates and tokens, and binds nothing.
func CheckFiles(l config.Listen) error {
	_, err := loadPolicy(l, nil, time.Now)
	return err
}

func loadPolicy(l config.Listen, before *access.Tokens, now func() time.Time) (_ *policy, err error) {
	p := &policy{anonymous: l.AllowAnonymous && l.TokensFile == ""}
	if l.Token != "" {
		p.token = new(sha256.Sum256([]byte(l.Token)))
	}
	if l.TokensFile != "" {
		if p.sites, err = access.LoadTokens(l.TokensFile, before); err != nil {
			return nil, fmt.Errorf("listen on %s: %w", l.URL, err)
		}
	}
	if l.URL.Scheme == "https" {
		if p.tls, err = l.TLS.Server(); err != nil {
			return nil, fmt.Errorf("listen on %s: %w", l.URL, err)
		}
		p.tls.Time, p.tls.SessionTicketsDisabled = now, true // a ticket would outlast a reload
		if l.LegacyCiphers {
			tlsconfig.AllowLegacyCiphers(p.tls)
		}
	}
	return p, nil
}

// Listen takes the ports. Serve must follow, and gives them back.
func Listen(cfg ServerConfig) (*Server, error) {
	s := &Server{ServerConfig: cfg, memory: newBodyMemory(), strangers: strangers{memory: newBodyMemory()}, turns: newTurns()}
	for _, settings := range cfg.Listen {
		if err := s.listen(settings); err != nil {
			for _, l := range s.listeners {
				l.socket.Close()
			}
			return nil, err
		}
	}
	return s, nil
}

func (s *Server) listen(settings config.Listen) error {
	p, err := loadPolicy(settings, nil, s.Now)
	if err != nil {
		return err
	}
	// Every wait here has its own limit, and TCP's probes would cost a gateway 18 MB a month.
	socket, err := (&net.ListenConfig{KeepAlive: -1}).Listen(context.Background(), "tcp", settings.URL.Host)
	if err != nil {
		return fmt.Errorf("cannot listen on %s: %w; stop what is using the port, or change url in [[listen]]", settings.URL, err)
	}
	l := &listener{Server: s, Listen: settings, socket: netutil.LimitListener(socket, settings.MaxConnections)}
	if l.policy.Store(p); p.tls != nil {
		l.socket = tls.NewListener(l.socket, &tls.Config{
			GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return l.policy.Load().tls, nil },
		})
	}
	s.listeners = append(s.listeners, l)
	return nil
}

// PrepareReload reads the files again, and takes new tokens from fresh, which has the
// listeners in the order of Listen. Nothing changes until apply is called.
func (s *Server) PrepareReload(fresh []config.Listen) (apply func(), _ error) {
	policies := make([]*policy, len(s.listeners))
	for i, l := range s.listeners {
		settings, before := l.Listen, l.policy.Load()
		if i < len(fresh) {
			settings.Token, settings.TokensFile, settings.AllowAnonymous = fresh[i].Token, fresh[i].TokensFile, fresh[i].AllowAnonymous
		}
		if !before.open() && settings.Token == "" && settings.TokensFile == "" {
			return nil, fmt.Errorf("the configuration no longer has a token for %s; restart to apply that", l.URL)
		}
		var err error
		if policies[i], err = loadPolicy(settings, before.sites, s.Now); err != nil {
			return nil, err
		}
	}
	return func() {
		for i, l := range s.listeners {
			l.policy.Store(policies[i])
		}
	}, nil
}

// Serve works until ctx ends, and then gives the requests under way a moment to finish.
func (s *Server) Serve(ctx context.Context) {
	var done sync.WaitGroup
	for _, l := range s.listeners {
		done.Go(func() { l.serve(ctx) })
	}
	done.Wait()
}

// policyKey finds, in a request's context, the policy that let its connection in.
type policyKey struct{}

func (l *listener) serve(ctx context.Context) {
	requests, endRequests := context.WithCancel(context.Background())
	var running sync.WaitGroup
	idle := idleConns{places: l.MaxConnections, timers: map[net.Conn]*time.Timer{}}
	server := &http.Server{
		Handler: l, ReadHeaderTimeout: headerLimit, IdleTimeout: idleLimit, MaxHeaderBytes: 16 << 10,
		ErrorLog: slog.NewLogLogger(serverLog{l.Logger.Handler(), l.Server}, slog.LevelError),
		ConnContext: func(context.Context, net.Conn) context.Context {
			return context.WithValue(requests, policyKey{}, l.policy.Load())
		},
		ConnState: func(conn net.Conn, state http.ConnState) {
			switch idle.changed(conn, state); state {
			case http.StateNew:
				running.Add(1)
				l.connections.Add(1)
			case http.StateClosed:
				l.connections.Add(-1)
				running.Done()
			}
		},
	}
	running.Go(func() {
		if err := server.Serve(l.socket); !errors.Is(err, http.ErrServerClosed) {
			l.Logger.Error("a listener has failed; restart the collector", "url", l.URL, "error", err)
		}
	})
	<-ctx.Done()
	grace, cancel := context.WithTimeout(context.Background(), stopGrace)
	defer cancel()
	_ = server.Shutdown(grace) // what is left is cut off, and will be sent again
	endRequests()
	server.Close()
	running.Wait()
}

// serverLog takes what net/http logs, which is nearly always a failed handshake.
type serverLog struct {
	slog.Handler
	server *Server
}

func (serverLog) Enabled(context.Context, slog.Level) bool { return true }

func (h serverLog) Handle(ctx context.Context, r slog.Record) error {
	detail, handshake := strings.CutPrefix(r.Message, "http: TLS handshake error from ")
	switch {
	case !handshake:
		return h.Handler.Handle(ctx, r)
	case strings.HasSuffix(detail, "EOF"): // a probe of the port
	default:
		if n, worthLogging := h.server.failedLogins.Add(); worthLogging {
			from, failure, _ := strings.Cut(detail, ": ")
			h.server.Logger.Warn("a TLS handshake failed", "from", from, "why", tlsconfig.ExplainHandshake(errors.New(failure)), "so_far", n)
		}
	}
	return nil
}

// URLs returns what the listeners are bound to.
func (s *Server) URLs() (urls []string) {
	for _, l := range s.listeners {
		urls = append(urls, l.URL.Scheme+"://"+l.socket.Addr().String())
	}
	return urls
}

// Stats counts what the listeners have seen since the start.
func (s *Server) Stats() status.Broker {
	denied, denials := s.denials.report()
	return status.Broker{
		Connections: int(s.connections.Load()), Refused: s.busy.Count(), FailedLogins: s.failedLogins.Count(),
		Malformed: s.malformed.Count(), Oversized: s.oversized.Count(), Denied: denied, Denials: denials,
	}
}
