package collect

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/audit"
	"github.com/tidemark-iot/tidemark/gateway/internal/status"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

func withSite(t *testing.T, change func(*auditedSite), test func(*auditedSite)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(newAuditedSite(t, 1, change)) })
}

// step does one thing by chance. Unless the way is lossy, nothing that it does loses a record.
func (s *auditedSite) step(lossy bool) {
	switch r := s.random; r.IntN(20) {
	case 0, 1, 2, 3:
		s.publish("plant", 1+r.IntN(40), 1)
	case 4:
		s.publish("plant", 1+r.IntN(2), []int{2, 3, 17, 600}[r.IntN(4)])
	case 5:
		s.publish("noise", 1+r.IntN(3), 1)
	case 6, 7, 8:
		s.mark()
	case 9: // the connection breaks
		records := s.poll()
		arrived := r.IntN(len(records) + 1)
		s.carry(records[:arrived])
		s.feed.Confirm(r.IntN(arrived + 1))
		s.feed.Rewind()
	case 10:
		s.restart()
	case 11:
		if r.IntN(2) == 0 {
			s.collector.checkpoint()
		}
		s.collector.crash()
		s.collector.auditor.Connected(s.collector.now)
	case 12, 13:
		if chance := []float64{0, 0.02, 0.5, 1}[r.IntN(4)]; lossy {
			s.drops, s.deaf = func(*event.Record) bool { return r.Float64() < chance }, r.IntN(4) == 0
		}
	case 14:
		if records := s.poll(); len(records) > 0 && records[0].Type == event.TypeReading && !lossy {
			must(s.t, s.feed.Refuse(s.t.Context(), "too large"))
			s.readings[records[0].ID] = false
		}
		s.feed.Rewind()
	default:
		s.pass(time.Duration(1+r.IntN(4)) * time.Second)
	}
}

// TIDEMARK_AUDIT_SEEDS runs more than the few that a change can wait for.
func TestAudit_EndsCompleteWhateverIsDropped(t *testing.T) {
	seeds, _ := strconv.Atoi(os.Getenv("TIDEMARK_AUDIT_SEEDS"))
	for seed := range uint64(max(seeds, 12)) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				s, lossy := newAuditedSite(t, seed, func(s *auditedSite) { s.settings.Thin = seed%2 == 1 }), seed%3 > 0
				for range 80 {
					if s.step(lossy); !lossy && slices.ContainsFunc(s.requests, func(r audit.Request) bool { return len(r.Resend) > 0 }) {
						t.Fatalf("nothing was lost, but it asked %+v", s.requests)
					}
				}
				s.heal()
				s.idle(15 * time.Minute)
				s.wantComplete()
			})
		})
	}
}

func TestAudit_HoldsWatermarksWhileAHoleIsOpen(t *testing.T) {
	withSite(t, nil, func(s *auditedSite) {
		s.publish("plant", 5, 1)
		s.idle(5 * time.Minute)
		until := s.want(status.Complete).CompleteUntil
		s.dropAll()
		s.publish("plant", 1000, 1)
		s.drain()
		s.heal()
		s.deaf = true
		s.idle(30 * time.Minute)
		s.collector.crash()
		s.pass(2 * time.Minute)
		if a := s.want(status.Missing); a.Missing != 1000 || a.Held != 6 || !a.CompleteUntil.Equal(until) || a.Unanswered < 60 || len(s.passedOn(event.TypeWatermark)) != 1 {
			t.Fatalf("got %+v", a)
		}
		_, err := s.replay(store.From{Offset: 7})
		must(t, err)
		s.pass(time.Second)
		if s.wantComplete(); len(s.passedOn(event.TypeWatermark)) != 7 {
			t.Errorf("got %d watermarks, want 7", len(s.passedOn(event.TypeWatermark)))
		}
	})
}

func (s *auditedSite) replay(from store.From) (store.Replayed, error) {
	plan, err := s.log.PlanReplay(s.t.Context(), "hq", from)
	must(s.t, err)
	return plan.Commit()
}

func TestAudit_WhatHasExpiredBecomesOneGap(t *testing.T) {
	for name, deaf := range map[string]bool{"by the answer": false, "with no answer": true} {
		t.Run(name, func(t *testing.T) {
			withSite(t, func(s *auditedSite) { s.options.Retain = time.Minute }, func(s *auditedSite) {
				s.drops, s.deaf = func(r *event.Record) bool { return r.Type == event.TypeReading && r.ID.Index > 0 }, true
				s.publish("plant", 10, 3)
				s.mark()
				s.drain()
				s.expire()
				s.heal()
				s.deaf = deaf
				s.idle(70 * time.Minute)
				s.collector.crash()
				s.idle(5 * time.Minute)
				gaps, want := s.passedOn(event.TypeGap), event.Gap{Reason: "lost", Count: 20, Uplink: "hq", FirstOffset: 1, LastOffset: 10}
				if a := s.want(status.Lost); len(gaps) != 1 || *gaps[0].Gap != want || gaps[0].Gateway != "barn" || a.Lost != 20 || a.Held != 0 {
					t.Fatalf("got %+v, and the gaps %+v", a, gaps)
				}
				s.sleep(8 * 24 * time.Hour)
				s.want(status.Complete)
			})
		})
	}
}

