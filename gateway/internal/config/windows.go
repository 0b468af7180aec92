package config

import (
	"time"

	"github.com/tidemark-iot/tidemark/gateway/internal/settle/window"
)

func readWindows(tables []table) []window.Spec {
	var specs []window.Spec
	names := nameSet{}
	for _, t := range tables {
		t.require("name", `"per-minute"`)
		t.require("size", `"1m"`)
		spec := window.Spec{
			Name:            names.claim(t, ""),
			Topic:           t.text("topic", ""),
			Field:           t.text("field", ""),
			Size:            t.milliseconds("size", 0),
			AllowedLateness: t.duration("allowed_lateness", day),
		}
		spec.Slide = readSlide(t, spec.Size)
		if t.has("topic") {
			t.checkFilter("topic", spec.Topic)
		}
		if t.has("where") {
			var err error
			if spec.Where, err = window.ParseCondition(t.text("where", "")); err != nil {
				t.fail("where", "%v", err)
			}
		}
		specs = append(specs, spec)
	}
	return specs
}

func readSlide(t table, size time.Duration) time.Duration {
	slide := t.milliseconds("slide", size)
	least := (size/window.MaxOverlap + time.Millisecond - 1).Truncate(time.Millisecond)
	if slide > size {
		t.fail("slide", "is longer than size, so some readings would be in no window; use at most %q", size)
	}
	if slide < least {
		t.fail("slide", "would put each reading in more than %d windows; use at least %q", window.MaxOverlap, least)
	}
	return slide
}

func (t table) milliseconds(key string, fallback time.Duration) time.Duration {
	period := t.period(key, fallback)
	if period%time.Millisecond != 0 {
		t.fail(key, "%v is not a whole number of milliseconds; round it", period)
	}
	return period
}
