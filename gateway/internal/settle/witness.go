package settle

import (
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/payload"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
)

// Testimony returns the latest time in a message from a device with a trusted
// clock. It changes no state, so it can run before the message is dated.
func Testimony(sources *payload.Sources, m *intake.Message, roughly time.Time) (device string, said time.Time, ok bool) {
	source := sources.Match(m.Topic)
	if !source.TrustClock || m.Queued || (m.Subscribed && m.Retain) {
		return "", time.Time{}, false
	}
	result := source.Read(payload.Message{Topic: m.Topic, ClientID: m.ClientID, Payload: m.Payload, Arrival: roughly}, nil)
	for _, r := range result.Readings {
		if r.Flags&(event.FlagClockUnset|event.FlagAmbiguousTime) != 0 {
			continue
		}
		for _, t := range []time.Time{r.Clock, r.Sent} {
			if t.After(said) {
				device, said = r.Device, t
			}
		}
	}
	return device, said, !said.IsZero()
}
