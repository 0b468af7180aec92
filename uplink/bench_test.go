package uplink

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"testing"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/tidemark-iot/tidemark/event"
)

// BenchmarkDrain drains a backlog from a cold start. The far end shares the
// process and decodes all that it gets.
func BenchmarkDrain(b *testing.B) {
	backlog := readings(1, 200_000)
	for _, roundTrip := range []time.Duration{0, 300 * time.Millisecond} {
		for _, f := range farEnds {
			if roundTrip > 0 && (f.scheme == "file" || f.scheme == "stdout") {
				continue
			}
			b.Run(roundTrip.String()+"/"+f.name, func(b *testing.B) {
				listener, records := direct(b), backlog
				if roundTrip > 0 {
					listener = over(b, &network{delay: roundTrip / 2})
					if f.format != CBOR {
						records = backlog[:50_000]
					}
				}
				drain(b, f, listener, records)
			})
		}
	}
}

// BenchmarkSlowLink drains over 2 kB/s with a 2 s round trip.
func BenchmarkSlowLink(b *testing.B) {
	for _, f := range farEnds {
		if named("mqtt json", "mqtt cbor", "http json", "http cbor", "kafka")(f) {
			b.Run(f.name, func(b *testing.B) {
				records := readings(1, 200)
				if f.format == CBOR || f.scheme == "kafka" {
					records = readings(1, 3000)
				}
				drain(b, f, over(b, &network{delay: time.Second, bytesPerSecond: 2000}), records)
			})
		}
	}
}

func drain(b *testing.B, f farEnd, listener func() net.Listener, records []event.Record) {
	cfg, _ := f.open(b, listener)
	var sent uint64
	for b.Loop() {
		feed := newFeed(records...)
		u := startWith(b, cfg, feed, func(*Uplink) {})
		feed.drained(b)
		sent += u.Status().BytesSent
		if u.stop(); u.log.String() != "" {
			b.Fatalf("the link failed:\n%s", u.log)
		}
	}
	total := float64(b.N * len(records))
	b.ReportMetric(total/b.Elapsed().Seconds(), "readings/s")
	b.ReportMetric(float64(sent)/total, "B/reading")
}

// BenchmarkMemory reports the live heap that a draining uplink adds at most. The
// feed's own payloads are not counted, and the far end discards what it gets.
func BenchmarkMemory(b *testing.B) {
	backlog := readings(1, 200_000)
	for _, f := range farEnds[:len(farEnds)-2] {
		b.Run(f.name, func(b *testing.B) {
			feed := new(weighingFeed)
			for b.Loop() {
				feed.memoryFeed, feed.before = newFeed(backlog...), liveHeap()
				u := start(b, f.discarding(b), feed)
				feed.drained(b)
				u.stop()
			}
			b.ReportMetric(feed.peak, "MiB")
		})
	}
}

// weighingFeed measures while the loop stands still, so that no garbage counts.
type weighingFeed struct {
	*memoryFeed
	polls        int
	before, peak float64
}

func (f *weighingFeed) Poll(dst []event.Record) []event.Record {
	if f.polls++; f.polls%37 == 0 {
		f.peak = max(f.peak, liveHeap()-f.before)
	}
	return f.memoryFeed.Poll(dst)
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / (1 << 20)
}

func (f farEnd) discarding(b *testing.B) Config {
	cfg := Config{Format: f.format, Compression: f.compress}
	switch f.scheme {
	case "kafka":
		cfg.URL = newCluster(b, listen(b), 4, kfake.BlackholeProduce()).url
	case "mqtt":
		far := &broker{publish: func(p *packets.PublishPacket) bool { p.Payload = nil; return true }}
		cfg.URL = parseURL(b, "mqtt://"+far.serve(b, listen(b)))
	default:
		server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
		b.Cleanup(server.Close)
		cfg.URL = parseURL(b, server.URL)
	}
	return cfg
}
