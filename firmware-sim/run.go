package firmwaresim

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"
)

// ErrUndelivered is wrapped by Run's error when a device still held readings
// at the end of the scenario's Drain.
var ErrUndelivered = errors.New("readings were not delivered")

// Options says where and when a scenario runs.
type Options struct {
	Broker             string // host:port, mqtt://host[:port] or mqtts://host[:port]
	Username, Password string
	TLS                *tls.Config   // for mqtts; nil for the defaults
	Timeout            time.Duration // a device reconnects after this long with no answer; default 10 s

	Now    func() time.Time // true time, which may be shifted or fast; default time.Now
	Start  time.Time        // the true time at which the scenario starts; default now
	Logger *slog.Logger     // default: discard
}

// run is what the devices of one run share. None of them changes it.
type run struct {
	scenario     Scenario
	options      Options
	broker       *url.URL
	longestSleep time.Duration
}

func (r *run) elapsed() time.Duration { return r.options.Now().Sub(r.options.Start) }

// Run plays a scenario, and returns when every device has delivered its
// readings, Drain has passed or ctx has ended. In the last two cases it returns
// an error along with the truth so far.
func Run(ctx context.Context, scenario Scenario, options Options) (Truth, error) {
	r, err := newRun(scenario, options)
	if err != nil {
		return nil, err
	}
	var devices []*firmware
	var running sync.WaitGroup
	for _, device := range scenario.individuals() {
		f := newFirmware(r, device)
		devices = append(devices, f)
		running.Go(func() { f.loop(ctx) })
	}
	running.Wait()

	var truth Truth
	for _, f := range devices {
		truth = append(truth, f.readings...)
	}
	slices.SortStableFunc(truth, func(a, b Reading) int { return a.Time.Compare(b.Time) })
	return truth, cmp.Or(ctx.Err(), undelivered(devices))
}

func newRun(scenario Scenario, options Options) (*run, error) {
	broker, err := parseBroker(options.Broker)
	if err = cmp.Or(err, scenario.Validate()); err != nil {
		return nil, err
	}
	longestSleep := 10 * time.Millisecond // an injected clock may run at any speed
	if options.Now == nil {
		options.Now, longestSleep = time.Now, time.Second
	}
	if options.Start.IsZero() {
		options.Start = options.Now()
	}
	options.Timeout = cmp.Or(options.Timeout, 10*time.Second)
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	scenario.Drain = cmp.Or(scenario.Drain, 30*time.Second)
	return &run{scenario, options, broker, longestSleep}, nil
}

func parseBroker(text string) (*url.URL, error) {
	if !strings.Contains(text, "://") {
		text = "mqtt://" + text
	}
	broker, err := url.Parse(text)
	if err != nil || broker.Hostname() == "" || broker.User != nil || (broker.Scheme != "mqtt" && broker.Scheme != "mqtts") {
		return nil, errors.New("broker: write it as mqtt://host:port or mqtts://host:port, and give a login separately")
	}
	port := map[string]string{"mqtt": "1883", "mqtts": "8883"}[broker.Scheme]
	broker.Host = net.JoinHostPort(broker.Hostname(), cmp.Or(broker.Port(), port))
	return broker, nil
}

func undelivered(devices []*firmware) error {
	var left int
	var cause error
	for _, f := range devices {
		if len(f.buffer) > 0 {
			left, cause = left+len(f.buffer), cmp.Or(cause, f.lastError)
		}
	}
	if left == 0 {
		return nil
	}
	return fmt.Errorf("%d %w: %w", left, ErrUndelivered, cmp.Or(cause, errors.New("time ran out; allow a longer drain")))
}
