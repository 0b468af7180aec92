package firmwaresim

import (
	"encoding/json"
	"hash/fnv"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/fxamacker/cbor/v2"
)

// message is what a device publishes.
type message struct {
	Device      string  `json:"device"`
	EventID     string  `json:"event_id"`
	Time        any     `json:"ts"` // a string or an int64
	Sent        any     `json:"sent_at,omitempty"`
	Temperature float64 `json:"temperature"`
}

// sensor takes a device's readings. They depend only on the seed, the device
// and the start, and not on when the process gets to run.
type sensor struct {
	device Device
	start  time.Time
	random *rand.Rand
	tick   time.Duration // the next reading's time since the start, without jitter
	due    time.Duration // and with it
	woke   time.Duration // the last reading's tick
	tenths int           // the temperature, on a random walk
	taken  int
}

// random gives each device its own numbers.
func (d Device) random(seed uint64) *rand.Rand {
	name := fnv.New64a()
	name.Write([]byte(d.Name))
	return rand.New(rand.NewPCG(seed, name.Sum64()))
}

func newSensor(device Device, seed uint64, start time.Time) *sensor {
	s := &sensor{device: device, start: start, random: device.random(seed)}
	s.tenths = 180 + s.random.IntN(60)
	s.schedule(s.phase() - device.Backlog.Truncate(device.Period))
	return s
}

// phase returns where in each period of the run a reading is due.
func (s *sensor) phase() time.Duration {
	period := s.device.Period
	if s.device.Stamp == stampInterval {
		// Intervals end at round times on the device's own clock.
		shown := wallAsUTC(s.device.clockAt(0).shows(s.start, 0, 0))
		return (period - shown.Sub(shown.Truncate(period))) % period
	}
	// This leaves room for jitter, so that every period holds exactly one reading.
	return s.upTo(period - s.device.Jitter)
}

func (s *sensor) upTo(limit time.Duration) time.Duration {
	return time.Duration(s.random.Float64() * float64(limit))
}

func (s *sensor) schedule(tick time.Duration) { s.tick, s.due = tick, tick+s.upTo(s.device.Jitter) }

// stamp returns the time that the device writes on the reading that is due,
// and the true moment that it stands for.
func (s *sensor) stamp() (written any, spelt time.Time, moment time.Duration) {
	moment = s.due
	if s.device.Stamp == stampInterval {
		moment = s.tick - s.device.Period
	}
	clock := s.device.clockAt(moment)
	shown := clock.shows(s.start, moment, s.tick)
	if s.device.Stamp == stampMinute {
		dropped := shown.Sub(shown.Truncate(time.Minute))
		shown = shown.Add(-dropped)
		moment -= time.Duration(float64(dropped) / (1 + clock.DriftPPM/1e6))
	}
	written, spelt = s.device.spell(clock, shown)
	return written, spelt, moment
}

// take returns the reading that is due.
func (s *sensor) take() (Reading, message) {
	s.taken++
	s.tenths += s.random.IntN(5) - 2
	written, spelt, moment := s.stamp()
	m := message{
		Device:      s.device.Name,
		EventID:     strconv.FormatInt(s.start.UnixMilli(), 36) + "-" + strconv.Itoa(s.taken),
		Time:        written,
		Temperature: float64(s.tenths) / 10,
	}
	reading := Reading{
		Device: m.Device, EventID: m.EventID, Seq: s.taken, Topic: s.device.Topic,
		Time: s.start.Add(moment).Truncate(time.Millisecond).UTC(), DeviceTime: spelt, Payload: s.encode(m),
	}
	s.woke = s.tick
	s.schedule(s.tick + s.device.Period)
	return reading, m
}

func (s *sensor) encode(m message) []byte {
	marshal := json.Marshal
	if s.device.Format == "cbor" {
		marshal = cbor.Marshal
	}
	payload, _ := marshal(m) // cannot fail: it holds only text and finite numbers
	return payload
}
