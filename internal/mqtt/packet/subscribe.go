package packet

import (
	"bytes"

	v5 "github.com/eclipse/paho.golang/packets"
	v3 "github.com/eclipse/paho.mqtt.golang/packets"
)

// RetainHandling says when a subscription is sent the retained messages.
type RetainHandling byte

// The choices of MQTT 5. Older versions always send.
const (
	SendRetained RetainHandling = iota
	SendRetainedIfNew
	SendNoRetained
)

// Subscription is one filter of a SUBSCRIBE. The filter is not yet checked.
type Subscription struct {
	Filter            string
	ID                int // 0 for none
	QoS               QoS
	NoLocal           bool
	RetainAsPublished bool
	RetainHandling    RetainHandling
}

// ParseSubscribe reads a SUBSCRIBE.
func ParseSubscribe(body []byte, version Version) (ID, []Subscription, error) {
	id, err := checkFilterList(body, TypeSubscribe, version)
	if err != nil {
		return 0, nil, err
	}
	var list []Subscription
	if version != V5 {
		p := v3.SubscribePacket{FixedHeader: v3.FixedHeader{RemainingLength: len(body)}}
		err := p.Unpack(bytes.NewBuffer(body))
		for i, qos := range p.Qoss {
			list = append(list, Subscription{Filter: p.Topics[i], QoS: QoS(qos)})
		}
		return id, list, finished(err, 0)
	}
	p := v5.Subscribe{Properties: &v5.Properties{}}
	err = p.Unpack(bytes.NewBuffer(body))
	for _, o := range p.Subscriptions {
		s := Subscription{
			Filter: o.Topic, QoS: QoS(o.QoS), NoLocal: o.NoLocal,
			RetainAsPublished: o.RetainAsPublished, RetainHandling: RetainHandling(o.RetainHandling),
		}
		if p.Properties.SubscriptionIdentifier != nil {
			s.ID = *p.Properties.SubscriptionIdentifier
		}
		list = append(list, s)
	}
	return id, list, finished(err, 0)
}

// ParseUnsubscribe reads an UNSUBSCRIBE.
func ParseUnsubscribe(body []byte, version Version) (ID, []string, error) {
	id, err := checkFilterList(body, TypeUnsubscribe, version)
	if err != nil {
		return 0, nil, err
	}
	if version != V5 {
		var p v3.UnsubscribePacket
		err := p.Unpack(bytes.NewBuffer(body))
		return id, p.Topics, finished(err, 0)
	}
	p := v5.Unsubscribe{Properties: &v5.Properties{}}
	err = p.Unpack(bytes.NewBuffer(body))
	return id, p.Topics, finished(err, 0)
}

func checkFilterList(body []byte, packet Type, version Version) (ID, error) {
	id, rest, err := cutID(body)
	if err == nil && version == V5 {
		_, rest, err = cutProperties(rest, packet)
	}
	if err == nil && len(rest) == 0 {
		err = Errorf(ProtocolError, "a request names no topic filter")
	}
	for err == nil && len(rest) > 0 {
		var filter []byte
		if filter, rest, err = cutField(rest); err != nil {
			break
		}
		if len(filter) == 0 || !validText(filter) {
			return 0, Errorf(Malformed, "a topic filter is empty or not UTF-8 text")
		}
		if packet == TypeSubscribe {
			if len(rest) == 0 || !validOptions(rest[0], version) {
				return 0, Errorf(Malformed, "the options of a subscription are missing or invalid")
			}
			rest = rest[1:]
		}
	}
	return id, err
}

func validOptions(options byte, version Version) bool {
	if version != V5 {
		return options <= 2
	}
	return options&3 != 3 && RetainHandling(options>>4) <= SendNoRetained
}

// Suback answers a SUBSCRIBE. The reason for a granted filter is its QoS.
func Suback(id ID, reasons []Reason, version Version) []byte {
	if version == V5 {
		return encode5(&v5.Suback{PacketID: uint16(id), Reasons: codes(reasons, 0xFF), Properties: &v5.Properties{}})
	}
	return encode3(&v3.SubackPacket{
		FixedHeader: v3.FixedHeader{MessageType: v3.Suback}, MessageID: uint16(id), ReturnCodes: codes(reasons, Unspecified),
	})
}

// Unsuback answers an UNSUBSCRIBE.
func Unsuback(id ID, reasons []Reason, version Version) []byte {
	if version == V5 {
		return encode5(&v5.Unsuback{PacketID: uint16(id), Reasons: codes(reasons, 0xFF), Properties: &v5.Properties{}})
	}
	return encode3(&v3.UnsubackPacket{FixedHeader: v3.FixedHeader{MessageType: v3.Unsuback}, MessageID: uint16(id)})
}

func codes(reasons []Reason, highest Reason) []byte {
	out := make([]byte, len(reasons))
	for i, reason := range reasons {
		out[i] = byte(min(reason, highest))
	}
	return out
}
