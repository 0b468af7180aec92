package settle

import (
	"bytes"
	"slices"
	"strings"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
	"github.com/tidemark-iot/tidemark/internal/jsontext"
	"github.com/tidemark-iot/tidemark/internal/sparkplug"
)

// showsLife is false for a message that is not a report of its device: a broker's retained
// copy, a will, or one about its connection. Another broker does not mark the wills that it passes on.
func showsLife(e *store.Entry) bool {
	m := &e.Message
	return !m.Will && e.Readings[0].Flags&event.FlagRetained == 0 && (!m.Retain || len(m.Payload) > 0) &&
		!aboutConnection(m.Topic) && !saysOffline(m.Payload)
}

func aboutConnection(topic string) bool {
	switch topic[strings.LastIndexByte(topic, '/')+1:] {
	case "LWT", "availability", "$state": // Tasmota, Zigbee2MQTT, Homie
		return true
	}
	t, ok := sparkplug.ParseTopic(topic)
	return ok && (strings.HasSuffix(string(t.Type), "DEATH") || t.Type == sparkplug.NodeCommand || t.Type == sparkplug.DeviceCommand)
}

var offlineWords = [][]byte{[]byte("offline"), []byte("disconnected")}

// saysOffline takes the word alone, or as the first value of a small object, as in {"state":"offline"}.
func saysOffline(payload []byte) bool {
	const longest = 40
	if len(payload) > longest {
		return false
	}
	if jsontext.IsObject(payload) {
		_, payload, _ = bytes.Cut(payload, []byte(":"))
		payload, _, _ = bytes.Cut(payload, []byte(","))
	}
	word := bytes.Trim(payload, "\"} \r\n")
	return slices.ContainsFunc(offlineWords, func(offline []byte) bool { return len(word) == len(offline) && bytes.EqualFold(word, offline) })
}
