package firmwaresim

import (
	"crypto/sha256"
	"fmt"
	"testing"
	"time"
)

// People compare runs across versions, so a seed's readings must not change.
func TestSensor_ShippedScenariosKeepTheirReadings(t *testing.T) {
	for name, want := range map[string]string{"outage": "94aeeb3c29959f5a", "wrong-clocks": "a9cc28510ea15b94"} {
		scenario, err := LoadScenario("../configs/scenarios/" + name + ".toml")
		must(t, err)
		sum := sha256.New()
		for _, device := range scenario.individuals() {
			device.Count = 1
			must(t, takeAll(device, scenario.Seed, 300).Write(sum))
		}
		same(t, fmt.Sprintf("%x", sum.Sum(nil)[:8]), want)
	}
}

func TestSensor_WholeMinutes(t *testing.T) {
	for _, ahead := range []time.Duration{0, 45 * time.Second} {
		device := Device{Period: time.Minute, Stamp: "minute", Clocks: []Clock{{Offset: ahead}}}
		for _, reading := range takeAll(device, 1, 20) {
			same(t, reading.DeviceTime.Sub(start)%time.Minute, 0)
			same(t, reading.DeviceTime.Sub(reading.Time), ahead)
		}
	}
}

func TestSensor_StampsTheStartOfAnIntervalWhenItEnds(t *testing.T) {
	const period = 15 * time.Minute
	for _, ahead := range []time.Duration{0, 7 * time.Minute} {
		device := Device{Period: period, Jitter: time.Second, Backlog: time.Hour, Stamp: "interval_start", Clocks: []Clock{{Offset: ahead}}}
		began := start.Add(100*time.Second + 1234*time.Microsecond)
		s := newSensor(device.withDefaults(), 1, began)
		for i := range 20 {
			taken := began.Add(s.due)
			reading, _ := s.take()
			same(t, reading.DeviceTime.Sub(start), time.Duration(i)*period-time.Hour)
			same(t, reading.DeviceTime.Sub(reading.Time), ahead)
			same(t, taken.Sub(reading.Time).Truncate(time.Second), period)
		}
	}
}

func TestSensor_ACounterHasBootedBeforeItsFirstInterval(t *testing.T) {
	device := Device{Period: time.Minute, Backlog: time.Hour, Stamp: "interval_start", Clocks: []Clock{{Unset: true}}}
	same(t, takeAll(device, 1, 1)[0].DeviceTime.Unix(), 0)
}

func TestSensor_FactoryDatesOfARealSite(t *testing.T) {
	site, err := LoadScenario("../configs/scenarios/real-site.toml")
	must(t, err)
	for _, reading := range takeAll(site.Devices[6], 1, 20) {
		ran := reading.DeviceTime.Sub(time.Date(2021, 1, 1, 0, 0, 0, 0, time.UTC))
		same(t, ran, reading.Time.Sub(start))
	}
	for _, reading := range takeAll(site.Devices[7], 1, 20) {
		ran := reading.DeviceTime.Sub(time.Date(2016, 1, 1, 0, 0, 0, 0, time.UTC))
		same(t, ran >= 6*time.Second && ran < 9*time.Second, true)
	}
}
