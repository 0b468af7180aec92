package status

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"
)

const hostile = "a\x1b[2J\u009b\x7f\u202e\u2028\U000e0041\n\t\"\\<b>é"

func withNames(text string) func(*Status) {
	return func(s *Status) {
		outage(s)
		boiler(s)
		collecting(s)
		s.Gateway, s.Uplinks[0].LastError, s.Buffer.WriteError = text, text, text
		s.Devices[0].Name, s.Devices[0].Problem = text, text
		s.Fleet.Gateways[0] = Site{Gateway: text, SharedID: true}
		s.Clock.Source, s.Clock.Servers = text, []Server{{text, text}}
		s.Subscriptions, s.Listeners = []Subscription{{URL: text, LastError: text}}, []string{text}
	}
}

func textOf(t *testing.T, s Status) string {
	t.Helper()
	var out strings.Builder
	if err := s.WriteText(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestWriteText(t *testing.T) {
	s := withWarnings(func(s *Status) {
		outage(s)
		boiler(s)
		collecting(s)
		s.Totals = Totals{Messages: 1303, Readings: 1300, Repeats: 3}
	})
	// The command gets the status as JSON, so the text may need nothing else.
	var received Status
	if data, err := json.Marshal(s); err != nil || json.Unmarshal(data, &received) != nil {
		t.Fatal("no round trip", err)
	}
	text := textOf(t, received)
	for _, want := range []string{
		s.Summary + " WARNING uplink_down: Uplink cloud is not delivering: no route to cloud.example. Fix:",
		"Buffer 1.5 MiB of 1 GiB used",
		"1303 messages, 1300 readings, 3 dropped as repeats",
		"synced, within 12 ms, from ntp.example 60 s ago",
		"cloud down 1300 100 1200 0 0 0 2 h",
		"2 gateways; lowest watermark: 2026-03-02T11:59:00Z",
		"MISSING barn-2 0 s ago",
		"0 s ago 9 timezone tele/boiler is 2 h ahead: looks like a time zone; set `timezone`",
	} {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
	t.Log("\n" + text)
}

func TestWriteText_ManyDevices(t *testing.T) {
	s := well()
	for i := range MaxDevices {
		s.Devices = append(s.Devices, Device{Name: fmt.Sprint("meter-", i)})
	}
	s.DevicesTracked = 5000
	if text := textOf(t, s); strings.Count(text, "meter-") != maxRows || !strings.Contains(text, "and 4980 more") {
		t.Error(text)
	}
}

func TestWriteJSON_KeepsNames(t *testing.T) {
	s := withWarnings(withNames(hostile))
	var out strings.Builder
	var back Status
	if err := s.WriteJSON(&out); err != nil || json.Unmarshal([]byte(out.String()), &back) != nil || back.Devices[0].Name != hostile {
		t.Errorf("%v: %s", err, out.String())
	}
}

func FuzzNamesStayText(f *testing.F) {
	for _, seed := range []string{hostile, "\xff\xc3", "", strings.Repeat("é\x00", 5000)} {
		f.Add(seed)
	}
	lines := func(text string) int { return strings.Count(text, "\n") }
	f.Fuzz(func(t *testing.T, text string) {
		s, plain := withWarnings(withNames(text)), withWarnings(withNames("plain"))
		var asJSON strings.Builder
		if err := s.WriteJSON(&asJSON); err != nil {
			t.Fatal(err)
		}
		for _, out := range []string{textOf(t, s), asJSON.String(), string(s.metrics())} {
			if !utf8.ValidString(out) || strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && hidden(r) }) {
				t.Errorf("raw characters in %q", out)
			}
		}
		if lines(s.Summary) > 0 || lines(textOf(t, s)) > lines(textOf(t, plain)) || len(textOf(t, s)) > 10_000 {
			t.Errorf("a name made lines of its own, or was not cut:\n%s", textOf(t, s))
		}
		samplesOf(t, s)
	})
}

func TestNames_KeepTheirBackticks(t *testing.T) {
	for _, text := range []string{"a`b`c", "`", "a\\`b"} {
		s := withWarnings(func(s *Status) { boiler(s); s.Devices[0].Name, s.Broker.SharedIDs = text, []SharedID{{ClientID: text}} })
		for _, w := range s.Warnings {
			if !w.Plain || !strings.Contains(" "+strings.ReplaceAll(w.Cause, ",", " "), " "+text+" ") {
				t.Errorf("%s: %+v", text, w)
			}
		}
		if out := textOf(t, s); strings.Count(out, " "+text+",") != 2 || strings.Count(out, " "+text+" is 2 h") != 2 {
			t.Errorf("%s is not spelt so in:\n%s", text, out)
		}
	}
	if w := withWarnings(boiler).Warnings[0]; w.Plain {
		t.Errorf("our own backticks are code: %+v", w)
	}
}

func TestNames_AreToldApart(t *testing.T) {
	long, seen := strings.Repeat("é/", 50), map[string]string{}
	for _, text := range []string{long + "1", long + "2", long + "1" + long, long + "2" + long, "a", "a ", " a", "a`", "a\\`"} {
		shown := label(text)
		if other, taken := seen[strings.TrimSpace(shown)]; taken || !utf8.ValidString(shown) || len(shown) > maxName || printable(shown, maxName) != shown {
			t.Errorf("%q is shown as %q, like %q", text, shown, other)
		}
		seen[strings.TrimSpace(shown)] = text
	}
	if shown := label(long + "freezer-2"); !strings.Contains(shown, "freezer-2") {
		t.Errorf("%s lacks the name's end", shown)
	}
}
