package packet

import (
	"bytes"
	"encoding/binary"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"
)

const (
	flagRetain = 1
	flagDup    = 8
)

// Publish is a PUBLISH that was read. Its slices point into the packet.
type Publish struct {
	Topic      []byte // not yet checked, so that a repeated topic is checked once
	Properties []byte
	Payload    []byte
	ID         ID
	QoS        QoS
	Retain     bool
	Dup        bool // the sender says that it has sent this before
}

// Parse fills p from a packet. Before MQTT 5, p is whole even with ErrZeroID.
func (p *Publish) Parse(h Header, body []byte, version Version) (err error) {
	*p = Publish{QoS: h.QoS(), Retain: h.Flags&flagRetain != 0, Dup: h.Flags&flagDup != 0}
	if p.Topic, body, err = cutField(body); err != nil {
		return err
	}
	if p.QoS > 0 {
		if p.ID, body, err = cutID(body); err != nil {
			p.Payload = body
			return err
		}
	}
	if version == V5 {
		if p.Properties, body, err = cutProperties(body, TypePublish); err != nil {
			return err
		}
	}
	p.Payload = body
	return nil
}

// CheckTopic says what is wrong with a topic name, if anything.
func CheckTopic(name []byte) error {
	switch {
	case len(name) == 0:
		return Errorf(ProtocolError, "a topic is empty")
	case !validText(name):
		return Errorf(Malformed, "a topic is not UTF-8 text")
	case bytes.IndexByte(name, '+') >= 0 || bytes.IndexByte(name, '#') >= 0:
		return Errorf(BadTopic, "a published topic holds a wildcard")
	}
	return nil
}

// Outgoing is a PUBLISH to be written, less its payload.
type Outgoing struct {
	Topic           []byte
	Properties      []byte
	Expiry          time.Duration // 0 for none
	SubscriptionIDs []int
	PayloadSize     int
	ID              ID
	QoS             QoS
	Retain, Dup     bool
}

// Append encodes all that comes before the payload.
func (o *Outgoing) Append(dst []byte, version Version) []byte {
	h := Header{Type: TypePublish, Flags: byte(o.QoS) << 1, Size: 2 + len(o.Topic) + o.PayloadSize}
	if o.Retain {
		h.Flags |= flagRetain
	}
	if o.Dup {
		h.Flags |= flagDup
	}
	if o.QoS > 0 {
		h.Size += 2
	}
	added := o.appendAddedProperties(make([]byte, 0, 32))
	properties := len(added) + len(o.Properties)
	if version == V5 {
		h.Size += varintSize(properties) + properties
	}
	dst = binary.BigEndian.AppendUint16(h.Append(dst), uint16(len(o.Topic)))
	dst = append(dst, o.Topic...)
	if o.QoS > 0 {
		dst = binary.BigEndian.AppendUint16(dst, uint16(o.ID))
	}
	if version == V5 {
		dst = binary.AppendUvarint(dst, uint64(properties))
		dst = append(append(dst, added...), o.Properties...)
	}
	return dst
}

// SetID fills in the identifier of an encoded PUBLISH above QoS 0.
func SetID(publish []byte, id ID) {
	_, n, _ := varint(publish[1:])
	_, rest, _ := cutField(publish[1+n:])
	binary.BigEndian.PutUint16(rest, uint16(id))
}

func (o *Outgoing) appendAddedProperties(dst []byte) []byte {
	if o.Expiry > 0 {
		seconds := uint32((o.Expiry + time.Second - 1) / time.Second)
		dst = binary.BigEndian.AppendUint32(append(dst, v5.PropMessageExpiry), seconds)
	}
	for _, id := range o.SubscriptionIDs {
		dst = binary.AppendUvarint(append(dst, v5.PropSubscriptionIdentifier), uint64(id))
	}
	return dst
}

// Ack is a PUBACK, PUBREC, PUBREL or PUBCOMP.
type Ack struct {
	Type   Type
	Reason Reason
	ID     ID
}

// ParseAck reads an acknowledgement.
func ParseAck(h Header, body []byte, version Version) (Ack, error) {
	id, rest, err := cutID(body)
	if err != nil {
		return Ack{}, err
	}
	ack := Ack{Type: h.Type, ID: id}
	if version == V5 && len(rest) > 0 {
		ack.Reason, rest = Reason(rest[0]), rest[1:]
		if len(rest) > 0 {
			_, rest, err = cutProperties(rest, h.Type)
		}
	}
	return ack, finished(err, len(rest))
}

// Append encodes the acknowledgement.
func (a Ack) Append(dst []byte, version Version) []byte {
	first := byte(a.Type) << 4
	if a.Type == TypePubrel {
		first |= 2
	}
	if version == V5 && a.Reason != Success {
		return append(dst, first, 3, byte(a.ID>>8), byte(a.ID), byte(a.Reason))
	}
	return append(dst, first, 2, byte(a.ID>>8), byte(a.ID))
}
