// Package payload turns a message into readings: it decodes the bytes, finds
// each reading's event time and names its device. It keeps no state between
// messages, so a result depends only on the message and the settings.
package payload

import (
	"time"

	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
)

// Message is what a device published.
type Message struct {
	Topic, ClientID string
	Payload         []byte
	Arrival         time.Time
}

// Reading is one measurement found in a message.
type Reading = sensor.Reading

// Result is all that a message holds.
type Result = sensor.Parsed

// Timing is what the source's settings say of its devices' times.
func (s *Source) Timing() sensor.Timing {
	return sensor.Timing{Settings: s.TimeSettings, Trusted: s.TrustClock}
}

// Parse finds the readings of a message, and stores them in scratch if they fit.
func (s *Source) Parse(m *sensor.Message, arrival time.Time, scratch []Reading) sensor.Parsed {
	parsed := s.Read(Message{Topic: m.Topic, ClientID: m.ClientID, Payload: m.Payload, Arrival: arrival}, scratch)
	parsed.Timing = s.Timing()
	return parsed
}
