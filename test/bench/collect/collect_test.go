//go:build bench

package collect

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidemark-iot/tidemark/test/internal/rig"
)

const (
	gateways = 1000
	lasting  = 10 * time.Second // each load

	minRatio     = 0.9 // of the release's rate
	maxSteadyMiB = 64
)

// load is what every gateway does.
type load struct {
	name     string
	readings int           // in a request
	every    time.Duration // zero for as fast as they are confirmed
}

var loads = []load{{"steady", 10, time.Second}, {"flat out", 200, 0}}

// result is what one load took.
type result struct {
	rate     float64 // readings a second
	cpu      float64 // µs a reading
	p99      time.Duration
	resident int64 // MiB, at the peak so far
}

func (r result) String() string {
	return fmt.Sprintf("%.0f | %.1f µs | %v | %d MiB", r.rate, r.cpu, r.p99.Round(time.Millisecond), r.resident)
}

// TestCollector prints the rows of the table in the manual, and how they compare with the last release.
func TestCollector(t *testing.T) {
	const head = "| Format | Load | Readings a second | CPU a reading | Confirmed within, p99 | Peak resident |"
	table, before := head+"\n|---|---|---|---|---|---|\n", head+" Today's rate |\n|---|---|---|---|---|---|---|\n"
	for _, format := range []string{"json", "cbor"} {
		release, today := run(t, format, true), run(t, format, false)
		for i, got := range today {
			table += fmt.Sprintf("| `%s` | %s | %v |\n", format, loads[i].name, got)
			if loads[i].every > 0 && got.resident > maxSteadyMiB {
				t.Errorf("%s, %s: %d MiB, want at most %d", format, loads[i].name, got.resident, maxSteadyMiB)
			}
			if i >= len(release) { // it failed, or -run left it out
				continue
			}
			ratio := got.rate / release[i].rate
			before += fmt.Sprintf("| `%s` | %s | %v | %.2f times that |\n", format, loads[i].name, release[i], ratio)
			if ratio < minRatio {
				t.Errorf("%s, %s: %.2f times the release's rate, want at least %.2f", format, loads[i].name, ratio, minRatio)
			}
		}
	}
	fmt.Print("Today:\n\n", table, "\nThe last release:\n\n", before)
}

// run puts each load on a new collector, whose gateways are of its own age.
func run(t *testing.T, format string, released bool) (results []result) {
	name := format + "/today"
	if released {
		name = format + "/release"
	}
	t.Run(name, func(t *testing.T) {
		b := newBench(t, format, released)
		for _, l := range loads {
			results = append(results, b.measure(l))
		}
		b.verify()
	})
	return results
}

type bench struct {
	*testing.T
	collector *rig.Gateway
	fleet     []*gateway
	encoders  chan *encoder
}

func newBench(t *testing.T, format string, released bool) *bench {
	sink := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	t.Cleanup(sink.Close)
	b := &bench{T: t, encoders: make(chan *encoder, 2)}
	options := rig.Options{Collector: true, Config: fmt.Sprintf("[[uplink]]\nname = 'out'\nurl = %q\n", sink.URL)}
	if released {
		options.Binary = rig.ReleaseBinary(t)
	} else {
		options.Config += "types = ['all']"
	}
	b.collector = rig.Start(t, options)
	for range cap(b.encoders) {
		b.encoders <- new(encoder)
	}
	for number := range gateways {
		b.fleet = append(b.fleet, newGateway(number, format, released))
		t.Cleanup(b.fleet[number].client.CloseIdleConnections)
	}
	return b
}

func (b *bench) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bench) each(do func(number int, g *gateway) error) {
	var all errgroup.Group
	for number, g := range b.fleet {
		all.Go(func() error { return do(number, g) })
	}
	b.must(all.Wait())
}

func (b *bench) sent() (readings int) {
	for _, g := range b.fleet {
		readings += g.sent
	}
	return readings
}

// measure counts the time until the collector has forwarded everything, too.
func (b *bench) measure(l load) result {
	began, cpuBefore, sentBefore := time.Now(), b.cpu(), b.sent()
	b.each(func(number int, g *gateway) error {
		g.waits = nil
		for due := l.every * time.Duration(number) / gateways; max(due, time.Since(began)) < lasting; due += l.every {
			time.Sleep(time.Until(began.Add(due)))
			e := <-b.encoders
			body := g.next(e, l.readings)
			b.encoders <- e
			if err := g.deliver("http://"+b.collector.Addr, body); err != nil {
				return err
			}
		}
		return nil
	})
	b.collector.WaitDrained("out")
	elapsed, readings := time.Since(began), float64(b.sent()-sentBefore)
	var waits []time.Duration
	for _, g := range b.fleet {
		waits = append(waits, g.waits...)
	}
	slices.Sort(waits)
	return result{
		rate: readings / elapsed.Seconds(), cpu: float64((b.cpu() - cpuBefore).Microseconds()) / readings,
		p99: waits[len(waits)*99/100], resident: b.peakResident() >> 20,
	}
}

// verify has every gateway send its oldest request again, and checks the counts.
func (b *bench) verify() {
	b.each(func(_ int, g *gateway) error { return g.deliver("http://"+b.collector.Addr, g.first) })
	page, err := b.collector.Get("/status")
	b.must(err)
	var status struct {
		Totals struct{ Readings, Repeats int }
		Fleet  struct{ Gateways []struct{ Level string } }
	}
	b.must(json.Unmarshal(page, &status))
	if got := status.Totals; got.Readings != b.sent() || got.Repeats < gateways*loads[0].readings || len(status.Fleet.Gateways) != gateways {
		b.Errorf("%d readings were sent; the collector has %+v from %d gateways", b.sent(), got, len(status.Fleet.Gateways))
	}
	for i, site := range status.Fleet.Gateways {
		if g := b.fleet[i]; !g.released && (site.Level == "warning") != g.troubled {
			b.Fatalf("%s has the level %q", g.id, site.Level)
		}
	}
	if !b.fleet[0].released {
		if said, _, _ := strings.Cut(b.collector.Output("audit"), "\n"); said != fmt.Sprintf("Complete: %d gateways.", gateways) {
			b.Errorf("the audit says %q", said)
		}
	}
	retries := 0
	for _, g := range b.fleet {
		retries += g.retries
	}
	b.Logf("%d readings, each kept once; %d requests were told to try again", b.sent(), retries)
}

// procNumber returns the field at an index after a marker, in one of the collector's files under /proc.
func (b *bench) procNumber(file, marker string, index int) int64 {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", b.collector.PID(), file))
	b.must(err)
	_, rest, _ := strings.Cut(string(text), marker)
	n, err := strconv.ParseInt(strings.Fields(rest)[index], 10, 64)
	b.must(err)
	return n
}

func (b *bench) cpu() time.Duration {
	const user, system, tick = 11, 12, 10 * time.Millisecond
	return time.Duration(b.procNumber("stat", ") ", user)+b.procNumber("stat", ") ", system)) * tick
}

func (b *bench) peakResident() int64 { return b.procNumber("status", "VmHWM:", 0) << 10 }
