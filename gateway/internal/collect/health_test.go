package collect

import (
	"encoding/json"
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/audit"
	"github.com/tidemark-iot/tidemark/gateway/internal/status"
)

func outsideTheLog(kind event.Type, gateway, stream string, offset event.Offset, fields string) event.Record {
	return event.Record{Type: kind, Gateway: gateway, ID: event.ID{Stream: stream, Offset: offset}, Unknown: []byte(fields)}
}

// report is a health of the gateway "barn".
type report struct {
	stream   string
	run, seq uint64
	made     int // a minute; the collector starts at 600
	clock    string
}

// record has its place in a story for a backlog.
func (r report) record(place int) event.Record {
	fields, _ := json.Marshal(status.HealthRecord{Made: minute(r.made), Run: r.run, Seq: r.seq, Health: status.Health{
		Level: status.Warn, Warnings: []status.Warning{{Code: "loop", Severity: status.Warn, Cause: "c", Fix: "f"}}, SilentNames: []string{"freezer"},
		Backlog: &status.SiteBacklog{Pending: uint64(place), OldestAge: 1.5}, Buffer: &status.SiteBuffer{Full: true}, Clock: &status.SiteClock{Quality: r.clock},
	}})
	return outsideTheLog(audit.TypeHealth, "barn", r.stream, event.Offset(r.seq), string(fields))
}

func TestHealth_TheNewestIsKept(t *testing.T) {
	const synced, unverified = "synced", "unverified"
	for name, story := range map[string]struct {
		reports []report
		apart   time.Duration
		newest  int
	}{
		"in order":                       {[]report{{"a", 5, 1, 590, synced}, {"a", 5, 2, 590, synced}}, 0, 1},
		"late":                           {[]report{{"a", 5, 2, 590, synced}, {"a", 5, 1, 591, synced}}, 0, 0},
		"hours late":                     {[]report{{"a", 5, 2, 0, unverified}, {"a", 5, 1, 0, unverified}}, 3 * time.Hour, 0},
		"late from the run before":       {[]report{{"b", 6, 1, 595, synced}, {"a", 5, 9, 590, synced}}, 0, 0},
		"the same, with a clock ahead":   {[]report{{"b", 6, 1, 595, synced}, {"a", 5, 9, 9000, synced}, {"a", 5, 10, 599, unverified}}, 0, 0},
		"the same, hours late":           {[]report{{"a", 5, 1, 0, unverified}, {"b", 6, 1, 0, unverified}, {"a", 5, 2, 0, unverified}}, 3 * time.Hour, 1},
		"a restart with a clock behind":  {[]report{{"a", 5, 9, 590, synced}, {"b", 6, 1, -9000, unverified}}, 0, 1},
		"a new card":                     {[]report{{"a", 5, 9, 590, synced}, {"b", 1, 1, 595, synced}, {"b", 1, 2, 595, synced}}, 0, 2},
		"a new card with no NTP":         {[]report{{"a", 5, 9, 600, synced}, {"b", 1, 1, 0, unverified}, {"b", 1, 2, 60, unverified}}, time.Hour, 2},
		"a run whose count was not kept": {[]report{{"a", 5, 9, 590, synced}, {"b", 5, 1, 595, synced}}, 0, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCollector(t)
			for place, r := range story.reports {
				c.send(r.record(place))
				before := c.Fleet(c.now).Gateways[0]
				if place%2 == 0 {
					c.checkpoint()
				}
				if c.crash(); !reflect.DeepEqual(c.Fleet(c.now).Gateways[0], before) {
					t.Fatalf("a restart made %+v of %+v", c.Fleet(c.now).Gateways[0], before)
				}
				c.now = c.now.Add(story.apart)
			}
			if got := int(c.Fleet(c.now).Gateways[0].Backlog.Pending); got != story.newest || len(c.records()) != len(story.reports) {
				t.Errorf("kept %d, want %d; %d passed on", got, story.newest, len(c.records()))
			}
		})
	}
}

func TestHealth_ItsAgeGoesByATimeThatCanBeBelieved(t *testing.T) {
	c := newCollector(t)
	for i, step := range []struct {
		made  int
		clock string
		want  int
	}{{300, "synced", 300}, {300, "unverified", 600}, {900, "synced", 600}} {
		c.send(report{"a", 1, uint64(i + 1), step.made, step.clock}.record(i))
		if site := c.Fleet(c.now).Gateways[0]; !site.Time.Equal(minute(step.want)) || !site.Heard.Equal(c.now) {
			t.Errorf("%+v: made %v, heard %v", step, site.Time, site.Heard)
		}
	}
}

func TestHealth_AMalformedOneChangesNothing(t *testing.T) {
	c := newCollector(t)
	c.send(report{"a", 1, 1, 600, "synced"}.record(7))
	bad := []string{`{}`, `{"run":2,"level":7}`, `{"run":2,"level":"ok","warnings":"none"}`, `{"run":2,"level":"ok","time":"soon"}`}
	for i, fields := range bad {
		c.send(outsideTheLog(audit.TypeHealth, "barn", "a", event.Offset(i+2), fields))
	}
	if site := c.Fleet(c.now).Gateways[0]; site.Level != status.Warn || site.Backlog.Pending != 7 || len(c.records()) != 1+len(bad) {
		t.Errorf("%+v", site)
	}
}

func TestRecordsOutsideTheLog_AreNotOfItsStreams(t *testing.T) {
	c := newCollector(t)
	for i := range 2 * streamsPerSite {
		offset := event.Offset(i + 1)
		c.send(watermark("barn", "log", offset, i, false))
		for _, gateway := range []string{"barn", "hub"} {
			c.send(outsideTheLog(audit.TypeHealth, gateway, "h", offset, `{"level":"ok","linger_seconds":600}`),
				outsideTheLog(audit.TypeManifest, gateway, fmt.Sprint("m", i), offset, `{}`))
		}
	}
	fleet := c.Fleet(c.now)
	barn, hub := fleet.Gateways[0], fleet.Gateways[1]
	if barn.SharedID || len(c.fleet.sites["barn"].streams) != 1 || barn.Linger != 0 || !fleet.Watermark.Equal(barn.Watermark) {
		t.Errorf("the fleet's watermark is %v, with %+v", fleet.Watermark, barn)
	}
	if hub.Level != status.OK || hub.Linger != 600 {
		t.Errorf("%+v", hub)
	}
}

func TestHealth_ANoticeKeepsItsText(t *testing.T) {
	c := newCollector(t)
	c.send(outsideTheLog(audit.TypeHealth, "barn", "h", 1, `{"level":"ok","warnings":[{"code":"a","severity":"notice","cause":"c","fix":"f"}]}`),
		outsideTheLog(audit.TypeHealth, "barn", "h", 2, `{"level":"ok","warnings":[{"code":"b","severity":"notice"},{"code":"a","severity":"notice"}]}`))
	if w := c.Fleet(c.now).Gateways[0].Warnings; len(w) != 2 || w[0].Cause == "" || w[0].Cause == "c" || w[1].Cause != "c" || w[1].Fix != "f" {
		t.Errorf("%+v", w)
	}
}
