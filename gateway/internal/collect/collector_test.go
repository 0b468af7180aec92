package collect

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
	firmwaresim "github.com/tidemark-iot/tidemark/firmware-sim"
	"github.com/tidemark-iot/tidemark/gateway/internal/broker/sinktest"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/gateway/internal/status"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

const testQuota = 4 << 20

var noon = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func minute(n int) time.Time { return noon.Add(time.Duration(n) * time.Minute) }

// reading is one of the gateway "barn", which took it in at a minute.
func reading(stream string, offset event.Offset, at int) event.Record {
	payload := fmt.Appendf(nil, `{"v":%d}`, offset)
	return event.Record{Type: event.TypeReading, Gateway: "barn", ID: event.ID{Stream: stream, Offset: offset}, Reading: event.Reading{
		Device: "m1", Topic: "plant/m1", EventTime: minute(at).Add(-time.Nanosecond), CorrectedTime: minute(at), IngestTime: minute(at),
		Clock: event.Synced, ClockError: 5 * time.Millisecond, Payload: payload, Message: payload,
	}}
}

func watermark(gateway, stream string, offset event.Offset, at int, reset bool) event.Record {
	return event.Record{
		Type: event.TypeWatermark, Gateway: gateway, ID: event.ID{Stream: stream, Offset: offset},
		Watermark: &event.Watermark{Time: minute(at), Reset: reset},
	}
}

func lines(records ...event.Record) (text []byte) {
	for i := range records {
		text = append(records[i].AppendJSON(text), '\n')
	}
	return text
}

// collector is one on real files and simulated time, whose writer is turned by hand.
type collector struct {
	*Collector
	t    *testing.T
	dir  string
	now  time.Time
	said bytes.Buffer
}

func newCollector(t *testing.T) *collector {
	c := &collector{t: t, dir: t.TempDir(), now: minute(600)}
	c.start()
	t.Cleanup(func() { c.Store.Close() })
	return c
}

func (c *collector) Read() clock.Sample {
	return clock.Sample{Stamp: clock.Stamp{Boot: 1, Elapsed: c.now.Sub(noon)}, Wall: c.now}
}

func (c *collector) start() {
	logger := slog.New(slog.NewTextHandler(&c.said, nil))
	all := store.Route{Name: "all", Types: []event.Type{store.AllTypes}}
	log, err := store.Open(store.Options{Dir: c.dir, MaxSize: testQuota, Routes: []store.Route{all}, Now: func() time.Time { return c.now }, Logger: logger})
	must(c.t, err)
	c.Collector, err = Open(log, clock.NewKeeper(clock.Config{System: c, Logger: logger}, nil), testQuota, logger)
	must(c.t, err)
}

// sync gives the collector a clock that NTP has answered.
func (c *collector) sync() {
	now := c.now
	ntp, err := firmwaresim.StartNTP(func() time.Time { return now })
	must(c.t, err)
	defer ntp.Close()
	c.Keeper = clock.NewKeeper(clock.Config{Servers: []string{ntp.Addr()}, System: c, Logger: c.Logger}, nil)
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Minute)
	var running sync.WaitGroup
	running.Go(func() { c.Keeper.Run(ctx) })
	defer running.Wait()
	defer cancel()
	sinktest.Await(c.t, "NTP", func() bool { return c.Keeper.Answers() > 0 })
}

// crash starts again from the checkpoint and the log.
func (c *collector) crash() {
	must(c.t, c.Store.Close())
	c.start()
}

func (c *collector) checkpoint() {
	if !c.Store.Checkpoint() {
		c.t.Fatal(&c.said)
	}
}

// immediate is a sink that stores each item at once.
type immediate struct{ *collector }

func (s immediate) Put(_ context.Context, item intake.Item) error {
	if item.Message.Stamp = s.Keeper.Stamp(); item.HasData() {
		s.append(&item)
	}
	s.auditor.Settle(s.now, s.appendOwn)
	return s.Store.Commit()
}

func (c *collector) publish(payload []byte) {
	receiver := NewReceiver(immediate{c}, testQuota, c.Logger)
	must(c.t, receiver.Put(c.t.Context(), intake.Item{Message: sensor.Message{Topic: "tidemark/x", Payload: payload, Subscribed: true}}))
}

