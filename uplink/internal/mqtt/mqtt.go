// Package mqtt publishes records over MQTT at QoS 1.
//
// The log is the session: whatever was not acknowledged is sent again, in order, on
// the next connection. Only a bridge's commands need the broker to keep one.
package mqtt

import (
	"context"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/tidemark-iot/tidemark/internal/dial"
	"github.com/tidemark-iot/tidemark/internal/mqtt"
	"github.com/tidemark-iot/tidemark/internal/mqtt/packet"
	"github.com/tidemark-iot/tidemark/internal/topic"
	"github.com/tidemark-iot/tidemark/uplink/internal/link"
)

// Content says what a message holds.
type Content int

// The contents of a message.
const (
	Record   Content = iota // one record as JSON
	Batch                   // a CBOR batch
	Original                // a device's message as it came
)

const longestKeepAlive = 19 * time.Minute

// Backend is a broker.
type Backend struct {
	Dialer                       *link.Dialer
	URL                          *url.URL
	MQTT5, NoRetain              bool
	Prefixes                     topic.Prefixes
	Bridge                       mqtt.Bridge // may be nil
	ClientID, Username, Password string
	Gateway                      string
	Topic                        topic.Template
	Content                      Content
	Timeout                      time.Duration

	broker      *mqtt.Broker
	limits      packet.Limits // as the last connection named them
	retainWorks atomic.Bool   // a retained message was accepted
}

// Traits implements link.Backend.
func (b *Backend) Traits() link.Traits {
	traits, options := link.Traits{MaxRecords: 1, MaxWeight: 2 << 20, MaxInFlight: 4096, MayIgnore: true}, b.options()
	traits.PingEvery = max(min(b.Timeout, b.keepAlive())/2, b.Dialer.PingEvery())
	traits.Commands, traits.TopicRules = options.Commands, b.Content != Batch
	if !traits.Commands && options.Will == nil { // nobody waits to learn of a dead link
		traits.QuietPing = min(2*b.Timeout, time.Minute)
	}
	if b.Content == Batch {
		traits.MaxRecords, traits.MaxInFlight = 4096, 16
	}
	return traits
}

// keepAlive is long, so that a broker waits for one large message on a slow
// link; our own pings come much sooner. The bounds suit the cloud brokers.
func (b *Backend) keepAlive() time.Duration {
	return min(max(20*b.Timeout, time.Minute), longestKeepAlive)
}

// NewEncoder implements link.Backend.
func (b *Backend) NewEncoder() link.Encoder { return &encoder{backend: b} }

func (b *Backend) options() mqtt.Options {
	options := mqtt.Options{Login: packet.Login{
		ClientID: b.ClientID, Username: b.Username, Password: b.Password, CleanSession: true, KeepAlive: b.keepAlive(), MQTT5: b.MQTT5,
	}}
	if b.Bridge != nil {
		options = b.Bridge.Options(options)
	}
	options.KeepAlive = max(options.KeepAlive, min(2*b.Dialer.PingEvery(), longestKeepAlive))
	return options
}

// Dial implements link.Backend.
func (b *Backend) Dial(ctx context.Context, report *link.Report) (link.Conn, error) {
	if b.broker == nil {
		b.broker = &mqtt.Broker{URL: b.URL, Open: b.Dialer.Dial}
	}
	options := b.options()
	client, err := b.broker.Connect(ctx, options)
	if err != nil {
		failure := b.Dialer.Explain(dial.Address(b.URL), err)
		if failure.Kind == link.Dropped && options.Will != nil && options.Will.Retain && b.limits == (packet.Limits{}) {
			failure.Text += ". If the broker takes no retained messages, set retain = false"
		}
		return nil, &link.Error{Text: failure.Text} // no message is to blame for a login
	}
	b.limits = client.Limits()
	c := &conn{Client: client, backend: b, report: report, stopBridge: func() {}}
	handler := mqtt.Handler{Answered: c.answered, Refused: c.refused, Pong: report.Pong, Lost: c.lost}
	if b.Bridge == nil {
		client.Start(handler)
	} else if c.stopBridge, err = b.Bridge.Start(ctx, client, handler); err != nil {
		client.Close()
		return nil, b.Dialer.Explain(client.Address(), err)
	}
	return c, nil
}

// Reach opens a socket and does not log in, which would take over the client id.
func (b *Backend) Reach(ctx context.Context) error {
	socket, err := b.Dialer.Dial(ctx, dial.Address(b.URL), mqtt.Secure(b.URL))
	if err == nil {
		socket.Close()
	}
	return err
}
