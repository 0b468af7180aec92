//go:build fleet

package fleet

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	local "github.com/tidemark-iot/tidemark/test/internal/rig"
)

// TestForty takes forty sites through a bad day. It needs only Mosquitto.
func TestForty(t *testing.T) {
	f := startForty(t)
	var (
		returns, retired, unheard = f.pick(overHTTP, plainSite), f.pick(overMQTTAsCBOR, windowed), f.pick(overMQTT, lingering)
		laned, killed             = f.pick(overMQTT, fastLane), f.pick(overMQTT, windowed)
		cut                       = []*fortySite{laned, killed, f.pick(overHTTP, splitting), f.pick(overMQTTAsCBOR, budgeted), f.pick(overMQTT, filtered)}
		carried                   = []*fortySite{f.pick(overMQTT, splitting), f.pick(overHTTP, filtered)}
		denied, down              = f.pick(overMQTT, plainSite), f.pick(overMQTTAsCBOR, filtered)
	)
	stir(f.sites)
	for _, s := range f.sites {
		local.Until(t, s.id+" to watch its probes", func() bool { return slices.Equal(s.watched(), []string{boiler, freezer}) })
	}
	f.awaitDelivered(f.sites)
	f.expect("all is well", trouble{})

	// Links fail, a gateway is killed with a backlog, and two probes die.
	returns.setDead(freezer, true)
	retired.setDead(boiler, true)
	firstCarried := map[*fortySite]int{}
	for _, s := range carried {
		firstCarried[s] = s.cutWhenDrained()
	}
	for _, s := range cut {
		s.link.Cut()
	}
	stir(f.sites)
	killed.Kill()
	killed.Start()
	laned.send(alarm, time.Now())
	local.Until(t, "the alarms to pass the backlog", func() bool {
		return len(slices.DeleteFunc(f.readingsOf(laned), func(r event.Record) bool { return r.Reading.Topic != alarm })) == 3
	})
	want := trouble{devices: map[*fortySite]string{returns: freezer, retired: boiler}}
	f.expect("two probes are dead", want)
	restore(t, cut...)
	f.awaitDelivered(f.except(carried...))
	f.expect("the links are back", want)

	// The collector is away, and the broker drops nearly all, with the news of a third dead probe.
	f.denyRequests(denied)
	f.stopCollector()
	unheard.setDead(freezer, true)
	stir(f.sites)
	unheard.WaitForWarning("device_silent", freezer)
	for _, s := range f.except(carried...) {
		if s.way != overHTTP {
			s.WaitDrained("hq")
		}
	}
	down.cutWhenDrained()
	stick, onStick := t.TempDir(), map[*fortySite]int{}
	for _, s := range carried {
		onStick[s] = numberAfter(t, "carried ", s.Output("carry", "--uplink", "hq", stick))
	}
	f.bringCollectorBack(f.except(append(carried, denied, down)...))
	restore(t, carried...)
	want.devices[unheard] = freezer
	want.silent, want.missing, want.checking, want.carried = []*fortySite{down}, []*fortySite{denied}, []*fortySite{down}, carried
	f.expect("the collector is back", want)
	for _, s := range carried {
		f.requireOnStickOnly(s, firstCarried[s], onStick[s])
	}

	// Each trouble is mended.
	f.denyRequests()
	restore(t, down)
	began := time.Now()
	if got, want := numberAfter(t, "imported ", f.collector.Output("import", stick)), onStick[carried[0]]+onStick[carried[1]]; got != want {
		t.Errorf("%d of the %d carried readings were new to the collector", got, want)
	}
	returns.setDead(freezer, false)
	unheard.setDead(freezer, false)
	retired.Output("forget", boiler)
	f.awaitDelivered([]*fortySite{down})
	t.Logf("the site that was down was complete %v after its link's return", since(began))
	f.awaitDelivered(f.sites)
	f.expect("all is mended", trouble{})

	f.awaitWatermarks()
	f.requireRecords([]string{
		returns.id + " freezer silent", returns.id + " freezer reporting", retired.id + " boiler silent",
		unheard.id + " freezer silent", unheard.id + " freezer reporting",
	})
	f.requireFewResent(carried, firstCarried, onStick)
}

func stir(sites []*fortySite) {
	for _, s := range sites {
		s.stir()
	}
}

