package bridge

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/tidemark-iot/tidemark/internal/mqtt/packet"
)

const (
	pingInterval = keepAlive / 3
	maxSilence   = keepAlive
	maxControl   = 64 << 10

	sessionPresent = 1 // a flag of CONNACK

	// oversizedTopic marks the stand-in for a skipped message. No real topic holds a wildcard.
	oversizedTopic = "#"
)

var errNotMQTT = errors.New("the answer is not MQTT 3.1.1; check the port, and mqtt:// against mqtts://")

// stream is the connection as Paho sees it. It watches the packets go by, to do
// what Paho cannot: carry on past an oversized message or a broken topic, mark
// the end of the opening burst, and count silence only while reading.
type stream struct {
	net.Conn
	maxPayload int
	burst      burst

	opening []byte // of the last PUBLISH, up to its payload

	source *bufio.Reader
	head   []byte // bytes of the current packet that were looked at, and are still to be read
	rest   int    // bytes of it after those
}

func newStream(conn net.Conn, maxPayload int) *stream {
	return &stream{Conn: conn, maxPayload: maxPayload, source: bufio.NewReader(timed{conn})}
}

type timed struct{ net.Conn }

func (t timed) Read(p []byte) (int, error) {
	_ = t.SetReadDeadline(time.Now().Add(maxSilence))
	return t.Conn.Read(p)
}

// Write sends one whole packet, so pings can be slipped in between Paho's.
func (s *stream) Write(p []byte) (int, error) {
	_ = s.SetWriteDeadline(time.Now().Add(maxSilence))
	return s.Conn.Write(p)
}

// ping keeps the session alive even while the answers cannot be read.
func (s *stream) ping() error {
	_, err := s.Write(packet.Header{Type: packet.TypePingreq}.Append(nil))
	return err
}

func (s *stream) Read(p []byte) (int, error) {
	if len(s.head) == 0 && s.rest == 0 {
		if err := s.nextPacket(); err != nil {
			return 0, err
		}
	}
	if len(s.head) > 0 {
		n := copy(p, s.head)
		s.head = s.head[n:]
		return n, nil
	}
	n, err := s.source.Read(p[:min(len(p), s.rest)])
	s.rest -= n
	return n, err
}

func (s *stream) nextPacket() error {
	h, n, err := s.peekHeader()
	if err != nil {
		return err
	}
	s.burst.saw(h)
	if h.Type != packet.TypePublish {
		if h.Size > maxControl {
			return errNotMQTT
		}
		s.rest = n + h.Size
		if h.Type == packet.TypeConnack {
			connack, _ := s.source.Peek(n + 1)
			s.burst.begin(len(connack) > n && connack[n]&sessionPresent != 0)
		}
		return nil
	}
	start, err := s.source.Peek(n + 2)
	if err != nil {
		return err
	}
	topicSize, idSize := int(binary.BigEndian.Uint16(start[n:])), 2*int(min(h.QoS(), 1))
	payloadSize := h.Size - 2 - topicSize - idSize
	if payloadSize < 0 {
		return errNotMQTT
	}
	s.opening = slices.Grow(s.opening[:0], n+2+topicSize+idSize)[:n+2+topicSize+idSize]
	if _, err := io.ReadFull(s.source, s.opening); err != nil {
		return err
	}
	topic, id := s.opening[n+2:][:topicSize], s.opening[n+2+topicSize:]
	mend(topic)
	if payloadSize > s.maxPayload {
		return s.skip(h, topic, id, payloadSize)
	}
	s.head, s.rest = s.opening, payloadSize
	return nil
}

// mend puts "?" for each byte of a topic that is not text. Paho would hang up on
// it, and a broker that let it through would send it again for ever.
func mend(topic []byte) {
	for len(topic) > 0 {
		r, size := utf8.DecodeRune(topic)
		if r == 0 || r == utf8.RuneError && size == 1 {
			topic[0] = '?'
		}
		topic = topic[size:]
	}
}

func (s *stream) peekHeader() (packet.Header, int, error) {
	for want := 2; ; want++ {
		data, err := s.source.Peek(want)
		if err != nil {
			return packet.Header{}, 0, err
		}
		h, n, err := packet.ParseHeader(data)
		if err != nil {
			return h, 0, errNotMQTT
		}
		if n > 0 {
			return h, n, nil
		}
	}
}

// skip replaces a message by a stand-in with the same identifier and, as its payload, the topic.
func (s *stream) skip(h packet.Header, topic, id []byte, payloadSize int) error {
	if _, err := s.source.Discard(payloadSize); err != nil {
		return err
	}
	standIn := packet.Outgoing{Topic: oversizedTopic, QoS: h.QoS(), PayloadSize: len(topic)}
	if len(id) > 0 {
		standIn.ID = packet.ID(binary.BigEndian.Uint16(id))
	}
	s.head = append(standIn.Append(nil, packet.V311), topic...)
	return nil
}
