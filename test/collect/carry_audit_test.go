package collect

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidemark-iot/tidemark/test/internal/rig"
)

// startCarried has a site send 10 readings, lose its link, and carry 100 more. Its link then returns, with one more.
func startCarried(t *testing.T) (g, hub *rig.Gateway, stick string) {
	var down atomic.Bool
	hub, out := startCollector(t, "")
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: hub.Addr})
	link := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			w.WriteHeader(http.StatusBadGateway)
		} else {
			forward.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(link.Close)
	g = rig.Start(t, rig.Options{Config: "id = 'barn'\n[buffer]\nretain = '1ms'\n" + uplinkTo("hq", link.URL, "types = ['all']")})
	publish(t, g.Addr, "m1", 10, counter)
	out.WaitForReadings(10)
	g.WaitDrained("hq")
	down.Store(true)
	publish(t, g.Addr, "m1", 100, counter)
	stick = t.TempDir()
	carry(t, g, stick, "carried 100 readings")
	down.Store(false)
	g.Restart()
	publish(t, g.Addr, "m1", 1, counter)
	awaitAudit(t, hub, 1, "carried")
	if got := len(out.WaitForReadings(11)); got != 11 {
		t.Errorf("%d readings came over the link, want 11", got)
	}
	return g, hub, stick
}

func awaitAudit(t *testing.T, hub *rig.Gateway, exitCode int, words string) {
	t.Helper()
	var said string
	defer func() {
		if t.Failed() {
			t.Log(said)
		}
	}()
	rig.Until(t, fmt.Sprintf("audit to say %q", words), func() bool {
		result := hub.Run("audit")
		said = result.Stdout
		return result.ExitCode == exitCode && strings.Contains(result.Stdout, words)
	})
}

func TestCarry_IsOnItsWayUntilItIsImported(t *testing.T) {
	t.Parallel()
	_, hub, stick := startCarried(t)
	hub.Output("import", stick)
	awaitAudit(t, hub, 0, "complete")
	if got := statusOf(t, hub).Totals; got.Readings != 111 || got.Repeats != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestCarry_AReplayMakesUpForALostStickPastRetain(t *testing.T) {
	t.Parallel()
	g, hub, _ := startCarried(t)
	g.Output("replay", "--uplink", "hq", "--from", "start")
	awaitAudit(t, hub, 0, "complete")
	rig.Until(t, "all 111 readings on disk", func() bool { return statusOf(t, hub).Totals.Readings == 111 })
}

func TestCarry_WhatAFilterLeavesOutIsNotMissing(t *testing.T) {
	t.Parallel()
	stick, link := t.TempDir(), rig.StartUpstream(t)
	link.Fail(http.StatusServiceUnavailable) // so the uplink polls, and passes over what is not for it
	g := rig.Start(t, rig.Options{Config: uplinkTo("hq", link.URL, "types = ['all']", "exclude_topics = ['noise']")})
	g.WaitSynced()
	for round := range 3 {
		publish(t, g.Addr, "noise", 5, counter)
		g.Output("carry", "--uplink", "hq", stick)
		publish(t, g.Addr, "noise", 5, counter)
		if round > 0 {
			g.Restart()
			asked := link.Requests()
			rig.Until(t, "the uplink to try", func() bool { return link.Requests() > asked })
		}
		publish(t, g.Addr, "m1", 10, counter)
		publish(t, g.Addr, "noise", 5, counter)
		carry(t, g, stick, "carried 10 readings")
	}
	hub, _ := startCollector(t, "")
	hub.Output("import", stick)
	awaitAudit(t, hub, 0, "complete")
}