func restore(t *testing.T, sites ...*fortySite) {
	for _, s := range sites {
		must(t, s.link.Restore())
	}
}

func since(began time.Time) time.Duration { return time.Since(began).Round(100 * time.Millisecond) }

func numberAfter(t *testing.T, prefix, text string) int {
	t.Helper()
	_, rest, _ := strings.Cut(text, prefix)
	word, _, _ := strings.Cut(rest, " ")
	n, err := strconv.Atoi(word)
	if err != nil {
		t.Fatalf("no number after %q in %q", prefix, text)
	}
	return n
}

// stopCollector closes its destination first. A collector that is stopped or killed while it
// delivers may repeat records there, and those could not be told from repeats that it let through.
func (f *fortySites) stopCollector() {
	f.out.Fail(http.StatusTooManyRequests)
	local.Until(f.t, "the collector's uplink to fail", func() bool { return !f.collector.Uplink("out").Connected })
	f.collector.Stop()
}

// bringCollectorBack starts it, kills it during the repair, starts it again, and waits for all that these sites owe.
func (f *fortySites) bringCollectorBack(sites []*fortySite) {
	owed, resent, began := owedBy(sites), f.resent(), time.Now()
	f.collector.Start()
	local.Until(f.t, "the repair to begin", func() bool { return f.resent() >= resent+batchSize })
	f.collector.Kill()
	f.ahead.Store(int64(16 * time.Minute)) // long enough for a site that stays down to count as silent
	f.out.Fail(0)
	f.collector.Start()
	f.awaitReadings(owed)
	f.t.Logf("%d sites were complete %v after the collector's return", len(sites), since(began))
}

func owedBy(sites []*fortySite) map[readingKey]bool {
	owed := map[readingKey]bool{}
	for _, s := range sites {
		for _, n := range s.owed() {
			owed[readingKey{s.id, n}] = true
		}
	}
	return owed
}

// eventually waits until a check finds no fault. A repair has two minutes.
func (f *fortySites) eventually(what string, check func() (fault string)) {
	f.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(200 * time.Millisecond) {
		if fault := check(); fault == "" {
			return
		} else if time.Now().After(deadline) {
			f.t.Fatalf("%s: %s\n%s\n%s", what, fault, f.collector.Run("status").Stdout, f.collector.Run("audit").Stdout)
		}
	}
}

// awaitDelivered waits until the collector has passed on all that these sites have acknowledged by now.
func (f *fortySites) awaitDelivered(sites []*fortySite) {
	f.t.Helper()
	f.awaitReadings(owedBy(sites))
}

func (f *fortySites) awaitReadings(owed map[readingKey]bool) {
	f.t.Helper()
	looked := 0
	f.eventually("readings did not come", func() string {
		for _, r := range f.out.Readings()[looked:] {
			delete(owed, keyOf(r))
			looked++
		}
		lacking := map[string]int{}
		for key := range owed {
			lacking[key.site]++
		}
		return faultIf(len(owed) > 0, "%v", lacking)
	})
}

// awaitWatermarks waits until no site's watermark is held before the present.
func (f *fortySites) awaitWatermarks() {
	now := time.Now()
	f.eventually("watermarks did not come", func() string {
		behind := f.sites
		for _, r := range f.out.Records() {
			if r.Type == event.TypeWatermark && r.Watermark.Time.After(now) {
				behind = slices.DeleteFunc(slices.Clone(behind), func(s *fortySite) bool { return s.id == r.Gateway })
			}
		}
		return faultIf(len(behind) > 0, "%v", ids(behind))
	})
}

func faultIf(wrong bool, format string, args ...any) string {
	if !wrong {
		return ""
	}
	return fmt.Sprintf(format, args...)
}

func (f *fortySites) readingsOf(s *fortySite) []event.Record {
	return slices.DeleteFunc(slices.Clone(f.out.Readings()), func(r event.Record) bool { return r.Gateway != s.id })
}

