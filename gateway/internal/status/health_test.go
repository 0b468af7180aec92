package status

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

func init() {
	add := func(name string, change func(*Status), codes, summary string) {
		c := cases[0]
		c.name, c.change, c.codes, c.summary = name, change, codes, summary
		cases = append(cases, c)
	}
	add("sites are well", fleetOf(reporting("a"), reporting("b", Warning{Code: ntpSilent, Severity: Notice})), "", "Data is safe:")
	add("a site warns", fleetOf(reporting("a"), reporting("b", deadProbe)), "site_warning:warning", "Data is safe here, but site b reports `device_silent`")
	add("a site is full", fleetOf(reporting("a", deadProbe), reporting("b", full), reporting("c", full)),
		"site_warning:critical site_warning:warning", "Data is at risk: site b (and 1 more site) reports `buffer_full`")
	add("health on time", fleetOf(aged(reporting("a"), 74*time.Minute, 0)), "", "Data is safe:")
	add("health overdue", fleetOf(aged(reporting("a"), 75*time.Minute, 0)), "site_health_old:notice", "Data is safe:")
	add("overdue and critical", fleetOf(aged(reporting("a", full), day, 0)), "site_warning:critical site_health_old:notice", "at risk")
	add("no health any more", fleetOf(aged(reporting("a", full), 7*day, 0)), "site_health_old:notice", "Data is safe:")
	add("silent after a warning", fleetOf(aged(reporting("a", deadProbe), time.Hour, time.Hour)), "gateway_silent:warning", "gateway a has been silent")
	add("a level with no cause", fleetOf(Site{Gateway: "a", LastContact: noon, Heard: noon, Health: Health{Time: noon, Level: Warn}}), "site_warning:warning", "site a")
	paused := reporting("a", full)
	paused.Buffer = &SiteBuffer{Full: true}
	add("a full site sends no watermarks", fleetOf(aged(paused, time.Hour, time.Hour)), "site_warning:critical", "site a reports `buffer_full`")
	onlyHealth := reporting("hub")
	onlyHealth.Records = 0
	add("only health comes", fleetOf(aged(onlyHealth, 74*time.Minute, 74*time.Minute)), "", "Data is safe:")
	add("not even that", fleetOf(aged(onlyHealth, 75*time.Minute, 75*time.Minute)), "gateway_silent:warning", "gateway hub has been silent")
}

var (
	deadProbe = Warning{Code: "device_silent", Severity: Warn, Cause: "Device freezer is silent.", Fix: "Check its battery."}
	full      = Warning{Code: bufferFull, Severity: Critical, Cause: "The buffer is full.", Fix: "Raise `max_size`."}
)

func reporting(id string, warnings ...Warning) Site {
	h := Health{Time: noon, Level: OK, Warnings: warnings, Backlog: &SiteBacklog{Pending: 12, OldestAge: 600}}
	if slices.Contains(warnings, deadProbe) {
		h.SilentDevices, h.SilentNames = 3, []string{"freezer"}
	}
	h.bound()
	return Site{Gateway: id, Watermark: noon, LastContact: noon, Records: 9, Heard: noon, Health: h}
}

func aged(site Site, health, contact time.Duration) Site {
	site.Time, site.Heard, site.LastContact = noon.Add(-health), noon.Add(-health), noon.Add(-contact)
	return site
}

func fleetOf(sites ...Site) func(*Status) {
	return func(s *Status) { s.Fleet = &Fleet{Gateways: slices.Clone(sites)} }
}

func mixedFleet() Status {
	holed, lossy := reporting("holed"), reporting("lossy")
	holed.Audit = &Audit{State: Missing, Missing: 1000, Why: "1000 records did not arrive."}
	lossy.Gaps, lossy.Missing, lossy.LastGap = 1, 6, noon
	return withWarnings(fleetOf(
		reporting("fine"), aged(reporting("gone"), 8*day, 8*day), holed, lossy, aged(reporting("mute"), time.Hour, time.Hour),
		aged(reporting("overdue"), 2*time.Hour, 0), reporting("probe-1", deadProbe), reporting("probe-2", deadProbe),
		aged(reporting("quiet"), 2*time.Hour, 2*time.Hour), Site{Gateway: "released", LastContact: noon, Watermark: noon, Records: 1}, reporting("stuffed", full),
	))
}

