//go:build compat

package compat

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/test/internal/rig"
)

// The probe has the oldest times and never counts as idle, so it alone moves the watermark.
const siteConfig = `id = 'barn'
[[source]]
topic = 'probe'
id_field = 'n'
[[source]]
topic = 'logger'
split = 'values'
[[window]]
name = 'minute'
size = '1m'
field = 'n'
allowed_lateness = '1h'
[watermark]
idle_after = '1h'
`

// began is a whole minute, far enough back that no reading of the probe is in the future.
var began = time.Now().Add(-30 * time.Minute).Truncate(time.Minute)

// probe is the reading with the value and id n, taken n seconds after began.
func probe(n int) rig.Message {
	return rig.Message{Topic: "probe", Payload: fmt.Sprintf(`{"ts":%d,"n":%d}`, began.Unix()+int64(n), n)}
}

// everyKind is messages that give every type of record and every form of payload.
// They close the probe's first window, and leave its second open.
func everyKind() []rig.Message {
	ahead := time.Now().Add(3 * time.Hour).Unix() // gives a clock record, and a gap since no window takes it
	return []rig.Message{
		probe(10), probe(30), probe(20), probe(70),
		{Topic: "logger", Payload: `{"values":[` + strings.Repeat(`{"v":1.50},`, 299) + `{"v":"é\u00e9"}]}`},
		{Topic: "spaced", Payload: "{ \"time\": \"" + began.Add(10*time.Minute).UTC().Format("2006-01-02T15:04") + ":03.123456789Z\" }\n"},
		{Topic: "camera", Payload: "\xff\xd8\x00"},
		{Topic: "door", Payload: "open\twide", Retained: true},
		{Topic: "empty"},
		{Topic: "fast", Payload: fmt.Sprintf(`{"ts":%d}`, ahead)},
		{Topic: "fast", Payload: fmt.Sprintf(`{"ts":%d}`, ahead+1)},
	}
}

// marks are what everyKind must leave in a log, or the tests would prove less than they claim.
var marks = []string{
	`"type":"reading"`, `"type":"watermark"`, `"type":"window"`, `"type":"clock"`, `"type":"gap"`,
	`.299"`, `"event_id"`, `"payload_text"`, `"payload_base64"`, `"out_of_order"`, `"skewed"`, `"mean"`,
}

// makeCorrection gives a clock that is ahead away, by a flush that pauses and then goes past the present.
func makeCorrection(t *testing.T, gateway *rig.Gateway) {
	t.Helper()
	client, now := rig.Connect(t, gateway.Addr), time.Now()
	for _, minutes := range [][]int{{-6, -5, -4, -3, -2, -1}, {0, 1, 2, 3, 4, 5, 6, 7}} {
		for _, m := range minutes {
			client.Publish(rig.Message{Topic: "hasty", Payload: fmt.Sprintf(`{"ts":%d,"m":%d}`, now.Add(time.Duration(m)*time.Minute).Unix(), m)})
		}
		awaitInLog(t, gateway, fmt.Sprintf(`"m":%d}`, minutes[len(minutes)-1]))
	}
	awaitInLog(t, gateway, `"type":"correction"`)
}

// makeEveryKind publishes everyKind, and returns the log once it has all the marks.
func makeEveryKind(t *testing.T, gateway *rig.Gateway) []string {
	t.Helper()
	gateway.WaitSynced()
	rig.Connect(t, gateway.Addr).Publish(everyKind()...)
	return awaitInLog(t, gateway, marks...)
}

// awaitInLog returns the log once each text is somewhere in it.
func awaitInLog(t *testing.T, g *rig.Gateway, texts ...string) (log []string) {
	t.Helper()
	for _, text := range texts {
		has := func(line string) bool { return strings.Contains(line, text) }
		// Each look starts a process, and many tests look at once.
		looks := time.Tick(500 * time.Millisecond)
		rig.Until(t, text+" in the log", func() bool {
			if !slices.ContainsFunc(log, has) {
				<-looks
				log = printed(g)
			}
			return slices.ContainsFunc(log, has)
		})
	}
	return log
}
