//go:build bench

package collect

import (
	"encoding/json"
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/test/internal/rig"
)

var quiet = flag.Bool("quiet", false, "measure what health and the audit cost a quiet site, which takes 75 minutes")

// TestQuietSite runs pairs of gateways that differ only in their types, and counts the bytes of one hour as a carrier would.
func TestQuietSite(t *testing.T) {
	if !*quiet {
		t.Skip("give -quiet")
	}
	const (
		every, settling = 5 * time.Minute, 15 * time.Minute
		hoursAMonth     = 30 * 24
		limit           = 1_000_000
	)
	broker := rig.StartMosquitto(t)
	hub := rig.Start(t, rig.Options{Collector: true, Config: fmt.Sprintf("[[listen]]\n[[subscribe]]\nurl = 'mqtt://%s'\ntopics = ['tidemark/#']\n", broker.Addr)})
	hub.WaitSubscribed()
	type site struct {
		*rig.Gateway
		name   string
		before int
	}
	var sites []*site
	for _, way := range [][2]string{{"http", hub.Addr}, {"mqtt", broker.Addr}} {
		for _, format := range []string{"json", "cbor"} {
			for _, types := range []string{"'reading', 'watermark', 'window', 'clock', 'correction', 'presence'", "'all'"} {
				config := fmt.Sprintf("id = 'barn-%d'\n[[uplink]]\nname = 'hq'\nurl = '%s://%s'\nformat = %q\ntypes = [%s]", len(sites), way[0], way[1], format, types)
				sites = append(sites, &site{Gateway: rig.Start(t, rig.Options{Config: config}), name: way[0] + " " + format})
			}
		}
	}
	used := func(s *site) int {
		var st struct {
			Uplinks []struct {
				Data struct {
					Used int `json:"used_bytes"`
				}
			}
		}
		if body, err := s.Get("/status"); err != nil || json.Unmarshal(body, &st) != nil {
			t.Fatal(s.name, err)
		}
		return st.Uplinks[0].Data.Used
	}
	for passed := time.Duration(0); passed < settling+time.Hour; passed += every {
		for _, s := range sites {
			if passed == settling {
				s.before = used(s)
			}
			device := rig.Connect(t, s.Addr)
			device.Publish(rig.Message{Topic: "freezer", Payload: fmt.Sprintf(`{"ts":%d,"temperature":-18.5}`, time.Now().Unix())})
			device.Disconnect()
		}
		time.Sleep(every)
	}
	for i := 0; i < len(sites); i += 2 {
		plain, all := used(sites[i])-sites[i].before, used(sites[i+1])-sites[i+1].before
		cost := (all - plain) * hoursAMonth
		if t.Logf("%s: %d bytes in the hour, and %d with health and the audit: %.2f MB more a month", sites[i].name, plain, all, float64(cost)/limit); cost >= limit {
			t.Error("that is not under 1 MB")
		}
	}
}