// requireOnStickOnly waits until the collector holds watermarks back for a stick, and checks that it has not fetched those readings.
func (f *fortySites) requireOnStickOnly(s *fortySite, first, count int) {
	var site siteStatus
	f.eventually("no watermark is held for the stick", func() string {
		site = f.status().Fleet.Gateways[slices.Index(f.sites, s)]
		return faultIf(site.Audit.Held == 0, "%+v", site)
	})
	if site.Audit.Carried != count {
		f.t.Errorf("%s carried %d readings, and the audit has %d", s.id, count, site.Audit.Carried)
	}
	stuck := s.carriedKeys(first, count)
	if i := slices.IndexFunc(f.readingsOf(s), func(r event.Record) bool { return slices.Contains(stuck, keyOf(r)) }); i >= 0 {
		f.t.Errorf("a carried reading came before its stick: %s", f.readingsOf(s)[i].AppendJSON(nil))
	}
}

func (s *fortySite) carriedKeys(first, count int) (keys []readingKey) {
	for _, n := range s.owed() {
		if n >= first && len(keys) < count {
			keys = append(keys, readingKey{s.id, n})
		}
	}
	return keys
}

// requireRecords checks all that the collector has passed on.
func (f *fortySites) requireRecords(wantPresence []string) {
	f.awaitDelivered(f.sites)
	records, owed := f.out.Records(), owedBy(f.sites)
	watermarks, types := map[string]event.Offset{}, map[event.Type]int{}
	var presence []string
	for _, r := range records {
		types[r.Type]++
		switch r.Type {
		case event.TypeWatermark:
			watermarks[r.Gateway] = max(watermarks[r.Gateway], r.ID.Offset)
		case event.TypeReading:
			if !owed[keyOf(r)] {
				f.t.Fatalf("repeated, filtered or never acknowledged: %s", r.AppendJSON(nil))
			}
			if delete(owed, keyOf(r)); r.ID.Offset < watermarks[r.Gateway] {
				f.t.Fatalf("after the watermark at %d came %s", watermarks[r.Gateway], r.AppendJSON(nil))
			}
		case event.TypeGap, "manifest":
			f.t.Fatalf("passed on %s", r.AppendJSON(nil))
		case "presence":
			m := presenceFields.FindSubmatch(r.AppendJSON(nil))
			presence = append(presence, fmt.Sprintf("%s %s %s", r.Gateway, m[1], m[2]))
		}
	}
	if !slices.Equal(sorted(presence), sorted(wantPresence)) {
		f.t.Errorf("the presence records are %q, want %q", presence, wantPresence)
	}
	if types[event.TypeWindow] == 0 {
		f.t.Error("no window was passed on")
	}
	for _, s := range f.sites {
		if names := s.watched(); slices.ContainsFunc(names, func(name string) bool { return name != freezer && name != boiler }) {
			f.t.Errorf("%s watches %v", s.id, names)
		}
	}
	f.t.Logf("passed on: %v", types)
}

var presenceFields = regexp.MustCompile(`"device":"(\w+)","state":"(\w+)"`)

// resent counts the publishes of readings that the broker has had before.
func (f *fortySites) resent() (count int) {
	for _, times := range f.tap.counts() {
		count += times - 1
	}
	return count
}

func (f *fortySites) requireFewResent(carried []*fortySite, first, count map[*fortySite]int) {
	sent, again := f.tap.counts(), 0
	for _, s := range carried {
		if slices.ContainsFunc(s.carriedKeys(first[s], count[s]), func(key readingKey) bool { return sent[key] > 0 }) {
			f.t.Errorf("%s has published carried readings", s.id)
		}
		if repeats := f.status().Fleet.Gateways[slices.Index(f.sites, s)].Repeats; repeats >= batchSize/10 {
			f.t.Errorf("%s has sent %d records twice, more than can have been in flight at the cut", s.id, repeats)
		}
	}
	for _, times := range sent {
		if times > 1 {
			again++
		}
	}
	counts := f.dropped.WaitForMessages(1)
	dropped := counts[len(counts)-1].Payload
	f.t.Logf("the broker got %d readings and dropped %s messages; %d readings were resent, %d times in all", len(sent), dropped, again, f.resent())
	if again < len(sent)/5 || f.resent() > 2*again {
		f.t.Error("want a fifth of them resent or more, and no more than twice each on average")
	}
}

// trouble is what a collector should tell of its sites.
type trouble struct {
	devices                            map[*fortySite]string // the one that is silent
	silent, missing, checking, carried []*fortySite
}

// facts are what one of the collector's outputs says: the names or the number under each heading.
type facts map[string][]string

