// Package mqtt is the gateway's one MQTT 3.1.1 client. A Client is a single
// connection, which can publish and subscribe at once, at QoS 1.
//
// It keeps no copy of a message and never reconnects: the sender resends what was
// not acknowledged, and each caller has its own rules for trying again. Paho's client
// would end the connection on a message that is too large or on a slow link's late
// PINGRESP, and reports some publishes as done that were never acknowledged.
package mqtt

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	v3 "github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/tidemark-iot/tidemark/internal/dial"
	"github.com/tidemark-iot/tidemark/internal/mqtt/packet"
)

// closeWait is how long Close lets the last packets and DISCONNECT take.
const closeWait = 200 * time.Millisecond

// Options are the settings of a connection.
type Options struct {
	packet.Login
	Address    string // names the broker in errors
	MaxPayload int    // of a message that is received; a larger one is skipped

	// Watch has the client ping every third of KeepAlive, even while it is not reading,
	// and fail when one read or write takes a whole KeepAlive. A caller that sends much
	// over a slow link leaves it off, calls Ping, and watches the progress itself.
	Watch bool
}

// Handler hears what the broker sends, in order. Nothing more is read while one of
// its functions runs. Only Lost is required.
type Handler struct {
	Accepted func(n int)   // the broker has the oldest n publishes in flight
	Pong     func()        // it answered a ping
	Message  func(Message) // without it, messages are dropped and never acknowledged
	// Lost says that the connection has ended, also by Close. A failed write may
	// call it as well, from another goroutine; the first call has the cause.
	Lost func(error)
}

// Client is a connection. It has one goroutine that reads and one that writes, and
// only Ack and Close block. Publish, Subscribe and Unsubscribe are for one goroutine
// at a time; the rest is safe for concurrent use.
type Client struct {
	options Options
	handler Handler
	socket  net.Conn
	in      packet.Reader
	resumed bool

	out      sendQueue
	inFlight inFlight
	owed     owedAcks

	closing          chan struct{}
	reading, writing sync.WaitGroup
}

// Connect logs in over socket, and closes the socket if that fails. The client
// outlives ctx. Start or Close must follow.
func Connect(ctx context.Context, socket net.Conn, options Options) (*Client, error) {
	if options.Watch {
		socket = timedConn{socket, options.KeepAlive}
	}
	c := &Client{
		options: options, socket: socket, in: packet.NewReader(socket, packet.Unshared{}),
		out: newSendQueue(), closing: make(chan struct{}),
	}
	stop := context.AfterFunc(ctx, func() { socket.Close() })
	err := c.logIn()
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		socket.Close()
		return nil, err
	}
	return c, nil
}

func (c *Client) logIn() error {
	if err := c.options.Write(c.socket); err != nil {
		return err
	}
	h, body, err := c.in.Next(0, 2)
	if _, malformed := errors.AsType[*packet.Error](err); err != nil && !malformed {
		return err
	}
	if h.Type != packet.TypeConnack || len(body) != 2 {
		return c.errorf("does not answer in MQTT; check the scheme and the port in url, or look for a captive portal")
	}
	if code := body[1]; code != v3.Accepted {
		return c.errorf("refused client %q (code %d): %s", c.options.ClientID, code, refusal(code))
	}
	c.resumed = body[0]&1 != 0
	return nil
}

func refusal(code byte) string {
	switch code {
	case v3.ErrRefusedBadProtocolVersion:
		return "it does not speak MQTT 3.1.1; enable that on the broker"
	case v3.ErrRefusedIDRejected:
		return "the client id is rejected; set client_id"
	case v3.ErrRefusedBadUsernameOrPassword:
		return "bad user name or password; check username and password"
	case v3.ErrRefusedNotAuthorised:
		return "not authorized; check username and password, client_id and cert_file"
	}
	return "the broker is unavailable; see its log"
}

// errorf says what the broker did.
func (c *Client) errorf(format string, args ...any) error {
	return dial.Errorf(dial.Other, "%s "+format, append([]any{c.options.Address}, args...)...)
}

// Resumed reports whether the broker had kept a session for this client.
func (c *Client) Resumed() bool { return c.resumed }

// Start begins to read and write. A resumed session's messages come at once.
func (c *Client) Start(handler Handler) {
	c.handler = handler
	c.writing.Go(c.write)
	c.reading.Go(func() { handler.Lost(c.read()) })
}

// Close sends what is queued and DISCONNECT, if the link takes them promptly. It
// waits for the Handler to return. Call it once.
func (c *Client) Close() {
	giveUp := time.AfterFunc(closeWait, func() { c.socket.Close() })
	c.out.add(disconnect, 0)
	close(c.closing)
	c.writing.Wait()
	giveUp.Stop()
	c.socket.Close()
	c.reading.Wait()
}

// timedConn limits each read and write. Time between reads does not count, so a
// Handler may block for as long as the buffer is full.
type timedConn struct {
	net.Conn
	limit time.Duration
}

func (c timedConn) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(c.limit))
	return c.Conn.Read(p)
}

func (c timedConn) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(c.limit))
	return c.Conn.Write(p)
}
