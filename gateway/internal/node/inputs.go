package node

import (
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/tidemark-iot/tidemark/gateway/internal/bridge"
	"github.com/tidemark-iot/tidemark/gateway/internal/broker"
	"github.com/tidemark-iot/tidemark/gateway/internal/collect"
	"github.com/tidemark-iot/tidemark/gateway/internal/config"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
)

// inputs are where messages come from.
type inputs struct {
	broker      *broker.Broker    // a gateway's listeners; nil with none
	server      *collect.Server   // a collector's
	receiver    *collect.Receiver // nil for a gateway
	subscribers []*bridge.Subscriber
}

func (in *inputs) start(g *group) {
	if in.broker != nil {
		g.start(in.broker.Serve)
	}
	if in.server != nil {
		g.start(in.server.Serve)
	}
	for _, s := range in.subscribers {
		g.start(s.Run)
	}
}

// messageLimit keeps one message from being more than the buffer can ever take.
func messageLimit(cfg *config.Config, configured config.Size) int {
	return int(min(configured, cfg.Buffer.MaxSize/8))
}

func endpoint(cfg *config.Config, l config.Listen) broker.Endpoint {
	return broker.Endpoint{
		Address: l.URL.Host, TLS: l.URL.Scheme == "mqtts", CertFile: l.TLS.CertFile, KeyFile: l.TLS.KeyFile, ClientCAFile: l.TLS.CAFile,
		PasswordFile: l.PasswordFile, ACLFile: l.ACLFile, AllowAnonymous: l.AllowAnonymous,
		MaxMessageSize: messageLimit(cfg, l.MaxMessageSize), MaxConnections: l.MaxConnections,
	}
}

func subscription(cfg *config.Config, s config.Subscribe, now func() time.Time, log *slog.Logger) (bridge.Config, error) {
	secure, err := clientTLS(s.TLS, now, log)
	if err != nil {
		return bridge.Config{}, SettingError{fmt.Errorf("subscribe to %s: %w", s.URL, err)}
	}
	return bridge.Config{
		URL: s.URL, Topics: s.Topics, ClientID: s.ClientID, Username: s.Username, Password: s.Password,
		TLS: secure, MaxMessageSize: messageLimit(cfg, s.MaxMessageSize), Logger: log,
	}, nil
}

func (n *Node) ignores(topic string) bool { return n.cfg.Sources.Match(topic).Ignore }

func (n *Node) openInputs() error {
	for _, s := range n.cfg.Subscribe {
		cfg, err := subscription(n.cfg, s, n.bestTime, n.Logger)
		if err != nil {
			return err
		}
		cfg.Sink, cfg.Ignore = n.writer, n.ignores
		if n.inputs.receiver != nil {
			cfg.Sink = n.inputs.receiver
		}
		n.inputs.subscribers = append(n.inputs.subscribers, bridge.New(cfg))
	}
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
	cfg := broker.Config{
		Sink: n.writer, Ignore: n.ignores, Now: n.bestTime, Logger: n.Logger,
		MaxSavedBytes: int(min(n.cfg.Buffer.MaxSize/16, 8<<20)),
	}
	for _, l := range n.cfg.Listen {
		cfg.Endpoints = append(cfg.Endpoints, endpoint(n.cfg, l))
	}
	saved, err := n.store.Load(broker.KeyPrefix)
	if err != nil {
		return err
	}
	for _, c := range saved {
		cfg.Saved = append(cfg.Saved, intake.Change(c))
	}
	n.inputs.broker, err = broker.Listen(cfg)
	return err
}

// Reload reads the listeners' credentials and certificates again.
func (n *Node) Reload() {
	what := "passwords, ACLs and certificates"
	var err error
	switch {
	case n.inputs.broker != nil:
		err = n.inputs.broker.Reload()
	case n.inputs.server != nil:
		what, err = "tokens and certificates", n.reloadServer()
	}
	if err != nil {
		n.Logger.Error("reload failed; the old "+what+" stay in force", "error", err)
		return
	}
	n.Logger.Info("reloaded " + what + "; other settings need a restart")
}
