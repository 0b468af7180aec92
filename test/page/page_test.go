//go:build system

package page

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
	"unicode"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/test/internal/rig"
)

func uplinkTo(name, url string) string {
	return fmt.Sprintf("[[uplink]]\nname = %q\nurl = %q\n", name, url)
}

const probesEverySecond = "[[source]]\ntopic = 'probe/#'\nexpect_every = '1s'\n"

func publish(t *testing.T, g *rig.Gateway, count int, topic, payload string) {
	t.Helper()
	publisher, err := rig.Dial(g.Addr, rig.PublisherOptions{ClientID: "sensor"})
	must(t, err)
	defer publisher.Close()
	for range count {
		must(t, publisher.Publish(topic, []byte(payload)))
	}
	must(t, publisher.Flush())
}

func readingAt(at time.Time) string { return fmt.Sprintf(`{"ts":%d,"t":21}`, at.UnixMilli()) }

func TestPage_Outage(t *testing.T) {
	t.Parallel()
	upstream := rig.StartUpstream(t)
	g := rig.Start(t, rig.Options{Config: uplinkTo("cloud", upstream.URL)})
	publish(t, g, 30, "barn/north", readingAt(time.Now().Add(-2*time.Minute)))
	g.WaitDrained("cloud")
	b := openPage(t, g)
	b.waitFor("#summary.ok", "Data is safe: the uplink is up, with 0 readings waiting.")
	b.waitFor(".sum", "30 accepted = 30 delivered + 0 waiting + 0 evicted + 0 refused + 0 damaged")
	b.waitFor("#devices", "barn/north 30")
	b.waitFor("#chart", "When they were delivered peak")
	b.waitFor("#chart .gap-label", "nothing delivered") // between the readings' time and their delivery
	b.checkFits()

	upstream.Fail(http.StatusUnauthorized)
	publish(t, g, 1200, "barn/south", readingAt(time.Now()))
	b.waitFor("#summary.warning", "Data is safe: uplink cloud is not delivering, with 1200 readings waiting on disk")
	b.waitFor("#uplinks", "HTTP 401")
	b.waitFor(".sum", "1,230 accepted = 30 delivered + 1,200 waiting")
	if alarms := b.count("#warnings :is(li.warning, li.critical)"); alarms != 1 {
		t.Errorf("%d alarms for one outage: %s", alarms, b.text("#warnings"))
	}
	if _, err := g.Get("/healthz"); err != nil {
		t.Errorf("an outage made the gateway unhealthy: %v", err)
	}
	b.checkFits()

	upstream.Fail(0)
	b.waitFor("#summary.ok", "0 readings waiting")
	b.waitFor(".sum", "1,230 accepted = 1,230 delivered + 0 waiting")
}

func TestPage_LastValuesStayText(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, rig.Options{Config: "[status]\nshow_values = true\n[[source]]\ntopic = '#'\nassigner = 'ingest'"})
	publish(t, g, 1, "barn/north", `{"temp":0,"<i>mode</i>":"<img src=x>","note":"`+strings.Repeat("x", 300)+`"}`)
	b := openPage(t, g)
	b.waitFor("#devices .values", "temp 0")
	b.waitFor("#devices .values", "<i>mode</i> <img src=x>")
	if marked := b.count("#devices :is(i, img)"); marked != 0 {
		t.Errorf("%d elements came from a payload", marked)
	}
	b.checkFits()
}

func TestPage_Controls(t *testing.T) {
	t.Parallel()
	upstream := rig.StartUpstream(t)
	g := rig.Start(t, rig.Options{Config: uplinkTo("cloud", upstream.URL) + uplinkTo("alarms", upstream.URL) + `topics = ["alarm/#"]`})
	publish(t, g, 7, "barn/north", readingAt(time.Now()))
	publish(t, g, 3, "tele/boiler", time.Now().UTC().Add(2*time.Hour).Format(`{"Time":"2006-01-02T15:04:05"}`))
	b := openPage(t, g)
	b.waitFor("#devices", "tele/boiler is 2 h ahead: looks like a time zone; set timezone")
	if text := g.Run("status").Stdout; !strings.Contains(text, "tele/boiler is 2 h ahead: looks like a time zone; set `timezone`") {
		t.Errorf("status does not give the fix:\n%s", text)
	}
	b.set("#filter", "NORTH", "input")
	if text := b.text("#devices"); strings.Contains(text, "boiler") || !strings.Contains(text, "barn/north") {
		t.Errorf("after filtering: %s", text)
	}
	b.waitFor("#chart", "per 10 s")
	b.set("#chart-range", "6 hours", "change")
	b.waitFor("#chart", "per 2 min")
	b.set("#chart-uplink", "alarms", "change")
	b.waitFor("#chart", "No readings in this period")

	background := func(scheme string) string {
		b.prefer(scheme)
		return eval[string](b, `getComputedStyle(document.body).backgroundColor`)
	}
	if light := background("light"); light == background("dark") {
		t.Errorf("the background is %s in the dark too", light)
	}
}

