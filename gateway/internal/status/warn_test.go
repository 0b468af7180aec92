package status

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

var noon = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

func well() Status {
	return Status{
		Gateway: "barn-7", Version: "1.0.0", Running: true, Time: noon, Uptime: 3600,
		Uplinks: []Uplink{{Name: "cloud", Connected: true, Required: true, Backlog: Backlog{Accepted: 107, Delivered: 100, Pending: 7}}},
		Buffer:  Buffer{UsedBytes: 3 << 19, MaxBytes: 1 << 30, WhenFull: "block"},
		Clock:   Clock{Quality: "synced", ErrorMS: 12, State: "ok", Source: "ntp.example", LastSync: noon.Add(-time.Minute)},
	}
}

func outage(s *Status) {
	u := &s.Uplinks[0]
	u.Connected, u.LastError, u.Accepted, u.Pending, u.OldestAge = false, "no route to cloud.example", 1300, 1200, 7200
}

func evicting(s *Status) {
	outage(s)
	s.Uplinks[0].Evicted, s.Uplinks[0].Evicting = 40, true
}

func draining(s *Status) { s.Uplinks[0].OldestAge, s.Uplinks[0].DrainedIn = 40, 180 }

func exhausted(s *Status) {
	s.Uplinks[0].OldestAge, s.Uplinks[0].Data = 9000, Data{MaxBytes: 10e6, Exhausted: true}
}

// lingering has a gateway that may hold records for an hour, and was last heard so long ago.
func lingering(ago time.Duration) func(*Status) {
	return func(s *Status) {
		collecting(s)
		s.Fleet.Gateways[0].LastContact, s.Fleet.Gateways[0].Linger = noon.Add(-ago), 3600
	}
}

func boiler(s *Status) {
	s.Devices = append(s.Devices, Device{
		Name: "tele/boiler", Readings: 9, LastSeen: noon, Clock: "timezone", SkewMS: 7_200_000,
		Advice: "is 2 h ahead: looks like a time zone; set `timezone`",
	})
	s.DevicesTracked, s.WrongClocks = len(s.Devices), len(s.Devices)
}

func collecting(s *Status) {
	s.Fleet = &Fleet{Watermark: noon.Add(-time.Minute), Gateways: []Site{
		{Gateway: "barn-1", Watermark: noon, LastContact: noon, Records: 50},
		{Gateway: "barn-2", Watermark: noon.Add(-time.Minute), LastContact: noon, Records: 60},
	}}
}

// withWarnings applies change to a gateway that a Memory has seen with no trouble counted.
func withWarnings(change func(*Status)) Status {
	var memory Memory
	before, unrouted, after := well(), well(), well()
	collecting(&before)
	unrouted.Uplinks, unrouted.Unrouted = nil, &Backlog{}
	memory.FindWarnings(&before)
	memory.FindWarnings(&unrouted)
	change(&after)
	memory.FindWarnings(&after)
	return after
}

func codesOf(s Status) string {
	var codes []string
	for _, w := range s.Warnings {
		codes = append(codes, fmt.Sprintf("%s:%s", w.Code, w.Severity))
	}
	return strings.Join(codes, " ")
}

