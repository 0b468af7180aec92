//go:build bench

package collect

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/tidemark-iot/tidemark/test/internal/rig"
)

// TestQuietSite starts pairs of gateways that differ only in their types, and counts their bytes as a carrier would.
// What one start adds is at least what an hour adds later: a manifest and a health record.
func TestQuietSite(t *testing.T) {
	const (
		// The tests of the audit and of health hold a quiet site to these, in simulated time.
		healthADay, manifestsADay = 24, 28
		limit                     = 1_000_000
	)
	broker := rig.StartMosquitto(t)
	hub := rig.Start(t, rig.Options{Collector: true, Config: fmt.Sprintf("[[listen]]\n[[subscribe]]\nurl = 'mqtt://%s'\ntopics = ['tidemark/#']\n", broker.Addr)})
	hub.WaitSubscribed()
	for _, way := range [][2]string{{"http", hub.Addr}, {"mqtt", broker.Addr}} {
		for _, format := range []string{"json", "cbor"} {
			t.Run(way[0]+" "+format, func(t *testing.T) {
				start := func(n int, types string) *rig.Gateway {
					return rig.Start(t, rig.Options{Config: fmt.Sprintf("id = '%s-%s-%d'\n[[uplink]]\nname = 'hq'\nurl = '%s://%s'\nformat = %[2]q\ntypes = [%[6]s]",
						way[0], format, n, way[0], way[1], types)})
				}
				plain, all := start(0, "'reading', 'watermark'"), start(1, "'all'")
				rig.Until(t, "the first watermarks", func() bool {
					return watermarked(t, hub, way[0]+"-"+format+"-0") && watermarked(t, hub, way[0]+"-"+format+"-1")
				})
				added := usedBy(t, all) - usedBy(t, plain)
				cost := added * 30 * max(healthADay, manifestsADay)
				if t.Logf("%d bytes more, so at most %.2f MB a month", added, float64(cost)/limit); cost >= limit {
					t.Error("that is not under 1 MB")
				}
			})
		}
	}
}

func readStatus[T any](t *testing.T, g *rig.Gateway) (st T) {
	t.Helper()
	body, err := g.Get("/status")
	if err == nil {
		err = json.Unmarshal(body, &st)
	}
	if err != nil {
		t.Fatal(err)
	}
	return st
}

func usedBy(t *testing.T, g *rig.Gateway) int {
	type uplink struct {
		Data struct {
			Used int `json:"used_bytes"`
		}
	}
	return readStatus[struct{ Uplinks []uplink }](t, g).Uplinks[0].Data.Used
}

func watermarked(t *testing.T, hub *rig.Gateway, id string) bool {
	type site struct{ Gateway, Watermark string }
	for _, s := range readStatus[struct{ Fleet struct{ Gateways []site } }](t, hub).Fleet.Gateways {
		if s.Gateway == id {
			return s.Watermark != ""
		}
	}
	return false
}
