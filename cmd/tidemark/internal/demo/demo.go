// Package demo takes a real gateway through a boot with no NTP and an outage,
// among simulated sensors and servers on loopback.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	firmwaresim "github.com/tidemark-iot/tidemark/firmware-sim"
)

// The script. Its times count from the moment the gateway takes connections.
const (
	ntpAt     = 1500 * time.Millisecond // the gateway's second query finds it
	cutAt     = 4 * time.Second
	restoreAt = 7 * time.Second
	length    = 12 * time.Second
	window    = time.Second

	// The machine's clock is not ours to set, so true time is moved away from it instead.
	gatewayBehind = 3*24*time.Hour + 5*time.Hour

	rightSensors = 8
	wrongSensor  = "boiler"
	logger       = "logger" // it has no clock, and no network until loggerAt
	loggerAt     = 3 * time.Second
	sensors      = rightSensors + 2
	period       = 100 * time.Millisecond

	// patience is used up only when something is broken or the machine is very slow.
	patience = time.Minute
)

var scenario = firmwaresim.Scenario{Seed: 1, Duration: length, Drain: patience, Devices: []firmwaresim.Device{
	{Name: "sensor", Count: rightSensors, Period: period},
	{Name: wrongSensor, Period: period, Clocks: []firmwaresim.Clock{{Zone: 2 * time.Hour}}},
	{Name: logger, Period: period, Clocks: []firmwaresim.Clock{{Unset: true}}, Outages: []firmwaresim.Outage{{For: loggerAt}}},
}}

// Run plays the demo and prints what happened. It fails if the audit does.
// The gateway logs to log, which may be nil.
func Run(ctx context.Context, out io.Writer, log *slog.Logger) error {
	fmt.Fprintf(out, "%d sensors send %d readings a second over MQTT to a gateway, which forwards them over HTTP.\n"+
		"The gateway boots with no NTP and a wrong clock. One sensor's clock is wrong too, and a logger\n"+
		"with no clock at all buffers its first readings. Then the link is cut. This takes %.0f s.\n\n", sensors, sensors*time.Second/period, length.Seconds())
	s, err := openSite(log)
	if err != nil {
		return err
	}
	result, err := s.play(ctx)
	if err = cmp.Or(s.close(), err); ctx.Err() != nil {
		return errors.New("the demo was interrupted")
	} else if err != nil {
		return err
	}
	return result.print(out)
}

// play runs the script, and waits for the readings to arrive.
func (s *site) play(ctx context.Context) (outcome, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.running, cancel)()
	scripted := make(chan error, 1)
	go func() { scripted <- s.followScript(ctx) }()
	truth, err := firmwaresim.Run(ctx, scenario, firmwaresim.Options{Broker: s.broker, Now: s.clock.now, Start: s.clock.start, Timeout: patience})
	if err = cmp.Or(<-scripted, err); err != nil {
		return outcome{}, err
	}
	ctx, stop := context.WithTimeout(ctx, patience)
	defer stop()
	arrivals := s.upstream.await(ctx, len(truth)) // the audit names what is missing
	return outcome{start: s.clock.start, ntpAnswered: s.clock.firstAnswer(), truth: truth, arrivals: arrivals}, nil
}

func (s *site) followScript(ctx context.Context) error {
	if s.clock.sleepUntil(ctx, ntpAt) {
		s.ntp.SetOn(true)
	}
	if s.clock.sleepUntil(ctx, cutAt) {
		s.link.Cut()
	}
	if s.clock.sleepUntil(ctx, restoreAt) {
		return s.link.Restore()
	}
	return ctx.Err()
}
