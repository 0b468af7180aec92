package mqtt

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-iot/tidemark/internal/mqtt/packet"
)

var (
	pingRequest = packet.Header{Type: packet.TypePingreq}.Append(nil)
	disconnect  = packet.Header{Type: packet.TypeDisconnect}.Append(nil)
)

// Publish gives a whole PUBLISH at QoS 1 its identifier, and queues a copy until
// Flush. The caller bounds what is in flight, to far fewer than 65,535 messages.
func (c *Client) Publish(encoded []byte) {
	packet.SetID(encoded, c.inFlight.next(nil))
	c.out.add(encoded, 0)
}

// Flush starts writing what is queued.
func (c *Client) Flush() {
	select {
	case c.out.flush <- struct{}{}:
	default:
	}
}

// Ping asks for a Handler.Pong.
func (c *Client) Ping() { c.send(pingRequest) }

// Subscribe asks for filters at QoS 1. Like a function of the Handler, answered then
// gets nil, or an error that names those refused. If Subscribe fails, close the client.
func (c *Client) Subscribe(filters []string, answered func(refusal error)) error {
	var distinct []string
	for _, filter := range filters {
		if !slices.Contains(distinct, filter) {
			distinct = append(distinct, filter)
		}
	}
	id := c.inFlight.next(&request{packet.TypeSuback, len(distinct), func(codes []byte) { answered(refused(distinct, codes)) }})
	encoded, err := packet.Subscribe(id, distinct, 1)
	if err != nil {
		return fmt.Errorf("cannot subscribe: %w; check topics", err)
	}
	c.send(encoded)
	return nil
}

func refused(filters []string, codes []byte) error {
	var names []string
	for i, filter := range filters {
		if codes[i] > 2 {
			names = append(names, filter)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("the broker refused the subscription to %s; allow it in the broker's ACL", strings.Join(names, ", "))
}

// Unsubscribe gives up a filter, and has answered called like a function of the Handler.
func (c *Client) Unsubscribe(filter string, answered func()) {
	id := c.inFlight.next(&request{packet.TypeUnsuback, 0, func([]byte) { answered() }})
	c.send(packet.Unsubscribe(id, filter))
}

func (c *Client) send(encoded []byte) {
	c.out.add(encoded, 0)
	c.Flush()
}

func (c *Client) write() {
	var pings <-chan time.Time
	if c.options.Watch {
		ticker := time.NewTicker(c.options.KeepAlive / 3)
		defer ticker.Stop()
		pings = ticker.C
	}
	for last := false; !last; {
		select {
		case <-c.out.flush:
		case <-pings:
			c.out.add(pingRequest, 0)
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