func (c *collector) send(records ...event.Record) { c.publish(lines(records...)) }

func (c *collector) entries() int { return int(c.Store.NextOffset()) - 1 }

func (c *collector) records() (records []event.Record) {
	feed := c.Store.Feed("all")
	defer feed.Rewind()
	for had := -1; had != len(records); records = feed.Poll(records) {
		had = len(records)
	}
	return records
}

// gatewayLog is what one gateway might log over several restarts.
func gatewayLog(random *rand.Rand) (log []event.Record) {
	stream := "a"
	for at := 1; at <= 400; at++ {
		r := reading(stream, event.Offset(at), at)
		switch n := random.IntN(40); {
		case n == 0:
			stream += "a"
		case n < 4:
			r = watermark("barn", stream, r.ID.Offset, at, false)
		case n == 4:
			r = event.Record{Type: event.TypeGap, Gateway: "barn", ID: r.ID, Gap: &event.Gap{Reason: event.GapFull, Count: 3}}
		case n == 5:
			corrected := []event.CorrectedReading{{ID: event.ID{Stream: "a", Offset: 1}, CorrectedTime: minute(at)}}
			r = event.Record{Type: event.TypeCorrection, Gateway: "barn", ID: r.ID, Correction: &event.Correction{Device: "d", Readings: corrected}}
		case n == 6:
			r = event.Record{Type: "forecast", Gateway: "barn", ID: r.ID, Unknown: []byte(`{"time":"soon","count":[1.50]}`)}
		case n < 15:
			r.ID.Split, r.Reading.Verbatim, r.Reading.Message = true, true, []byte("\xffall")
			for range 1 + random.IntN(4) {
				log = append(log, r)
				r.ID.Index, r.Reading.Message = r.ID.Index+1, nil
			}
		}
		log = append(log, r)
	}
	return log
}

func TestCollector_LogsEachRecordOnceHoweverItComes(t *testing.T) {
	for seed := range uint64(8) {
		random, c := rand.New(rand.NewPCG(seed, 2)), newCollector(t)
		log, sent := gatewayLog(random), map[event.ID]bool{}
		var want []event.Record
		for len(want) < len(log) {
			var batch []event.Record
			from, stride := random.IntN(len(log)+20)-20, 1+random.IntN(3) // a fast lane leaves holes
			for i := max(from, 0); i < min(len(log), from+60); i += stride {
				if batch = append(batch, log[i]); !sent[log[i].ID] {
					sent[log[i].ID], want = true, append(want, log[i])
					want[len(want)-1].ProcessingTime = c.now
				}
			}
			if random.IntN(2) == 0 {
				c.send(batch...)
			} else {
				c.publish(new(event.BatchEncoder).Append(nil, batch))
			}
			c.now = c.now.Add(time.Second)
			if n := random.IntN(24); n == 0 {
				c.checkpoint()
			} else if n < 4 {
				c.crash()
			}
		}
		if !bytes.Equal(lines(c.records()...), lines(want...)) {
			t.Fatalf("seed %d: the log has %d records, want %d, or they differ", seed, len(c.records()), len(want))
		}
		got := c.Fleet(c.now).Gateways[0]
		wantSite := status.Site{Gateway: "barn", Records: uint64(len(log)), Repeats: got.Repeats, LastContact: got.LastContact, LastGap: got.LastGap}
		for _, r := range log {
			if r.Watermark != nil {
				wantSite.Watermark = r.Watermark.Time
			} else if r.Gap != nil {
				wantSite.Gaps, wantSite.Missing = wantSite.Gaps+1, wantSite.Missing+3
			}
		}
		if !reflect.DeepEqual(got, wantSite) || c.said.Len() > 0 {
			t.Fatalf("seed %d:\n got %+v\nwant %+v\n%s", seed, got, wantSite, &c.said)
		}
	}
}