func (x facts) add(heading string, items ...string) {
	if len(items) > 0 {
		x[heading] = sorted(append(x[heading], items...))
	}
}

func (x facts) count(heading string, n int) {
	if n > 0 {
		x.add(heading, strconv.Itoa(n))
	}
}

func sorted(items []string) []string { return slices.Sorted(slices.Values(items)) }

func ids(sites []*fortySite) (ids []string) {
	for _, s := range sites {
		ids = append(ids, s.id)
	}
	return ids
}

var siteID = regexp.MustCompile(`site-\d\d`)

// addWarning takes one of the collector's own. A notice counts only if it names a site.
func (x facts) addWarning(severity, code, cause string) {
	named := slices.Compact(sorted(siteID.FindAllString(cause, -1)))
	if len(named) == 0 && !strings.EqualFold(severity, "notice") {
		named = []string{cause}
	}
	x.add("warning "+code, named...)
}

// facts returns what /status and `status`, the metrics, and `audit` should say.
func (tr trouble) facts() (status, metrics, audit facts) {
	status, metrics, audit = facts{}, facts{}, facts{}
	warned := slices.Collect(maps.Keys(tr.devices))
	troubled := slices.Compact(sorted(ids(slices.Concat(warned, tr.silent, tr.missing, tr.checking))))
	incomplete := len(tr.missing) + len(tr.checking) + len(tr.carried)
	for _, x := range []facts{status, metrics, audit} {
		x.count("sites", 40)
	}
	for _, x := range []facts{status, metrics} {
		x.add("troubled", troubled...)
		x.count("troubled sites", len(troubled))
		x.add("silent", ids(tr.silent)...)
		x.add("reports device_silent", ids(warned)...)
	}
	for _, x := range []facts{status, audit} {
		x.add("missing", ids(tr.missing)...)
		x.add("checking", ids(tr.checking)...)
		x.add("carried", ids(tr.carried)...)
	}
	for s, device := range tr.devices {
		status.add("devices", s.id+" "+device)
		metrics.add("devices", s.id+" 1")
	}
	status.add("warning site_warning", ids(warned)...)
	status.add("warning gateway_silent", ids(tr.silent)...)
	status.add("warning records_missing", ids(slices.Concat(tr.missing, tr.checking))...)
	status.add("warning records_carried", ids(tr.carried)...)
	metrics.count("silent sites", len(tr.silent))
	metrics.count("silent devices", len(tr.devices))
	metrics.count("incomplete sites", incomplete)
	metrics.count("has missing", min(len(tr.missing), 1))
	metrics.count("has carried", min(len(tr.carried), 1))
	audit.count("exit code", min(incomplete, 1))
	audit.add("explained", ids(slices.Concat(tr.missing, tr.checking, tr.carried))...)
	return status, metrics, audit
}

// expect waits until each of the collector's outputs tells of this trouble, and of no other.
func (f *fortySites) expect(when string, tr trouble) {
	f.t.Helper()
	status, metrics, audit := tr.facts()
	began := time.Now()
	f.eventually(when, func() string {
		for _, view := range []struct {
			name string
			read func() facts
			want facts
		}{{"/status", f.jsonFacts, status}, {"/metrics", f.metricFacts, metrics}, {"status", f.textFacts, status}, {"audit", f.auditFacts, audit}} {
			if got := view.read(); !maps.EqualFunc(got, view.want, slices.Equal) {
				return fmt.Sprintf("%s says\n%v, want\n%v", view.name, got, view.want)
			}
		}
		level := f.status().Level
		return faultIf((level == "ok") != (status["troubled"] == nil), "the collector's level is %s", level)
	})
	f.t.Logf("%s: named exactly after %v", when, since(began))
}

type warning struct{ Code, Severity, Cause string }

type siteStatus struct {
	Gateway, Level   string
	Troubled, Silent bool
	Repeats          int
	Warnings         []warning
	Devices          []string `json:"silent_device_names"`
	Audit            struct {
		State   string
		Carried int `json:"carried_readings"`
		Held    int `json:"held_watermarks"`
	}
}

type collectorStatus struct {
	Level    string
	Warnings []warning
	Fleet    struct{ Gateways []siteStatus }
}

func (f *fortySites) status() (status collectorStatus) {
	getStatus(f.t, f.collector, &status)
	return status
}

