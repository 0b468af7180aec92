//go:build bench

package collect

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/tidemark-iot/tidemark/event"
)

const (
	devicesPerGateway = 20
	troubledEvery     = 10 // so many gateways, one has a warning
	listingEvery      = 4  // so many, one sends a manifest with each watermark, as it would with a filter
	// A real gateway sends health hourly, which a short load would never see.
	healthEvery = lasting
)

// encoder makes request bodies. Gateways share a few, to leave the memory to the collector.
type encoder struct {
	batches event.BatchEncoder
	records []event.Record
}

// gateway posts as an uplink does: over its own connection, one request at a time.
type gateway struct {
	id, stream string
	format     string
	client     *http.Client
	offset     event.Offset
	released   bool // it sends only the types that the release knows
	healthAt   time.Time
	outside    event.Offset // of the last record from outside the log
	lists      bool
	troubled   bool
	first      []byte // its first body
	sent       int    // readings
	retries    int
	waits      []time.Duration // for each confirmation
}

func newGateway(number int, format string, released bool) *gateway {
	return &gateway{
		id: fmt.Sprintf("site-%04d", number), stream: fmt.Sprintf("k3f9a2xq%04d", number), format: format,
		released: released, troubled: number%troubledEvery == 0, lists: number%listingEvery == 0,
		client: &http.Client{Transport: &http.Transport{}},
	}
}

// next returns the next readings, and a watermark behind them.
func (g *gateway) next(e *encoder, count int) []byte {
	now := time.Now().Truncate(time.Millisecond)
	e.records = e.records[:0]
	from := g.offset + 1
	if !g.released && g.outside == 0 {
		e.records = append(e.records, g.manifest(`"uplink":"hq","since":1,"oldest":1,"from":1`))
	}
	for i := range count {
		device := "plant/m" + strconv.Itoa(i%devicesPerGateway) + "/temp"
		at := now.Add(time.Duration(i-count) * time.Millisecond)
		payload := fmt.Appendf(nil, `{"ts":%d,"temperature":%d.%d,"humidity":%d}`, at.UnixMilli(), 18+i%7, g.offset*7%10, 40+g.offset%23)
		e.records = append(e.records, g.record(event.Record{Type: event.TypeReading, Reading: event.Reading{
			Device: device, Topic: device, EventTime: at, CorrectedTime: at, IngestTime: at.Add(3 * time.Millisecond),
			Clock: event.Synced, ClockError: 12 * time.Millisecond, Payload: payload,
		}}))
	}
	e.records = append(e.records, g.record(event.Record{Type: event.TypeWatermark, Watermark: &event.Watermark{Time: now.Add(-5 * time.Second)}}))
	if !g.released && g.lists {
		e.records = append(e.records, g.manifest(fmt.Sprintf(`"from":%d,"stream":%q,"runs":[%d,1]`, from, g.stream, count+1)))
	}
	if !g.released && now.Sub(g.healthAt) >= healthEvery {
		e.records = append(e.records, g.health(now))
	}
	g.sent += count
	if g.format == "cbor" {
		return e.batches.Append(nil, e.records)
	}
	body := make([]byte, 0, 400*count)
	for i := range e.records {
		body = append(e.records[i].AppendJSON(body), '\n')
	}
	return body
}

func (g *gateway) record(r event.Record) event.Record {
	g.offset++
	r.Gateway, r.ID = g.id, event.ID{Stream: g.stream, Offset: g.offset}
	return r
}

func (g *gateway) manifest(fields string) event.Record {
	g.outside++
	return event.Record{Type: "manifest", Gateway: g.id, ID: event.ID{Stream: "h" + g.stream, Offset: g.outside}, Unknown: []byte(`{"audit":"x4kq7m2a",` + fields + `}`)}
}

// health travels outside the log, with a stream of its own.
func (g *gateway) health(now time.Time) event.Record {
	g.healthAt = now
	g.outside++
	state := `"level":"ok","warnings":[],"silent_devices":0`
	if g.troubled {
		state = `"level":"warning","warnings":[{"code":"device_silent","severity":"warning",` +
			`"cause":"Device plant/m7/temp has been silent for 15 min, and reported every 5 min until then.",` +
			`"fix":"Check its power, its battery and its radio link, or have the gateway forget it if it is retired."}],` +
			`"silent_devices":1,"silent_device_names":["plant/m7/temp"]`
	}
	fields := fmt.Appendf(nil, `{"time":%q,"run":1772452800,"seq":%d,%s,"backlog":{"pending":3,"oldest_age_seconds":0},`+
		`"buffer":{"used_bytes":%d,"max_bytes":1073741824,"full":false},"clock":{"quality":"synced","error_ms":12}}`,
		now.UTC().Format(time.RFC3339), g.outside, state, 4096*g.offset)
	return event.Record{Type: "health", Gateway: g.id, ID: event.ID{Stream: "h" + g.stream, Offset: g.outside}, Unknown: fields}
}

// deliver tries until the collector confirms, as long as it only asks for a retry.
func (g *gateway) deliver(url string, body []byte) error {
	if g.first == nil {
		g.first = body
	}
	for began := time.Now(); time.Since(began) < 2*time.Minute; g.retries++ {
		response, err := g.client.Post(url, "application/octet-stream", bytes.NewReader(body))
		if err != nil {
			return err
		}
		answer, _ := io.ReadAll(response.Body) // only for the error
		response.Body.Close()
		seconds, err := strconv.Atoi(response.Header.Get("Retry-After"))
		switch {
		case response.StatusCode == http.StatusOK:
			g.waits = append(g.waits, time.Since(began))
			return nil
		case err != nil:
			return fmt.Errorf("%s: %s", response.Status, answer)
		}
		time.Sleep(time.Duration(seconds) * time.Second)
	}
	return fmt.Errorf("%s was kept waiting", g.id)
}