var cases = []struct {
	name           string
	change         func(*Status)
	codes, summary string
}{
	{"well", func(*Status) {}, "", "Data is safe: the uplink is up, with 7 readings waiting."},
	{"stopped", func(s *Status) { outage(s); s.Running = false }, "not_running:critical", "not running, with 1200 readings waiting; start it."},
	{"starting", func(s *Status) { s.Uptime, s.Uplinks[0].Connected, s.Clock.Holding = 1, false, true }, "uplink_down:notice waiting_for_ntp:notice", "is starting"},
	{"no uplink", func(s *Status) { s.Uplinks, s.Unrouted = nil, &Backlog{Pending: 1} }, "no_uplink:warning", "1 reading waiting on disk and room for more; add"},
	{"outage", func(s *Status) { outage(s); s.Buffer.UntilFull = In(9 * day) }, "uplink_down:warning",
		"Data is safe: uplink cloud is not delivering, with 1200 readings waiting on disk and room for about 9 days."},
	{"loop", func(s *Status) { s.Loop = Loop{3, "tele/a"} }, "loop:warning", "there is a loop: 3 messages"},
	{"fallback", func(s *Status) { s.Uplinks[0].Fallback = "spare:1883" }, "uplink_on_fallback:notice", "Data is safe:"},
	{"status topic", func(s *Status) { s.Uplinks[0].StatusTopicError = "denied" }, "status_topic_refused:warning", "refuses `status_topic`"},
	{"downlink", func(s *Status) { s.Uplinks[0].Downlink = &Downlink{LastError: "refused", Dropped: 2} },
		"downlink_failing:warning commands_dropped:warning", "commands do not all come down uplink cloud"},
	{"downlink in an outage", func(s *Status) { outage(s); s.Uplinks[0].Downlink = &Downlink{LastError: "refused"} }, "uplink_down:warning", "not delivering"},
	{"shared id", func(s *Status) { s.Broker.SharedIDs = []SharedID{{ClientID: "ESP8266Client"}} }, "shared_client_id:warning", "ESP8266Client"},
	{"handshakes", func(s *Status) { s.Broker.FailedHandshakes = 1 }, "handshakes_failing:notice", "Data is safe:"},
	{"reload", func(s *Status) { s.Reload = Reload{"t.toml:3: bad", []string{"id"}} }, "reload_failed:warning restart_needed:notice", "the last reload failed"},
	{"offline boot", func(s *Status) { outage(s); s.Clock = Clock{Quality: "unverified", Holding: true} }, "uplink_down:warning waiting_for_ntp:notice", "Data is safe:"},
	{"catching up", func(s *Status) { s.Uplinks[0].OldestAge = 3600 }, "uplink_behind:notice", "a backlog is being delivered"},
	{"draining", draining, "uplink_draining:notice", "Data is safe: uplink cloud is draining its backlog, with 7 readings waiting and about 3 min left."},
	{"draining a buffer that was filling", func(s *Status) { draining(s); s.Uplinks[0].OldestAge, s.Buffer.UntilFull = 7200, 600 }, "uplink_draining:notice", "draining"},
	{"draining a buffer that was evicting", func(s *Status) { draining(s); s.Uplinks[0].Evicted, s.Uplinks[0].Evicting = 4, true },
		"readings_evicted:warning uplink_draining:notice", "Data was lost"},
	{"on their way", func(s *Status) { draining(s); s.Uplinks[0].OldestAge = 1 }, "", "the uplink is up"},
	{"a round after a linger", func(s *Status) { draining(s); s.Uplinks[0].Data.Linger = 60 }, "", "the uplink is up"},
	{"no answer", func(s *Status) { draining(s); s.Uplinks[0].Unanswered = 7 }, "uplink_unanswered:warning", "uplink cloud has had no answer for 7 s"},
	{"no answer at the start", func(s *Status) { s.Uptime, s.Uplinks[0].Connected, s.Uplinks[0].Unanswered = 4, false, 4 }, "uplink_unanswered:warning", "no answer for 4 s"},
	{"no answer in an outage", func(s *Status) { outage(s); s.Uplinks[0].Unanswered = 7 }, "uplink_down:warning", "not delivering"},
	{"lingering", func(s *Status) { s.Uplinks[0].OldestAge, s.Uplinks[0].Data.Linger = 3600, 3600 }, "", "the uplink is up"},
	{"behind its linger", func(s *Status) { s.Uplinks[0].OldestAge, s.Uplinks[0].Data.Linger = 4300, 3600 }, "uplink_behind:notice", "Data is safe:"},
	{"catching up on a budget", exhausted, "", "a backlog leaves as the budget allows"},
	{"small budget", func(s *Status) { exhausted(s); s.Uplinks[0].Data.NeededBytes = 14e6 }, "budget_too_small:warning",
		"more to send than 10MB a month allows, with 7 readings waiting on disk and room for more; 14MB would fit."},
	{"small budget in an outage", func(s *Status) { exhausted(s); outage(s); s.Uplinks[0].Data.NeededBytes = 14e6 }, "uplink_down:warning", "not delivering"},
	{"burst", func(s *Status) { s.Buffer.UntilFull = 600 }, "", "Data is safe:"},
	{"filling", func(s *Status) { outage(s); s.Buffer.UntilFull = 5 * 3600 }, "buffer_filling:warning uplink_down:notice", "safe for now, but the buffer will be full in about 5 h"},
	{"nearly full", func(s *Status) { outage(s); s.Buffer.UntilFull = 600 }, "buffer_filling:critical uplink_down:notice", "restore uplink cloud or raise `max_size`."},
	{"optional nearly full", func(s *Status) { outage(s); s.Buffer.UntilFull, s.Uplinks[0].Required = 600, false }, "buffer_filling:warning uplink_down:notice", "safe for now"},
	{"slow uplink", func(s *Status) { s.Uplinks[0].OldestAge, s.Buffer.UntilFull = 300, 7200 }, "buffer_filling:warning", "speed up"},
	{"full", func(s *Status) { outage(s); s.Buffer.Full = true }, "buffer_full:critical uplink_down:notice", "Data is at risk: the buffer is full"},
	{"full with QoS 0", func(s *Status) { outage(s); s.Buffer.Full, s.Totals.Full = true, 5 }, "buffer_full:critical qos0_dropped:notice uplink_down:notice", "Data is being lost"},
	{"was full", func(s *Status) { s.Totals.Full = 5 }, "qos0_dropped:warning", "Data was lost: the full buffer dropped 5 QoS 0 messages"},
	{"disk full", func(s *Status) { s.Buffer.Full, s.Buffer.DiskBound, s.Buffer.WriteError = true, true, "no space" }, "disk_full:critical", "; free disk space."},
	{"small disk", func(s *Status) { s.Buffer.DiskBound = true }, "disk_small:notice", "Data is safe:"},
	{"read-only", func(s *Status) { s.Buffer.WriteError, s.Buffer.Stalled = "read-only", 40 }, "write_error:critical", "cannot be written"},
	{"stalled", func(s *Status) { s.Buffer.Stalled = 30 }, "stalled:critical", "restart it"},
	{"evicting", func(s *Status) { evicting(s); s.Buffer.UntilFull = 5 }, "readings_evicted:critical uplink_down:notice", "being lost: the full buffer is evicting"},
	{"evicting optional", func(s *Status) { evicting(s); s.Uplinks[0].Required = false }, "readings_evicted:warning uplink_down:notice", "for uplink cloud"},
	{"evicting unrouted", func(s *Status) { s.Uplinks, s.Unrouted = nil, &Backlog{Pending: 9, Evicted: 2, Evicting: true} }, "readings_evicted:critical no_uplink:notice", "add an `[[uplink]]`"},
	{"evicted", func(s *Status) { s.Uplinks[0].Evicted = 40 }, "readings_evicted:warning", "Data was lost"},
	{"refused", func(s *Status) { s.Uplinks[0].Refused = 1 }, "readings_refused:warning", "refused 1 reading,"},
	{"damage", func(s *Status) { s.Uplinks[0].Damaged, s.Totals.Damaged, s.Buffer.DamagedFiles = 3, 2, 1 }, "records_damaged:warning damaged_files:notice", "destroyed 5 readings"},
	{"damaged file", func(s *Status) { s.Buffer.DamagedFiles = 1 }, "damaged_files:warning", "check the card"},
	{"subscription", func(s *Status) { s.Subscriptions = []Subscription{{URL: "mqtt://site", LastError: "refused"}} }, "subscription_down:critical", "mqtt://site is down"},
	{"denied", func(s *Status) { s.Broker.Denied = 2 }, "messages_denied:warning", "denied 2 messages"},
	{"too large", func(s *Status) { s.Subscriptions = []Subscription{{Connected: true, Oversized: 1}} }, "messages_too_large:warning", "max_message_size"},
	{"logins", func(s *Status) { s.Broker.FailedLogins = 2 }, "logins_failing:notice", "Data is safe:"},
	{"NTP blocked", func(s *Status) { s.Clock.Holding = true }, "waiting_for_ntp:warning", "until NTP answers"},
	{"unverified", func(s *Status) { s.Clock.Quality = "unverified" }, "clock_unverified:warning", "times are unverified"},
	{"one server", func(s *Status) { s.Clock.Servers = []Server{{"a", ""}, {"b", "no answer"}} }, "ntp_silent:notice", "Data is safe:"},
	{"system clock", func(s *Status) { s.Clock.State, s.Clock.SkewMS = "behind", -9000 }, "system_clock:notice", "Data is safe:"},
	{"windows by a wrong clock", func(s *Status) { boiler(s); s.WindowsByEventTime = true }, "windows_misdated:warning device_clock:notice", "windows go by a wrong clock"},
	{"windows by right clocks", func(s *Status) { s.WindowsByEventTime = true }, "", "Data is safe:"},
	{"wide bound", func(s *Status) { s.Clock.ErrorMS, s.Clock.MaxError = 8000, time.Second }, "clock_imprecise:notice", "Data is safe:"},
	{"device clock", boiler, "device_clock:notice", "Data is safe:"},
	{"payload", func(s *Status) { s.Devices = []Device{{Name: "m1", Problem: "bad time"}} }, "device_payload:notice", "Data is safe:"},
	{"no room for windows", func(s *Status) { s.NoWindow = 4 }, "windows_full:warning", "count too few"},
	{"crashes", func(s *Status) { s.Unread = Unread{1, "meters"} }, "message_crashes:warning", "has crashed the gateway"},
	{"untracked", func(s *Status) { s.Untracked = 4 }, "devices_untracked:warning", "too many devices"},
	{"alias", func(s *Status) { s.UnknownAliases = []UnknownAlias{{"spBv1.0/g/NDATA/n", 7}} }, "alias_unknown:warning", "Sparkplug metrics have no names"},
	{"fleet", collecting, "", "Data is safe:"},
	{"clone", func(s *Status) { collecting(s); s.Fleet.Gateways[1].SharedID = true }, "shared_gateway_id:warning", "share the id barn-2"},
	{"silent", func(s *Status) { collecting(s); s.Fleet.Gateways[0].LastContact = noon.Add(-3 * time.Hour) }, "gateway_silent:warning", "barn-1 has been silent for 3 h"},
	{"lingering gateway", lingering(74 * time.Minute), "", "Data is safe:"},
	{"silent beyond its linger", lingering(75 * time.Minute), "gateway_silent:warning", "barn-1 has been silent for 75 min"},
	{"retired", func(s *Status) { collecting(s); s.Fleet.Gateways[0].LastContact = noon.Add(-8 * day) }, "gateway_silent:notice", "Data is safe:"},
	{"gaps", func(s *Status) { collecting(s); s.Fleet.Gateways[0].Missing = 6 }, "gateway_gaps:warning", "6 missing records"},
	{"large fleet", func(s *Status) { collecting(s); s.Fleet.Untracked = 1 }, "gateways_untracked:warning", "too many gateways"},
}