func TestFleet_RanksTheWorstFirst(t *testing.T) {
	s := mixedFleet()
	var got []string
	for _, site := range s.Fleet.where(func(*Site) bool { return true }) {
		got = append(got, fmt.Sprint(site.Gateway, " ", site.Level, " ", site.Old, " ", site.Troubled))
	}
	want := []string{
		"stuffed critical false true", "holed ok false true", "mute unknown true true", "quiet unknown true true", "lossy ok false true",
		"probe-1 warning false true", "probe-2 warning false true", "overdue unknown true false", "gone unknown true false",
		"fine ok false false", "released unknown false false",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if !slices.IsSortedFunc(s.Fleet.Gateways, func(a, b Site) int { return strings.Compare(a.Gateway, b.Gateway) }) {
		t.Error("the list is no longer by id")
	}
	if data, _ := json.Marshal(s.Fleet); strings.Count(string(data), `"warnings":[`) != len(want) {
		t.Errorf("warnings is not always an array: %s", data)
	}
}

func TestFleet_WarningsNameExactlyTheSitesInTrouble(t *testing.T) {
	s, alarms := mixedFleet(), ""
	for _, w := range s.Warnings {
		if w.Severity != Notice {
			alarms += w.Cause + "\n"
		}
	}
	for _, site := range s.Fleet.Gateways {
		if strings.Contains(alarms, site.Gateway) != site.Troubled && site.Audit == nil {
			t.Errorf("%s: troubled is %v, and the warnings are:\n%s", site.Gateway, site.Troubled, alarms)
		}
	}
	if want := "Sites probe-1 and probe-2 report `device_silent`. At probe-1: Device freezer is silent."; !strings.Contains(alarms, want) {
		t.Error(alarms)
	}
}

func TestFleet_Text(t *testing.T) {
	var received Status
	if data, err := json.Marshal(mixedFleet()); err != nil || json.Unmarshal(data, &received) != nil {
		t.Fatal("no round trip", err)
	}
	text := textOf(t, received)
	rest := strings.Join(strings.Fields(text), " ")
	for _, want := range []string{
		"11 gateways, 7 in trouble", "MISSING stuffed 0 s ago critical 12 0 -", "holed 0 s ago ok 12 0 missing 2026-03-02T12:00:00Z 9 0 0 1000",
		"overdue 0 s ago old", "released 0 s ago - - - -", "Site stuffed", "CRITICAL buffer_full: The buffer is full. Fix: Raise `max_size`.",
		"Audit: 1000 records did not arrive.", "Site mute It has been silent for 60 min. Health, 60 min ago: old; 12 readings waiting, for up to 10 min.",
		"3 silent devices: freezer (and 2 more devices)",
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, want); !found {
			t.Fatalf("no %q, or not in order, in:\n%s", want, text)
		}
	}
	t.Log("\n" + text)
}

func TestFleet_Metrics(t *testing.T) {
	samples := samplesOf(t, mixedFleet())
	for series, want := range map[string]string{
		`fleet_troubled_gateways`: "7", `fleet_old_health_gateways`: "4", `fleet_silent_devices`: "6",
		`site_level{gateway="stuffed"}`: "2", `site_level{gateway="fine"}`: "0", `site_level{gateway="overdue"}`: "",
		`site_health_old{gateway="overdue"}`: "1", `site_health_age_seconds{gateway="overdue"}`: "7200", `site_silent{gateway="mute"}`: "1",
		`site_pending_readings{gateway="fine"}`: "12", `site_silent_devices{gateway="probe-1"}`: "3",
		`site_warning{gateway="probe-2",code="device_silent",severity="warning"}`: "1",
	} {
		if got := samples["tidemark_"+series]; got != want {
			t.Errorf("%s is %q, want %q", series, got, want)
		}
	}
}

