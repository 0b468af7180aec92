//go:build interop

package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/test/internal/rig"
)

// lossyPath is a gateway and a collector with a Mosquitto between them that keeps 100 messages.
type lossyPath struct {
	broker             *rig.Mosquitto
	gateway, collector *rig.Gateway
	out                *rig.Upstream
}

// dropMost publishes payloads while the collector is down, and then starts it.
func dropMost(t *testing.T, payloads []string, config string, brokerSettings ...string) lossyPath {
	p := lossyPath{broker: rig.StartMosquitto(t, append(brokerSettings, "max_queued_messages 100")...), out: rig.StartUpstream(t)}
	p.collector = rig.Start(t, rig.Options{Collector: true, Config: fmt.Sprintf(
		"id = 'hub'\n[[subscribe]]\nurl = 'mqtt://%s'\ntopics = ['tidemark/#']\n[[uplink]]\nurl = %q\ntypes = ['all']", p.broker.Addr, p.out.URL)})
	p.collector.WaitSubscribed()
	p.collector.Stop()
	p.gateway = rig.Start(t, rig.Options{Config: fmt.Sprintf("%s\n[[uplink]]\nname = 'hq'\nurl = 'mqtt://%s'\ntypes = ['all']", config, p.broker.Addr)})
	rig.Until(t, "the uplink", func() bool { return p.gateway.Uplink("hq").Connected })
	mosquittoPub(t, p.gateway.Addr, "plant/m1", payloads)
	p.gateway.WaitDrained("hq")
	p.collector.Start()
	return p
}

// wantComplete checks that the collector has passed on each reading once, and no watermark ahead of one.
func (p lossyPath) wantComplete(t *testing.T, count int) {
	t.Helper()
	began := time.Now()
	p.out.WaitForReadings(count)
	rig.Until(t, "a complete audit", func() bool { return p.collector.Run("audit").ExitCode == 0 })
	t.Logf("complete after %v", time.Since(began).Round(100*time.Millisecond))
	ids, watermark := map[event.ID]bool{}, event.Offset(0)
	for _, r := range p.out.Records() {
		switch {
		case r.Type == event.TypeWatermark:
			watermark = max(watermark, r.ID.Offset)
		case r.Type == event.TypeReading && (ids[r.ID] || r.ID.Offset < watermark), r.Type == event.TypeGap, r.Type == "manifest":
			t.Fatalf("after the watermark at %d came %s", watermark, r.AppendJSON(nil))
		case r.Type == event.TypeReading:
			ids[r.ID] = true
		}
	}
	if len(ids) != count {
		t.Fatalf("got %d readings, want %d", len(ids), count)
	}
}

func TestAudit_RepairsWhatMosquittoDropped(t *testing.T) {
	t.Parallel()
	const count = 2000
	t.Run("a message each", func(t *testing.T) {
		t.Parallel()
		p := dropMost(t, numbered(0, count), "")
		watcher := rig.Observe(t, p.broker.Addr, "tidemark/test/resend")
		p.wantComplete(t, count)

		// An answer goes ahead of a new reading, so one of those shows that all answers have come.
		readings := rig.Observe(t, p.broker.Addr, "tidemark/test/reading/#")
		upTo := func(n int) (messages int) {
			mosquittoPub(t, p.gateway.Addr, "plant/m1", numbered(n, n+1))
			rig.Until(t, "a new reading", func() bool {
				messages = 1 + slices.IndexFunc(readings.Messages(), func(m rig.Message) bool { return strings.Contains(m.Payload, fmt.Sprintf(`"n":%d`, n)) })
				return messages > 0
			})
			return messages
		}
		before := upTo(count)
		requests := slices.DeleteFunc(slices.Clone(watcher.Messages()), func(m rig.Message) bool { return !strings.Contains(m.Payload, "resend") })
		watcher.Publish(slices.Repeat(requests[len(requests)-1:], 50)...)
		if more := upTo(count+1) - before - 1; more > 0 {
			t.Errorf("a repeated request brought %d readings", more)
		}
	})
	t.Run("all in one message", func(t *testing.T) {
		t.Parallel()
		dropMost(t, []string{"[" + strings.Join(numbered(0, count), ",") + "]"}, "").wantComplete(t, count)
	})
}

func TestAudit_ABrokerThatRefusesRequestsStopsNothing(t *testing.T) {
	t.Parallel()
	acl := filepath.Join(t.TempDir(), "acl")
	must(t, os.WriteFile(acl, []byte("topic deny tidemark/+/resend\ntopic readwrite tidemark/#\n"), 0o600))
	p := dropMost(t, numbered(0, 300), "", "acl_file "+acl)
	p.out.WaitForReadings(90)
	mosquittoPub(t, p.gateway.Addr, "plant/m2", numbered(0, 1))
	rig.Until(t, "the new reading", func() bool { return len(onTopic(p.out.Records(), "plant/m2")) == 1 })
	rig.Until(t, "the audit to count the loss", func() bool {
		result := p.collector.Run("audit")
		return result.ExitCode == 1 && strings.Contains(result.Stdout, "went missing on the way")
	})
}
