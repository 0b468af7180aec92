package collect

import (
	"bytes"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/audit"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

func TestAudit_FalseRequestsForTheLargestRecordCauseNoStorm(t *testing.T) {
	withSite(t, nil, func(s *auditedSite) {
		s.publish("plant", 1000, 1)
		big := append(append([]byte(`"`), bytes.Repeat([]byte("x"), 50_000)...), '"')
		at := s.log.Append(&store.Entry{Type: event.TypeReading, At: time.Now(), Clock: event.Synced, Message: sensor.Message{Topic: "cam", Payload: big},
			Parsed: sensor.Parsed{Readings: []sensor.Reading{{Device: "cam", Time: time.Now(), Corrected: time.Now(), Payload: big}}}})
		s.minutes(1)
		whole := s.bytes[event.TypeReading]
		clear(s.bytes)
		s.dropAll()
		for i := range 100 {
			r := audit.Request{Audit: audit.ID(s.feed.Audit().ID), Serial: audit.Serial(i + 1)}
			for range audit.MaxRanges {
				r.Resend = append(r.Resend, audit.Range{From: at, Before: at + 1, Stream: s.log.Stream()})
			}
			r, _ = audit.ParseRequest(r.Encode())
			s.feed.Take(r)
			s.drain()
		}
		if got := s.bytes[event.TypeReading]; got > 10*whole {
			t.Errorf("the log is %d bytes as sent; 100 requests brought %d", whole, got)
		}
	})
}

func TestAudit_RecoversFromAFalseManifest(t *testing.T) {
	for name, m := range map[string]audit.Manifest{
		"far ahead": {From: 1 << 40},
		"from zero": {From: 0, Runs: []uint64{1, 1}, Stream: "x"},
	} {
		t.Run(name, func(t *testing.T) {
			withSite(t, nil, func(s *auditedSite) {
				s.minutes(3)
				m.Audit = audit.ID(s.feed.Audit().ID)
				s.collector.send(event.Record{Type: audit.TypeManifest, Gateway: "barn", ID: event.ID{Stream: "zz", Offset: 1}, Unknown: m.Encode()})
				s.minutes(3)
				s.restart()
				s.minutes(10)
				s.wantComplete()
			})
		})
	}
}
