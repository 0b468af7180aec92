package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/test/internal/rig"
)

const backlog = 360

// wrongClocks give what a clock shows, some time before now.
var wrongClocks = map[string]func(now time.Time, ago time.Duration) time.Time{
	"unset": func(_ time.Time, ago time.Duration) time.Time { return time.Unix(0, 0).Add(7*time.Hour - ago) },
	"ahead": func(now time.Time, ago time.Duration) time.Time { return now.Add(7*time.Minute - ago) },
}

// buffered is a reading for each minute up to now, with its true time beside the device's.
func buffered(clock string) (payloads []string) {
	now := time.Now()
	for ago := (backlog - 1) * time.Minute; ago >= 0; ago -= time.Minute {
		payloads = append(payloads, fmt.Sprintf(`{"ts":%d,"true":%d}`, wrongClocks[clock](now, ago).Unix(), now.Add(-ago).UnixMilli()))
	}
	return payloads
}

func wantTrue(t *testing.T, r *event.Reading, at time.Time) {
	t.Helper()
	if taken := time.UnixMilli(gjson.GetBytes(r.Payload, "true").Int()); at.Sub(taken).Abs() > 10*time.Second {
		t.Fatalf("%s is dated %v, and was taken at %v", r.Payload, at, taken.UTC())
	}
}

func TestBacklog_IsTrueAtFirstDeliveryWhileOthersFlow(t *testing.T) {
	t.Parallel()
	for clock := range wrongClocks {
		for _, killed := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, killed %v", clock, killed), func(t *testing.T) {
				t.Parallel()
				g, upstream := startWithUpstream(t, "")
				g.WaitSynced()
				payloads := buffered(clock)
				sent := backlog / 3
				publish(t, g, "logger", payloads[:sent]...)
				publish(t, g, "door", "open")
				for pace := time.Tick(250 * time.Millisecond); len(upstream.Readings()) == 0 && sent < backlog; sent++ {
					<-pace // the flush goes on, however slow the machine is
					publish(t, g, "logger", payloads[sent])
				}
				if wantPayloads(t, upstream.Readings(), ""); g.Uplink("cloud").Pending < uint64(sent) {
					t.Errorf("not all of %d readings are pending", sent)
				}
				if killed {
					g.Kill()
					g.Start()
				}
				publish(t, g, "logger", payloads[sent:]...)
				g.WaitDrained("cloud")
				readings := slices.DeleteFunc(upstream.Readings(), func(r event.Record) bool { return r.Reading.Topic == "door" })
				wantPayloads(t, readings, payloads...)
				for _, r := range readings {
					wantTrue(t, &r.Reading, r.Reading.CorrectedTime)
				}
			})
		}
	}
}

func TestLateNTP_CorrectsWhatLeftUnverified(t *testing.T) {
	t.Parallel()
	now, all, plain := rig.Shifted(3*day), rig.StartUpstream(t), rig.StartUpstream(t)
	ntp := rig.StartNTP(t, now)
	ntp.SetOn(false)
	g := rig.Start(t, rig.Options{NTP: ntp, Config: "[clock]\nhold = '1s'\n" + uplink("all", all.URL, "types = ['all']") + uplink("plain", plain.URL)})
	const count = 129
	for i := range count {
		publish(t, g, fmt.Sprint("probe/", i%3), fmt.Sprintf(`{"true":%d}`, now().UnixMilli()))
	}
	readings := all.WaitForReadings(count)
	g.Restart()
	ntp.SetOn(true)
	corrected := map[event.ID]event.CorrectedReading{}
	rig.Until(t, "a correction for each reading", func() bool {
		for _, r := range all.Records() {
			if r.Type == event.TypeCorrection {
				for _, c := range r.Correction.Readings {
					corrected[c.ID] = c
				}
			}
		}
		return len(corrected) == count
	})
	for _, r := range readings {
		c := corrected[r.ID]
		if r.Reading.Clock != event.Unverified || c.Clock != event.Recovered || !c.IngestTime.Equal(c.CorrectedTime) {
			t.Fatalf("%s has the correction %+v", r.AppendJSON(nil), c)
		}
		wantTrue(t, &r.Reading, c.CorrectedTime)
	}
	g.WaitDrained("plain")
	for _, r := range plain.Records() {
		if r.Type == event.TypeCorrection {
			t.Fatal("an uplink with no types got a correction")
		}
	}
	wantWords(t, g.Output("read"), `{"type":"correction"`)
}
