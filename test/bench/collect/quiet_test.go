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
		every       = 5 * time.Minute
		hoursAMonth = 30 * 24
		limit       = 1_000_000
	)
	broker := rig.StartMosquitto(t)
	hub := rig.Start(t, rig.Options{Collector: true, Config: fmt.Sprintf("[[listen]]\n[[subscribe]]\nurl = 'mqtt://%s'\ntopics = ['tidemark/#']\n", broker.Addr)})
	hub.WaitSubscribed()
	var sites []*rig.Gateway
	var names []string
	for _, way := range [][2]string{{"http", hub.Addr}, {"mqtt", broker.Addr}} {
		for _, format := range []string{"json", "cbor"} {
			names = append(names, way[0]+" "+format)
			for _, types := range []string{"'reading', 'watermark'", "'all'"} {
				sites = append(sites, rig.Start(t, rig.Options{Config: fmt.Sprintf(quietSite, len(sites), way[0], way[1], format, types)}))
			}
		}
	}
	report := func(times int, pause time.Duration) (used []int) {
		for range times {
			for _, site := range sites {
				device := rig.Connect(t, site.Addr)
				device.Publish(rig.Message{Topic: "freezer", Payload: fmt.Sprintf(`{"ts":%d,"temperature":-18.5}`, time.Now().Unix())})
				device.Disconnect()
			}
			time.Sleep(pause)
		}
		for _, site := range sites {
			used = append(used, usedBy(t, site))
		}
		return used
	}
	// More manifests go with a start's first watermarks. These readings bring enough of those that none falls in the hour.
	before := report(72, 11*time.Second)
	after := report(int(time.Hour/every), every)
	for i, name := range names {
		plain, all := after[2*i]-before[2*i], after[2*i+1]-before[2*i+1]
		cost := (all - plain) * hoursAMonth
		if t.Logf("%s: %d bytes in the hour, and %d with health and the audit: %.2f MB more a month", name, plain, all, float64(cost)/limit); cost >= limit {
			t.Error("that is not under 1 MB")
		}
	}
}

const quietSite = `id = 'barn-%d'
[[source]]
topic = 'freezer'
expect_every = '5m' # or it would be taken for silent when it slows down
[[uplink]]
name = 'hq'
url = '%s://%s'
format = %q
types = [%s]
`

func usedBy(t *testing.T, g *rig.Gateway) int {
	t.Helper()
	var st struct {
		Uplinks []struct {
			Data struct {
				Used int `json:"used_bytes"`
			}
		}
	}
	body, err := g.Get("/status")
	if err == nil {
		err = json.Unmarshal(body, &st)
	}
	if err != nil {
		t.Fatal(err)
	}
	return st.Uplinks[0].Data.Used
}
