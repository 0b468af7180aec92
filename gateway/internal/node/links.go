package node

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/audit"
	"github.com/tidemark-iot/tidemark/gateway/internal/bridge"
	"github.com/tidemark-iot/tidemark/gateway/internal/config"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
	"github.com/tidemark-iot/tidemark/internal/dataplan"
	"github.com/tidemark-iot/tidemark/internal/mqtt"
	"github.com/tidemark-iot/tidemark/internal/tlsconfig"
	"github.com/tidemark-iot/tidemark/uplink"
)

// link is an uplink, and what shares its connection.
type link struct {
	config.Uplink
	uplink  *uplink.Uplink
	feed    feed
	raw     *bridge.Feed // the same feed; nil for another format
	audited *audit.Feed  // the same feed; nil unless it sends manifests or health
	bridge  *bridge.Link // nil unless it is MQTT
	running *group
	said    string // on local_status_topic
}

// feed has the optional method too, so that a wrapper keeps it.
type feed interface {
	uplink.Feed
	Newest() (event.Record, bool)
}

// gatewayFeed is how an uplink learns of its data plan, and of what shares its connection.
type gatewayFeed struct {
	feed
	plan   dataplan.Plan
	bridge mqtt.Bridge // nil unless it is MQTT
}

func (f gatewayFeed) Plan() dataplan.Plan { return f.plan }

func (f gatewayFeed) Bridge() mqtt.Bridge { return f.bridge }

func (l *link) name() string { return l.Delivery.Name }

func prints(u config.Uplink) bool { return u.Delivery.URL.Scheme == "stdout" }

func (n *Node) startLink(l *link) {
	l.running = newGroup()
	l.running.start(func(ctx context.Context) {
		n.sayLocally(l, false) // a kill may have left a 1
		l.uplink.Run(ctx, l.feed)
	})
}

// sayLocally publishes a link's state on its local_status_topic, if that has changed.
func (n *Node) sayLocally(l *link, online bool) {
	state := "0"
	if online {
		state = "1"
	}
	if l.LocalStatusTopic == "" || n.inputs.broker == nil || l.said == state {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	l.said = state
	// It fails only when the gateway stops or cannot save the message, which subscribers get all the same.
	_, _ = n.inputs.broker.Command(ctx, mqtt.Message{Topic: l.LocalStatusTopic, Payload: []byte(state), QoS: 1, Retain: true}, intake.Nobody{})
}

// newLink needs the store to have the uplink's route.
func (n *Node) newLink(cfg *config.Config, u config.Uplink, settings uplink.Config) (_ *link, err error) {
	log := n.store.Feed(settings.Name)
	l := &link{Uplink: u, feed: log}
	if settings.Format == uplink.Raw {
		var commands *bridge.Memory
		if len(u.Downlinks) > 0 {
			commands = n.sessions
		}
		l.raw = bridge.NewFeed(log, n.cfg.ID, n.guard, commands)
		l.feed = l.raw
	} else if l.audited = n.newAuditFeed(log, u); l.audited != nil {
		l.feed = l.audited
	}
	whole := gatewayFeed{feed: l.feed, plan: dataplan.Plan{
		Budget: u.Budget, Account: n.accounts.of(u), Urgent: u.Urgent, StaysConnected: u.StaysConnected(), Log: log,
	}}
	if u.OverMQTT() {
		l.bridge = n.newBridge(cfg, l)
		whole.bridge = l.bridge
	}
	if l.feed = whole; l.audited != nil {
		l.feed = auditedFeed{whole, l.audited, n}
	}
	settings.Stdout, settings.OnConnect = n.Stdout, func() {
		if l.OverNetwork() {
			n.keeper.PollNow()
		}
		n.writer.Wake()
		n.healthStale()
	}
	if l.uplink, err = uplink.New(settings); err != nil {
		return nil, fmt.Errorf("uplink %s: %w", l.name(), err)
	}
	return l, nil
}

func (n *Node) newBridge(cfg *config.Config, l *link) *bridge.Link {
	settings := bridge.LinkConfig{
		Sites: n.sites, StatusTopic: l.StatusTopic, NoRetain: l.Delivery.NoRetain, Timeout: l.Delivery.Timeout,
		OnStatus: func(online bool) { n.sayLocally(l, online) },
		Feed:     l.raw, ResendRetained: l.ResendRetained, Fallbacks: len(l.Delivery.FallbackURLs) > 0,
		UpstreamTopic: func(local string) string { return n.setup.Load().cfg.UpstreamTopic(l.Uplink, local) },
		Sink:          n.writer, Memory: n.sessions, Guard: n.guard, Logger: n.Logger.With("uplink", l.name()),
	}
	if l.audited != nil && l.audited.Manifests {
		settings.Requests = bridge.Requests{Gateway: n.cfg.ID, Take: n.requested}
	}
	for _, d := range l.Downlinks {
		settings.Downlinks = append(settings.Downlinks, bridge.Downlink{Topics: d.Topics, QoS: d.QoS, Queue: d.Queue, LocalTopic: d.LocalTopic})
	}
	for _, listen := range cfg.Listen {
		settings.MaxCommandSize = max(settings.MaxCommandSize, messageLimit(cfg, listen.MaxMessageSize))
	}
	for _, s := range cfg.Subscribe {
		settings.MaxCommandSize = max(settings.MaxCommandSize, messageLimit(cfg, s.MaxMessageSize))
	}
	return bridge.NewLink(settings, l.Delivery.ClientID)
}

func delivery(u config.Uplink, now func() time.Time, log *slog.Logger) (cfg uplink.Config, err error) {
	cfg = u.Delivery
	cfg.Now, cfg.Logger = now, log
	if cfg.TLS, err = clientTLS(u.TLS, now, log); err != nil {
		return cfg, SettingError{fmt.Errorf("uplink %s: %w", cfg.Name, err)}
	}
	return cfg, nil
}

// SettingError is a fault in a file that the configuration names.
type SettingError struct{ error }

func (e SettingError) Unwrap() error { return e.error }

// clientTLS reads the files anew for each connection, so a renewed certificate
// needs no restart, and checks the far end's by the gateway's best time.
func clientTLS(files config.ClientTLS, now func() time.Time, log *slog.Logger) (func() *tls.Config, error) {
	first, err := files.Client()
	if err != nil {
		return nil, err
	}
	var good atomic.Pointer[tls.Config]
	var failing atomic.Bool
	good.Store(first)
	return func() *tls.Config {
		fresh, err := files.Client()
		if err == nil {
			good.Store(fresh)
		} else if !failing.Load() {
			log.Warn("keeping the certificates that were read before", "error", err)
		}
		failing.Store(err != nil)
		cfg := good.Load().Clone()
		if cfg.Time = now; files.AcceptCommonName {
			tlsconfig.AcceptCommonName(cfg)
		}
		return cfg
	}, nil
}

// reachable asks the network uplinks, or the files if there are none: a file is
// always there, and says nothing of whether NTP could answer.
func (n *Node) reachable() bool {
	links := n.setup.Load().links
	anyNetwork := slices.ContainsFunc(links, (*link).OverNetwork)
	return slices.ContainsFunc(links, func(l *link) bool {
		return l.OverNetwork() == anyNetwork && !prints(l.Uplink) && l.uplink.Status().Connected
	})
}
