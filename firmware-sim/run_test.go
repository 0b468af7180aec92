package firmwaresim

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"
)

var start = time.Date(2026, 3, 2, 10, 0, 0, 0, time.UTC)

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serveTCP handles each connection to a loopback port, and returns the address.
func serveTCP(t *testing.T, handle func(net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	var running sync.WaitGroup
	t.Cleanup(func() { listener.Close(); running.Wait() })
	running.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			context.AfterFunc(t.Context(), func() { conn.Close() })
			running.Go(func() { defer conn.Close(); handle(conn) })
		}
	})
	return listener.Addr().String()
}

type answer int

const (
	acknowledge answer = iota
	hangUp
	goDeaf
)

// broker keeps what it acknowledges. decide gets the number of each publish, from 1.
type broker struct {
	addr string
	mu   sync.Mutex
	seen int
	kept [][]byte
}

func startBroker(t *testing.T, decide func(n int) answer) *broker {
	b := &broker{}
	b.addr = serveTCP(t, func(conn net.Conn) {
		for state := acknowledge; state != hangUp; {
			packet, err := packets.ReadPacket(conn)
			if err != nil {
				return
			}
			switch packet := packet.(type) {
			case *packets.ConnectPacket:
				_ = packets.NewControlPacket(packets.Connack).Write(conn)
			case *packets.PublishPacket:
				if state == acknowledge {
					state = b.publish(conn, packet, decide)
				}
			}
		}
	})
	return b
}

func (b *broker) publish(conn net.Conn, packet *packets.PublishPacket, decide func(int) answer) answer {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.seen++; decide != nil {
		if verdict := decide(b.seen); verdict != acknowledge {
			return verdict
		}
	}
	b.kept = append(b.kept, packet.Payload)
	if packet.Qos > 0 {
		_, _ = conn.Write([]byte{packets.Puback << 4, 2, byte(packet.MessageID >> 8), byte(packet.MessageID)})
	}
	return acknowledge
}

func (b *broker) has(payload []byte) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, kept := range b.kept {
		if bytes.Equal(kept, payload) {
			return true
		}
	}
	return false
}

// at returns options whose true time stands still, this long after the start.
func at(address string, elapsed time.Duration) Options {
	return Options{Broker: address, Start: start, Now: func() time.Time { return start.Add(elapsed) }}
}

func TestRun_ResendsWhatWasNotAcknowledged(t *testing.T) {
	b := startBroker(t, func(n int) answer { return map[int]answer{10: hangUp, 50: goDeaf, 90: hangUp}[n] })
	options := at(b.addr, time.Minute)
	options.Timeout = 500 * time.Millisecond
	devices := []Device{{Name: "a", SentAt: true}, {Name: "b", Format: "cbor"}}
	truth, err := Run(t.Context(), Scenario{Duration: time.Minute, Devices: devices}, options)
	must(t, err)
	same(t, len(truth), 120)
	resends := 0
	for _, reading := range truth {
		resends += reading.Sends - 1
		if !reading.Acknowledged || !b.has(reading.Payload) {
			t.Errorf("not delivered: %+v", reading)
		}
	}
	same(t, resends >= 3, true)

	var log bytes.Buffer
	must(t, truth.Write(&log))
	reread, err := ReadTruth(&log)
	must(t, err)
	same(t, reread[7].Payload, truth[7].Payload)
	same(t, reread[119].Time, truth[119].Time)
}

func TestRun_FullBufferLosesItsOldest(t *testing.T) {
	b := startBroker(t, nil)
	scenario := Scenario{Duration: 10 * time.Second, Devices: []Device{{Buffer: 5, Backlog: 10 * time.Second}}}
	truth, err := Run(t.Context(), scenario, at(b.addr, scenario.Duration))
	must(t, err)
	same(t, len(truth), 20)
	for i, reading := range truth {
		same(t, reading.Acknowledged, i >= 15)
		same(t, reading.Sends > 0, i >= 15)
		same(t, reading.Time.Truncate(time.Second), start.Add(time.Duration(i-10)*time.Second))
	}
}

func TestRun_FlushesAfterAnOutageAtItsRate(t *testing.T) {
	var elapsed atomic.Int64 // stays behind the flush, so that Drain cannot run out
	var arrivals []time.Duration
	b := startBroker(t, func(int) answer {
		arrivals = append(arrivals, time.Duration(elapsed.Add(int64(time.Second)))-time.Second)
		return acknowledge
	})
	now := func() time.Time {
		if elapsed.Load() < int64(20*time.Second) {
			elapsed.Add(int64(time.Second))
		}
		return start.Add(time.Duration(elapsed.Load()))
	}
	device := Device{FlushRate: 1, Outages: []Outage{{For: 20 * time.Second}}}
	truth, err := Run(t.Context(), Scenario{Duration: 10 * time.Second, Devices: []Device{device}}, Options{Broker: b.addr, Start: start, Now: now})
	must(t, err)
	same(t, b.has(truth[9].Payload), true)
	same(t, []time.Duration{arrivals[0], arrivals[9]}, []time.Duration{20 * time.Second, 29 * time.Second})
}

func TestRun_QoS0IsNeverAcknowledged(t *testing.T) {
	truth, err := Run(t.Context(), Scenario{Duration: time.Second, Devices: []Device{{QoS: new(0)}}}, at(startBroker(t, nil).addr, time.Second))
	must(t, err)
	same(t, truth[0].Sends, 1)
	same(t, truth[0].Acknowledged, false)
}

