// Package httppost sends batches as HTTP POST requests, one at a time so that
// they stay in order.
package httppost

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/tidemark-iot/tidemark/internal/tlsconfig"
	"github.com/tidemark-iot/tidemark/uplink/internal/link"
)

const (
	// spareLife is how long the connection that Dial opened is kept for a first request.
	spareLife = 2 * time.Second
	// Under a budget it waits for the first watermark, as a second handshake would cost more than that.
	frugalSpareLife = 15 * time.Second
	// askFirstAbove is the body size from which a server that has accepted
	// nothing yet gets the chance to refuse the headers alone.
	askFirstAbove = 32 << 10
	// idleLife is how long a connection is kept beyond the linger. Under a budget the loop decides.
	idleLife = 90 * time.Second
)

// Backend is an HTTP endpoint.
type Backend struct {
	Dialer  *link.Dialer
	URL     *url.URL
	Header  http.Header
	Secrets []string // kept out of errors, even if the server repeats them
	Body    Body
	Linger  time.Duration
	Gateway string // a probe names it, as it has no record to do that. It may be empty
	// Requested gets an answer that may be a collector's request to resend. It may be nil.
	Requested func(request []byte)

	// short is Header less what a collector does not read. It is nil once a request with it has failed.
	short atomic.Pointer[http.Header]

	logins []string     // values of Authorization, if there is a choice
	login  atomic.Int32 // which of them last got past a 401
}

// Traits implements link.Backend.
func (b *Backend) Traits() link.Traits {
	return link.Traits{
		MaxRecords: b.Body.MaxRecords, MaxWeight: b.Body.MaxWeight, MaxInFlight: 1,
		PartialWrites: b.Body.Blame != nil, MayIgnore: true,
	}
}

// NewEncoder implements link.Backend.
func (b *Backend) NewEncoder() link.Encoder { return b.Body.newEncoder() }

// Dial implements link.Backend. It connects, and sends no request.
func (b *Backend) Dial(ctx context.Context, report *link.Report) (link.Conn, error) {
	c, err := b.connect(ctx)
	if err != nil {
		return nil, err
	}
	return link.Serial(c, report), nil
}

// Probe posts an empty body, which tests the path and the credentials too.
func (b *Backend) Probe(ctx context.Context) error {
	c, err := b.connect(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	c.probing = true
	empty, err := b.NewEncoder().Encode(nil)
	if err != nil {
		return err
	}
	if err := c.Deliver(ctx, empty); err != nil && link.AsError(err).Kind != link.Rejected {
		return err // a server may well reject an empty body
	}
	return nil
}

type client struct {
	*Backend
	transport *http.Transport
	spare     chan net.Conn // the connection that connect opened, until used or stale
	expiry    *time.Timer
	confident bool // the server has accepted a request, or cannot be asked first
	collector bool // it has said that it is one
	probing   bool
}

func address(u *url.URL) string {
	switch u.Scheme {
	case "https":
		return link.Address(u, "443")
	case "http":
		return link.Address(u, "80")
	}
	return link.Address(u, "1080") // a SOCKS proxy
}

func (b *Backend) connect(ctx context.Context) (*client, error) {
	proxy, err := http.ProxyFromEnvironment(&http.Request{URL: b.URL})
	if err != nil {
		return nil, link.Errorf(link.Unavailable, "the proxy named in the environment is not a URL; fix HTTP_PROXY or HTTPS_PROXY")
	}
	firstHop := b.URL
	if proxy != nil {
		firstHop = proxy
	}
	first, err := b.Dialer.Dial(ctx, address(firstHop), firstHop.Scheme == "https")
	if err != nil {
		return nil, err
	}
	c := &client{Backend: b, spare: make(chan net.Conn, 1)}
	c.spare <- first
	spare, idle := spareLife, idleLife+b.Linger
	if b.Dialer.PingEvery() > 0 {
		spare, idle = frugalSpareLife, 0
	}
	c.expiry = time.AfterFunc(spare, c.closeSpare)
	dial := func(ctx context.Context, _, address string) (net.Conn, error) {
		select {
		case conn := <-c.spare:
			return conn, nil
		default:
			return b.Dialer.Dial(ctx, address, firstHop.Scheme == "https")
		}
	}
	c.transport = &http.Transport{
		Proxy: http.ProxyURL(proxy), DialContext: dial, DialTLSContext: dial,
		DisableCompression: true, MaxResponseHeaderBytes: 64 << 10,
		IdleConnTimeout: idle, ExpectContinueTimeout: time.Second,
	}
	if proxy != nil {
		c.transport.TLSClientConfig = tlsconfig.ForHost(b.Dialer.TLSConfig(), b.URL.Hostname()) // for the tunnel
	}
	return c, nil
}

func (c *client) Deliver(ctx context.Context, m link.Message) error { return c.post(ctx, m, 0) }

// post goes straight to the transport, which never follows a redirect. So many logins have had a 401.
func (c *client) post(ctx context.Context, m link.Message, denied int) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "", bytes.NewReader(m.Data))
	if err != nil {
		return fmt.Errorf("build a request: %w", err)
	}
	header := &c.Header
	if short := c.short.Load(); short != nil && c.collector {
		header = short
	}
	request.URL, request.Host, request.Header = c.URL, c.Header.Get("Host"), header.Clone()
	// This sends nothing, but lets the transport retry on a kept connection that went stale.
	request.Header["X-Idempotency-Key"] = c.Header["X-Idempotency-Key"]
	if c.probing && c.Gateway != "" {
		request.Header.Set("Tidemark-Gateway", c.Gateway) // a collector looks up the token by it
	}
	login := 0
	if len(c.logins) > 0 {
		login = (int(c.login.Load()) + denied) % len(c.logins)
		request.Header.Set("Authorization", c.logins[login])
	}
	askFirst := !c.confident && len(m.Data) > askFirstAbove
	if askFirst {
		request.Header.Set("Expect", "100-continue")
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return c.explain(err)
	}
	defer response.Body.Close()
	if askFirst && response.StatusCode == http.StatusExpectationFailed {
		c.confident = true
		return c.post(ctx, m, denied)
	}
	if response.StatusCode != http.StatusUnauthorized {
		c.login.Store(int32(login))
	} else if denied+1 < len(c.logins) {
		_, _ = io.CopyN(io.Discard, response.Body, maxBody) // which keeps the connection
		return c.post(ctx, m, denied+1)
	}
	if err := c.classify(response); err != nil {
		if header != &c.Header && response.Header.Get("Server") != product { // something in between wants them
			c.short.Store(nil)
		}
		return err
	}
	c.confident, c.collector = true, c.collector || response.Header.Get("Server") == product
	return nil
}

func (c *client) closeSpare() {
	select {
	case conn := <-c.spare:
		conn.Close()
	default:
	}
}

func (c *client) Close() {
	c.expiry.Stop()
	c.closeSpare()
	c.transport.CloseIdleConnections()
}