func TestFindWarnings(t *testing.T) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			s := withWarnings(c.change)
			if got := codesOf(s); got != c.codes {
				t.Errorf("warnings %q, want %q", got, c.codes)
			}
			if !strings.Contains(s.Summary, c.summary) || !strings.Contains(s.Summary, Count(s.longest().Pending, "reading")+" waiting") {
				t.Errorf("summary %q, want %q and the backlog", s.Summary, c.summary)
			}
			if want := !slices.Contains([]string{"stopped", "read-only", "stalled"}, c.name); s.Healthy() != want {
				t.Errorf("healthy is not %v", want)
			}
			if s.Level == Critical && strings.HasPrefix(s.Summary, "Data is safe") || s.Level == OK && !strings.HasPrefix(s.Summary, safe) {
				t.Errorf("%s, yet %q", s.Level, s.Summary)
			}
			for _, w := range s.Warnings {
				if w.Cause == "" || w.Fix == "" {
					t.Errorf("incomplete: %+v", w)
				}
			}
		})
	}
}

func TestFindWarnings_GivesTheUplinksError(t *testing.T) {
	if w := withWarnings(outage).Warnings[0]; w.Uplink != "cloud" || !strings.Contains(w.Cause, "no route to cloud.example") {
		t.Errorf("%+v", w)
	}
}

