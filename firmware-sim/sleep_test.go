package firmwaresim

import (
	"encoding/json"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"
)

// uploads plays a device second by second against a loopback broker, and lists
// its connections: the second in which each was made, and its messages' sizes in readings.
func uploads(t *testing.T, device Device, duration time.Duration) (seconds []time.Duration, sizes []string) {
	ended := make(chan string, 100)
	address := serveTCP(t, func(conn net.Conn) {
		var held []int
		for {
			packet, err := packets.ReadPacket(conn)
			if err != nil {
				ended <- "no goodbye"
				return
			}
			switch packet := packet.(type) {
			case *packets.ConnectPacket:
				_ = packets.NewControlPacket(packets.Connack).Write(conn)
			case *packets.PublishPacket:
				var elements []message
				_ = json.Unmarshal(packet.Payload, &elements) // a lone object has none
				held = append(held, len(elements))
				_, _ = conn.Write([]byte{packets.Puback << 4, 2, byte(packet.MessageID >> 8), byte(packet.MessageID)})
			case *packets.DisconnectPacket:
				ended <- fmt.Sprint(held)
				return
			}
		}
	})
	var now time.Duration
	r, err := newRun(Scenario{Duration: duration, Devices: []Device{device}}, Options{Broker: address, Start: start, Now: func() time.Time { return start.Add(now) }})
	must(t, err)
	r.longestSleep = 0
	f := newFirmware(r, r.scenario.individuals()[0])
	for ; f.step(t.Context()); now += time.Second {
		if f.conn == nil {
			continue
		}
		for f.conn != nil && f.step(t.Context()) {
		}
		f.signOff()
		seconds, sizes = append(seconds, now/time.Second), append(sizes, <-ended)
	}
	for _, reading := range f.readings {
		same(t, reading.Acknowledged && reading.Sends == 1, true)
	}
	return seconds, sizes
}

func TestSleeper_Uploads(t *testing.T) {
	// Readings on a grid are due at 0, 60, 120... seconds.
	grid := func(d Device) Device { d.Period, d.Stamp = time.Minute, "interval_start"; return d }
	for name, test := range map[string]struct {
		device  Device
		seconds []time.Duration
		sizes   []string
	}{
		"single messages": {Device{UploadEvery: 3}, []time.Duration{120, 300, 360}, []string{"[0 0 0]", "[0 0 0]", "[0]"}},
		"arrays":          {Device{UploadEvery: 3, Format: "json_array"}, []time.Duration{120, 300, 360}, []string{"[3]", "[3]", "[1]"}},
		"joining":         {Device{UploadEvery: 4, Format: "json_array", Join: 2 * time.Second}, []time.Duration{182, 362}, []string{"[4]", "[3]"}},
		"an outage": {
			Device{UploadEvery: 2, Format: "json_array", Outages: []Outage{{For: 250 * time.Second}}},
			[]time.Duration{250, 300, 360}, []string{"[2 2]", "[2]", "[1]"},
		},
		"a backlog": {
			Device{UploadEvery: 5, Format: "json_array", Backlog: 12 * time.Minute, Join: 2 * time.Second},
			[]time.Duration{2, 122, 362}, []string{"[5 5]", "[5]", "[4]"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			seconds, sizes := uploads(t, grid(test.device), 7*time.Minute)
			same(t, seconds, test.seconds)
			same(t, sizes, test.sizes)
		})
	}
}

func TestSleeper_SendsAnUnacknowledgedArrayAgain(t *testing.T) {
	b := startBroker(t, func(n int) answer { return map[int]answer{1: hangUp}[n] })
	scenario := Scenario{Duration: 40 * time.Second, Devices: []Device{{UploadEvery: 40, Format: "json_array", SentAt: true}}}
	truth, err := Run(t.Context(), scenario, at(b.addr, scenario.Duration))
	must(t, err)
	var elements []json.RawMessage
	for _, reading := range truth {
		same(t, reading.Acknowledged && reading.Sends == 2, true)
		elements = append(elements, reading.Payload)
	}
	array, err := json.Marshal(elements)
	must(t, err)
	same(t, b.has(array), true)
}
