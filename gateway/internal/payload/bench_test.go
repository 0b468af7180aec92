package payload

import (
	"strings"
	"testing"

	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
)

const (
	epochJSON   = `{"device":"press-12","seq":48211,"ts":1772445780123,"temperature":84.25,"humidity":41.5,"pressure":1013.2,"battery":87,"ok":true}`
	rfc3339JSON = `{"device":"press-12","seq":48211,"time":"2026-03-02T10:03:00.123Z","temperature":84.25,"humidity":41.5,"pressure":1013.2,"ok":true}`
	untimedJSON = `{"device":"press-12","seq":48211,"linkquality":112,"temperature":84.25,"humidity":41.5,"pressure":1013.2,"battery":87,"ok":true}`
)

func BenchmarkRead(b *testing.B) {
	for _, c := range []struct{ name, keys, payload string }{
		{"epoch", "", epochJSON},
		{"rfc3339", "", rfc3339JSON},
		{"spaces", "", strings.NewReplacer(`":`, `": `, `,`, `, `).Replace(epochJSON)},
		{"untimed", "", untimedJSON},
		{"local", `timezone = "Europe/Berlin" & device = "{topic.1}"`, strings.Replace(rfc3339JSON, "Z", "", 1)},
		{"field", `time_field = "ts" & id_field = "seq"`, epochJSON},
		{"influx", "", "air,node=esp-4 pm25=11i,temp=19.4 1788945569"},
		{"csv", "time_column = 2", "17,filler,1764325600020,0.74"},
	} {
		b.Run(c.name, func(b *testing.B) {
			source, scratch := sourceOf(b, c.keys), make([]sensor.Reading, 1)
			m := &sensor.Message{Topic: "plant/press-12/data", Payload: []byte(c.payload)}
			b.ReportAllocs()
			for b.Loop() {
				source.Parse(m, arrival, scratch)
			}
		})
	}
}

func TestRead_CompactJSONIsNotCopied(t *testing.T) {
	for _, text := range []string{epochJSON, rfc3339JSON, untimedJSON} {
		source, scratch := sourceOf(t, `device = "{topic.1}"`), make([]sensor.Reading, 1)
		m := &sensor.Message{Topic: "plant/press-12/data", Payload: []byte(text)}
		if n := testing.AllocsPerRun(100, func() { source.Parse(m, arrival, scratch) }); n != 0 {
			t.Errorf("%s: %v allocations", text, n)
		}
		if got := source.Parse(m, arrival, scratch); &got.Readings[0].Payload[0] != &m.Payload[0] || got.Verbatim {
			t.Errorf("%s: the payload is not the message itself", text)
		}
	}
}
