package status

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// silence adds devices that report each minute, and stopped within a minute before some time ago.
func silence(prefix string, count int, ago time.Duration) func(*Status) {
	return func(s *Status) {
		for i := range count {
			if len(s.Devices) < MaxDevices {
				last := noon.Add(-ago - time.Duration(i)*time.Minute/time.Duration(count))
				s.Devices = append(s.Devices, Device{Name: fmt.Sprint(prefix, i), LastSeen: last, Silent: true, Period: 60})
			}
		}
		s.SilentDevices += count
		s.DevicesTracked += count
	}
}

func init() {
	cases = append(cases, cases[0])
	c := &cases[len(cases)-1]
	c.name, c.change, c.codes, c.summary = "silent", silence("freezer", 1, time.Hour), "device_silent:warning", "Data is safe, but freezer0 is silent"
}

func TestSilentDevices_AreOneWarning(t *testing.T) {
	for want, changes := range map[string][]func(*Status){
		"a0 is silent: it reports every 60 s, and was last heard at 2026-03-02 11:00:00 UTC.":                    {silence("a", 1, time.Hour)},
		"3 devices are silent: a0, b0, c0.":                                                                      {silence("a", 1, time.Hour), silence("b", 1, 2*time.Hour), silence("c", 1, day)},
		"300 devices went silent together, at about 2026-03-02 11:00:00 UTC: a0, a1, a2, a3, a4 and 295 more.":   {silence("a", 300, time.Hour)},
		"3000 devices went silent together, at about 2026-03-02 11:00:00 UTC: a0, a1, a2, a3, a4 and 2995 more.": {silence("a", 3000, time.Hour)},
		"3 devices went silent together, at about 2026-03-02 11:00:00 UTC: a0, a1, a2. Also silent: new0, old0.": {
			silence("new", 1, 5*time.Minute), silence("a", 3, time.Hour), silence("old", 1, day),
		},
	} {
		s := withWarnings(func(s *Status) {
			for _, change := range changes {
				change(s)
			}
		})
		if w := s.Warnings; len(w) != 1 || w[0].Cause != want || strings.Contains(w[0].Fix, "common cause") != strings.Contains(want, "together") {
			t.Errorf("got %+v\nwant %s", w, want)
		}
	}
}

func TestSilentDevices_InMetricsAndText(t *testing.T) {
	s := withWarnings(func(s *Status) { silence("a", 300, time.Hour)(s); boiler(s) })
	var text strings.Builder
	if err := s.WriteText(&text); err != nil || !strings.Contains(text.String(), "a0 is SILENT (expected every 60 s)") {
		t.Errorf("%v:\n%s", err, &text)
	}
	metrics := string(s.metrics())
	for _, want := range []string{"tidemark_silent_devices 300\n", `tidemark_device_silent_seconds{device="a0"} 3600`, `tidemark_device_skew_seconds{device="tele/boiler"}`} {
		if !strings.Contains(metrics, want) {
			t.Errorf("the metrics lack %q", want)
		}
	}
	if got := strings.Count(metrics, "tidemark_device_silent_seconds{"); got != maxDeviceSeries {
		t.Errorf("%d series", got)
	}
}
