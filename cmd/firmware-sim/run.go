package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	firmwaresim "github.com/tidemark-iot/tidemark/firmware-sim"
	"github.com/tidemark-iot/tidemark/internal/tlsconfig"
)

const passwordVariable = "FIRMWARE_SIM_PASSWORD"

type runFlags struct {
	options                     firmwaresim.Options
	scenario                    firmwaresim.Scenario
	device                      firmwaresim.Device
	clock                       firmwaresim.Clock
	outages                     []string
	scenarioFile, truth, caFile string

	deviceFlags []string // those that a scenario file replaces
}

func runCommand() *cobra.Command {
	f := &runFlags{}
	command := &cobra.Command{
		Use:   "run",
		Short: "Publish readings to a gateway or broker",
		Example: `  firmware-sim run --devices 5 --duration 1m --outage 10s+20s --truth truth.jsonl
  firmware-sim run --scenario configs/scenarios/wrong-clocks.toml`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return f.run(command) },
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.options.Broker, "broker", "mqtt://127.0.0.1:1883", "`URL` to publish to")
	flags.StringVar(&f.options.Username, "username", "", "user to log in as; the password is $"+passwordVariable)
	flags.StringVar(&f.caFile, "ca-file", "", "PEM `FILE` of the authority behind an mqtts:// broker")
	flags.StringVar(&f.truth, "truth", "", "write the truth log to this `FILE`")
	flags.StringVar(&f.scenarioFile, "scenario", "", "take the devices from this TOML `FILE`")
	flags.Uint64Var(&f.scenario.Seed, "seed", 1, "seed for times and values")
	flags.DurationVar(&f.scenario.Duration, "duration", 30*time.Second, "how long to take readings")
	flags.DurationVar(&f.scenario.Drain, "drain", 30*time.Second, "how long to go on delivering after that")
	f.addDeviceFlags(command)
	return command
}

func (f *runFlags) addDeviceFlags(command *cobra.Command) {
	flags := command.Flags()
	name := func(name string) string {
		f.deviceFlags = append(f.deviceFlags, name)
		return name
	}
	flags.IntVar(&f.device.Count, name("devices"), 3, "number of devices")
	flags.StringVar(&f.device.Name, name("name"), "sensor", "their name, before its number")
	flags.StringVar(&f.device.Topic, name("topic"), "sensors/{device}", "their topic")
	flags.DurationVar(&f.device.Period, name("period"), time.Second, "time between readings")
	flags.DurationVar(&f.device.Jitter, name("jitter"), 0, "take each reading up to this much late")
	flags.StringVar(&f.device.Format, name("format"), "json", "json or cbor")
	flags.StringVar(&f.device.TimeFormat, name("time-format"), "rfc3339", "rfc3339, unix or unix_ms")
	flags.BoolVar(&f.device.SentAt, name("sent-at"), false, "add the time of sending to each message")
	f.device.QoS = flags.Int(name("qos"), 1, "0, 1 or 2")
	flags.IntVar(&f.device.Buffer, name("buffer"), 10_000, "readings that a device can hold")
	flags.DurationVar(&f.device.Backlog, name("backlog"), 0, "start with this long a backlog")
	flags.Float64Var(&f.device.FlushRate, name("flush-rate"), 0, "most messages a second from one device")
	flags.StringArrayVar(&f.outages, name("outage"), nil, "lose the network at `AT+FOR[/EVERY]`, as in 10s+20s; may be repeated")
	flags.DurationVar(&f.clock.Offset, name("clock-offset"), 0, "clocks are this far ahead, or behind if negative")
	flags.DurationVar(&f.clock.Zone, name("clock-zone"), 0, "clocks write the local time of this offset from UTC")
	flags.Float64Var(&f.clock.DriftPPM, name("clock-drift-ppm"), 0, "clocks gain this many parts per million")
	flags.BoolVar(&f.clock.Unset, name("clock-unset"), false, "clocks count from 1970")
	flags.BoolVar(&f.clock.Uptime, name("clock-uptime"), false, "clocks give milliseconds since boot, in 32 bits")
	flags.DurationVar(&f.clock.At, name("clock-at"), 0, "clocks are right until this time, then step")
}

