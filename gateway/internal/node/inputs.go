package node

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"time"

	"github.com/tidemark-iot/tidemark/gateway/internal/bridge"
	"github.com/tidemark-iot/tidemark/gateway/internal/broker"
	"github.com/tidemark-iot/tidemark/gateway/internal/collect"
	"github.com/tidemark-iot/tidemark/gateway/internal/config"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
	"github.com/tidemark-iot/tidemark/internal/mqtt"
)

// inputs are where messages come from.
type inputs struct {
	broker   *broker.Broker    // a gateway's listeners; nil with none
	server   *collect.Server   // a collector's
	receiver *collect.Receiver // nil for a gateway
}

// subscriber is one [[subscribe]] table.
type subscriber struct {
	*bridge.Subscriber
	settings config.Subscribe
	running  *group
}

func (in *inputs) start(g *group) {
	if in.broker != nil {
		g.start(in.broker.Serve)
	}
	if in.server != nil {
		g.start(in.server.Serve)
	}
}

// messageLimit keeps one message from being more than the buffer can ever take.
func messageLimit(cfg *config.Config, configured config.Size) int {
	return int(min(configured, cmp.Or(cfg.BufferLimit, cfg.Buffer.MaxSize)/8))
}

func endpoint(cfg *config.Config, l config.Listen) broker.Endpoint {
	return broker.Endpoint{
		Address: l.URL.Host, TLS: mqtt.Secure(l.URL), WebSocket: strings.HasPrefix(l.URL.Scheme, "ws"),
		LegacyCiphers: l.LegacyCiphers, CertFile: l.TLS.CertFile, KeyFile: l.TLS.KeyFile, ClientCAFile: l.TLS.CAFile,
		PasswordFile: l.PasswordFile, ACLFile: l.ACLFile, AllowAnonymous: l.AllowAnonymous, DropDenied: l.DropDenied,
		MaxMessageSize: messageLimit(cfg, l.MaxMessageSize), MaxConnections: l.MaxConnections,
	}
}

func endpoints(cfg *config.Config) (all []broker.Endpoint) {
	for _, l := range cfg.Listen {
		all = append(all, endpoint(cfg, l))
	}
	return all
}

// shown leaves out the query of a WebSocket URL, which may hold a secret.
func shown(u *url.URL) string {
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}

func subscription(cfg *config.Config, s config.Subscribe, now func() time.Time, log *slog.Logger) (bridge.Config, error) {
	secure, err := clientTLS(s.TLS, now, log)
	if err != nil {
		return bridge.Config{}, SettingError{fmt.Errorf("subscribe to %s: %w", shown(s.URL), err)}
	}
	return bridge.Config{
		URL: s.URL, Topics: s.Topics, ClientID: s.ClientID, Username: s.Username, Password: s.Password,
		TLS: secure, MQTT5: s.MQTT5, MaxMessageSize: messageLimit(cfg, s.MaxMessageSize), Logger: log,
	}, nil
}

func (n *Node) ignores(topic string) bool { return n.setup.Load().cfg.Sources.Match(topic).Ignore }

func (n *Node) newSubscriber(s config.Subscribe, cfg bridge.Config) *subscriber {
	cfg.Sink, cfg.Ignore, cfg.Memory = n.guard, n.ignores, n.sessions
	if n.inputs.receiver != nil {
		cfg.Sink, cfg.OnConnect = n.inputs.receiver, n.collector.Reconnected
	}
	return &subscriber{Subscriber: bridge.New(cfg), settings: s}
}

// publishRequest asks a gateway to resend, on each broker that the collector is subscribed to. It does not wait.
func (n *Node) publishRequest(gateway string, request []byte) {
	for _, s := range n.setup.Load().subscribers {
		s.PublishRequest(gateway, request)
	}
}

// sites are where commands go. The listeners come last, as they do not fail and would get a command twice.
func (n *Node) sites() (sites []bridge.Site) {
	for _, s := range n.setup.Load().subscribers {
		if s.settings.Commands {
			sites = append(sites, s)
		}
	}
	if n.inputs.broker != nil {
		sites = append(sites, ownBroker{n.inputs.broker})
	}
	return sites
}

type ownBroker struct{ *broker.Broker }

func (ownBroker) Ready() bool  { return true }
func (ownBroker) Remote() bool { return false }

func (n *Node) savedKeys(prefix string) (keys []intake.Change, _ error) {
	saved, err := n.store.Load(prefix)
	for _, c := range saved {
		keys = append(keys, intake.Change(c))
	}
	return keys, err
}

// openBridges makes the uplinks and the subscribers.
func (n *Node) openBridges() error {
	saved, err := n.savedKeys(bridge.KeyPrefix)
	if err != nil {
		return err
	}
	n.sessions, n.guard = bridge.NewMemory(n.writer, saved), bridge.NewGuard(n.writer, n.store.Stream(), n.Logger)
	p, err := n.plan(n.cfg)
	if err != nil {
		return err
	}
	return n.install(p)
}

func (n *Node) openListeners() error {
	if len(n.cfg.Listen) == 0 {
		return nil
	}
	if err := checkListeners(n.cfg); err != nil {
		return err
	}
	if n.collector != nil {
		return n.openServer()
	}
	return n.openBroker()
}

func checkListeners(cfg *config.Config) error {
	for _, l := range cfg.Listen {
		var err error
		if strings.HasPrefix(l.URL.Scheme, "http") {
			err = collect.CheckFiles(l)
		} else {
			err = broker.CheckFiles(endpoint(cfg, l))
		}
		if err != nil {
			return SettingError{err}
		}
	}
	return nil
}

func (n *Node) openBroker() error {
	saved, err := n.savedKeys(broker.KeyPrefix)
	if err != nil {
		return err
	}
	n.inputs.broker, err = broker.Listen(broker.Config{
		Endpoints: endpoints(n.cfg), Sink: n.guard, Ignore: n.ignores, Now: n.bestTime, Logger: n.Logger,
		Saved: saved, MaxSavedBytes: int(min(n.store.Limit()/16, 8<<20)),
	})
	if err != nil {
		return err
	}
	n.store.SeedRetained(func(add func(topic, device string, payload []byte)) {
		n.inputs.broker.EachRetained(func(topic string, payload []byte) {
			if !n.ignores(topic) && !n.sessions.PassedOn(topic, payload) {
				add(topic, n.cfg.DeviceOf(topic, payload), payload)
			}
		})
	})
	return nil
}

// prepareListeners reads their credentials and certificates again.
func (n *Node) prepareListeners(cfg *config.Config) (apply func(), err error) {
	switch {
	case n.inputs.broker != nil:
		return n.inputs.broker.PrepareReload(endpoints(cfg))
	case n.inputs.server != nil:
		return n.inputs.server.PrepareReload(cfg.Listen)
	}
	return func() {}, nil
}