func TestMemory_ForgetsOldLosses(t *testing.T) {
	var memory Memory
	for _, step := range []struct {
		uptime  time.Duration
		evicted uint64
		want    string
	}{
		{0, 1000, "Data is safe"}, // from before the start
		{time.Hour, 1010, "evicted 10 readings"},
		{time.Hour, 1000, "evicted 10 readings"}, // a slower caller's older count
		{20 * time.Hour, 1015, "evicted 15 readings"},
		{43 * time.Hour, 1015, "evicted 15 readings"},
		{44 * time.Hour, 1015, "Data is safe"},
		{45 * time.Hour, 1017, "evicted 2 readings"},
	} {
		s := well()
		s.Uptime, s.Uplinks[0].Evicted = In(step.uptime), step.evicted
		if memory.FindWarnings(&s); !strings.Contains(s.Summary, step.want) {
			t.Errorf("after %v: %q, want %q", step.uptime, s.Summary, step.want)
		}
	}
}

func TestMemory_NewOutageIsNoEviction(t *testing.T) {
	var memory Memory
	s := well()
	memory.FindWarnings(&s)
	s.Uplinks[0].Evicted = 5
	memory.FindWarnings(&s)
	outage(&s)
	s.Uptime += 5 * 3600
	if memory.FindWarnings(&s); codesOf(s) != "readings_evicted:warning uplink_down:warning" {
		t.Errorf("%s: %s", codesOf(s), s.Summary)
	}
}