func TestRun_EndsWithoutAcknowledgements(t *testing.T) {
	scenario := Scenario{Duration: 3 * time.Second, Devices: []Device{{}}}
	ctx, cancel := context.WithCancel(t.Context())
	b := startBroker(t, func(int) answer { cancel(); return goDeaf })
	truth, err := Run(ctx, scenario, at(b.addr, scenario.Duration))
	same(t, err, context.Canceled)
	same(t, truth[0].Acknowledged, false)

	truth, err = Run(t.Context(), scenario, at(b.addr, time.Hour))
	same(t, errors.Is(err, ErrUndelivered), true)
	same(t, len(truth), 3)
}

func takeAll(device Device, seed uint64, count int) (truth Truth) {
	s := newSensor(Scenario{Devices: []Device{device}}.individuals()[0], seed, start)
	for range count {
		reading, _ := s.take()
		reading.Sends, reading.Acknowledged = 1, true
		truth = append(truth, reading)
	}
	return truth
}

func TestSensor_IsSeeded(t *testing.T) {
	device := Device{Jitter: 900 * time.Millisecond}
	truth := takeAll(device, 1, 100)
	same(t, takeAll(device, 1, 100), truth)
	same(t, reflect.DeepEqual(takeAll(device, 2, 100), truth), false)
	for i, reading := range truth {
		same(t, reading.Time.Sub(start).Truncate(time.Second), time.Duration(i)*time.Second)
	}
}

func TestTimestamp_Faults(t *testing.T) {
	const wrap = 1 << 32 * time.Millisecond
	factory := time.Date(2021, 1, 1, 0, 0, 0, 0, time.UTC)
	with := func(clocks ...Clock) Device { return Device{Clocks: clocks} }
	for want, device := range map[any]Device{
		"2026-03-02T10:01:40.000Z": with(Clock{Unset: true}, Clock{At: time.Minute}, Clock{At: time.Hour, Offset: time.Hour}),
		"2026-03-02T10:08:40.000Z": with(Clock{Offset: 7 * time.Minute}),
		"2026-03-02T10:00:55.000Z": with(Clock{Offset: -45 * time.Second}),
		"2026-03-02T15:31:40.000":  with(Clock{Zone: 330 * time.Minute}),
		"2026-03-02T10:01:40.003Z": with(Clock{DriftPPM: 30}),
		"1970-01-01T00:00:40.000Z": with(Clock{At: time.Minute, Unset: true}),
		"1970-01-01T01:01:40.000Z": {Backlog: time.Hour, Clocks: []Clock{{Unset: true}}},
		int64(40_000):              with(Clock{Uptime: true, Offset: wrap - time.Minute}),
		start.Unix() + 100 + 3600:  {TimeFormat: "unix", Clocks: []Clock{{Zone: time.Hour}}},
		"2021-01-01T00:01:45.000Z": with(Clock{FactoryDate: factory, Offset: 5 * time.Second}),
		"2021-01-01T00:00:12.000Z": with(Clock{FactoryDate: factory, Offset: 5 * time.Second, Restarts: true}),
		int64(7000):                with(Clock{Uptime: true, Restarts: true}),
		start.UnixMilli() + 100e3:  {TimeFormat: "unix_ms"},
	} {
		same(t, device.withDefaults().timestamp(start, 100*time.Second, 93*time.Second), want)
	}
}

func TestOutage_Repeats(t *testing.T) {
	outage := Outage{At: 5, For: 2, Every: 10}
	for elapsed, next := range map[time.Duration]time.Duration{0: 5, 5: 7, 6: 7, 7: 15, 15: 17, 17: 25} {
		got, _ := outage.next(elapsed)
		same(t, got, next)
		same(t, outage.covers(elapsed), next%10 == 7)
	}
}

func TestLoadScenario_ShippedFiles(t *testing.T) {
	outage, err := LoadScenario("../configs/scenarios/outage.toml")
	must(t, err)
	same(t, outage.Devices[2], Device{
		Name: "battery", Format: "cbor", TimeFormat: "unix_ms", Outages: []Outage{{For: 18 * time.Second, Every: 20 * time.Second}},
	})
	clocks, err := LoadScenario("../configs/scenarios/wrong-clocks.toml")
	must(t, err)
	same(t, clocks.Devices[6].timestamp(start, time.Minute, 0), any(int64(0)))
}

func TestLoadScenario_Mistakes(t *testing.T) {
	for text, says := range map[string]string{
		"perod = '1s'":                          ":3: device.perod: unknown key",
		"period = 5":                            "not a duration",
		"format = 'xml'":                        "use json or cbor",
		"[[device]]":                            `two devices are called "sensor"`,
		"outage = [{at = '1s'}]":                `"for" must be above zero`,
		"clock = [{zone = '25h'}]":              "within 14 hours",
		"stamp = 'hour'":                        "use exact, minute or interval_start",
		"join = '3s'":                           "set upload_every",
		"format = 'json_array'":                 "set upload_every",
		"upload_every = 6\nbuffer = 5":          "from 1 to the buffer's 5",
		"clock = [{factory_date = 1900-01-01}]": "1970 to 2200",
		"clock = [{factory_date = 'soon'}]":     "date",
		"clock = [{factory_date = 2021-01-01, unset = true}]": "choose one",
		"upload_every = 1\nclock = [{restarts = true}]":       "add factory_date",
		"period = '1ms'\nbacklog = '9h'":                      "keep a run within",
	} {
		path := filepath.Join(t.TempDir(), "scenario.toml")
		must(t, os.WriteFile(path, []byte("\ufeffduration = '1m'\r\n[[device]]\r\n"+text), 0o600))
		if _, err := LoadScenario(path); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v, want %q", text, err, says)
		}
	}
}
