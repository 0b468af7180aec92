package packet

import (
	"bytes"
	"io"
	"time"

	v3 "github.com/eclipse/paho.mqtt.golang/packets"
)

// Login is the CONNECT that our own client sends, in MQTT 3.1.1.
type Login struct {
	ClientID           string
	Username, Password string // empty for none
	CleanSession       bool
	KeepAlive          time.Duration
}

// Write sends the packet. It fails on a name that MQTT cannot carry.
func (l Login) Write(w io.Writer) error {
	return (&v3.ConnectPacket{
		FixedHeader:  v3.FixedHeader{MessageType: v3.Connect},
		ProtocolName: "MQTT", ProtocolVersion: byte(V311),
		CleanSession: l.CleanSession, Keepalive: uint16(l.KeepAlive / time.Second),
		ClientIdentifier: l.ClientID,
		UsernameFlag:     l.Username != "", Username: l.Username,
		PasswordFlag: l.Password != "", Password: []byte(l.Password),
	}).Write(w)
}

// Subscribe gives the SUBSCRIBE of MQTT 3.1.1. It fails on a filter that MQTT cannot carry.
func Subscribe(id ID, filters []string, qos QoS) ([]byte, error) {
	p := v3.SubscribePacket{
		FixedHeader: v3.FixedHeader{MessageType: v3.Subscribe, Qos: 1},
		MessageID:   uint16(id), Topics: filters, Qoss: bytes.Repeat([]byte{byte(qos)}, len(filters)),
	}
	var buf bytes.Buffer
	err := p.Write(&buf)
	return buf.Bytes(), err
}

// Unsubscribe gives the UNSUBSCRIBE of MQTT 3.1.1, for a valid filter.
func Unsubscribe(id ID, filter string) []byte {
	return encode3(&v3.UnsubscribePacket{
		FixedHeader: v3.FixedHeader{MessageType: v3.Unsubscribe, Qos: 1}, MessageID: uint16(id), Topics: []string{filter},
	})
}