func TestCollector_TellsTwoGatewaysFromOne(t *testing.T) {
	unverified := func(r event.Record) event.Record {
		r.Reading.Clock, r.Reading.ClockError = event.Unverified, 0
		return r
	}
	r := reading
	for name, story := range map[string]struct {
		shared  bool
		records []event.Record
	}{
		"a restart and a replay":      {false, []event.Record{r("a", 1, 1), r("a", 2, 2), r("b", 3, 3), r("a", 1, 1), r("b", 4, 4)}},
		"a fast lane after a restart": {false, []event.Record{r("a", 1, 1), r("b", 9, 9), r("a", 2, 2), r("b", 10, 10), r("a", 3, 3)}},
		"the same with no NTP":        {false, []event.Record{unverified(r("a", 1, 1)), unverified(r("b", 9, 0)), unverified(r("a", 2, 5)), r("b", 10, 9)}},
		"a wiped card":                {false, []event.Record{r("a", 1, 1), r("a", 2, 2), r("b", 1, 2), r("b", 2, 2)}},
		"and the old one put back":    {false, []event.Record{r("a", 1, 1), r("b", 1, 5), r("b", 2, 6), r("a", 2, 2)}},
		"clones":                      {true, []event.Record{r("a", 1, 1), r("b", 1, 1), r("a", 2, 1), r("b", 2, 1)}},
		"clones with no NTP":          {true, []event.Record{unverified(r("a", 1, 1)), unverified(r("b", 1, 99)), unverified(r("a", 2, 2))}},
		"an old and a new gateway":    {true, []event.Record{r("a", 9000, 1), r("b", 1, 2), r("a", 9001, 3), r("b", 2, 4)}},
	} {
		c := newCollector(t)
		for _, record := range story.records {
			c.send(record)
		}
		warnings := strings.Count(c.said.String(), "share an id")
		c.checkpoint()
		c.crash()
		if shared := c.Fleet(c.now).Gateways[0].SharedID; shared != story.shared || (warnings == 1) != shared || warnings > 1 {
			t.Errorf("%s: shared is %v, with %d warnings", name, shared, warnings)
		}
		c.now = c.now.Add(sharedFor)
		if c.send(r(story.records[len(story.records)-1].ID.Stream, 9999, 2)); story.shared && c.Fleet(c.now).Gateways[0].SharedID {
			t.Errorf("%s: the warning outlasts the other gateway", name)
		}
	}
}

func TestCollector_FollowsWatermarks(t *testing.T) {
	c := newCollector(t)
	c.send(event.Record{Type: event.TypeGap, Gateway: "hub", ID: event.ID{Stream: "h", Offset: 1}, Gap: &event.Gap{Count: 1}})
	for _, step := range []struct {
		why    string
		record event.Record
		want   time.Time
	}{
		{"only one gateway", watermark("dock", "d", 1, 50, false), minute(50)},
		{"another has none yet", reading("a", 1, 1), time.Time{}},
		{"the lowest", watermark("barn", "a", 10, 20, false), minute(20)},
		{"an old one, replayed", watermark("barn", "a", 5, 10, false), minute(20)},
		{"a reset", watermark("barn", "a", 12, 15, true), minute(15)},
		{"one from before the reset", watermark("barn", "a", 11, 40, false), minute(15)},
		{"a wiped card", watermark("barn", "b", 1, 30, false), minute(30)},
		{"the other is now the lowest", watermark("barn", "b", 2, 60, false), minute(50)},
	} {
		if c.send(step.record); !c.Fleet(c.now).Watermark.Equal(step.want) {
			t.Fatalf("%s: got %v, want %v", step.why, c.Fleet(c.now).Watermark, step.want)
		}
	}
	c.checkpoint()
	c.now = c.now.Add(retireAfter + time.Hour)
	c.send(watermark("barn", "b", 2, 60, false))
	if c.fill(c.Keeper.Stamp()); len(c.Fleet(c.now).Gateways) != 3 {
		t.Fatal("a gateway was forgotten on the word of an unchecked clock")
	}
	c.sync()
	c.fill(c.Keeper.Stamp())
	c.checkpoint()
	c.crash()
	want := &status.Fleet{Watermark: minute(60), Gateways: []status.Site{{Gateway: "barn", Watermark: minute(60), LastContact: c.now, Records: 7, Repeats: 1}}}
	if got := c.Fleet(c.now); !reflect.DeepEqual(got, want) {
		t.Errorf("after a month: got %+v, want %+v", got, want)
	}
}

