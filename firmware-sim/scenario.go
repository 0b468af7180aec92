// Package firmwaresim simulates MQTT sensors that know the true time of each
// reading, and audits what came out upstream against that truth. It also has
// the NTP server and the breakable link that a trial on one machine needs.
package firmwaresim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A run keeps its truth in memory, and a connection for each device.
const (
	maxReadings = 5_000_000
	maxDevices  = 20_000
)

// Values of Device.Format and Device.Stamp that change more than the encoding.
const (
	formatArray   = "json_array"
	stampMinute   = "minute"
	stampInterval = "interval_start"
)

// Scenario says what happens in a run. Its times count from the run's start.
type Scenario struct {
	Seed     uint64        // the same seed gives the same times and values
	Duration time.Duration // how long readings are taken
	Drain    time.Duration // how long devices then go on trying to deliver; default 30 s
	Devices  []Device
}

// Device describes one sensor, or Count that are alike.
type Device struct {
	Name   string        // with Count above 1, the devices are Name-1, Name-2...
	Count  int           // default 1
	Topic  string        // default "sensors/{device}"
	Period time.Duration // between readings; default 1 s
	Jitter time.Duration // each reading is taken up to this much late; less than Period

	Format     string // "json" (default), "cbor", or "json_array" for one message an upload
	TimeFormat string // "rfc3339" (default), "unix" or "unix_ms"
	Stamp      string // "exact" (default), "minute" for whole minutes, or "interval_start" for the start of the Period that has just ended
	SentAt     bool   // add sent_at: the device's clock when it sent the message
	QoS        *int   // default 1

	UploadEvery int           // it sleeps, and connects after this many readings; zero to stay connected
	Join        time.Duration // a sleeper takes from half of this to all of it to join the network

	Buffer    int           // readings kept until acknowledged, the oldest going first; default 10,000
	Backlog   time.Duration // the device has been taking readings this long when the run starts
	FlushRate float64       // the most messages a second; zero for no limit
	Outages   []Outage
	Clocks    []Clock // in order of At; the clock is right until the first
}

// Outage is a time in which a device has no network.
type Outage struct {
	At, For time.Duration
	Every   time.Duration // zero for once
}

func (o Outage) covers(elapsed time.Duration) bool {
	into := elapsed - o.At
	if o.Every > 0 && into > 0 {
		into %= o.Every
	}
	return into >= 0 && into < o.For
}

// next returns the first time after elapsed at which the outage may start or end.
func (o Outage) next(elapsed time.Duration) (time.Duration, bool) {
	start := o.At
	if o.Every > 0 && elapsed > start {
		start += (elapsed - start).Truncate(o.Every)
	}
	for _, edge := range []time.Duration{start, start + o.For, start + o.Every} {
		if edge > elapsed {
			return edge, true
		}
	}
	return 0, false
}

// Validate says what is wrong with a scenario, naming keys as its file does.
func (s Scenario) Validate() error {
	switch {
	case s.Duration <= 0:
		return errors.New(`duration: must be above zero, as in "60s"`)
	case s.Drain < 0:
		return errors.New("drain: cannot be negative")
	case len(s.Devices) == 0:
		return errors.New("there is no device; add a [[device]] table")
	}
	var devices, readings float64
	for i, device := range s.Devices {
		device = device.withDefaults()
		if err := device.validate(); err != nil {
			return fmt.Errorf("device %d (%s): %w", i+1, device.Name, err)
		}
		devices += float64(device.Count)
		readings += float64(device.Count) * (float64(s.Duration) + float64(device.Backlog)) / float64(device.Period)
	}
	if devices > maxDevices || readings > maxReadings {
		return fmt.Errorf("%.0f devices would take %.0f readings; keep a run within %d and %d", devices, readings, maxDevices, maxReadings)
	}
	names := map[string]bool{}
	for _, device := range s.individuals() {
		if names[device.Name] {
			return fmt.Errorf("name: two devices are called %q; give each its own", device.Name)
		}
		names[device.Name] = true
	}
	return nil
}