func (f *runFlags) run(command *cobra.Command) (err error) {
	scenario, err := f.buildScenario(command.Flags().Changed)
	if err != nil {
		return err
	}
	if f.options.TLS, err = trust(f.caFile); err != nil {
		return err
	}
	f.options.Password = os.Getenv(passwordVariable)
	f.options.Logger = slog.New(slog.NewTextHandler(command.ErrOrStderr(), nil))
	log, err := os.Create(cmp.Or(f.truth, os.DevNull)) // before the run, which a bad path would waste
	if err != nil {
		return fmt.Errorf("--truth: %w", err)
	}
	defer log.Close()

	truth, err := firmwaresim.Run(command.Context(), scenario, f.options)
	if errors.Is(err, context.Canceled) {
		err = nil
	} else if err != nil && !errors.Is(err, firmwaresim.ErrUndelivered) {
		return err
	}
	fmt.Fprintln(command.OutOrStdout(), summary(truth))
	if err := errors.Join(err, truth.Write(log), log.Close()); err != nil {
		return failure{err}
	}
	return nil
}

func (f *runFlags) buildScenario(given func(flag string) bool) (firmwaresim.Scenario, error) {
	if f.scenarioFile == "" {
		return f.scenarioFromFlags()
	}
	for _, name := range f.deviceFlags {
		if given(name) {
			return firmwaresim.Scenario{}, fmt.Errorf("--%s cannot go with --scenario; set it in the file", name)
		}
	}
	scenario, err := firmwaresim.LoadScenario(f.scenarioFile)
	if given("seed") {
		scenario.Seed = f.scenario.Seed
	}
	if given("duration") {
		scenario.Duration = f.scenario.Duration
	}
	if given("drain") {
		scenario.Drain = f.scenario.Drain
	}
	return scenario, err
}

func (f *runFlags) scenarioFromFlags() (firmwaresim.Scenario, error) {
	scenario, device := f.scenario, f.device
	if device.Count < 1 || device.Period <= 0 || device.Buffer < 1 {
		return scenario, errors.New("--devices, --period and --buffer must be above zero")
	}
	for _, text := range f.outages {
		outage, err := parseOutage(text)
		if err != nil {
			return scenario, err
		}
		device.Outages = append(device.Outages, outage)
	}
	device.Clocks = []firmwaresim.Clock{f.clock}
	scenario.Devices = []firmwaresim.Device{device}
	return scenario, scenario.Validate()
}

func parseOutage(text string) (firmwaresim.Outage, error) {
	at, rest, _ := strings.Cut(text, "+")
	length, every, _ := strings.Cut(rest, "/")
	var outage firmwaresim.Outage
	var errs [3]error
	outage.At, errs[0] = time.ParseDuration(at)
	outage.For, errs[1] = time.ParseDuration(length)
	outage.Every, errs[2] = time.ParseDuration(cmp.Or(every, "0"))
	if errors.Join(errs[:]...) != nil {
		return outage, fmt.Errorf("--outage %s: write AT+FOR, as in 10s+20s, or AT+FOR/EVERY, as in 0s+50s/1m", text)
	}
	return outage, nil
}

// trust returns nil, for the system's authorities, if no file is named.
func trust(caFile string) (*tls.Config, error) {
	if caFile == "" {
		return nil, nil
	}
	return tlsconfig.Files{CAFile: caFile}.Client(os.ReadFile)
}

func summary(truth firmwaresim.Truth) string {
	var sent, acknowledged int
	for _, reading := range truth {
		if reading.Sends > 0 {
			sent++
		}
		if reading.Acknowledged {
			acknowledged++
		}
	}
	return fmt.Sprintf("%d taken, %d sent, %d acknowledged", len(truth), sent, acknowledged)
}
