package packet

import (
	"bytes"
	"errors"
	"reflect"
	"testing"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"
)

func bodyOf(t testing.TB, packet []byte) (Header, []byte) {
	h, n, err := ParseHeader(packet)
	if err != nil || n+h.Size != len(packet) {
		t.Fatalf("% x is not one packet: %v", packet, err)
	}
	return h, packet[n:]
}

var fullConnect = &v5.Connect{
	ProtocolName: "MQTT", ProtocolVersion: 5, ClientID: "c", KeepAlive: 30,
	UsernameFlag: true, Username: "u", PasswordFlag: true, Password: []byte("p"),
	Properties: &v5.Properties{SessionExpiryInterval: new(uint32(60)), ReceiveMaximum: new(uint16(3))},
	WillFlag:   true, WillTopic: "w", WillMessage: []byte("gone"), WillQOS: 1, WillRetain: true,
	WillProperties: &v5.Properties{WillDelayInterval: new(uint32(5)), User: []v5.User{{Key: "k", Value: "v"}}},
}

func TestParseConnect_KeepsNothingOfThePacket(t *testing.T) {
	_, body := bodyOf(t, encode5(fullConnect))
	got, err := ParseConnect(body)
	clear(body)
	want := Connect{
		Version: V5, ClientID: "c", Username: "u", Password: []byte("p"),
		KeepAlive: 30 * time.Second, SessionExpiry: time.Minute, ReceiveMaximum: 3,
		Will: &Will{Topic: "w", Payload: []byte("gone"), Properties: []byte("\x26\x00\x01k\x00\x01v"), QoS: 1, Retain: true, Delay: 5 * time.Second},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %+v, %v", got, got.Will, err)
	}
}

func TestPublish_DoesNotAllocate(t *testing.T) {
	h, body := bodyOf(t, encode5(&v5.Publish{Topic: "t", QoS: 1, PacketID: 1, Properties: &v5.Properties{ContentType: "x"}}))
	out := make([]byte, 0, 64)
	allocations := testing.AllocsPerRun(100, func() {
		var p Publish
		if err := p.Parse(h, body, V5); err != nil {
			t.Fatal(err)
		}
		(&Outgoing{Topic: p.Topic, Properties: p.Properties, Expiry: time.Second}).Append(out, V5)
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

// FuzzPacket checks that no parser panics, that each refusal has a reason code,
// and that Paho can read whatever would be passed on to a subscriber.
func FuzzPacket(f *testing.F) {
	for _, p := range []v5.Packet{
		fullConnect,
		&v5.Publish{Topic: "a/b", QoS: 2, PacketID: 9, Payload: []byte("x"), Properties: &v5.Properties{
			MessageExpiry: new(uint32(9)), ResponseTopic: "r", CorrelationData: []byte{1}, User: []v5.User{{Key: "k"}},
		}},
		&v5.Subscribe{PacketID: 1, Subscriptions: []v5.SubOptions{{Topic: "#"}}, Properties: &v5.Properties{SubscriptionIdentifier: new(200)}},
		&v5.Unsubscribe{PacketID: 1, Topics: []string{"#"}},
		&v5.Pubrec{PacketID: 1, ReasonCode: 0x80, Properties: &v5.Properties{ReasonString: "no"}},
		&v5.Disconnect{ReasonCode: 4, Properties: &v5.Properties{SessionExpiryInterval: new(uint32(1))}},
	} {
		f.Add(encode5(p))
	}
	f.Add([]byte("\x10\x15\x00\x06MQIsdp\x03\x06\x00\x3c\x00\x01c\x00\x01w\x00\x01x"))
	f.Fuzz(func(t *testing.T, packet []byte) {
		h, n, err := ParseHeader(packet)
		if err != nil || n == 0 {
			return
		}
		for _, version := range []Version{V311, V5} {
			if err := parseAny(t, h, packet[n:], version); err != nil {
				if ours, _ := errors.AsType[*Error](err); ours == nil || !ours.Reason.Failed() {
					t.Errorf("%v has no reason code", err)
				}
			}
		}
	})
}

func parseAny(t *testing.T, h Header, body []byte, version Version) (err error) {
	switch h.Type {
	case TypeConnect:
		var c Connect
		if c, err = ParseConnect(body); err == nil && c.Will != nil {
			checkPassedOn(t, c.Will.Topic, c.Will.Properties, c.Will.Payload)
		}
	case TypePublish:
		var p Publish
		if err = p.Parse(h, body, version); err == nil && CheckTopic(p.Topic) == nil {
			checkPassedOn(t, string(p.Topic), p.Properties, p.Payload)
		}
	case TypeSubscribe:
		_, _, err = ParseSubscribe(body, version)
	case TypeUnsubscribe:
		_, _, err = ParseUnsubscribe(body, version)
	case TypeDisconnect:
		_, err = ParseDisconnect(body, version)
	case TypePuback, TypePubrec, TypePubrel, TypePubcomp:
		_, err = ParseAck(h, body, version)
	}
	return err
}

func checkPassedOn(t *testing.T, topic string, properties, payload []byte) {
	out := Outgoing{Topic: []byte(topic), PayloadSize: len(payload), QoS: 1, ID: 1, SubscriptionIDs: []int{1}}
	out.Properties, out.Expiry = SplitExpiry(properties)
	packet, err := v5.ReadPacket(bytes.NewReader(append(out.Append(nil, V5), payload...)))
	if err != nil {
		t.Fatal(err)
	}
	if p := packet.Content.(*v5.Publish); p.Topic != topic || !bytes.Equal(p.Payload, payload) {
		t.Errorf("Paho reads %v", p)
	}
}
