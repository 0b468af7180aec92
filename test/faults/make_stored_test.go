//go:build faults && linux

package faults

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/internal/foldertest"
	"github.com/tidemark-iot/tidemark/test/internal/rig"
)

var storeIn = flag.String("store-in", "", "make a stored buffer in this new `folder`, such as testdata/format-2")

func TestMakeStored(t *testing.T) {
	if *storeIn == "" {
		t.Skip("only for a new storage format; give -store-in")
	}
	must(t, os.Mkdir(*storeIn, 0o750))
	cloud := rig.StartUpstream(t)
	ntp := rig.StartNTP(t, func() time.Time { return time.Now().Add(-time.Hour) }) // for a clock record
	s := &site{rig.New(t, rig.Options{Config: storedConfig + uplink("cloud", cloud.URL, storedRoute), NTP: ntp, Wrapper: newBoots(t)}), t, cloud}
	retain := func(topic string) { s.wait(s.paho().Publish(topic, 1, true, storedRetained[topic])) }
	s.refuse(storedRefused, http.StatusBadRequest)
	s.Start()
	s.publish(0, storedDelivered)
	retain("site/in-state-file")
	for topic, payload := range map[string]string{
		"logger": `{"values": [{"ts": 1714521601.25, "v": 1}, {"ts": 1714521602, "v": 2}]}`,
		"spaced": "{ \"time\": \"2024-05-01T00:00:03.123456789Z\" }\n", "camera": "\xff\xd8\x00", "unset": `{"ts":86400}`,
	} {
		s.wait(s.paho().Publish(topic, 2, false, payload))
	}
	await := func(text string) {
		rig.Until(t, text, func() bool { return strings.Contains(s.Run("read").Stdout, text) })
	}
	await(`"type":"watermark"`)
	for uptime := 90_000; uptime < 90_600; uptime += 60 { // the rest of a flush that had paused
		s.wait(s.paho().Publish("unset", 1, false, fmt.Sprintf(`{"ts":%d}`, uptime)))
	}
	await(`"type":"correction"`)
	s.WaitDrained("cloud")
	cloud.Fail(http.StatusServiceUnavailable)
	s.publish(storedDelivered, storedLogged)
	// One flush ends while an earlier one goes on, which leaves a receipt in the inbox.
	flushing := s.paho()
	for n := range storedWaiting {
		s.wait(flushing.Publish("goes-on", 1, false, fmt.Sprintf(`{"ts":%d}`, 60*(n+1))))
		if n == 0 {
			s.wait(flushing.Publish("ends", 1, false, `{"ts":5}`))
		}
		time.Sleep(time.Second)
	}
	s.Stop()

	ntp.SetOn(false)
	s.Start()
	s.publish(storedLogged, storedHeld)
	retain("site/in-journal")
	s.Kill()
	files := foldertest.Snapshot(t, s.DataDir)
	delete(files, "ballast")
	files.Write(t, filepath.Join(*storeIn, "buffer"))
	must(t, os.WriteFile(filepath.Join(*storeIn, "records.jsonl"), []byte(s.Run("read").Stdout), 0o600))
}
