package firmwaresim

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"
)

// duration is written as Go writes one, such as "1h30m".
type duration struct{ value time.Duration }

func (d *duration) UnmarshalText(text []byte) (err error) {
	if d.value, err = time.ParseDuration(string(text)); err != nil {
		return fmt.Errorf(`%q is not a duration; write it in quotes, as in "90s" or "1h30m"`, text)
	}
	return nil
}

// Keys without a tag are the field's name in lower case.
type scenarioFile struct {
	Seed            uint64
	Duration, Drain duration
	Device          []deviceTable
}

type deviceTable struct {
	Name, Topic, Format, Stamp    string
	Count, Buffer                 int
	QoS                           *int
	Period, Jitter, Backlog, Join duration
	UploadEvery                   int     `toml:"upload_every"`
	TimeFormat                    string  `toml:"time_format"`
	SentAt                        bool    `toml:"sent_at"`
	FlushRate                     float64 `toml:"flush_rate"`
	Outage                        []struct{ At, For, Every duration }
	Clock                         []struct {
		At, Offset, Zone        duration
		Unset, Uptime, Restarts bool
		FactoryDate             *toml.LocalDate `toml:"factory_date"`
		DriftPPM                float64         `toml:"drift_ppm"`
	}
}

// LoadScenario reads and validates a scenario file.
func LoadScenario(path string) (Scenario, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return Scenario{}, err
	}
	var file scenarioFile
	decoder := toml.NewDecoder(bytes.NewReader(bytes.TrimPrefix(text, []byte("\ufeff"))))
	if err := decoder.DisallowUnknownFields().Decode(&file); err != nil {
		return Scenario{}, fileError(path, err)
	}
	scenario := Scenario{Seed: file.Seed, Duration: file.Duration.value, Drain: file.Drain.value}
	for _, table := range file.Device {
		scenario.Devices = append(scenario.Devices, table.device())
	}
	if err := scenario.Validate(); err != nil {
		return Scenario{}, fmt.Errorf("%s: %w", path, err)
	}
	return scenario, nil
}

func fileError(path string, err error) error {
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return fmt.Errorf("%s:%d: %s: unknown key; docs/simulator.md lists the keys", path, line, strings.Join(unknown.Errors[0].Key(), "."))
	}
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := syntax.Position()
		return fmt.Errorf("%s:%d: %w", path, line, err)
	}
	return fmt.Errorf("%s: %w", path, err)
}

func (t deviceTable) device() Device {
	device := Device{
		Name: t.Name, Count: t.Count, Topic: t.Topic, Period: t.Period.value, Jitter: t.Jitter.value,
		Format: t.Format, TimeFormat: t.TimeFormat, Stamp: t.Stamp, SentAt: t.SentAt, QoS: t.QoS,
		UploadEvery: t.UploadEvery, Join: t.Join.value,
		Buffer: t.Buffer, Backlog: t.Backlog.value, FlushRate: t.FlushRate,
	}
	for _, o := range t.Outage {
		device.Outages = append(device.Outages, Outage{At: o.At.value, For: o.For.value, Every: o.Every.value})
	}
	for _, c := range t.Clock {
		clock := Clock{
			At: c.At.value, Offset: c.Offset.value, Zone: c.Zone.value, DriftPPM: c.DriftPPM,
			Unset: c.Unset, Uptime: c.Uptime, Restarts: c.Restarts,
		}
		if c.FactoryDate != nil {
			clock.FactoryDate = c.FactoryDate.AsTime(time.UTC)
		}
		device.Clocks = append(device.Clocks, clock)
	}
	return device
}
