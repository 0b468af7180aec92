package settle

import (
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
	"github.com/tidemark-iot/tidemark/internal/jsontext"
)

// A presence record is stored and sent as a named type, whose fields are a JSON object.
const typePresence event.Type = "presence"

const (
	stateSilent    = "silent"
	stateReporting = "reporting"
)

func presenceFields(device string, silent bool, lastSeen time.Time) []byte {
	state := stateReporting
	if silent {
		state = stateSilent
	}
	fields := jsontext.AppendString([]byte(`{"device":`), device)
	fields = append(fields, `,"state":"`+state+`","last_seen":"`...)
	return append(lastSeen.UTC().AppendFormat(fields, "2006-01-02T15:04:05.000Z"), `"}`...)
}

func (s *Settler) replayPresence(e *store.Entry) {
	if d := s.devices.byName[string(jsontext.Text(jsontext.Child(e.Unknown, "device")))]; d != nil {
		d.presence.silent, d.dirty = string(jsontext.Text(jsontext.Child(e.Unknown, "state"))) == stateSilent, true
	}
}
