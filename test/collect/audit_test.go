package collect

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/test/internal/rig"
)

// lossyProxy stands before a collector. While dropping is set, it accepts each request and passes on none.
type lossyProxy struct {
	url      string
	dropping atomic.Bool
	lines    atomic.Int64 // that it passed on, with readings
}

func startLossyProxy(t *testing.T, collector *rig.Gateway) *lossyProxy {
	p, forward := new(lossyProxy), httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: collector.Addr})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err != nil {
			w.WriteHeader(http.StatusRequestTimeout)
		} else if !p.dropping.Load() {
			p.lines.Add(int64(bytes.Count(body, []byte(`"type":"reading"`))))
			r.Body = io.NopCloser(bytes.NewReader(body))
			forward.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	p.url = server.URL
	return p
}

func startAudited(t *testing.T, config string, settings ...string) (g, collector *rig.Gateway, proxy *lossyProxy, out *rig.Upstream) {
	out = rig.StartUpstream(t)
	collector = rig.Start(t, rig.Options{Collector: true, Config: "id = 'hub'\n" + uplinkTo("out", out.URL, "types = ['all']")})
	proxy = startLossyProxy(t, collector)
	g = rig.Start(t, rig.Options{Config: "id = 'barn'\n" + config + uplinkTo("hq", proxy.url, append(settings, "types = ['all']")...)})
	publish(t, g.Addr, "plant/m1", 10, counter)
	out.WaitForReadings(10)
	return g, collector, proxy, out
}

func loseNewest(t *testing.T, g *rig.Gateway, proxy *lossyProxy, count int) {
	proxy.dropping.Store(true)
	for first := 0; first < count; first += 100 {
		publish(t, g.Addr, "plant/m1", 100, func(i int) string { return counter(10 + first + i) })
		publish(t, g.Addr, "noise/m2", 7, func(i int) string { return counter(first + i) })
	}
	g.WaitDrained("hq")
}

func TestAudit_GetsBackTheNewestRecordsOverHTTP(t *testing.T) {
	t.Parallel()
	g, collector, proxy, out := startAudited(t, "", "exclude_topics = ['noise/#']")
	loseNewest(t, g, proxy, 1000)
	collector.Kill()
	collector.Start()
	proxy.dropping.Store(false)

	out.WaitForReadings(1010)
	rig.Until(t, "a complete audit", func() bool { return collector.Run("audit").ExitCode == 0 })
	if sent := proxy.lines.Load(); sent != 1010 {
		t.Errorf("%d readings reached the collector, want 1010", sent)
	}
	collector.Stop()
	if text := collector.Output("audit"); !strings.HasPrefix(text, "Complete: 1 gateway.") {
		t.Errorf("the stopped collector says:\n%s", text)
	}
	if result := g.Run("audit"); result.ExitCode != 2 || !strings.Contains(result.Stderr, "not a collector") {
		t.Errorf("on a gateway: %+v", result)
	}
}

func TestAudit_AnAnswerDoesNotLinger(t *testing.T) {
	t.Parallel()
	g, _, proxy, out := startAudited(t, "", "linger = '1h'", "urgent_topics = ['plant/#']")
	proxy.dropping.Store(true)
	publish(t, g.Addr, "plant/m1", 100, func(i int) string { return counter(10 + i) })
	g.WaitDrained("hq")
	proxy.dropping.Store(false)
	g.Restart() // which says how far it is, with the next reading
	publish(t, g.Addr, "plant/m1", 1, func(int) string { return counter(-1) })
	out.WaitForReadings(111)
}

func TestAudit_WhatTheGatewayNoLongerHasBecomesAGap(t *testing.T) {
	t.Parallel()
	g, collector, proxy, out := startAudited(t, "[buffer]\nretain = '0s'\n")
	loseNewest(t, g, proxy, 500)
	rig.Until(t, "the history to expire", func() bool { return len(rig.OnlyReadings(logOf(t, g))) == 0 })
	proxy.dropping.Store(false)
	publish(t, g.Addr, "plant/m1", 1, func(int) string { return counter(-1) })

	var gap int
	rig.Until(t, "a gap, and a watermark after it", func() bool {
		records := out.Records()
		gap = slices.IndexFunc(records, func(r event.Record) bool { return r.Type == event.TypeGap })
		return gap >= 0 && slices.ContainsFunc(records[gap:], func(r event.Record) bool { return r.Type == event.TypeWatermark })
	})
	r := out.Records()[gap]
	const lost = 535
	if r.Gateway != "barn" || r.Gap.Reason != "lost" || r.Gap.Uplink != "hq" || r.Gap.Count != uint64(r.Gap.LastOffset-r.Gap.FirstOffset+1) || r.Gap.Count < lost {
		t.Errorf("got %s", r.AppendJSON(nil))
	}
	collector.Kill()
	collector.Start()
	result := collector.Run("audit")
	if want := fmt.Sprintf("%d records became a gap", r.Gap.Count); result.ExitCode != 1 || !strings.Contains(result.Stdout, want) {
		t.Errorf("want %q, got %+v", want, result)
	}
	if got := statusOf(t, collector).Fleet.Gateways[0]; got.Gaps != 1 || got.SharedID {
		t.Errorf("got %+v", got)
	}
}

func TestAudit_AServerThatFailsOnUnknownTypesGetsItsReadings(t *testing.T) {
	t.Parallel()
	upstream := rig.StartUpstream(t)
	upstream.FailIf(func(batch []event.Record) int {
		if slices.ContainsFunc(batch, func(r event.Record) bool { return r.Unknown != nil }) {
			return http.StatusInternalServerError
		}
		return 0
	})
	g := rig.Start(t, rig.Options{Config: uplinkTo("hq", upstream.URL, "types = ['all']")})
	publish(t, g.Addr, "plant/m1", 100, counter)
	g.WaitDrained("hq")
	if got := upstream.Readings(); len(got) != 100 || upstream.Requests() > 20 {
		t.Errorf("got %d readings in %d requests", len(got), upstream.Requests())
	}
}
