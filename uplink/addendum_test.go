package uplink

import (
	"cmp"
	"net/url"
	"testing"

	"github.com/tidemark-iot/tidemark/event"
)

// resendingFeed gives one alarm for each poll.
type resendingFeed struct {
	Feed
	resending bool
}

func (f *resendingFeed) Poll(dst []event.Record) []event.Record {
	return append(dst, event.Record{Type: event.TypeReading, Reading: event.Reading{Topic: "alarm"}})
}

func (f *resendingFeed) Addendum(dst []event.Record) []event.Record { return dst }

func (f *resendingFeed) Resending() bool { return f.resending }

func (f *resendingFeed) Answering() bool { return f.resending }

func TestBatcher_AResentAlarmIsNotUrgent(t *testing.T) {
	feed := &resendingFeed{resending: true}
	b := batcher{feed: feed, urgentTopics: []string{"alarm"}, ratio: hopefulRatio}
	b.traits.MaxWeight = maxWindow
	if b.gather(bounds{records: 2, target: maxWindow}); b.urgent != 0 {
		t.Fatal("what was resent is urgent")
	}
	feed.resending = false
	b.gather(bounds{records: 3, target: maxWindow})
	for left := 3; left >= 0; left-- {
		if urgent := b.urgent > 0; urgent != (left > 0) {
			t.Fatalf("with %d records left, urgent is %v", left, urgent)
		}
		b.drop(min(left, 1))
	}
}

// deepFeed has a backlog with no end, and gives 1,000 records at a time unless it is asked for fewer.
type deepFeed struct {
	Feed
	atMost int
}

func (f *deepFeed) PollAtMost(records int) { f.atMost = records }

func (f *deepFeed) Poll(dst []event.Record) []event.Record {
	return append(dst, readings(1, min(cmp.Or(f.atMost, 1000), 1000))...)
}

// An addendum goes behind all that is polled, so that is what health waits for.
func TestBatcher_PollsLittleAheadOfASlowLink(t *testing.T) {
	for _, address := range []string{"http://127.0.0.1", "mqtt://127.0.0.1"} {
		far, _ := url.Parse(address)
		u, err := New(Config{Name: "hq", Gateway: "barn", URL: far})
		if err != nil {
			t.Fatal(err)
		}
		d := newDelivery(u, new(deepFeed), new(plan))
		for range 50 {
			if !d.gather(d.limits()) || d.batcher.weight > 4*startWindow {
				t.Fatalf("%s: %d records are polled for a window of %d bytes", address, len(d.batcher.waiting()), startWindow)
			}
			_, n, err := d.batcher.pack(d.limits())
			if d.batcher.drop(n); err != nil {
				t.Fatal(err)
			}
		}
		d.window.bytes = maxWindow
		if d.batcher.drop(len(d.batcher.waiting())); !d.gather(d.limits()) || len(d.batcher.waiting()) < 1000 {
			t.Errorf("%s: a fast link gets only %d records", address, len(d.batcher.waiting()))
		}
	}
}
