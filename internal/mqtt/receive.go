package mqtt

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"net"
	"unicode/utf8"

	"github.com/tidemark-iot/tidemark/internal/mqtt/packet"
)

// maxBeforePayload is the longest topic with its length, and an identifier.
const maxBeforePayload = 2 + math.MaxUint16 + 2

// Message is a PUBLISH from the broker. The Handler may keep it.
type Message struct {
	Topic    string // with "?" for each byte that is not text
	Payload  []byte
	QoS      packet.QoS
	Retain   bool
	TooLarge bool // its payload was over MaxPayload, and is left out

	id packet.ID
}

// read hands packets on until the connection fails.
func (c *Client) read() error {
	for {
		h, body, err := c.in.Next(min(c.options.MaxPayload, packet.MaxSize)+maxBeforePayload, packet.MaxControlSize)
		if refusal, ok := errors.AsType[*packet.Error](err); ok {
			if h.Type != packet.TypePublish || refusal.Reason != packet.TooLarge {
				return c.unexpected(h)
			}
			// Hanging up would not help: the broker would send it again for ever, ahead of all others.
			body, err = c.in.Skip(maxBeforePayload)
		}
		if err == nil {
			err = c.handle(h, body)
		}
		if err != nil {
			return err
		}
	}
}

func (c *Client) handle(h packet.Header, body []byte) error {
	switch {
	case h.Type == packet.TypePublish:
		return c.onPublish(h, body)
	case h.Type == packet.TypePuback && h.Size == 2, h.Type == packet.TypeUnsuback && h.Size == 2, h.Type == packet.TypeSuback && h.Size >= 2:
		return c.onAnswer(h, idOf(body), body[2:])
	case h.Type == packet.TypePubrel && h.Size == 2:
		if c.takeAckSlot() {
			c.queueAck(packet.Ack{Type: packet.TypePubcomp, ID: idOf(body)})
		}
	case h.Type == packet.TypePingresp && h.Size == 0:
		if c.handler.Pong != nil {
			c.handler.Pong()
		}
	case h.Type == packet.TypeDisconnect:
		return net.ErrClosed
	default:
		return c.unexpected(h)
	}
	return nil
}

func idOf(body []byte) packet.ID { return packet.ID(binary.BigEndian.Uint16(body)) }

func (c *Client) unexpected(h packet.Header) error {
	return c.errorf("sent an unexpected MQTT packet (type %d); see the broker's log", h.Type)
}

func (c *Client) onAnswer(h packet.Header, id packet.ID, codes []byte) error {
	accepted, r := c.inFlight.answer(h.Type, id)
	if accepted > 0 && c.handler.Accepted != nil {
		c.handler.Accepted(accepted)
	}
	if r == nil {
		return nil
	}
	if len(codes) != r.codes {
		return c.unexpected(h)
	}
	r.answered(codes)
	return nil
}

// onPublish takes the start of a body as well as a whole one. It refuses as little
// as it can, as a broker sends again whatever is not acknowledged.
func (c *Client) onPublish(h packet.Header, body []byte) error {
	if c.handler.Message == nil {
		return nil // some brokers subscribe their clients unasked
	}
	var p packet.Publish
	if err := p.Parse(h, body, packet.V311); err != nil && !errors.Is(err, packet.ErrZeroID) {
		return c.unexpected(h)
	}
	m := Message{Topic: asText(p.Topic), QoS: p.QoS, Retain: p.Retain, id: p.ID}
	switch skipped := h.Size - len(body); {
	case len(p.Payload)+skipped > c.options.MaxPayload:
		m.TooLarge = true
	case c.in.Allocated():
		m.Payload = p.Payload
	default:
		m.Payload = bytes.Clone(p.Payload)
	}
	c.handler.Message(m)
	return nil
}

// asText overwrites each byte of a topic that is not text with "?".
func asText(topic []byte) string {
	for rest := topic; len(rest) > 0; {
		r, size := utf8.DecodeRune(rest)
		if r == 0 || r == utf8.RuneError && size == 1 {
			rest[0] = '?'
		}
		rest = rest[size:]
	}
	return string(topic)
}
