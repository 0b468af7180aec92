package broker

import (
	"crypto/rand"
	"errors"
	"net"
	"sync/atomic"

	"github.com/tidemark-iot/tidemark/gateway/internal/broker/access"
	"github.com/tidemark-iot/tidemark/gateway/internal/broker/pace"
	"github.com/tidemark-iot/tidemark/internal/mqtt/packet"
)

const (
	maxNameSize = 512 // of a client identifier or a user name

	reading = access.Read
	writing = access.Write
)

// identity is who a client proved to be, and what that allows at present.
type identity struct {
	listener *listener
	clientID string
	user     string
	password string // the entry that it was checked against, if any
	grant    atomic.Pointer[access.Grant]
}

func (i *identity) may(right access.Right, topic string) bool {
	return i.grant.Load().Allows(right, topic)
}

// refresh applies the listener's current files, and reports whether the login still holds.
func (i *identity) refresh() bool {
	p := i.listener.policy.Load()
	if i.password != "" && p.passwords.Entry(i.user) != i.password {
		i.grant.Store(&access.Grant{})
		return false
	}
	i.grant.Store(p.acl.For(i.user, i.clientID))
	return true
}

// login takes a connection from its first byte to CONNACK. It waits for no commit.
func (c *conn) login() (err error) {
	limitRetransmission(c.socket)
	var certified string
	if cfg := c.listener.policy.Load().tls; cfg != nil {
		if certified, err = c.secure(cfg); err != nil {
			return err
		}
	}
	h, body, err := c.in.Next(0, packet.MaxControlSize)
	if h.Type != packet.TypeConnect && h.Type != 0 {
		return packet.Errorf(packet.ProtocolError, "the first packet is not CONNECT; the client may expect TLS or WebSockets")
	}
	if err != nil {
		return err
	}
	request, err := packet.ParseConnect(body)
	if err == nil {
		err = c.accept(request, certified)
	}
	if refusal, ok := errors.AsType[*packet.Error](err); ok {
		_, _ = c.stream.Write(packet.Refusal(refusal.Reason, request.Version))
	}
	return err
}

func (c *conn) accept(request packet.Connect, certified string) error {
	if len(request.ClientID) > maxNameSize || len(request.Username) > maxNameSize {
		return packet.Errorf(packet.BadClientID, "the client identifier or user name is over %d bytes", maxNameSize)
	}
	answer := packet.Connack{ReceiveMaximum: receiveWindow, MaxPacketSize: uint32(c.listener.maxPacketSize())}
	c.who = &identity{listener: c.listener, clientID: request.ClientID, user: request.Username}
	if err := c.authenticate(request.Password, certified); err != nil {
		return err
	}
	if request.ClientID == "" {
		answer.AssignedID = "auto-" + rand.Text()
		c.who.clientID = answer.AssignedID
	}
	if err := c.broker.holdWill(request.Will, c.listener.MaxMessageSize); err != nil {
		return err
	}
	c.applyConnect(request)
	c.listener.loggedIn(c)
	resumed, due, err := c.broker.attach(c, request)
	if err != nil {
		c.broker.dropWill(request.Will)
		return err
	}
	answer.SessionPresent = resumed
	c.control = answer.Encode(c.version) // first to be written, and no earlier than the outbox is open
	c.session.outbox.open(c)
	c.online.Store(true)
	c.wake()
	c.broker.count.accepted.Add(1)
	c.broker.publishWills(due)
	return nil
}

func (c *conn) applyConnect(request packet.Connect) {
	c.version, c.bridge, c.will = request.Version, request.Bridge, request.Will
	c.keepAlive, c.durable = request.KeepAlive, request.SessionExpiry > 0
	c.sendWindow, c.maxPacketSize = defaultSendWindow, request.MaxPacketSize
	if request.ReceiveMaximum > 0 {
		c.sendWindow = min(request.ReceiveMaximum, maxSendWindow)
	}
	c.pacer = pace.New(c.broker.sink.Hurry)
	// TCP's own probes would drop a device that sleeps within its keep-alive.
	if tcp, ok := c.socket.(*net.TCPConn); ok && c.keepAlive > 0 {
		_ = tcp.SetKeepAlive(false)
	}
}

func (c *conn) authenticate(password []byte, certified string) error {
	l, who := c.listener, c.who
	passwords := l.policy.Load().passwords
	switch {
	case passwords != nil && who.user != "":
		address, _, _ := net.SplitHostPort(c.socket.RemoteAddr().String())
		login := access.Login{Address: address, User: who.user, ClientID: who.clientID}
		err := c.broker.guard.Check(c.ctx, login, func() bool { return passwords.Verify(who.user, password) })
		who.password = passwords.Entry(who.user)
		if who.password == "" {
			who.user = "(unknown)" // it may be a password typed in the wrong place
		}
		if errors.Is(err, access.ErrWrongPassword) {
			return packet.Errorf(packet.NotAuthorized, "%v", err)
		}
		if err != nil {
			return packet.Errorf(packet.ServerBusy, "%v", err)
		}
	case passwords == nil && l.ClientCAFile != "":
		who.user = certified // a name that the client merely claims must not choose its ACL
	case !l.AllowAnonymous:
		return packet.Errorf(packet.NotAuthorized, "this listener takes no anonymous clients")
	}
	return nil
}
