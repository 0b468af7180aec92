package store

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
)

func TestReport_EvictingOutlastsAStartButNotItsCause(t *testing.T) {
	s := newSite(t, evictable("up"))
	check := func(when string, want bool) {
		t.Helper()
		if u := s.uplink("up"); u.Evicting != want {
			t.Fatalf("%s: %+v, with %+v", when, u, s.Report().Usage)
		}
	}
	for s.uplink("up").Evicted == 0 {
		check("while it fills", false)
		s.fillUp(10)
	}
	for range 12 {
		s.fillUp(70)
		check("in the outage", true)
		s.crash()
		check("after a start", true)
	}
	s.options.MaxSize *= 2
	s.crash()
	check("with more room", false)
	s.options.MaxSize /= 2
	s.crash()
	s.deliver("up", math.MaxInt)
	s.fillUp(100)
	check("in the next outage", false)
}

func TestDrain_Left(t *testing.T) {
	for name, c := range map[string]struct {
		outage, after, arriving, leaving int // seconds, and readings a second
		want                             time.Duration
	}{
		"in the outage":          {100, 0, 10, 0, 0},
		"at once":                {100, 1, 10, 110, 9 * time.Second},
		"after a long time":      {1000, 100, 10, 20, 900 * time.Second},
		"falling behind":         {100, 20, 10, 9, 0},
		"when all has been sent": {10, 10, 10, 20, 0},
	} {
		var d drain
		var counts Counts
		now := t0
		for second := range c.outage + c.after {
			d.sample(now, counts)
			now, counts.Accepted = now.Add(time.Second), counts.Accepted+uint64(c.arriving)
			if second >= c.outage {
				counts.Delivered += uint64(c.leaving)
			}
		}
		if got := d.left(now, counts); got != c.want {
			t.Errorf("%s: %v, want %v", name, got, c.want)
		}
	}
}

func TestDrain_OneBatchOrAnEvictionIsNoTrend(t *testing.T) {
	var slow, down drain
	for i := range uint64(30) {
		slow.sample(t0.Add(time.Duration(i)*time.Second), Counts{Accepted: 100 * i, Delivered: 50 * i})
		down.sample(t0.Add(time.Duration(i)*time.Second), Counts{Accepted: 100 * i})
	}
	now := t0.Add(30 * time.Second)
	if a, b := slow.left(now, Counts{Accepted: 2900, Delivered: 1500}), down.left(now, Counts{Accepted: 3000, Evicted: 1000}); a != 0 || b != 0 {
		t.Errorf("%v left after one batch, and %v after an eviction", a, b)
	}
}

func TestSenders_CountsEachMessageOnce(t *testing.T) {
	s := newSite(t, route("up"))
	hold := func(topics ...string) {
		for _, topic := range topics {
			s.Hold(&sensor.Message{Topic: topic})
		}
		s.commit()
	}
	check := func(want string) {
		t.Helper()
		got := ""
		for _, sender := range s.Senders(func(m *sensor.Message) []string { return strings.Fields(m.Topic) }) {
			got += fmt.Sprint(sender.Name, sender.Messages)
		}
		if got != want {
			t.Errorf("%q, want %q", got, want)
		}
	}
	hold("b", "a b")
	check("a1b2")
	hold("c", "b")
	check("a1b3c1")
	s.crash()
	check("a1b3c1")
	_, end := s.Inbox()
	s.Release(end, s.Allow(1), func(*sensor.Message, Ticket) bool { return false })
	s.commit()
	check("")
}
