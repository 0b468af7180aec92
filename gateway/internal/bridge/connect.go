package bridge

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/tidemark-iot/tidemark/internal/dial"
	"github.com/tidemark-iot/tidemark/internal/mqtt"
	"github.com/tidemark-iot/tidemark/internal/mqtt/packet"
)

const (
	// answerTimeout bounds each step: the socket with its TLS, the login, and a probe's subscription.
	answerTimeout = 15 * time.Second
	keepAlive     = 30 * time.Second
)

func connect(ctx context.Context, cfg Config, clean bool) (*mqtt.Client, error) {
	socket, err := openSocket(ctx, cfg)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	return mqtt.Connect(ctx, socket, mqtt.Options{
		Login:   packet.Login{ClientID: cfg.ClientID, Username: cfg.Username, Password: cfg.Password, CleanSession: clean, KeepAlive: keepAlive},
		Address: cfg.URL.Host, MaxPayload: cfg.MaxMessageSize, Watch: true,
	})
}

func openSocket(ctx context.Context, cfg Config) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", cfg.URL.Host)
	if err != nil || cfg.URL.Scheme != "mqtts" {
		return socket, err
	}
	var config *tls.Config
	if cfg.TLS != nil {
		config = cfg.TLS()
	}
	return dial.Secure(ctx, socket, cfg.URL.Host, config)
}

// explain puts an error in words that name the fix and stay the same from try to try.
func explain(cfg Config, err error) error {
	if errors.Is(err, errSinkClosed) {
		return err
	}
	failure := dial.Explain(cfg.URL.Host, err, nil)
	if failure.Cause == dial.HungUp { // on a site's own network, the link is seldom why
		return errors.New("the broker closed the connection; if this repeats, check mqtt:// against mqtts://, and that no other client has this client_id")
	}
	return failure
}
