package link

import (
	"context"
	"crypto/tls"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-iot/tidemark/internal/dial"
)

// connectTimeout keeps attempts on a dead link as frequent as the retry schedule says.
const connectTimeout = 14 * time.Second

// Dialer opens metered connections.
type Dialer struct {
	TLS   func() *tls.Config // nil for the defaults
	Now   func() time.Time
	Meter *Meter
}

// Address returns the host and port of u.
func Address(u *url.URL, defaultPort string) string {
	if u.Port() != "" {
		return u.Host
	}
	return net.JoinHostPort(u.Hostname(), defaultPort)
}

// TLSConfig returns a fresh configuration that checks certificates against the gateway's time.
func (d *Dialer) TLSConfig() *tls.Config {
	var config *tls.Config
	if d.TLS != nil {
		config = d.TLS().Clone()
	}
	if config == nil {
		config = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	if config.Time == nil {
		config.Time = d.Now
	}
	return config
}

// Dial connects to address, and shakes hands if secure. Its errors are explained.
func (d *Dialer) Dial(ctx context.Context, address string, secure bool) (net.Conn, error) {
	socket, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, d.Explain(address, err)
	}
	conn := d.Meter.watch(socket)
	if !secure {
		return conn, nil
	}
	if conn, err = dial.Secure(ctx, conn, address, d.TLSConfig()); err != nil {
		return nil, &Error{Text: d.Explain(address, err).Text} // no message is to blame for a handshake
	}
	return conn, nil
}

// Meter counts the bytes that an uplink sends. The zero value is ready.
type Meter struct {
	sent atomic.Uint64

	mu   sync.Mutex
	open map[net.Conn]struct{}
}

// Count adds n bytes that were written.
func (m *Meter) Count(n int) { m.sent.Add(uint64(n)) }

// Sent is the number of bytes written so far, TLS included.
func (m *Meter) Sent() uint64 { return m.sent.Load() }

// Carried is the number of bytes that the peers of the open sockets have
// acknowledged, or zero where the system does not say. Unlike a finished write,
// it shows that bytes have crossed the link.
func (m *Meter) Carried() uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	var total uint64
	for socket := range m.open {
		total += acknowledged(socket)
	}
	return total
}

func (m *Meter) watch(socket net.Conn) net.Conn {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.open == nil {
		m.open = make(map[net.Conn]struct{})
	}
	m.open[socket] = struct{}{}
	return &meteredConn{socket, m}
}

type meteredConn struct {
	net.Conn
	meter *Meter
}

func (c *meteredConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.meter.Count(n)
	return n, err
}

func (c *meteredConn) Close() error {
	c.meter.mu.Lock()
	delete(c.meter.open, c.Conn)
	c.meter.mu.Unlock()
	discardUnsent(c.Conn)
	return c.Conn.Close()
}