func (d Device) withDefaults() Device {
	d.Name = cmp.Or(d.Name, "sensor")
	d.Count = cmp.Or(d.Count, 1)
	d.Topic = cmp.Or(d.Topic, "sensors/{device}")
	d.Period = cmp.Or(d.Period, time.Second)
	d.Format = cmp.Or(d.Format, "json")
	d.TimeFormat = cmp.Or(d.TimeFormat, "rfc3339")
	d.Stamp = cmp.Or(d.Stamp, "exact")
	d.QoS = cmp.Or(d.QoS, new(1))
	d.Buffer = cmp.Or(d.Buffer, 10_000)
	return d
}

func (d Device) validate() error {
	switch {
	case strings.ContainsAny(d.Name+d.Topic, "+#\x00"):
		return errors.New(`name, topic: a device cannot publish to a wildcard; remove "+" and "#"`)
	case d.Count < 0, d.Buffer < 0, d.Backlog < 0, d.FlushRate != 0 && !(d.FlushRate >= 0.001):
		return errors.New("count, buffer, backlog, flush_rate: each must be above zero, or left out")
	case d.Period < 10*time.Microsecond:
		return errors.New(`period: is too short; use at least "10us"`)
	case d.Jitter < 0 || d.Jitter >= d.Period:
		return errors.New("jitter: must be from zero to less than period")
	case !slices.Contains([]string{"json", "cbor", formatArray}, d.Format):
		return fmt.Errorf("format: %q is unknown; use json or cbor, or json_array for a sleeper", d.Format)
	case !slices.Contains([]string{"exact", stampMinute, stampInterval}, d.Stamp):
		return fmt.Errorf("stamp: %q is unknown; use exact, minute or interval_start", d.Stamp)
	case !slices.Contains([]string{"rfc3339", "unix", "unix_ms"}, d.TimeFormat):
		return fmt.Errorf("time_format: %q is unknown; use rfc3339, unix or unix_ms", d.TimeFormat)
	case *d.QoS < 0 || *d.QoS > 2:
		return fmt.Errorf("qos: %d is unknown; use 0, 1 or 2", *d.QoS)
	}
	if err := d.validateSleep(); err != nil {
		return err
	}
	for _, o := range d.Outages {
		if o.At < 0 || o.For <= 0 || (o.Every != 0 && o.Every <= o.For) {
			return errors.New(`outage: "at" cannot be negative, "for" must be above zero, and "every" must be longer than "for"`)
		}
	}
	for i, clock := range d.Clocks {
		if i > 0 && clock.At <= d.Clocks[i-1].At {
			return errors.New(`clock: each step needs a later "at" than the one before it`)
		}
		if err := clock.validate(); err != nil {
			return fmt.Errorf("clock: %w", err)
		}
	}
	return nil
}

func (d Device) validateSleep() error {
	restarts := slices.ContainsFunc(d.Clocks, func(c Clock) bool { return c.Restarts })
	switch {
	case d.UploadEvery < 0 || d.UploadEvery > d.Buffer:
		return fmt.Errorf("upload_every: must be from 1 to the buffer's %d readings, or left out", d.Buffer)
	case d.Join < 0:
		return errors.New("join: cannot be negative")
	case d.UploadEvery == 0 && (d.Join > 0 || d.Format == formatArray || restarts):
		return errors.New("join, json_array, restarts: these are for a device that sleeps; set upload_every in a scenario file")
	case restarts && d.Stamp == stampInterval:
		return errors.New("stamp: a clock that restarts cannot know when an interval began; remove stamp or restarts")
	}
	return nil
}

// individuals returns a Device for each device, with its own name and topic.
func (s Scenario) individuals() []Device {
	var devices []Device
	for _, group := range s.Devices {
		group = group.withDefaults()
		for i := range group.Count {
			device := group
			if group.Count > 1 {
				device.Name += "-" + strconv.Itoa(i+1)
			}
			device.Topic = strings.ReplaceAll(device.Topic, "{device}", device.Name)
			devices = append(devices, device)
		}
	}
	return devices
}
