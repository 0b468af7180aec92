//go:build system

package page

import (
	"context"
	"flag"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	firmwaresim "github.com/tidemark-iot/tidemark/firmware-sim"
	"github.com/tidemark-iot/tidemark/test/internal/rig"
)

var pictures = flag.String("pictures", "", "take the manual's screenshots into this `folder`, in about five minutes")

// TestPictures plays an outage in real time, since the chart has no other.
func TestPictures(t *testing.T) {
	if *pictures == "" {
		t.Skip("give -pictures FOLDER")
	}
	t.Parallel()
	upstream := rig.StartUpstream(t)
	link := rig.StartLink(t, upstream.Addr, 0, 0)
	g := rig.Start(t, rig.Options{Config: "id = \"barn-7\"\n" + uplinkTo("cloud", "http://"+link.Addr())})
	startSensors(t, g)
	b := openPage(t, g)
	take := func(state string) {
		for _, scheme := range []string{"light", "dark"} {
			b.prefer(scheme)
			b.screenshot(desktop, "#devices", filepath.Join(*pictures, state+"-desktop-"+scheme+".png"))
			b.screenshot(phone, "section:has(#chart)", filepath.Join(*pictures, state+"-phone-"+scheme+".png"))
			b.screenshot(phone, "footer", filepath.Join(*pictures, state+"-phone-whole-"+scheme+".png"))
		}
	}
	time.Sleep(100 * time.Second)
	link.Cut()
	time.Sleep(90 * time.Second)
	b.waitFor("#summary.warning", "not delivering")
	take("outage")
	must(t, link.Restore())
	time.Sleep(70 * time.Second)
	b.waitFor("#summary.ok", "the uplink is up")
	take("healthy")
}

// TestPictures_Fleet has a site with a dead probe, one whose second uplink is down, and some that are well.
func TestPictures_Fleet(t *testing.T) {
	if *pictures == "" {
		t.Skip("give -pictures FOLDER")
	}
	t.Parallel()
	collector := rig.Start(t, rig.Options{Collector: true, Config: "id = 'office'\n" + uplinkTo("lake", rig.StartUpstream(t).URL)})
	const probes = "[status]\nshow_values = true\n[[source]]\ntopic = 'cold/#'\nexpect_every = '5s'\n"
	dairy := startSite(t, "dairy", collector, probes)
	sites := []*rig.Gateway{dairy, startSite(t, "orchard", collector, uplinkTo("backup", "http://"+rig.FreeAddr(t)))}
	for _, id := range []string{"barn-1", "barn-2", "greenhouse"} {
		sites = append(sites, startSite(t, id, collector, ""))
	}
	reading := func(degrees float64) string {
		return fmt.Sprintf(`{"ts":%d,"temp":%g}`, time.Now().UnixMilli(), degrees)
	}
	report := func() {
		for i, site := range sites {
			for probe := range i + 2 {
				publish(t, site, 1, fmt.Sprint("cold/tank-", probe+1), reading(3.5))
			}
		}
	}
	for round := range 40 {
		if report(); round < 8 {
			publish(t, dairy, 1, "cold/freezer-2", reading(-18.5))
		}
		time.Sleep(2500 * time.Millisecond)
	}
	for name, shown := range map[string]struct {
		gateway *rig.Gateway
		through string
	}{"fleet": {collector, "#fleet"}, "silent": {dairy, "#devices"}} {
		report()
		b := openPage(t, shown.gateway)
		b.waitFor("main", "cold/freezer-2 is silent")
		for _, scheme := range []string{"light", "dark"} {
			report()
			b.prefer(scheme)
			b.screenshot(desktop, shown.through, filepath.Join(*pictures, name+"-desktop-"+scheme+".png"))
			b.screenshot(phone, shown.through, filepath.Join(*pictures, name+"-phone-"+scheme+".png"))
		}
	}
}

func startSensors(t *testing.T, g *rig.Gateway) {
	scenario := firmwaresim.Scenario{Seed: 1, Duration: 10 * time.Minute, Devices: []firmwaresim.Device{
		{Name: "climate", Count: 2, Topic: "barn/{device}", Period: 200 * time.Millisecond},
		{Name: "silo", Topic: "barn/{device}", Period: 3 * time.Second, Jitter: 2 * time.Second},
		{Name: "boiler", Topic: "tele/{device}", Period: 7 * time.Second, Clocks: []firmwaresim.Clock{{Zone: 2 * time.Hour}}},
	}}
	must(t, scenario.Validate())
	done := make(chan struct{})
	go func(ctx context.Context) {
		defer close(done)
		_, _ = firmwaresim.Run(ctx, scenario, firmwaresim.Options{Broker: g.Addr}) // it ends with the test
	}(t.Context())
	t.Cleanup(func() { <-done })
}
