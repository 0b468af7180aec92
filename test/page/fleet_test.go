//go:build system

package page

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/test/internal/rig"
)

func startSite(t *testing.T, id string, collector *rig.Gateway, more string) *rig.Gateway {
	return rig.Start(t, rig.Options{Config: fmt.Sprintf("id = %q\n", id) + more + uplinkTo("hub", "http://"+collector.Addr) + "types = ['all']\n"})
}

func TestPage_Collector(t *testing.T) {
	t.Parallel()
	collector := rig.Start(t, rig.Options{Collector: true, Config: uplinkTo("lake", rig.StartUpstream(t).URL)})
	b := openPage(t, collector)
	b.waitFor("#fleet", "No site has sent anything yet.")
	b.waitFor("#fleet", "Lowest watermark: none yet")
	for _, id := range []string{"barn-1", "barn-2"} {
		g := rig.Start(t, rig.Options{Config: fmt.Sprintf("id = %q\n", id) + uplinkTo("hub", "http://"+collector.Addr)})
		publish(t, g, 5, "barn/north", readingAt(time.Now()))
		b.waitFor("#fleet", id)
	}
	b.waitFor("#tiles", "Gateways 2")
	b.waitFor(".sum", "10 accepted = 10 delivered")
	b.checkFits()
}

func TestPage_SiteWithASilentProbe(t *testing.T) {
	t.Parallel()
	collector := rig.Start(t, rig.Options{Collector: true, Config: uplinkTo("lake", rig.StartUpstream(t).URL)})
	publish(t, startSite(t, "barn-1", collector, ""), 1, "barn/north", readingAt(time.Now()))
	const probe = "probe/`<img src=x>`"
	publish(t, startSite(t, "barn-2", collector, probesEverySecond), 1, probe, readingAt(time.Now()))
	b := openPage(t, collector)
	for _, want := range []string{"barn-2 warning", "1 silent device: " + probe, probe + " is silent", "Check its power"} {
		b.waitFor("#fleet tbody:first-of-type", want)
	}
	b.waitFor("#fleet tbody:last-of-type", "barn-1 ok")
	b.waitFor("#fleet-tiles", "Sites in trouble 1 of 2 sites")
	if b.count("main img") > 0 || strings.Contains(b.text("code"), "img") {
		t.Errorf("a site's text became markup or code: %s", b.text("code"))
	}
	b.checkFits()
}

// withSites puts a proxy before a collector, whose status then has these sites. Some states take hours to come about.
func withSites(t *testing.T, collector *rig.Gateway, sites []object) *rig.Gateway {
	body, err := collector.Get("/status")
	must(t, err)
	var status object
	must(t, json.Unmarshal(body, &status))
	status["fleet"] = object{"gateways": sites}
	mux := http.NewServeMux()
	mux.Handle("/", httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: collector.StatusAddr}))
	mux.HandleFunc("/status", func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(status) })
	proxy := httptest.NewServer(mux)
	t.Cleanup(proxy.Close)
	return &rig.Gateway{StatusAddr: proxy.Listener.Addr().String()}
}

func thousandSites(now time.Time) (sites []object) {
	for i := range 1000 {
		sites = append(sites, object{
			"gateway": fmt.Sprint("site-", i), "rank": 1000 - i, "level": "ok", "warnings": []object{}, "silent_devices": 0,
			"last_contact": now, "watermark": now.Add(-time.Minute), "health_time": now, "records": 1000 * i, "repeats": 0, "missing": 0,
			"backlog": object{"pending": 0}, "audit": object{"state": "complete"},
		})
	}
	for i, trouble := range []object{
		{"level": "critical", "backlog": object{"pending": 91000, "oldest_age_seconds": 7200}, "buffer": object{"used_bytes": 1 << 30, "max_bytes": 1 << 30},
			"warnings": []object{{"code": "buffer_full", "severity": "critical", "cause": "The <b>buffer</b> is full.", "fix": "Raise `max_size`."}}},
		{"audit": object{"state": "missing", "missing_records": 1900, "why": "They are asked for.", "complete_until": now.Add(-time.Hour)}},
		{"silent": true, "level": "unknown", "health_old": true, "health_time": now.Add(-5*time.Hour - time.Minute), "last_contact": now.Add(-5 * time.Hour)},
		{"level": "warning", "silent_devices": 300, "silent_device_names": []string{"freezer-1", "freezer-2"}},
	} {
		site := sites[999-i]
		site["troubled"] = true
		maps.Copy(site, trouble)
	}
	sites[0]["audit"] = object{"state": "carried", "carried_readings": 5000, "why": "They are on a stick."}
	sites[1]["level"], sites[1]["audit"], sites[1]["backlog"] = "unknown", nil, nil
	return sites
}

func TestPage_ThousandSites(t *testing.T) {
	t.Parallel()
	collector := rig.Start(t, rig.Options{Collector: true, Config: uplinkTo("lake", rig.StartUpstream(t).URL)})
	b := openPage(t, withSites(t, collector, thousandSites(time.Now())))
	b.waitFor("#fleet-tiles", "Sites in trouble 4 of 1,000 sites Silent sites 1 999 in contact Silent devices 300 at 1 site Data 1,900 missing 997 of 1,000 sites complete")
	for i, want := range []string{
		"critical: buffer_full The <b>buffer</b> is full. Raise max_size.", "1,900 missing They are asked for. Complete until",
		"site-997 silent health is 5 h old", "300 silent devices: freezer-1, freezer-2, and 298 more", "5,000 carried", "site-1 no health", "site-2 ok",
	} {
		b.waitFor(fmt.Sprintf("#fleet tbody:nth-of-type(%d)", i+1), want)
	}
	b.waitFor("#fleet", "100 of 1,000 are shown")
	eval[bool](b, `!document.querySelector("#more-sites").click()`)
	b.waitFor("#fleet", "200 of 1,000 are shown")
	for typed, want := range map[string]string{"Site-777 ": "site-777", "freezer": "site-996", "buffer_full": "site-999", "site-99": "site-999"} {
		b.set("#site-filter", typed, "input")
		b.waitFor("#fleet tbody:first-of-type", want)
	}
	b.set("#site-filter", "site-99", "input")
	b.checkFits()
}
