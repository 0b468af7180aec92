package node

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/audit"
	"github.com/tidemark-iot/tidemark/gateway/internal/config"
	"github.com/tidemark-iot/tidemark/gateway/internal/status"
	"github.com/tidemark-iot/tidemark/uplink"
)

// siteState is what the watcher sees at one moment.
type siteState struct {
	codes   []status.Code
	silent  int
	pending uint64
	down    bool
	lost    bool
}

// paced returns when health is sent on its own, and when along with other records.
func paced(lasting time.Duration, state func(at time.Duration) siteState) (alone, along []time.Duration) {
	var pace healthPace
	start := time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)
	for at := time.Duration(0); at < lasting; at += healthRest {
		s := state(at)
		h := status.Health{SilentDevices: s.silent, Backlog: &status.SiteBacklog{Pending: s.pending}}
		for _, code := range s.codes {
			h.Warnings = append(h.Warnings, status.Warning{Code: code, Severity: status.Warn, Cause: "for " + at.String()})
		}
		pace.lost = pace.lost || s.lost
		if send, changed := pace.next(&h, !s.down, start.Add(at)); changed {
			alone = append(alone, at)
		} else if send {
			along = append(along, at)
		}
	}
	return alone, along
}

func TestHealthPace(t *testing.T) {
	const m = time.Minute
	type times = []time.Duration
	during := func(from, to time.Duration, s siteState) func(time.Duration) siteState {
		return func(at time.Duration) siteState {
			if at >= from && at < to {
				return s
			}
			return siteState{}
		}
	}
	for name, c := range map[string]struct {
		state        func(time.Duration) siteState
		alone, along times
	}{
		"quiet":               {during(0, 0, siteState{}), times{0}, times{60 * m, 120 * m}},
		"a warning that ages": {during(10*m, 80*m, siteState{codes: []status.Code{"loop"}}), times{0, 10 * m, 80 * m}, times{70 * m, 140 * m}},
		"a brief one":         {during(m, m+healthRest, siteState{codes: []status.Code{"loop"}}), times{0, m, m + healthRest}, times{61*m + healthRest, 121*m + healthRest}},
		"a lingering backlog": {during(50*m, 70*m, siteState{pending: 500}), times{0}, times{60 * m, 120 * m}},
		"a short outage":      {during(40*m, 41*m, siteState{down: true}), times{0}, times{41 * m, 101 * m}},
		"a broker drops it":   {during(40*m, 40*m+healthRest, siteState{lost: true}), times{0, 40 * m}, times{100 * m}},
		"a second dead probe": {func(at time.Duration) siteState { return siteState{silent: min(2, int(at/(20*m)))} }, times{0, 20 * m, 40 * m}, times{100 * m}},
		"a backlog drains": {func(at time.Duration) siteState {
			if at < 30*m || at >= 45*m {
				return siteState{pending: 2}
			}
			return siteState{pending: 900, down: at < 40*m}
		}, times{0, 45 * m}, times{40 * m, 105 * m}},
	} {
		if alone, along := paced(150*m, c.state); !slices.Equal(alone, c.alone) || !slices.Equal(along, c.along) {
			t.Errorf("%s: alone at %v and along at %v, want %v and %v", name, alone, along, c.alone, c.along)
		}
	}
}

func TestHealthPace_AFlappingWarningCostsLittleAndDelaysNoOther(t *testing.T) {
	const full = 5*time.Hour + 2*healthRest
	alone, along := paced(24*time.Hour, func(at time.Duration) (s siteState) {
		if at/(10*time.Second)%2 == 1 {
			s.codes = append(s.codes, "subscription_down")
		}
		if s.lost = at < time.Hour; at >= full {
			s.codes = append(s.codes, "buffer_full")
		}
		return s
	})
	if len(alone)+len(along) > 2*24+2*15 || !slices.Contains(alone, full) {
		t.Errorf("%d and %d in a day: %v", len(alone), len(along), alone)
	}
}

func TestHealth_OfAQuietSiteIsSmall(t *testing.T) {
	st := status.Status{
		Uplinks: []status.Uplink{{Backlog: status.Backlog{Pending: 300, OldestAge: 3599.123}}},
		Buffer:  status.Buffer{UsedBytes: 1 << 35, MaxBytes: 1 << 36}, Clock: status.Clock{Quality: "recovered", ErrorMS: 250},
	}
	fields, err := json.Marshal(status.HealthRecord{Made: time.Unix(2e9, 0).UTC(), Run: 2e9, Seq: 9999, Health: st.HealthFor("hq", strings.Clone)})
	record := event.Record{Type: audit.TypeHealth, Gateway: "north-barn-17", ID: event.ID{Stream: "k3f9a2xq0000abcd", Offset: math.MaxUint16}, Unknown: fields}
	if line := record.AppendJSON(nil); err != nil || len(line) > 450 {
		t.Errorf("%d bytes: %s: %v", len(line), line, err)
	}
}

func TestWithoutSecrets(t *testing.T) {
	cfg := &config.Config{
		Uplinks:   []config.Uplink{{Delivery: uplink.Config{Password: "hunter2", Token: "hunter2-t0ken", Headers: map[string]string{"X-Key": "k3y-k3y", "X-V": "1"}}}},
		Subscribe: []config.Subscribe{{Password: "s3cret"}},
	}
	for text, want := range map[string]string{
		`Post "https://me:p@ss@hq.example:8443/hook/T0K?key=abc": EOF.`: `Post "https://hq.example:8443": EOF.`,
		"The subscription to ws://[::1]:80/mqtt?sig=a is down.":         "The subscription to ws://[::1]:80 is down.",
		"No answer from http://hq.example/in/abc.":                      "No answer from http://hq.example.",
		"401: hunter2-t0ken, hunter2, k3y-k3y and s3cret are wrong":     "401: xxxxx, xxxxx, xxxxx and xxxxx are wrong",
	} {
		if got := withoutSecrets(cfg, text); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestHealthPace_AStandingNoticeIsSpelledOutDaily(t *testing.T) {
	var pace healthPace
	var spelled []int
	for hour := range 50 {
		h := status.Health{Backlog: &status.SiteBacklog{}, Warnings: []status.Warning{
			{Code: "loop", Severity: status.Warn, Cause: "why"}, {Code: "device_payload", Severity: status.Notice, Cause: "why"},
		}}
		if send, _ := pace.next(&h, true, time.Unix(int64(hour)*3600, 0)); !send || h.Warnings[0].Cause == "" {
			t.Fatalf("hour %d: %v, %+v", hour, send, h)
		}
		if h.Warnings[1].Cause != "" {
			spelled = append(spelled, hour)
		}
	}
	if !slices.Equal(spelled, []int{0, 24, 48}) {
		t.Error(spelled)
	}
}