func TestFleet_BoundedWithTheWorstKept(t *testing.T) {
	var sites []Site
	for i := range 9999 {
		w := deadProbe
		if i%2 == 0 {
			w.Code = Code(fmt.Sprint("code_", i))
		}
		sites = append(sites, reporting(fmt.Sprintf("site-%04d", i), w))
	}
	s := withWarnings(fleetOf(append(sites, reporting("worst", full))...))
	samples, text := samplesOf(t, s), textOf(t, s)
	if len(s.Warnings) != maxSiteCauses || len(samples) > 11*maxSiteSeries || len(text) > 50_000 {
		t.Errorf("%d warnings, %d series, %d bytes of text", len(s.Warnings), len(samples), len(text))
	}
	if samples[`tidemark_site_level{gateway="worst"}`] != "2" || !strings.Contains(s.Summary, "worst") || !strings.Contains(text, "Site worst") {
		t.Errorf("the worst site is left out: %s", s.Summary)
	}
}

func TestHealthFor(t *testing.T) {
	s := withWarnings(func(s *Status) {
		outage(s)
		fleetOf(reporting("a", full))(s)
		s.Uplinks = append(s.Uplinks, Uplink{Name: "file", Connected: true})
	})
	if h := s.HealthFor("cloud", strings.ToUpper); h.Level != OK || len(h.Warnings) > 0 || h.Backlog.Pending != 1200 {
		t.Errorf("the uplink that is down would bring %+v", h)
	}
	if h := s.HealthFor("file", strings.ToUpper); h.Level != Warn || len(h.Warnings) != 1 || !strings.Contains(h.Warnings[0].Cause, "NO ROUTE") {
		t.Errorf("the other would bring %+v", h)
	}
	s = withWarnings(func(s *Status) { s.Reload.Error = `t.toml:3: "hunter2" is not a number` })
	if h := s.HealthFor("cloud", strings.Clone); len(h.Warnings) != 1 || strings.Contains(h.Warnings[0].Cause, "hunter2") {
		t.Errorf("%+v", h)
	}
}

func FuzzHealthFromOutside(f *testing.F) {
	for _, text := range []string{hostile, strings.Repeat("é\x01", 30), strings.Repeat("x", 500)} {
		w := Warning{Code: Code(text), Severity: Severity(text), Uplink: text, Cause: text, Fix: text}
		fields, _ := json.Marshal(Health{
			Level: Severity(text), Warnings: slices.Repeat([]Warning{w}, 12), SilentNames: slices.Repeat([]string{text}, 12), Clock: &SiteClock{Quality: text},
		})
		if _, err := ParseHealth(fields); err != nil {
			f.Fatal(err)
		}
		f.Add(fields)
	}
	for _, seed := range []string{`{}`, `{"level":3}`, `{"level":"ok","warnings":[null,{}],"silent_devices":-4,"backlog":{"oldest_age_seconds":1e308},"linger_seconds":1e99}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, fields []byte) {
		r, err := ParseHealth(fields)
		if err != nil {
			return
		}
		r.Time = noon
		s := withWarnings(fleetOf(Site{Gateway: "a", LastContact: noon, Heard: noon, Health: r.Health}))
		for _, out := range []string{textOf(t, s), string(s.metrics())} {
			if !utf8.ValidString(out) || strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && hidden(r) }) || len(out) > 20_000 {
				t.Errorf("raw characters, or too many, in %q", out)
			}
		}
		if strings.Contains(s.Summary, "\n") || r.SilentDevices < 0 || r.Linger.Duration() < 0 {
			t.Errorf("%q from %+v", s.Summary, r)
		}
		samplesOf(t, s)
	})
}

func TestHealth_NamesStayTextAndApart(t *testing.T) {
	long := strings.Repeat("x", 200)
	site := withWarnings(func(s *Status) {
		s.Devices, s.SilentDevices = []Device{{Name: long + "1", Silent: true}, {Name: long + "2", Silent: true}}, 2
		s.Broker.SharedIDs = []SharedID{{ClientID: "a`b`"}}
	})
	fields, _ := json.Marshal(site.HealthFor("cloud", strings.Clone))
	r, err := ParseHealth(fields)
	if names := r.SilentNames; err != nil || !slices.Equal(names, []string{label(long + "1"), label(long + "2")}) {
		t.Fatal(names, err)
	}
	r.Time = noon
	s := withWarnings(fleetOf(Site{Gateway: "a", LastContact: noon, Heard: noon, Health: r.Health}))
	if !slices.ContainsFunc(s.Warnings, func(w Warning) bool { return w.Plain && strings.Contains(w.Cause, "a`b`") }) {
		t.Errorf("%+v", s.Warnings)
	}
}
