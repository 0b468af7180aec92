package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	firmwaresim "github.com/tidemark-iot/tidemark/firmware-sim"
	"github.com/tidemark-iot/tidemark/test/internal/rig"
)

var (
	killSeed = flag.Uint64("seed", 1, "the seed of the moments at which the gateway is killed")
	kills    = flag.Int("kills", 12, "how often each case kills the gateway")
)

// farEnd is where an uplink leads. records is complete once the uplink has drained.
type farEnd struct {
	addr    string
	records func() []event.Record
}

func startFarEnd(t *testing.T, scheme string) farEnd {
	if scheme == "http" {
		upstream := rig.StartUpstream(t)
		return farEnd{upstream.Addr, upstream.Records}
	}
	// A second gateway is the broker, so each of its readings holds a record of the first.
	// Going by arrival, it keeps the order across topics, as a broker does.
	broker, upstream := startWithUpstream(t, "[[source]]\ntopic = '#'\nassigner = 'ingest'")
	return farEnd{broker.Addr, func() []event.Record {
		broker.WaitDrained("cloud")
		var text strings.Builder
		for _, outer := range upstream.Readings() {
			text.Write(outer.Reading.Payload)
			text.WriteByte('\n')
		}
		return rig.ParseRecords(t, text.String())
	}}
}

func TestKill_LosesNothingAcknowledged(t *testing.T) {
	t.Parallel()
	for i, c := range []struct {
		scheme, format string
		ntpAtFirst     bool
	}{{"http", "json", true}, {"http", "cbor", false}, {"mqtt", "json", true}, {"mqtt", "json", false}} {
		t.Run(fmt.Sprintf("%s %s, NTP at first %v", c.scheme, c.format, c.ntpAtFirst), func(t *testing.T) {
			t.Parallel()
			now, far := rig.Shifted(3*day), startFarEnd(t, c.scheme)
			link, ntp := rig.StartLink(t, far.addr, 2*time.Millisecond, 0), rig.StartNTP(t, now)
			ntp.SetOn(c.ntpAtFirst)
			g := rig.Start(t, rig.Options{NTP: ntp, Config: "[clock]\nhold = 'forever'\n" +
				uplink("cloud", c.scheme+"://"+link.Addr(), fmt.Sprintf("format = %q", c.format))})

			stopLoad := startLoad(t, g.Addr, now)
			random := rand.New(rand.NewPCG(*killSeed, uint64(i)))
			for round := range *kills {
				ntp.SetOn(c.ntpAtFirst || round >= *kills/2)
				killOnce(t, g, link, random)
			}
			truth := stopLoad()
			must(t, link.Restore())
			g.Restart() // so that nothing is still on its way in
			g.WaitDrained("cloud")

			records := far.records()
			report, err := firmwaresim.Audit(truth, strings.NewReader(lines(records)))
			must(t, err)
			t.Log(report)
			if !report.OK() || report.Acknowledged == 0 || report.Foreign+report.Unreadable > 0 {
				t.Error("the audit failed")
			}
			checkSettledOnce(t, records)
			checkIngestTimes(t, records, now(), !c.ntpAtFirst)
			g.Output("verify")
		})
	}
}

// killOnce waits for traffic, changes the link, kills the gateway and starts it again.
func killOnce(t *testing.T, g *rig.Gateway, link *firmwaresim.Link, random *rand.Rand) {
	pause := func(longest time.Duration) { time.Sleep(time.Duration(random.Int64N(int64(longest)))) }
	before := g.Status().Totals.Messages
	rig.Until(t, "more readings", func() bool { return g.Status().Totals.Messages > before })
	pause(200 * time.Millisecond)
	switch random.IntN(4) {
	case 0:
		link.Cut()
	case 1:
		link.Silence()
	default:
		must(t, link.Restore())
	}
	pause(200 * time.Millisecond)
	g.Kill()
	if random.IntN(3) == 0 { // and again while it recovers
		g.Launch()
		pause(50 * time.Millisecond)
		g.Kill()
	}
	g.Start()
}

// checkSettledOnce checks that records of every type first come in log order, and never change.
func checkSettledOnce(t *testing.T, records []event.Record) {
	seen := map[event.Offset]string{}
	var last event.Offset
	for _, r := range records {
		line := string(r.AppendJSON(nil))
		if first, repeat := seen[r.ID.Offset]; repeat && first != line {
			t.Fatalf("two records have one offset:\n%s\n%s", first, line)
		} else if repeat {
			continue
		}
		if r.ID.Offset != last+1 || r.Type == event.TypeGap {
			t.Fatalf("after offset %d came %s", last, line)
		}
		seen[r.ID.Offset], last = line, r.ID.Offset
	}
}

// checkIngestTimes relies on the devices' clocks being right, and the machine's days wrong.
func checkIngestTimes(t *testing.T, records []event.Record, end time.Time, wantRecovered bool) {
	recovered := false
	for _, record := range rig.OnlyReadings(records) {
		r := record.Reading
		if r.ClockError == 0 || r.IngestTime.Add(r.ClockError).Before(r.EventTime) || r.IngestTime.Add(-r.ClockError).After(end) {
			t.Fatalf("the ingestion time cannot be right: %s", record.AppendJSON(nil))
		}
		recovered = recovered || r.Clock == event.Recovered
	}
	if wantRecovered && !recovered {
		t.Error("no reading was dated by a later NTP answer")
	}
}
