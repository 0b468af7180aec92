package collect

import (
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/audit"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/gateway/internal/status"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

// minutes is a site with a reading and a watermark each minute.
func (s *auditedSite) minutes(n int) {
	for range n {
		s.publish("plant", 1, 1)
		s.mark()
		for _, d := range []time.Duration{2 * time.Second, 2 * time.Second, 2 * time.Second, 54 * time.Second} {
			s.drain()
			s.sleep(d)
			s.ask()
		}
	}
	s.drain()
}

func (s *auditedSite) absent() (n int) {
	got := map[event.ID]bool{}
	for _, r := range s.collector.records() {
		got[r.ID] = true
	}
	for id, wanted := range s.readings {
		if wanted && !got[id] {
			n++
		}
	}
	return n
}

// post is an HTTP uplink's turn.
func (s *auditedSite) post() {
	c := s.collector
	for records := s.poll(); len(records) > 0; records = s.poll() {
		var arrived []event.Record
		for _, r := range records {
			if !s.drops(&r) {
				arrived = append(arrived, r)
			}
		}
		s.feed.Confirm(len(records))
		if len(arrived) == 0 {
			continue
		}
		must(s.t, NewReceiver(immediate{c}, testQuota, c.Logger).Put(s.t.Context(), intake.Item{Message: sensor.Message{Payload: lines(arrived...)}}))
		if request, ok := audit.ParseRequest(c.auditor.Answer("barn", c.now)); ok && !s.deaf {
			s.requests = append(s.requests, request)
			s.feed.Take(request)
		}
	}
}

// The collector is down for two hours, and the broker keeps the oldest 20 messages.
func TestAudit_AnOutageOfTheCollectorDoesNotEndIt(t *testing.T) {
	withSite(t, nil, func(s *auditedSite) {
		s.minutes(30)
		s.want(status.Complete)
		var queued []event.Record
		s.drops = func(r *event.Record) bool {
			if len(queued) < 20 {
				queued = append(queued, *r)
			}
			return true
		}
		s.minutes(125)
		s.heal()
		s.collector.crash()
		s.collector.auditor.Connected(s.collector.now)
		s.collector.send(queued...)
		s.minutes(5)
		s.minutes(60)
		s.wantComplete()
	})
}

// A hole is open when the site's link goes for two hours. The gateway has the records all along.
func TestAudit_AHoleOutlastsAnOutageOfTheLink(t *testing.T) {
	withSite(t, nil, func(s *auditedSite) {
		s.minutes(10)
		s.dropAll()
		s.publish("plant", 100, 1)
		s.drain()
		s.heal()
		s.deaf = true
		s.minutes(75)
		for range 120 {
			s.publish("plant", 1, 1)
			s.mark()
			s.sleep(time.Minute)
		}
		s.heal()
		s.minutes(70)
		s.wantComplete()
	})
}

// The broker never passes on one device's records, as with an ACL or a size limit.
func TestAudit_AHoleThatCannotBeFilledBlocksNoOther(t *testing.T) {
	withSite(t, nil, func(s *auditedSite) {
		denied := func(r *event.Record) bool { return r.Reading.Topic == "denied" }
		s.drops = denied
		s.publish("denied", 100, 1)
		s.minutes(10)
		s.dropAll()
		s.publish("plant", 200, 1)
		s.drain()
		s.drops, s.requests = denied, nil
		clear(s.sent)
		s.minutes(6 * 60)
		if a := s.want(status.Missing); !a.DroppedAgain || a.Unanswered > 0 || s.sent[event.TypeReading] > 6*60+200+10*100 {
			t.Errorf("got %+v, after %v", a, s.sent)
		}
		if n := s.absent(); n != 100 {
			t.Errorf("%d are absent, want only the 100 denied", n)
		}
	})
}

func TestAudit_AKilledCollectorKnowsWhatWasRepaired(t *testing.T) {
	withSite(t, nil, func(s *auditedSite) {
		s.dropAll()
		s.publish("plant", 50, 1)
		s.drain()
		s.heal()
		s.minutes(3)
		s.wantComplete()
		s.collector.crash() // as `tidemark audit` opens it
		s.want(status.Complete)
	})
}

func TestAudit_RepairsOverHTTP(t *testing.T) {
	for name, kill := range map[string]bool{"no kill": false, "kill": true} {
		t.Run(name, func(t *testing.T) {
			withSite(t, nil, func(s *auditedSite) {
				run := func(seconds int) {
					for i := range seconds {
						if i%20 == 0 {
							s.publish("plant", 1, 1)
							s.mark()
						}
						s.post()
						s.sleep(time.Second)
						s.collector.auditor.Settle(s.collector.now, s.collector.appendOwn)
						s.collector.auditor.Ask(s.collector.now) // the collector has no broker
					}
				}
				run(600)
				s.dropAll()
				run(60)
				s.heal()
				s.deaf = true
				if run(60); kill {
					s.want(status.Missing)
					s.collector.crash()
				}
				s.deaf = false
				minutes := 0
				for ; s.absent() > 0 && minutes < 90; minutes++ {
					run(60)
				}
				if minutes > 2 {
					t.Errorf("the repair took %d minutes", minutes)
				}
			})
		})
	}
}

func TestAudit_ARefusedReadingExcusesOnlyItself(t *testing.T) {
	withSite(t, nil, func(s *auditedSite) {
		s.publish("plant", 1, 200)
		records := s.feed.Poll(nil)
		must(s.t, s.feed.Refuse(s.t.Context(), "too large"))
		s.readings[records[0].ID] = false
		s.feed.Rewind()
		s.drops = func(r *event.Record) bool { return r.ID.Index >= 100 }
		s.drain()
		s.heal()
		s.minutes(10)
		s.wantComplete()
	})
}

// Two uplinks with types = ["all"] to one collector: the lane gets through, and the bulk one does not.
func TestAudit_AFastLaneDoesNotVouchForTheRest(t *testing.T) {
	withSite(t, func(s *auditedSite) {
		lane := store.Route{Name: "lane", Types: []event.Type{store.AllTypes}, Audited: true}
		lane.Topics.Include = []string{"alarm"}
		s.options.Routes = append(s.options.Routes, lane)
	}, func(s *auditedSite) {
		bulk, lane := s.feed, audit.NewFeed(s.log.Feed("lane"), s.settings)
		both := func(minutes int, drops func(*event.Record) bool) {
			for range minutes {
				s.publish("plant", 1, 1)
				s.mark()
				for range 6 {
					s.heal()
					s.feed = lane
					s.drain()
					s.feed, s.drops = bulk, drops
					s.drain()
					s.sleep(10 * time.Second)
					s.collector.auditor.Settle(s.collector.now, s.collector.appendOwn)
					for _, r := range s.collector.auditor.Ask(s.collector.now) {
						request, _ := audit.ParseRequest(r.Data)
						lane.Take(request)
						bulk.Take(request)
					}
				}
			}
		}
		none := func(*event.Record) bool { return false }
		both(10, none)
		until := s.want(status.Complete).CompleteUntil
		if both(30, func(*event.Record) bool { return true }); !s.audit().CompleteUntil.Equal(until) {
			t.Errorf("got %+v, want it complete up to %v", s.audit(), until)
		}
		if both(3, none); s.absent() > 0 || time.Since(s.want(status.Complete).CompleteUntil) > 2*time.Minute {
			t.Errorf("%d are absent, with %+v", s.absent(), s.audit())
		}
	})
}

func TestAudit_LostManifestsAreNoGap(t *testing.T) {
	withSite(t, nil, func(s *auditedSite) {
		s.minutes(3)
		s.drops = func(r *event.Record) bool { return r.Type == audit.TypeManifest }
		s.publish("noise", 1, 1)
		s.minutes(60)
		s.minutes(30)
		s.heal()
		s.minutes(70)
		s.wantComplete()
	})
}

func TestAudit_BeginsThoughTheFirstManifestIsLost(t *testing.T) {
	withSite(t, func(s *auditedSite) { s.settings.Lingers = true; s.dropAll() }, func(s *auditedSite) {
		s.publish("plant", 200, 1)
		s.minutes(1)
		s.heal()
		s.minutes(2)
		s.wantComplete()
	})
}

func TestAudit_WaitsNoLingerForASiteThatIsHeardFrom(t *testing.T) {
	withSite(t, func(s *auditedSite) { s.options.Routes[0].Linger = time.Hour }, func(s *auditedSite) {
		s.minutes(10)
		s.dropAll()
		s.minutes(1)
		s.heal()
		s.deaf = true
		s.minutes(1)
		s.deaf = false
		s.minutes(3)
		s.wantComplete()
	})
}

func TestAudit_IsUnsureOfASiteUntilItAnswersAfterABrokersQueue(t *testing.T) {
	withSite(t, nil, func(s *auditedSite) {
		s.sleep(time.Second)
		s.publish("plant", 20, 1)
		records := s.poll()
		s.feed.Confirm(len(records))
		s.collector.auditor.Connected(s.collector.now.Add(time.Millisecond))
		kept := sensor.Message{Payload: lines(records[:5]...), Subscribed: true, Queued: true}
		must(t, NewReceiver(immediate{s.collector}, testQuota, s.collector.Logger).Put(s.t.Context(), intake.Item{Message: kept}))
		s.dropAll()
		s.pass(20 * time.Second)
		s.collector.crash()
		s.collector.auditor.Connected(s.collector.now)
		s.want(status.Checking)
		if s.pass(30 * time.Minute); s.want(status.Checking).Unanswered.Duration() < 29*time.Minute || len(s.requests) > 20 {
			t.Fatalf("got %+v, after %d requests", s.audit(), len(s.requests))
		}
		s.heal()
		s.minutes(2)
		s.wantComplete()
	})
}

func TestAudit_AResentReadingDoesNotReplaceANewerRetainedOne(t *testing.T) {
	c := newCollector(t)
	state := func(offset event.Offset) event.Record {
		r := reading("s", offset, int(offset))
		r.Reading.Retain = true
		return r
	}
	c.send(state(1), state(3))
	c.checkpoint()
	c.crash()
	c.send(state(2), state(4))
	for _, r := range c.records() {
		if r.Reading.Retain != (r.ID.Offset != 2) {
			t.Errorf("got %s", r.AppendJSON(nil))
		}
	}
}
