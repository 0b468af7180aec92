package mqtt

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/tidemark-iot/tidemark/internal/mqtt/packet"
	"github.com/tidemark-iot/tidemark/internal/topic"
)

var (
	pingRequest = packet.Header{Type: packet.TypePingreq}.Append(nil)
	disconnect  = packet.Header{Type: packet.TypeDisconnect}.Append(nil)
)

// Publish gives a whole PUBLISH at QoS 1 its identifier, and queues a copy until
// Flush. The caller bounds what is in flight, to far fewer than 65,535 messages.
func (c *Client) Publish(encoded []byte) {
	if c.handler.Publishing != nil {
		var p packet.Publish
		h, n, _ := packet.ParseHeader(encoded)
		packet.SetID(encoded, 1)
		_ = p.Parse(h, encoded[n:], c.Version()) // the caller has made it
		if answered := c.handler.Publishing(p.Topic, p.Payload); answered != nil {
			defer c.RoundTrip(answered)
		}
	}
	packet.SetID(encoded, c.inFlight.next(nil))
	c.withinQuota(encoded)
}

// Send publishes one message, at no more than the broker's highest QoS. Like a function of the
// Handler, answered then gets the reason code. At QoS 0, and for what is over the broker's size, it does so at once.
func (c *Client) Send(m Message, answered func(packet.Reason)) {
	limits := c.Limits()
	out := packet.Outgoing{Topic: []byte(m.Topic), PayloadSize: len(m.Payload), QoS: min(m.QoS, limits.QoS), Retain: m.Retain && !limits.NoRetain}
	encoded := append(out.Append(nil, c.Version()), m.Payload...)
	switch {
	case len(encoded) > limits.PacketSize:
		answered(packet.TooLarge)
	case out.QoS == 0:
		c.send(encoded)
		answered(packet.Success)
	default:
		r := &request{answer: packet.TypePuback, answered: func(code []byte) { answered(packet.Reason(cmp.Or(code...))) }}
		if out.QoS == 2 {
			r.answer = packet.TypePubcomp
		}
		packet.SetID(encoded, c.inFlight.next(r))
		c.withinQuota(encoded)
		c.Flush()
	}
}

// sendQuota holds back the publishes that would exceed the broker's Receive Maximum.
type sendQuota struct {
	mu      sync.Mutex
	room    int
	waiting [][]byte
}

func (c *Client) withinQuota(publish []byte) {
	if !c.options.MQTT5 {
		c.out.add(publish, 0)
		return
	}
	c.quota.mu.Lock()
	defer c.quota.mu.Unlock()
	if c.quota.room == 0 {
		c.quota.waiting = append(c.quota.waiting, bytes.Clone(publish))
		return
	}
	c.quota.room--
	c.out.add(publish, 0)
}

func (c *Client) returnQuota() {
	if !c.options.MQTT5 {
		return
	}
	q := &c.quota
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		q.room = min(q.room+1, c.admission.InFlight)
		return
	}
	c.send(q.waiting[0])
	q.waiting[0], q.waiting = nil, q.waiting[1:]
}

// Flush starts writing what is queued.
func (c *Client) Flush() {
	select {
	case c.out.flush <- struct{}{}:
	default:
	}
}

// pings pairs PINGRESP with PINGREQ by counting.
type pings struct {
	mu             sync.Mutex
	sent, answered uint64
	waiting        []roundTrip // the callers have one each at most
}

type roundTrip struct {
	ping     uint64
	answered func()
}

// Ping asks for a Handler.Pong.
func (c *Client) Ping() { c.RoundTrip(nil) }

// RoundTrip pings, and has answered called like a function of the Handler.
func (c *Client) RoundTrip(answered func()) {
	c.pings.mu.Lock()
	defer c.pings.mu.Unlock()
	if c.pings.sent++; answered != nil {
		c.pings.waiting = append(c.pings.waiting, roundTrip{c.pings.sent, answered})
	}
	c.send(pingRequest)
}

func (c *Client) onPong() {
	var notify func()
	p := &c.pings
	p.mu.Lock()
	if p.answered = min(p.answered+1, p.sent); len(p.waiting) > 0 && p.waiting[0].ping <= p.answered {
		notify, p.waiting = p.waiting[0].answered, p.waiting[1:]
	}
	p.mu.Unlock()
	if notify != nil {
		notify()
	}
	if c.handler.Pong != nil {
		c.handler.Pong()
	}
}

// Subscribe asks for distinct filters, as a bridge does where the broker allows that. Like a function of
// the Handler, answered then gets nil, or an error that names those refused. If Subscribe fails, close the client.
func (c *Client) Subscribe(filters []packet.Subscription, answered func(refusal error)) error {
	return c.subscribe(filters, answered, c.inFlight.next)
}

// TrySubscribe is Subscribe for a filter that the caller can do without: the answers to later publishes
// are reported even if this one never comes. Only the latest call is answered.
func (c *Client) TrySubscribe(filter packet.Subscription, answered func(refusal error)) error {
	return c.subscribe([]packet.Subscription{filter}, answered, c.inFlight.nextOptional)
}

func (c *Client) subscribe(filters []packet.Subscription, answered func(refusal error), number func(*request) packet.ID) error {
	list := make([]packet.Subscription, len(filters))
	for i, s := range filters {
		list[i] = packet.Subscription{Filter: s.Filter, QoS: s.QoS, NoLocal: !topic.IsShared(s.Filter), RetainAsPublished: true}
	}
	id := number(&request{packet.TypeSuback, len(list), func(codes []byte) { answered(refused(list, codes)) }})
	encoded, err := packet.Subscribe(id, list, c.Version())
	if err != nil {
		return fmt.Errorf("cannot subscribe: %w; check topics", err)
	}
	c.send(encoded)
	return nil
}

func refused(list []packet.Subscription, codes []byte) error {
	var names []string
	for i, s := range list {
		if codes[i] > 2 {
			names = append(names, s.Filter)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("the broker refused the subscription to %s; allow it in the broker's ACL", strings.Join(names, ", "))
}

// Unsubscribe gives up filters, if there are any.
func (c *Client) Unsubscribe(filters []string) {
	if len(filters) > 0 {
		c.send(packet.Unsubscribe(c.inFlight.next(&request{packet.TypeUnsuback, 0, func([]byte) {}}), filters, c.Version()))
	}
}

func (c *Client) send(encoded []byte) {
	c.out.add(encoded, 0)
	c.Flush()
}

// pingInterval is zero if pinging is left to the caller.
func (c *Client) pingInterval() time.Duration {
	imposed := c.admission.KeepAlive
	switch {
	case imposed > 0 && imposed < c.options.KeepAlive:
		return imposed / 3
	case c.options.Watch:
		return c.options.KeepAlive / 3
	}
	return 0
}

func (c *Client) write() {
	var pings <-chan time.Time
	if interval := c.pingInterval(); interval > 0 {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		pings = ticker.C
	}
	for last := false; !last; {
		select {
		case <-c.out.flush:
		case <-pings:
			c.Ping()
		case <-c.closing:
			last = true
		}
		if err := c.out.writeTo(c.socket); err != nil {
			// Otherwise the reader reports it, after the last acknowledgement that came.
			if c.options.Watch {
				c.handler.Lost(err)
			}
			return
		}
	}
}