func TestPage_HostileNames(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, rig.Options{Config: "[[source]]\ntopic = \"#\"\ndevice = \"{payload.name}\"\n"})
	names := map[string]string{ // as JSON, and as shown
		`<img src=x onerror=\"document.title='run'\">`: `<img src=x onerror="document.title='run'">`,
		`</td><script>document.title='run'</script>`:   `</td><script>document.title='run'</script>`,
		`pump\u202egnp.exe`:                            `pump\u{202e}gnp.exe`,
		`red\u009b31m`:                                 `red\u{9b}31m`,
		`a\"} 1\\`:                                     `a"} 1\`,
		strings.Repeat("W", 200):                       strings.Repeat("W", 120),
	}
	for name := range names { // with wrong clocks, which put them in warnings and metrics too
		publish(t, g, 1, "t", fmt.Sprintf(`{"name":"%s","ts":%d}`, name, time.Now().Add(2*time.Hour).UnixMilli()))
	}
	b := openPage(t, g)
	b.waitFor("#summary", "there is no uplink, with 6 readings waiting")
	for _, shown := range names {
		b.waitFor("#devices", shown)
	}
	b.waitFor("#warnings", "5 more wrong clocks")
	if n := b.count("main :is(img, script)"); n > 0 || eval[string](b, "document.title") == "run" {
		t.Errorf("a name became markup: %d elements", n)
	}
	b.checkFits()

	metrics, err := g.Get("/metrics")
	must(t, err)
	for where, text := range map[string]string{"metrics": string(metrics), "status": g.Run("status").Stdout, "status --json": g.Run("status", "--json").Stdout} {
		if !strings.Contains(text, "gnp.exe") || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("%s lacks a name, or has one raw: %q", where, text)
		}
	}
}

func TestPage_LostContact(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, rig.Options{Config: uplinkTo("cloud", rig.StartUpstream(t).URL)})
	b := openPage(t, g)
	for _, outage := range []struct{ begin, end func() }{
		{g.Stop, g.Start},
		{func() { g.Signal(syscall.SIGSTOP) }, func() { g.Signal(syscall.SIGCONT) }},
	} {
		outage.begin()
		b.waitFor("#summary.critical", "No contact with the gateway")
		if b.count("main.stale") != 1 {
			t.Error("the old figures look current")
		}
		outage.end()
		b.waitFor("#summary.ok", "Data is safe")
		if b.count("main.stale") != 0 {
			t.Error("the new figures look old")
		}
	}
}

func TestPage_Refused(t *testing.T) {
	t.Parallel()
	upstream := rig.StartUpstream(t)
	upstream.FailIf(func(batch []event.Record) int {
		for _, record := range batch {
			if record.Reading.Topic == "bad" {
				return http.StatusBadRequest
			}
		}
		return 0
	})
	g := rig.Start(t, rig.Options{Config: uplinkTo("cloud", upstream.URL)})
	for _, topic := range []string{"good", "bad", "good"} {
		publish(t, g, 1, topic, readingAt(time.Now()))
	}
	b := openPage(t, g)
	b.waitFor(".sum", "3 accepted = 2 delivered + 0 waiting + 0 evicted + 1 refused")
	b.waitFor("#summary.warning", "uplink cloud refused 1 reading")
}

// flood publishes what does not compress, until the test ends or count messages are sent.
func flood(t *testing.T, g *rig.Gateway, count int) {
	publisher, err := rig.Dial(g.Addr, rig.PublisherOptions{ClientID: "flood"})
	must(t, err)
	var done sync.WaitGroup
	done.Go(func() {
		random, noise := rand.NewChaCha8([32]byte{}), make([]byte, 500)
		for i := 0; i < count && err == nil; i++ {
			_, _ = random.Read(noise) // never fails
			err = publisher.Publish("camera", noise)
		}
		_ = publisher.Flush() // fails if the test ends first
	})
	t.Cleanup(func() {
		publisher.Close()
		done.Wait()
	})
}

func TestPage_FullBuffer(t *testing.T) {
	t.Parallel()
	for whenFull, summary := range map[string]string{
		"block":       "Data is at risk: the buffer is full and nothing new is acknowledged",
		"drop_oldest": "Data is being lost: the full buffer is evicting",
	} {
		t.Run(whenFull, func(t *testing.T) {
			upstream := rig.StartUpstream(t)
			upstream.Fail(http.StatusServiceUnavailable)
			const config = "source = [{topic = 'camera', format = 'raw'}]\n[buffer]\nmax_size = '1MiB'\nwhen_full = %q\n"
			g := rig.Start(t, rig.Options{Config: fmt.Sprintf(config, whenFull) + uplinkTo("cloud", upstream.URL)})
			flood(t, g, 4000)
			b := openPage(t, g)
			b.waitFor("#summary.critical", summary)
			b.waitFor("#summary", "restore uplink cloud or raise max_size")
			if alarms := b.count("#warnings :is(li.warning, li.critical)"); alarms != 1 {
				t.Errorf("%d alarms for one outage: %s", alarms, b.text("#warnings"))
			}
			if _, err := g.Get("/healthz"); err != nil {
				t.Errorf("a full buffer made the gateway unhealthy: %v", err)
			}
			upstream.Fail(0)
			b.waitFor("#summary:not(.critical)", "with 0 readings waiting")
			b.waitFor(".sum", "4,000 accepted")
		})
	}
}

func TestPage_SilentDeviceComesFirst(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, rig.Options{Config: "[status]\nshow_values = true\n" + probesEverySecond + uplinkTo("cloud", rig.StartUpstream(t).URL)})
	publish(t, g, 1, "barn/door", readingAt(time.Now()))
	publish(t, g, 1, "probe/freezer", readingAt(time.Now()))
	b := openPage(t, g)
	b.waitFor("main > :first-child", "1 silent device probe/freezer silent for")
	b.waitFor("#silent", "expected every 1 s")
	b.waitFor("#silent .values", "t 21")
	b.waitFor("#devices tbody tr:first-child", "probe/freezer silent")
	b.checkFits()
	rig.Until(t, "the probe to be back", func() bool {
		publish(t, g, 1, "probe/freezer", readingAt(time.Now()))
		return !strings.Contains(b.text("main"), "silent")
	})
}