func TestAudit_AnEvictionIsNoLossOnTheWay(t *testing.T) {
	withSite(t, func(s *auditedSite) { s.options.MaxSize, s.options.Routes[0].Evictable = 1<<20, true }, func(s *auditedSite) {
		for s.log.Report().Uplinks[0].Evicted == 0 {
			s.log.MakeRoom()
			s.publish("plant", 20, 100)
		}
		for id := range s.readings {
			s.readings[id] = id.Offset >= s.feed.Place().Offset
		}
		s.restart()
		s.drops = func(r *event.Record) bool { return r.Type == audit.TypeManifest && s.sent[r.Type] < 5 }
		s.idle(10 * time.Minute)
		if s.wantComplete(); len(s.passedOn(event.TypeGap)) != 1 {
			t.Errorf("got the gaps %+v", s.passedOn(event.TypeGap))
		}
	})
}

func TestAudit_ANewCollectorGetsWhatTheGatewayStillHas(t *testing.T) {
	withSite(t, func(s *auditedSite) { s.options.Retain = time.Hour }, func(s *auditedSite) {
		s.publish("plant", 50, 1)
		s.drain()
		s.expire()
		clear(s.readings)
		s.publish("plant", 50, 2)
		s.idle(5 * time.Minute)
		s.collector = newCollector(s.t)
		s.publish("plant", 1, 2)
		s.mark()
		s.pass(time.Minute)
		if s.want(status.Complete); len(s.passedOn(event.TypeReading)) != 102 || len(s.passedOn(event.TypeGap)) > 0 {
			t.Errorf("got %d readings, and the gaps %+v", len(s.passedOn(event.TypeReading)), s.passedOn(event.TypeGap))
		}
	})
}

func TestAudit_WatermarksGoOnWhenAGatewayStopsIt(t *testing.T) {
	for name, change := range map[string]func(*auditedSite){
		"other types": func(s *auditedSite) { s.settings.Manifests, s.options.Routes[0].Audited = false, false },
		"a new card":  func(s *auditedSite) { s.options.Dir = s.t.TempDir() },
	} {
		t.Run(name, func(t *testing.T) {
			withSite(t, nil, func(s *auditedSite) {
				s.drops, s.deaf = func(r *event.Record) bool { return r.ID.Offset == 7 }, true
				s.publish("plant", 10, 1)
				s.idle(5 * time.Minute)
				s.want(status.Missing)
				s.heal()
				change(s)
				s.restart()
				s.publish("noise", 1, 1)
				s.idle(90 * time.Minute)
				if a := s.want(status.Lost); a.Lost != 1 || len(s.passedOn(event.TypeWatermark)) != 19 {
					t.Errorf("got %+v, and %d watermarks", a, len(s.passedOn(event.TypeWatermark)))
				}
			})
		})
	}
}

func TestAudit_FalseRequestsCauseNoStorm(t *testing.T) {
	withSite(t, nil, func(s *auditedSite) {
		const logged = 1000
		s.publish("plant", logged, 1)
		s.publish("noise", logged, 1)
		s.idle(5 * time.Minute)
		clear(s.sent)
		s.dropAll()
		everything := audit.Request{Audit: audit.ID(s.feed.Audit().ID), Serial: 1}
		flood := func(serial func(int) audit.Serial) {
			for i := range 2000 {
				everything.Serial, everything.Resend = serial(i), []audit.Range{{From: 1, Before: 1 << 60, Stream: s.log.Stream()}}
				s.feed.Take(everything)
				s.drain()
			}
		}
		if flood(func(int) audit.Serial { return 1 }); s.sent[event.TypeReading] != logged {
			t.Fatalf("one request, repeated, brought %v", s.sent)
		}
		const allowance = 3*2*logged + 2048
		if flood(func(i int) audit.Serial { return audit.Serial(i + 2) }); s.sent[event.TypeReading] > allowance+logged || s.sent[audit.TypeManifest] > 100 {
			t.Fatalf("new requests brought %v", s.sent)
		}
		s.heal()
		s.publish("plant", 1, 1)
		s.idle(5 * time.Minute)
		s.wantComplete()
	})
}

func TestAudit_AQuietSiteSendsFewManifests(t *testing.T) {
	withSite(t, nil, func(s *auditedSite) {
		day := func() {
			clear(s.sent)
			for range 24 * 6 {
				s.publish("plant", 1, 1)
				s.mark()
				for _, pause := range []time.Duration{4 * time.Second, 56 * time.Second, 9 * time.Minute} {
					s.drain()
					s.sleep(pause)
					s.ask()
				}
			}
		}
		day()
		if day(); s.sent[audit.TypeManifest] > 24+4 || len(s.requests) > 0 {
			t.Errorf("in a day it sent %v, and was asked %+v", s.sent, s.requests)
		}
	})
}
