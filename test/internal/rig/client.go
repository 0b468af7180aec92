package rig

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	mqtt "github.com/eclipse/paho.mqtt.golang"
)

// Message is an MQTT message as a Client got it.
type Message struct {
	Topic, Payload string
	Retained       bool
}

// Client is a Paho client that never reconnects.
type Client struct {
	Resumed bool // the broker had its session

	t    testing.TB
	paho mqtt.Client

	mu       sync.Mutex
	messages []Message
}

// Connect connects to a broker's host:port with a clean session, and subscribes to filters at QoS 1.
func Connect(t testing.TB, address string, filters ...string) *Client {
	t.Helper()
	return connect(t, mqtt.NewClientOptions(), address, filters)
}

// ConnectPersistent is Connect with a session that outlasts the connection.
func ConnectPersistent(t testing.TB, address, clientID string, filters ...string) *Client {
	t.Helper()
	return connect(t, mqtt.NewClientOptions().SetClientID(clientID).SetCleanSession(false), address, filters)
}

func connect(t testing.TB, options *mqtt.ClientOptions, address string, filters []string) *Client {
	t.Helper()
	c := &Client{t: t}
	options.AddBroker("tcp://" + address).SetProtocolVersion(4).SetAutoReconnect(false).SetConnectTimeout(Patience)
	c.paho = mqtt.NewClient(options.SetDefaultPublishHandler(c.take))
	token := c.paho.Connect()
	c.await(token)
	c.Resumed = token.(*mqtt.ConnectToken).SessionPresent()
	t.Cleanup(func() { c.paho.Disconnect(0) })
	for _, filter := range filters {
		c.await(c.paho.Subscribe(filter, 1, c.take))
	}
	return c
}

// Disconnect returns once DISCONNECT is sent.
func (c *Client) Disconnect() { c.paho.Disconnect(uint(Patience.Milliseconds())) }

func (c *Client) await(token mqtt.Token) {
	c.t.Helper()
	if !token.WaitTimeout(Patience) {
		c.t.Fatalf("the broker did not answer in %v", Patience)
	}
	must(c.t, token.Error())
}

func (c *Client) take(_ mqtt.Client, m mqtt.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.messages = append(c.messages, Message{m.Topic(), string(m.Payload()), m.Retained()})
}

// Publish sends messages at QoS 1, and waits until they are acknowledged.
func (c *Client) Publish(messages ...Message) {
	c.t.Helper()
	var tokens []mqtt.Token
	for _, m := range messages {
		tokens = append(tokens, c.paho.Publish(m.Topic, 1, m.Retained, m.Payload))
	}
	for _, token := range tokens {
		c.await(token)
	}
}

// Messages returns what has arrived.
func (c *Client) Messages() []Message {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clip(c.messages)
}

// WaitForMessages returns Messages once it has at least count.
func (c *Client) WaitForMessages(count int) []Message {
	c.t.Helper()
	Until(c.t, fmt.Sprintf("%d MQTT messages", count), func() bool { return len(c.Messages()) >= count })
	return c.Messages()
}