func (f *fortySites) jsonFacts() facts {
	x, status := facts{}, f.status()
	for _, w := range status.Warnings {
		x.addWarning(w.Severity, w.Code, w.Cause)
	}
	for _, s := range status.Fleet.Gateways {
		for heading, is := range map[string]bool{
			"troubled": s.Troubled, "silent": s.Silent, "no health": s.Level == "unknown" && !s.Silent, s.Audit.State: s.Audit.State != "complete",
		} {
			if is {
				x.add(heading, s.Gateway)
			}
		}
		for _, device := range s.Devices {
			x.add("devices", s.Gateway+" "+device)
		}
		for _, w := range s.Warnings {
			if w.Severity != "notice" {
				x.add("reports "+w.Code, s.Gateway)
			}
		}
	}
	x.count("sites", len(status.Fleet.Gateways))
	x.count("troubled sites", len(x["troubled"]))
	return x
}

// matches returns the groups of each line that a pattern matches from its start.
func matches(pattern, text string) [][]string {
	return regexp.MustCompile("(?m)^"+pattern).FindAllStringSubmatch(text, -1)
}

func (f *fortySites) textFacts() facts {
	x := facts{}
	sections := strings.Split(f.collector.Run("status").Stdout, "\nSite ")
	for _, m := range matches(`([A-Z]+) (\w+): (.*)`, sections[0]) {
		x.addWarning(m[1], m[2], m[3])
	}
	for _, m := range matches(`(\d+) gateways(?:, (\d+) in trouble)?;`, sections[0]) {
		x.add("sites", m[1])
		x.add("troubled sites", strings.Fields(m[2])...)
	}
	for _, m := range matches(`(site-\d\d) .* (missing|checking|carried|lost) `, sections[0]) {
		x.add(m[2], m[1])
	}
	for _, section := range sections[1:] {
		id, _, _ := strings.Cut(section, "\n")
		x.add("troubled", id)
		for range matches(`  It has been silent`, section) {
			x.add("silent", id)
		}
		for _, m := range matches(`  (?:WARNING|CRITICAL) (\w+):`, section) {
			x.add("reports "+m[1], id)
		}
		for _, m := range matches(`  \d+ silent devices?: (.*)`, section) {
			x.add("devices", id+" "+m[1])
		}
	}
	return x
}

var metricHeadings = map[string]string{
	"fleet_gateways": "sites", "fleet_troubled_gateways": "troubled sites", "fleet_silent_gateways": "silent sites",
	"fleet_silent_devices": "silent devices", "fleet_incomplete_gateways": "incomplete sites", "fleet_missing_records": "in gaps",
}

func (f *fortySites) metricFacts() facts {
	page, err := f.collector.Get("/metrics")
	must(f.t, err)
	x, text := facts{}, string(page)
	for name, heading := range metricHeadings {
		for _, m := range matches(`tidemark_`+name+` ([^0].*)`, text) {
			x.add(heading, m[1])
		}
	}
	for _, m := range matches(`tidemark_fleet_audit_records\{state="(\w+)"\} [^0]`, text) {
		x.count("has "+m[1], 1)
	}
	for _, m := range matches(`tidemark_site_(troubled|silent)\{gateway="(.*)"\} 1`, text) {
		x.add(m[1], m[2])
	}
	for _, m := range matches(`tidemark_site_silent_devices\{gateway="(.*)"\} ([^0].*)`, text) {
		x.add("devices", m[1]+" "+m[2])
	}
	for _, m := range matches(`tidemark_site_warning\{gateway="(.*)",code="(\w+)",severity="(?:warning|critical)"\} 1`, text) {
		x.add("reports "+m[2], m[1])
	}
	return x
}

func (f *fortySites) auditFacts() facts {
	x, result := facts{}, f.collector.Run("audit")
	rows := matches(`(site-\d\d) +(\w+)`, result.Stdout)
	for _, m := range rows {
		if m[2] != "complete" {
			x.add(m[2], m[1])
		}
	}
	for _, m := range matches(`(site-\d\d):\n  (.*)`, result.Stdout) {
		if !strings.HasPrefix(m[2], "Still at the site") { // a backlog is no trouble
			x.add("explained", m[1])
		}
	}
	x.count("sites", len(rows))
	x.count("exit code", result.ExitCode)
	return x
}
