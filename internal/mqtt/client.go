// Package mqtt is the gateway's one MQTT client, for 3.1.1 and 5. A Client is a single
// connection, which can publish and subscribe at once.
//
// It keeps no copy of a message and never reconnects: the sender resends what was
// not acknowledged, and each caller has its own rules for trying again. Paho's client
// would end the connection on a message that is too large or on a slow link's late
// PINGRESP, and reports some publishes as done that were never acknowledged.
package mqtt

import (
	"context"
	"net"
	"sync"
	"time"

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
	Commands   bool   // somebody waits for what is received, so the caller keeps the link responsive

	// Watch has the client ping every third of KeepAlive, even while it is not reading,
	// and fail when one read or write takes a whole KeepAlive. A caller that sends much
	// over a slow link leaves it off, calls Ping, and watches the progress itself.
	Watch bool
}

// Handler hears what the broker sends, in order. Nothing more is read while one of
// its functions runs. Only Lost is required.
type Handler struct {
	Answered func(n int) // the broker has answered for the oldest n publishes in flight
	// Refused comes before the Answered that covers a publish which the broker did not take.
	// ahead is how many in flight are older.
	Refused  func(ahead int, reason packet.Reason)
	Pong     func()          // it answered a ping
	Message  func(Message)   // without it, messages are dropped and never acknowledged
	Released func(packet.ID) // it is done with a message at QoS 2. If set, it must call Complete
	// Publishing is told of each Publish, by its caller. It must not keep the bytes.
	// If it returns a function, a RoundTrip with that follows the message.
	Publishing func(topic, payload []byte) (answered func())
	// Lost says that the connection has ended, also by Close. A failed write may
	// call it as well, from another goroutine; the first call has the cause.
	Lost func(error)
}

// Client is a connection. It has one goroutine that reads and one that writes, and
// only Ack, Complete and Close block. It is safe for concurrent use.
type Client struct {
	options   Options
	handler   Handler
	socket    net.Conn
	in        packet.Reader
	admission packet.Admission

	out      sendQueue
	inFlight inFlight
	owed     owedAcks
	quota    sendQuota
	pings    pings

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
	c.quota.room = c.admission.InFlight
	return c, nil
}

// errorf says what the broker did.
func (c *Client) errorf(format string, args ...any) error {
	return dial.Errorf(dial.Other, "%s "+format, append([]any{c.options.Address}, args...)...)
}

// Resumed reports whether the broker had kept a session for this client.
func (c *Client) Resumed() bool { return c.admission.SessionPresent }

// Address names the broker.
func (c *Client) Address() string { return c.options.Address }

// Version is the protocol level in use.
func (c *Client) Version() packet.Version { return c.options.Version() }

// Limits are the broker's. The client keeps to the number in flight and the keep-alive by itself.
func (c *Client) Limits() packet.Limits { return c.admission.Limits }

// Bridging reports whether a subscription leaves out the client's own messages,
// and keeps the retain bit on live ones.
func (c *Client) Bridging() bool { return c.options.MQTT5 || c.options.BridgeBit }

// Start begins to read and write. A resumed session's messages come at once.
func (c *Client) Start(handler Handler) {
	c.handler = handler
	c.writing.Go(c.write)
	c.reading.Go(func() { handler.Lost(c.read()) })
}

// Close sends what is queued and DISCONNECT, if the link takes them promptly. A client with a
// will just hangs up, so that the will is published. Close waits for the Handler to return. Call it once.
func (c *Client) Close() {
	giveUp := time.AfterFunc(closeWait, func() { c.socket.Close() })
	if c.options.Will == nil {
		c.out.add(disconnect, 0)
	}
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