func TestMemory_GapsAfterAGatewayIsForgotten(t *testing.T) {
	var memory Memory
	s := well()
	collecting(&s)
	for _, missing := range []uint64{500, 0, 3} {
		s.Fleet.Gateways[0].Missing = missing
		memory.FindWarnings(&s)
	}
	if !strings.Contains(s.Summary, "3 missing records") {
		t.Error(s.Summary)
	}
}

func TestMemory_EvictingAtTheStart(t *testing.T) {
	var memory Memory
	s := well()
	evicting(&s)
	s.Buffer.UntilFull = 90
	memory.FindWarnings(&s)
	if s.Level != Critical || !strings.Contains(s.Summary, "is evicting the oldest readings for uplink cloud, and holds the last 2 h") ||
		s.Buffer.UntilFull != 0 || s.Buffer.History != 7200 || !strings.Contains(textOf(t, s), "used, evicting, holds the last 2 h") {
		t.Errorf("%+v\n%s", s.Buffer, textOf(t, s))
	}
}

func TestMemory_ANoticeGoesWhenTheRetriesStop(t *testing.T) {
	for retry, gone := range map[time.Duration]time.Duration{5 * time.Second: time.Minute, 4 * time.Minute: 12 * time.Minute, 50 * time.Minute: time.Hour} {
		var memory Memory
		s := well()
		after := func(d time.Duration) string {
			s.Uptime += In(d)
			memory.FindWarnings(&s)
			return codesOf(s)
		}
		for range 4 {
			after(retry)
			s.Broker.FailedLogins++
		}
		after(retry)
		if before, then := after(gone-time.Second), after(time.Second); before != "logins_failing:notice" || then != "" {
			t.Errorf("with a retry every %v: %q, and after %v %q", retry, before, gone, then)
		}
	}
}
