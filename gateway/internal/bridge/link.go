package bridge

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"net/url"
	"os"
	"strings"
	"syscall"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"
	"github.com/eclipse/paho.mqtt.golang/packets"
)

const (
	connectTimeout = 15 * time.Second
	keepAlive      = 30 * time.Second
	goodbyeMillis  = 200
)

var errNoAnswer = errors.New("the broker does not answer; check the address, the port and the network")

// link is one connection with its own Paho client, which never reconnects.
type link struct {
	socket net.Conn
	stream *stream
	client mqtt.Client
	lost   chan error
}

func dial(ctx context.Context, cfg Config) (*link, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", cfg.URL.Host)
	if err != nil {
		return nil, err
	}
	conn := socket
	if cfg.URL.Scheme == "mqtts" {
		secure := tls.Client(socket, tlsConfig(cfg))
		if err := secure.HandshakeContext(ctx); err != nil {
			_ = socket.Close()
			return nil, err
		}
		conn = secure
	}
	return &link{socket: socket, stream: newStream(conn, cfg.MaxMessageSize), lost: make(chan error, 1)}, nil
}

func tlsConfig(cfg Config) *tls.Config {
	out := &tls.Config{}
	if cfg.TLS != nil {
		if given := cfg.TLS(); given != nil {
			out = given.Clone()
		}
	}
	if out.ServerName == "" {
		out.ServerName = cfg.URL.Hostname()
	}
	return out
}

// connect sets the handler first, as a resumed session's messages come before any SUBACK.
func (l *link) connect(ctx context.Context, cfg Config, clean bool, handle func(mqtt.Message)) error {
	options := mqtt.NewClientOptions().AddBroker("tcp://" + cfg.URL.Host).
		SetCustomOpenConnectionFn(func(*url.URL, mqtt.ClientOptions) (net.Conn, error) { return l.stream, nil }).
		SetClientID(cfg.ClientID).SetUsername(cfg.Username).SetPassword(cfg.Password).
		SetProtocolVersion(4).SetCleanSession(clean).SetAutoReconnect(false).SetConnectRetry(false).
		SetAutoAckDisabled(true).SetOrderMatters(true).SetStore(noStore{}).SetLogger(slog.New(slog.DiscardHandler)).
		SetKeepAlive(keepAlive).SetConnectTimeout(connectTimeout).
		SetPingTimeout(math.MaxInt64). // the stream judges silence: it knows when we are not reading
		SetConnectionLostHandler(func(_ mqtt.Client, err error) { l.lose(err) }).
		SetDefaultPublishHandler(func(_ mqtt.Client, m mqtt.Message) {
			if handle != nil {
				handle(m)
			}
		})
	l.client = mqtt.NewClient(options)
	token := l.client.Connect()
	if err := l.await(ctx, token, connectTimeout); err != nil {
		_ = l.socket.Close()
		token.Wait()
		return err
	}
	return nil
}

func (l *link) lose(err error) {
	select {
	case l.lost <- err:
	default:
	}
}

func (l *link) await(ctx context.Context, token mqtt.Token, timeout time.Duration) error {
	select {
	case <-token.Done():
		return token.Error()
	case err := <-l.lost:
		return err
	case <-time.After(timeout):
		return errNoAnswer
	case <-ctx.Done():
		return ctx.Err()
	}
}

// request subscribes at QoS 1: Paho would hand over a resent QoS 2 message twice all the same.
func (l *link) request(topics []string) *mqtt.SubscribeToken {
	filters := map[string]byte{}
	for _, filter := range topics {
		filters[filter] = 1
	}
	return l.client.SubscribeMultiple(filters, nil).(*mqtt.SubscribeToken)
}

func (l *link) subscribe(ctx context.Context, topics []string) (refusal, err error) {
	token := l.request(topics)
	if err := l.await(ctx, token, connectTimeout); err != nil {
		return nil, err
	}
	return refused(token, topics), nil
}

func refused(token *mqtt.SubscribeToken, topics []string) error {
	var filters []string
	for _, filter := range topics {
		if token.Result()[filter] > 2 {
			filters = append(filters, filter)
		}
	}
	if len(filters) == 0 {
		return nil
	}
	return fmt.Errorf("the broker refused the subscription to %s; allow it in the broker's ACL", strings.Join(filters, ", "))
}

func (l *link) close() {
	if l.client != nil && l.client.IsConnectionOpen() {
		l.client.Disconnect(goodbyeMillis)
	}
	_ = l.socket.Close()
}

// explain puts an error in words that name the fix and stay the same from try to try.
func explain(err error) error {
	_, untrusted := errors.AsType[x509.UnknownAuthorityError](err)
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	invalid, _ := errors.AsType[x509.CertificateInvalidError](err)
	lookup, _ := errors.AsType[*net.DNSError](err)
	switch {
	case errors.Is(err, packets.ErrorRefusedNotAuthorised), errors.Is(err, packets.ErrorRefusedBadUsernameOrPassword):
		return errors.New("the broker refused the login; check username and password")
	case errors.Is(err, packets.ErrorRefusedIDRejected):
		return errors.New("the broker refused the client identifier; set another client_id")
	case errors.Is(err, syscall.ECONNREFUSED):
		return errors.New("connection refused; check that the broker runs, and the port")
	case lookup != nil:
		return fmt.Errorf("cannot find the address of %s; check the name and DNS", lookup.Name)
	case untrusted:
		return errors.New("the broker's certificate is signed by an unknown authority; set ca_file")
	case invalid.Reason == x509.Expired:
		return errors.New("the broker's certificate has expired or is not yet valid; check it and the gateway's clock")
	case badCertificate:
		return fmt.Errorf("the broker's certificate is not acceptable: %w", err)
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.DeadlineExceeded):
		return errNoAnswer
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return errors.New("the broker closed the connection; if this repeats, check mqtt:// against mqtts://, and that no other client has this client_id")
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err // without the local port
	}
	return err
}

// noStore keeps Paho from holding a copy of each message: the broker resends what is not acknowledged.
type noStore struct{}

func (noStore) Open()                             {}
func (noStore) Put(string, packets.ControlPacket) {}
func (noStore) Get(string) packets.ControlPacket  { return nil }
func (noStore) All() []string                     { return nil }
func (noStore) Del(string)                        {}
func (noStore) Close()                            {}
func (noStore) Reset()                            {}
