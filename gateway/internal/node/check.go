package node

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/gateway/internal/bridge"
	"github.com/tidemark-iot/tidemark/gateway/internal/config"
	"github.com/tidemark-iot/tidemark/uplink"
)

const (
	probeLimit = 15 * time.Second
	ntpLimit   = 5 * time.Second
)

// CheckFiles reads every file that the configuration names.
func CheckFiles(cfg *config.Config) error {
	if err := checkListeners(cfg); err != nil {
		return err
	}
	_, err := probes(cfg, time.Now)
	return err
}

// Outcome is how trying one far end went.
type Outcome struct {
	What    string
	Problem error
}

type probe struct {
	what string
	try  func(context.Context) error
}

func probes(cfg *config.Config, now func() time.Time) (all []probe, _ error) {
	for _, s := range cfg.Subscribe {
		settings, err := subscription(cfg, s, now, quiet)
		if err != nil {
			return nil, err
		}
		all = append(all, probe{"subscribe " + shown(s.URL), func(ctx context.Context) error { return bridge.Probe(ctx, settings) }})
	}
	for _, u := range cfg.Uplinks {
		settings, err := delivery(u, now, quiet)
		if err != nil {
			return nil, err
		}
		all = append(all, probe{"uplink " + settings.Name, func(ctx context.Context) error { return uplink.Probe(ctx, settings) }})
		for _, address := range settings.FallbackURLs {
			fallback := settings
			if fallback.URL = address; address.User != nil {
				fallback.Username, fallback.Password = "", ""
			}
			what := "uplink " + settings.Name + ", at " + address.Host
			all = append(all, probe{what, func(ctx context.Context) error { return uplink.Probe(ctx, fallback) }})
		}
	}
	return all, nil
}

// Connect tries each source of time, and then each broker and uplink by the time
// that they gave, as a running gateway would.
func Connect(ctx context.Context, cfg *config.Config) ([]Outcome, error) {
	outcomes, now := checkClock(ctx, cfg)
	all, err := probes(cfg, now)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	tried := make([]Outcome, len(all))
	var done sync.WaitGroup
	for i, p := range all {
		done.Go(func() { tried[i] = Outcome{What: p.what, Problem: p.try(ctx)} })
	}
	done.Wait()
	return append(outcomes, tried...), nil
}

func checkClock(ctx context.Context, cfg *config.Config) (outcomes []Outcome, now func() time.Time) {
	answered := false
	for _, server := range clock.Check(ctx, cfg.Clock.Servers) {
		outcome := Outcome{What: "clock " + server.Address}
		if server.Problem != "" {
			outcome.Problem = errors.New(server.Problem)
		}
		outcomes, answered = append(outcomes, outcome), answered || server.Problem == ""
	}
	if !answered {
		return outcomes, time.Now
	}
	ctx, cancel := context.WithTimeout(ctx, ntpLimit)
	defer cancel()
	var s folder
	s.keeper = clock.NewKeeper(clock.Config{Servers: cfg.Clock.Servers, Logger: quiet, OnChange: func() {
		if s.keeper.Answers() > 0 {
			cancel()
		}
	}}, nil)
	s.keeper.Run(ctx)
	return outcomes, s.bestTime
}
