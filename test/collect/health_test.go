package collect

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/test/internal/rig"
)

type siteHealth struct {
	Gateway, Level string
	Warnings       []struct{ Code, Cause, Fix string }
	Backlog        struct{ Pending int }
}

// waitForSite waits until the collector shows a site at a level, with no backlog.
func waitForSite(t *testing.T, collector *rig.Gateway, id, level string) (found siteHealth) {
	t.Helper()
	rig.Until(t, id+" to be "+level, func() bool {
		body, err := collector.Get("/status")
		must(t, err)
		var st struct {
			Fleet struct{ Gateways []siteHealth }
		}
		must(t, json.Unmarshal(body, &st))
		return slices.ContainsFunc(st.Fleet.Gateways, func(s siteHealth) bool {
			found = s
			return s.Gateway == id && s.Level == level && s.Backlog.Pending == 0
		})
	})
	return found
}

func TestACollectorShowsEachSitesHealth(t *testing.T) {
	t.Parallel()
	const all = "types = ['all']"
	upstream, refusing := rig.StartUpstream(t), rig.StartUpstream(t)
	refusing.Fail(http.StatusServiceUnavailable)
	collector := rig.Start(t, rig.Options{Collector: true, Config: "id = 'hub'\n" + uplinkTo("out", upstream.URL, all)})
	link := rig.StartLink(t, collector.Addr, 0, 0)
	link.Cut()
	hq := uplinkTo("hq", "http://"+link.Addr(), all)
	barn := rig.Start(t, rig.Options{Config: "id = 'barn'\n" + hq + uplinkTo("hook", refusing.URL+"/s3cret?key=s3cret", "required = false", "start = 'now'")})
	rig.Start(t, rig.Options{Config: "id = 'dock'\n" + uplinkTo("hq", "http://"+collector.Addr, all, "format = 'cbor'")})
	barn.WaitSynced()
	publish(t, barn.Addr, "meter", 1, counter) // for the hook to refuse
	must(t, link.Restore())

	rig.Until(t, "the collector to warn", func() bool { return collector.Warning("site_warning") != "" })
	waitForSite(t, collector, "dock", "ok")
	text := collector.Output("status")
	for _, want := range []string{"site barn reports `uplink_down`", "Site barn\n", "WARNING uplink_down: Uplink hook is not delivering"} {
		if !strings.Contains(text, want) || strings.Contains(text, "Site dock") {
			t.Errorf("no %q, or the wrong site, in:\n%s", want, text)
		}
	}
	collector.Kill()
	if result := collector.Run("status"); !strings.Contains(result.Stdout, "not running") {
		t.Errorf("%+v", result)
	}
	collector.Start()
	if collector.Warning("site_warning") == "" {
		t.Error("a restart lost the health")
	}

	// It comes back mended, and with its clock a year behind.
	barn.Kill()
	barn.NTP = rig.StartNTP(t, rig.Shifted(-365*24*time.Hour))
	barn.Configure("id = 'barn'\n" + hq)
	barn.Start()
	rig.Until(t, "the warning to go", func() bool { return collector.Warning("site_warning") == "" })

	rig.Until(t, "all three to be passed on", func() bool {
		from := map[string]bool{}
		for _, r := range upstream.Records() {
			if fields := string(r.Unknown); r.Type == "health" {
				if from[r.Gateway] = true; strings.Contains(fields, "s3cret") || strings.Contains(fields, "plink hq is not") {
					t.Fatalf("a secret, or an outage that is over: %s", fields)
				}
			}
		}
		return len(from) == 3
	})
	if strings.Contains(collector.Log(), "share an id") {
		t.Error(collector.Log())
	}
}
