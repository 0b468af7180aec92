package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/test/internal/rig"
)

const expectedOften = "[[source]]\ntopic = 'probe/#'\nexpect_every = '200ms'\n"

func presenceIn(records []event.Record) []event.Record {
	return slices.DeleteFunc(records, func(r event.Record) bool { return r.Type != "presence" })
}

func TestPresence_ReachesTheCollectorAndIsForgotten(t *testing.T) {
	t.Parallel()
	collector, plain, centre := rig.Start(t, rig.Options{Collector: true}), rig.StartUpstream(t), startCentre(t)
	office := rig.Connect(t, centre.Addr, "#")
	g := rig.Start(t, rig.Options{Config: expectedOften + uplink("hq", "http://"+collector.Addr, "types = ['all']") + uplink("plain", plain.URL) +
		uplink("alarms", "mqtt://"+centre.Addr, "types = ['presence']", "format = 'json'", "topic = '{type}/{device}'")})
	publish(t, g, "door", "1")
	publish(t, g, "probe/freezer", "-18")
	g.WaitForWarning("device_silent", "probe/freezer is silent")
	if m := office.WaitForMessages(1)[0]; m.Topic != "presence/probe/freezer" {
		t.Errorf("the broker got %+v", m)
	}
	rig.Until(t, "the record at the collector", func() bool {
		return strings.Contains(collector.Output("read"), `"device":"probe/freezer","state":"silent"`)
	})

	g.Kill()
	g.Start()
	wantWords(t, g.Output("status"), "probe/freezer is SILENT")
	publish(t, g, "probe/cellar", "4")
	publish(t, g, "probe/freezer", "-17")
	rig.Until(t, "its return", func() bool { return strings.Contains(g.Output("read"), `"state":"reporting"`) })
	if before, _, _ := strings.Cut(g.Output("read"), `"state":"reporting"`); strings.Count(before, `"device":"probe/freezer","state":"silent"`) != 1 {
		t.Errorf("not silent once:\n%s", before)
	}

	wantRefusal(t, g.Run("forget", "probe/freezer", "probe/attic"), exitFailure, `"probe/attic"`)
	wantWords(t, g.Output("forget", "probe/freezer"), "forgot 1 device")
	g.Kill()
	wantRefusal(t, g.Run("forget", "probe/freezer"), exitFailure, `"probe/freezer"`)
	g.Output("forget", "probe/cellar")
	g.Start()
	if status := g.Output("status"); strings.Contains(status, "probe/") || !strings.Contains(status, "door") {
		t.Errorf("after forget:\n%s", status)
	}
	if g.WaitDrained("plain"); len(presenceIn(plain.Records())) > 0 {
		t.Error("an uplink got presence records that did not ask for them")
	}
	wantRefusal(t, collector.Run("forget", "door"), exitFailure, "collector")
	collector.Stop()
	wantRefusal(t, collector.Run("forget", "door"), exitFailure, "collector")
}

func TestPresence_ThreeHundredAreOneWarning(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, rig.Options{Config: expectedOften})
	publisher, err := rig.Dial(g.Addr, rig.PublisherOptions{})
	must(t, err)
	defer publisher.Close()
	for n := range 300 {
		must(t, publisher.Publish(fmt.Sprint("probe/", n), []byte("1")))
	}
	must(t, publisher.Flush())
	g.WaitForWarning("device_silent", "300 devices went silent together")
	if got := strings.Count(fmt.Sprint(g.Status().Warnings), "device_silent"); got != 1 {
		t.Errorf("%d warnings", got)
	}
	rig.Until(t, "a record for each", func() bool { return len(presenceIn(rig.ParseRecords(t, g.Output("read")))) == 300 })
	if g.Reload(strings.Replace(expectedOften, "200ms", "never", 1)); g.Warning("device_silent") != "" {
		t.Error(`the warning outlasts "never"`)
	}
}

func TestPresence_InARecording(t *testing.T) {
	t.Parallel()
	recording := "device,event_time,ingest_time\n"
	for minute := range 40 {
		if at := 1_772_445_600 + 60*minute; minute < 15 || minute > 30 {
			recording += fmt.Sprintf("freezer,%d,%[1]d\n", at)
		}
	}
	result := rig.New(t, rig.Options{}).RunWithInput(recording, "analyze", "--json", "-")
	records := presenceIn(rig.ParseRecords(t, result.Stdout))
	if len(records) != 2 {
		t.Fatalf("got %+v", result)
	}
	wantWords(t, lines(records), `"state":"silent","last_seen":"2026-03-02T10:14:00.000Z"`, `"state":"reporting","last_seen":"2026-03-02T10:31:00.000Z"`)
}

func TestPresence_ABrokerThatIsDownSilencesOnlyOthers(t *testing.T) {
	t.Parallel()
	broker := startCentre(t)
	g := rig.Start(t, rig.Options{Config: "[[listen]]\n" + subscribe(broker.Addr, "probe/far") +
		"[[source]]\ntopic = 'probe/#'\nexpect_every = '1s'"})
	g.WaitSubscribed()
	publish(t, broker, "probe/far", "1")
	rig.Until(t, "its reading", func() bool { return g.Status().Totals.Readings == 1 })
	broker.Kill()
	publish(t, g, "probe/near", "1")
	g.WaitForWarning("device_silent", "probe/near")
	wantWords(t, g.Warning("device_silent"), "probe/near is silent")
}
