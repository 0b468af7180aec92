package entry

import (
	"bytes"
	"reflect"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
)

var at = time.Date(2026, 3, 2, 10, 7, 0, 114e6, time.UTC)

func samples() []Entry {
	message := func(bytes string, verbatim bool, readings ...Reading) Entry {
		return Entry{Type: event.TypeReading, ClockError: 12 * time.Millisecond, Message: Message{
			Topic: "t", Bytes: []byte(bytes), Verbatim: verbatim, Retain: true, Settings: 7, Readings: readings,
		}}
	}
	precise, far := at.Add(-time.Hour+123456), time.Date(9999, 1, 1, 0, 0, 0, 1, time.UTC)
	entries := []Entry{
		message(`{"a":1}`, false, Reading{Device: "t", EventTime: precise, Corrected: precise, DeviceClock: precise, Payload: []byte(`{"a":1}`)}),
		message("{ \"a\\\" \": 1 }\n", false, Reading{Device: "d", EventTime: far, Corrected: at, DeviceClock: far, Sent: far.Add(time.Second), Payload: []byte(`{"a\" ":1}`)}),
		message("", true, Reading{Device: "t", EventTime: at, Corrected: at, Flags: event.FlagNoTime}),
		message(`[1,2]`, true,
			Reading{Device: "t", EventID: "x", EventTime: at, Corrected: at, Payload: []byte("1"), DeviceClock: time.Date(1601, 1, 1, 0, 0, 0, 5, time.UTC)},
			Reading{Device: "u", EventTime: at, Corrected: at, Payload: []byte("2"), Flags: event.FlagLate | event.FlagQueued}),
		{Type: event.TypeWatermark, Watermark: &event.Watermark{Time: at.Add(-5 * time.Second), Reset: true}},
		{Type: event.TypeWindow, Window: &event.Window{Name: "w", Device: "d", Start: at, End: at.Add(time.Hour), Count: 3, Revision: 2, Stats: &event.Stats{Sum: 1.5, Min: -1, Max: 2, Mean: 0.5}}},
		{Type: event.TypeClock, Change: &event.ClockChange{Device: "d", State: event.ClockBehind, Skew: -time.Minute, SinceOffset: 9}},
		{Type: event.TypeGap, Gap: &event.Gap{Reason: event.GapEvicted, Count: 4, Uplink: "u", FirstOffset: 1, LastOffset: 5}},
	}
	for i := range entries {
		e := &entries[i]
		e.Stream, e.Gateway, e.At, e.Clock = "stream", "barn", at, event.Recovered
	}
	return entries
}

func TestEntry_RoundTrip(t *testing.T) {
	for _, want := range samples() {
		var got Entry
		if err := got.Decode(want.Append(nil)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%v\ngot  %+v\nwant %+v", err, got, want)
		}
	}
}

func TestEntry_StoresAMessageOnce(t *testing.T) {
	for _, e := range samples()[:2] {
		if n := bytes.Count(e.Append(nil), []byte(`"a`)); n != 1 {
			t.Errorf("%s is stored %d times", e.Message.Bytes, n)
		}
	}
}

func TestOf_KeepsARecordAtAnyOffset(t *testing.T) {
	for _, e := range samples() {
		for _, record := range e.AppendRecords(nil, 41) {
			record.ProcessingTime = at
			copied := Of(&record, at)
			var stored Entry
			if err := stored.Decode(copied.Append(nil)); err != nil {
				t.Fatal(err)
			}
			if got := stored.AppendRecords(nil, 99); len(got) != 1 || !reflect.DeepEqual(got[0], record) {
				t.Errorf("got  %+v\nwant %+v", got, record)
			}
		}
	}
}

func TestArrival_RoundTrip(t *testing.T) {
	want := Arrival{
		Message: intake.Message{Topic: "t", Payload: []byte{0, 1}, ClientID: "c", Retain: true, Subscribed: true, Queued: true},
		Stamp:   clock.Stamp{Boot: 1 << 63, Elapsed: 90*time.Hour + time.Microsecond}, Resumed: true,
	}
	if got, err := DecodeArrival(want.Append(nil)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%v: %+v", err, got)
	}
}

func FuzzDecode(f *testing.F) {
	for _, e := range samples() {
		f.Add(e.Append(nil))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if a, err := DecodeArrival(data); err == nil && len(a.Topic)+len(a.Payload) > len(data) {
			t.Fatal("an arrival grew")
		}
		var e, again Entry
		if e.Decode(data) != nil {
			return
		}
		if err := again.Decode(e.Append(nil)); err != nil || len(again.AppendRecords(nil, 1)) != max(1, e.Readings()) {
			t.Fatalf("what was decoded does not encode: %v", err)
		}
	})
}