func TestCollector_RemembersAGatewaysLinger(t *testing.T) {
	c := newCollector(t)
	for i, linger := range []time.Duration{time.Hour, 0} {
		mark := watermark("barn", "a", event.Offset(i+1), i, false)
		mark.Watermark.Linger = linger
		c.publish(new(event.BatchEncoder).Append(nil, []event.Record{mark}))
		if c.crash(); i == 0 {
			c.checkpoint()
			c.crash()
		}
		if got := c.Fleet(noon).Gateways[0].Linger.Duration(); got != linger {
			t.Errorf("it is %v, want %v", got, linger)
		}
	}
}

func TestIdleConns_CloseEarlyOnlyWhenCrowded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		idle, open := idleConns{places: 4, timers: map[net.Conn]*time.Timer{}}, 0
		var conns []net.Conn
		for range 3 {
			conn, _ := net.Pipe()
			conns = append(conns, conn)
			idle.changed(conn, http.StateNew)
			idle.changed(conn, http.StateIdle)
			time.Sleep(2 * crowdedIdleLimit)
		}
		for _, conn := range conns {
			if conn.SetDeadline(time.Time{}) == nil {
				open++
			}
		}
		if open != 2 {
			t.Errorf("%d are open, want half of the places", open)
		}
	})
}

func TestCollector_DropsTheRepeatsOfGatewaysThatItCannotTrack(t *testing.T) {
	c := newCollector(t)
	records := []event.Record{watermark(strings.Repeat("x", 40_000), "s", 1, 1, false)}
	for i := range maxSites + 1 {
		records = append(records, watermark(fmt.Sprint(i), "s", 1, 1, false))
	}
	c.send(records...)
	if fleet := c.Fleet(c.now); len(fleet.Gateways) != maxSites || fleet.Untracked != 2 {
		t.Errorf("%d gateways, %d untracked records", len(fleet.Gateways), fleet.Untracked)
	}
	if c.send(records[0], records[len(records)-1]); c.entries() != len(records) {
		t.Errorf("%d entries, want %d", c.entries(), len(records))
	}
}

func TestCollector_ForwardsAnUnreadableMessageWithAFlag(t *testing.T) {
	c := newCollector(t)
	c.publish([]byte("21.5 °C"))
	c.publish(nil)
	c.crash()
	got := string(lines(c.records()...))
	if !strings.HasSuffix(got, `"flags":["no_time"],"payload_text":"21.5 °C"}`+"\n") || !strings.Contains(got, `"topic":"tidemark/x"`) || c.entries() != 1 {
		t.Error(got)
	}
	if !strings.Contains(c.said.String(), "holds no records") || len(c.Fleet(c.now).Gateways) > 0 {
		t.Errorf("logged %q, fleet %+v", &c.said, c.Fleet(c.now))
	}
}

func TestCollector_ForwardsWhatAGatewayLeftInTheInbox(t *testing.T) {
	c := newCollector(t)
	c.Store.Hold(&sensor.Message{Topic: "plant/m1", Payload: []byte("21.5"), Stamp: c.Keeper.Stamp()})
	must(t, c.Store.Commit())
	stopped, stop := context.WithCancel(t.Context())
	stop()
	must(t, c.Run(stopped)) // a stop stores what waits
	if got := c.records(); len(got) != 1 || string(got[0].Reading.Message) != "21.5" || c.Store.Report().Totals.Inbox != 0 {
		t.Errorf("got %s", lines(got...))
	}
}

func FuzzCollector(f *testing.F) {
	records := gatewayLog(rand.New(rand.NewPCG(1, 1)))[:20]
	for _, seed := range [][]byte{lines(records...), new(event.BatchEncoder).Append(nil, records), gzipped(lines(records[0])), zstded(lines(records[0]))} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		c := newCollector(t)
		c.publish(message)
		first := c.records()
		if c.publish(message); c.entries() != len(first) && first[0].ProcessingTime.Equal(c.now) {
			t.Fatalf("%d records became %d", len(first), c.entries())
		}
	})
}
