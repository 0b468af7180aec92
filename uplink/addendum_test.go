package uplink

import (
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
