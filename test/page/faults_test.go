//go:build system

package page

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/test/internal/rig"
)

func checkStatusSays(t *testing.T, g *rig.Gateway, wanted ...string) {
	t.Helper()
	text := strings.Join(strings.Fields(g.Run("status").Stdout), " ")
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("status does not say %q: %s", want, text)
		}
	}
}

func TestPage_EvictingAfterARestart(t *testing.T) {
	t.Parallel()
	upstream := rig.StartUpstream(t)
	upstream.Fail(http.StatusServiceUnavailable)
	config := func(size string) string {
		return "source = [{topic = 'camera', format = 'raw'}]\n[buffer]\nwhen_full = 'drop_oldest'\nmax_size = '" + size + "'\n" + uplinkTo("cloud", upstream.URL)
	}
	g := rig.Start(t, rig.Options{Config: config("1MiB")})
	flood(t, g, 4000)
	rig.Until(t, "the flood", func() bool { return g.Status().Totals.Messages == 4000 })
	g.Restart()
	checkStatusSays(t, g, "Data is being lost: the full buffer is evicting", "used, evicting, holds the last")
	b := openPage(t, g)
	b.waitFor("#summary.critical", "holds the last")
	b.waitFor("#tiles", "evicting holds the last")
	b.checkFits()

	g.Configure(config("8MiB"))
	g.Restart()
	b.waitFor("#summary.warning", "uplink cloud is not delivering")
}

func TestPage_DevicesWaitForNTP(t *testing.T) {
	t.Parallel()
	ntp := rig.StartNTP(t, nil)
	ntp.SetOn(false)
	const config = "[clock]\nhold = 'forever'\n[[source]]\ntopic = 'lora'\ndevice = '{payload.name}'\nassigner = 'ingest'\n"
	g := rig.Start(t, rig.Options{NTP: ntp, Config: config + uplinkTo("cloud", rig.StartUpstream(t).URL)})
	publish(t, g, 3, "barn/north", readingAt(time.Now()))
	publish(t, g, 1, "lora", `{"name":"well"}`)
	b := openPage(t, g)
	for range 2 {
		checkStatusSays(t, g, "3 barn/north", "1 well")
		b.waitFor("#devices", "barn/north 3 messages waiting")
		b.waitFor("#devices", "well 1 message waiting")
		b.waitFor("#tiles", "Devices 2")
		g.Restart()
	}
	b.checkFits()
	ntp.SetOn(true)
	b.waitFor(".sum", "4 delivered")
	if text := b.text("#devices"); strings.Contains(text, "waiting") || !strings.Contains(text, "barn/north 3") {
		t.Errorf("once NTP has answered: %s", text)
	}
}

func TestPage_Draining(t *testing.T) {
	t.Parallel()
	link := rig.StartLink(t, rig.StartUpstream(t).Addr, 0, 0)
	link.Cut()
	config := uplinkTo("cloud", "http://"+link.Addr()) + "compression = 'none'\n"
	g := rig.Start(t, rig.Options{Config: config + "max_bytes_per_second = 4000\n"})
	publish(t, g, 3000, "barn/north", readingAt(time.Now()))
	b := openPage(t, g)
	b.waitFor("#summary.warning", "not delivering")
	must(t, link.Restore())
	b.waitFor("#summary.ok", "uplink cloud is draining its backlog")
	b.waitFor("#summary", " left.")
	b.waitFor("#uplinks", "draining")
	checkStatusSays(t, g, "cloud draining", " left.")
	b.checkFits()
	g.Reload(config)
	b.waitFor("#summary.ok", "the uplink is up, with 0 readings waiting")
	if text := b.text("main"); strings.Contains(text, "draining") {
		t.Errorf("with nothing left: %s", text)
	}
}

func TestPage_FarEndHangs(t *testing.T) {
	t.Parallel()
	link := rig.StartLink(t, rig.StartUpstream(t).Addr, 0, 0)
	g := rig.Start(t, rig.Options{Config: uplinkTo("cloud", "http://"+link.Addr()) + "timeout = '10m'\n"})
	b := openPage(t, g)
	b.waitFor("#summary.ok", "the uplink is up")
	link.Silence()
	publish(t, g, 1, "barn/north", readingAt(time.Now()))
	b.waitFor("#summary.warning", "uplink cloud has had no answer for")
	b.waitFor("#uplinks .badge.warning", "no answer for")
	checkStatusSays(t, g, "cloud no answer for")
	b.checkFits()
	must(t, link.Restore())
	b.waitFor("#summary.ok", "the uplink is up, with 0 readings waiting")
}

func TestPage_Search(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, rig.Options{})
	publisher, err := rig.Dial(g.Addr, rig.PublisherOptions{ClientID: "meters"})
	must(t, err)
	defer publisher.Close()
	for i := range 1500 {
		must(t, publisher.Publish(fmt.Sprintf("meter/%04d", i), []byte(readingAt(time.Now()))))
	}
	must(t, publisher.Flush())
	b := openPage(t, g)
	b.waitFor("#devices", "50 of 1,500")
	for typed, want := range map[string]string{"meter/0000": "meter/0000", "1499 ": "meter/1499", " Meter/0750\u00a0": "meter/0750", "pump&x": "No device matches"} {
		b.set("#filter", typed, "input")
		b.waitFor("#device-list", want)
	}
}

func TestPage_NoticesStandStillAndGo(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, rig.Options{Config: "[[source]]\ntopic = 'probe/#'\nformat = 'json'\n" + uplinkTo("cloud", rig.StartUpstream(t).URL)})
	g.WaitSynced()
	ahead := func() string { return readingAt(time.Now().Add(2 * time.Hour)) }
	notices := func() string { return g.Warning("device_clock") + g.Warning("device_payload") }
	for _, name := range []string{"a", "b"} {
		publish(t, g, 3, "clock/"+name, ahead())
		publish(t, g, 1, "probe/"+name, `{"ts":`)
	}
	b := openPage(t, g)
	b.waitFor("#warnings", "1 more wrong clock")
	before := notices()
	publish(t, g, 1, "clock/a", ahead())
	publish(t, g, 1, "probe/a", `{"ts":`)
	if after := notices(); after != before {
		t.Errorf("the notices changed from\n%s\nto\n%s", before, after)
	}
	rig.Until(t, "the notices to go", func() bool {
		for _, topic := range []string{"clock/a", "clock/b", "probe/a", "probe/b"} {
			publish(t, g, 1, topic, readingAt(time.Now()))
		}
		return b.count("#warnings li") == 0
	})
}

func TestPage_NamesArePlainAndToldApart(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, rig.Options{})
	long := strings.Repeat("hall/", 25)
	names := []string{"a`pump`b", long + "1", long + "2", long + "3/" + long, long + "4/" + long}
	b := openPage(t, g)
	for _, name := range names {
		publish(t, g, 1, name, readingAt(time.Now().Add(2*time.Hour)))
		b.waitFor("#devices", name)
		if name == names[0] {
			b.waitFor("#warnings", name)
			checkStatusSays(t, g, "device_clock: "+name)
		}
		if code := b.text("code"); strings.Contains(code, "pump") {
			t.Errorf("shown as code: %s", code)
		}
	}
	b.checkFits()
	metrics, err := g.Get("/metrics")
	must(t, err)
	if n := strings.Count(string(metrics), "\ntidemark_device_skew_seconds{"); n != len(names) {
		t.Errorf("%d series for %d devices", n, len(names))
	}
}
