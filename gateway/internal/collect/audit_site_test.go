package collect

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/audit"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/gateway/internal/status"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
	"github.com/tidemark-iot/tidemark/internal/topic"
)

// auditedSite is a gateway's log and feed, a way that may drop what it carries, and a collector.
// It is for a synctest bubble, and turns each of them by hand.
type auditedSite struct {
	t         *testing.T
	random    *rand.Rand
	collector *collector

	options  store.Options
	settings audit.Settings
	log      *store.Store
	feed     *audit.Feed

	drops    func(r *event.Record) bool // on the way up
	deaf     bool                       // requests are dropped
	readings map[event.ID]bool          // that the collector should end with
	sent     map[event.Type]int         // records, dropped or not
	bytes    map[event.Type]int
	requests []audit.Request
}

func newAuditedSite(t *testing.T, seed uint64, change func(*auditedSite)) *auditedSite {
	quiet := slog.New(slog.DiscardHandler)
	s := &auditedSite{
		t: t, random: rand.New(rand.NewPCG(seed, 18)), collector: newCollector(t), settings: audit.Settings{Manifests: true, Logger: quiet},
		options: store.Options{Dir: t.TempDir(), MaxSize: testQuota, Gateway: "barn", Retain: 7 * 24 * time.Hour, Now: time.Now, Logger: quiet, Routes: []store.Route{
			{Name: "hq", Types: []event.Type{store.AllTypes}, Topics: topic.Selection{Exclude: []string{"noise"}}, Audited: true},
		}},
		readings: map[event.ID]bool{}, sent: map[event.Type]int{}, bytes: map[event.Type]int{},
	}
	if s.heal(); change != nil {
		change(s)
	}
	s.start()
	t.Cleanup(func() { s.log.Close() })
	s.pass(time.Second)
	return s
}

func (s *auditedSite) heal() { s.drops, s.deaf = func(*event.Record) bool { return false }, false }

func (s *auditedSite) dropAll() { s.drops = func(*event.Record) bool { return true } }

func (s *auditedSite) start() {
	var err error
	s.log, err = store.Open(s.options)
	must(s.t, err)
	must(s.t, s.log.Restore(store.State{Replay: func(*store.Entry) {}, Save: func() {}}))
	s.feed = audit.NewFeed(s.log.Feed("hq"), s.settings)
}

func (s *auditedSite) restart() {
	must(s.t, s.log.Close())
	s.start()
}

// publish logs messages of so many readings each.
func (s *auditedSite) publish(topic string, messages, readings int) {
	for range messages {
		e := store.Entry{Type: event.TypeReading, At: time.Now(), Clock: event.Synced, Message: sensor.Message{Topic: topic, Payload: []byte("{}")}}
		for range readings {
			e.Readings = append(e.Readings, sensor.Reading{Device: topic, Time: e.At, Corrected: e.At, Payload: fmt.Appendf(nil, "%d", s.random.Uint64())})
		}
		e.Offset = s.log.Append(&e)
		for i := 0; i < readings && topic != "noise"; i++ {
			s.readings[e.IDOf(i)] = true
		}
	}
	must(s.t, s.log.Commit())
}

func (s *auditedSite) mark() {
	s.log.AppendGaps(clock.Date{Time: time.Now()})
	s.log.Append(&store.Entry{Type: event.TypeWatermark, At: time.Now(), Watermark: &event.Watermark{Time: time.Now()}})
	must(s.t, s.log.Commit())
}

// poll takes what an uplink would send in one message.
func (s *auditedSite) poll() []event.Record {
	records := s.feed.Poll(nil)
	if len(records) == 0 {
		return nil
	}
	return s.feed.Addendum(records)
}

// carry takes records up the way.
func (s *auditedSite) carry(records []event.Record) {
	var arrived []event.Record
	for i, r := range records {
		if s.settings.Thin && r.Watermark != nil && slices.ContainsFunc(records[i+1:], func(r event.Record) bool { return r.Watermark != nil }) {
			continue
		}
		s.sent[r.Type]++
		if s.bytes[r.Type] += len(r.AppendJSON(nil)); !s.drops(&r) {
			arrived = append(arrived, r)
		}
	}
	if len(arrived) > 0 {
		s.collector.send(arrived...)
	}
}

func (s *auditedSite) drain() {
	for records := s.poll(); len(records) > 0; records = s.poll() {
		s.carry(records)
		s.feed.Confirm(len(records))
	}
	must(s.t, s.log.SaveCursors())
}

func (s *auditedSite) ask() {
	s.collector.auditor.Settle(s.collector.now, s.collector.appendOwn)
	must(s.t, s.collector.Store.Commit())
	for _, r := range s.collector.auditor.Ask(s.collector.now) {
		request, ok := audit.ParseRequest(r.Data)
		if !ok || r.Gateway != "barn" {
			s.t.Fatalf("asked %s for %s", r.Gateway, r.Data)
		}
		if s.requests = append(s.requests, request); !s.deaf {
			s.feed.Take(request)
		}
	}
}

func (s *auditedSite) sleep(d time.Duration) {
	time.Sleep(d)
	s.collector.now = s.collector.now.Add(d)
}

// pass lets time go by with the link up.
func (s *auditedSite) pass(d time.Duration) {
	for step := max(d/100, 500*time.Millisecond); d > 0; d -= step {
		s.drain()
		s.sleep(step)
		s.ask()
	}
	s.drain()
}

// idle is pass with a watermark each five minutes.
func (s *auditedSite) idle(d time.Duration) {
	for ; d > 0; d -= 5 * time.Minute {
		s.mark()
		s.pass(5 * time.Minute)
	}
}

func (s *auditedSite) expire() {
	for range 2 {
		s.log.Expire(clock.Date{Time: time.Now(), Quality: clock.Synced})
		s.sleep(s.options.Retain + time.Minute)
	}
	s.log.Expire(clock.Date{Time: time.Now(), Quality: clock.Synced})
}

func (s *auditedSite) audit() *status.Audit {
	return s.collector.Fleet(s.collector.now).Gateways[0].Audit
}

func (s *auditedSite) want(state status.AuditState) *status.Audit {
	s.t.Helper()
	a := s.audit()
	if a == nil || a.State != state {
		s.t.Fatalf("want the state %s, got %+v", state, a)
	}
	return a
}

func (s *auditedSite) passedOn(t event.Type) []event.Record {
	return slices.DeleteFunc(s.collector.records(), func(r event.Record) bool { return r.Type != t })
}

// wantComplete checks that each reading was passed on once, and before any watermark that follows it.
func (s *auditedSite) wantComplete() {
	s.t.Helper()
	if a := s.want(status.Complete); a.Held > 0 {
		s.t.Fatalf("watermarks are still held: %+v", a)
	}
	got, watermark := map[event.ID]bool{}, event.Offset(0)
	for _, r := range s.collector.records() {
		if r.Watermark != nil {
			watermark = max(watermark, r.ID.Offset)
		} else if _, known := s.readings[r.ID]; r.Type == event.TypeReading && (got[r.ID] || !known || s.readings[r.ID] && r.ID.Offset < watermark) ||
			r.Type == audit.TypeManifest || r.Gap != nil && r.Gap.Reason == audit.GapLost {
			s.t.Fatalf("after the watermark at %d came %s", watermark, r.AppendJSON(nil))
		}
		got[r.ID] = true
	}
	for id, wanted := range s.readings {
		if wanted && !got[id] {
			s.t.Fatalf("%s is missing", id)
		}
	}
}
