package config

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-iot/tidemark/gateway/internal/payload"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/internal/topic"
)

func readSources(top table) *payload.Sources {
	tables := top.repeated("source")
	var settings []payload.Settings
	for _, t := range tables {
		settings = append(settings, readSource(t))
	}
	for i, later := range settings {
		if j := slices.IndexFunc(settings[:i], func(s payload.Settings) bool { return topic.Covers(s.Topic, later.Topic) }); j >= 0 {
			tables[i].remark("topic", "%q is hidden: the first source that matches is used, and %q on line %d matches all of it; move this one above that",
				later.Topic, settings[j].Topic, tables[j].line("topic"))
		}
	}
	if top.failed() {
		return nil
	}
	sources, err := payload.Compile(settings)
	if bad, ok := errors.AsType[*payload.SettingError](err); ok {
		tables[bad.Source].fail(bad.Key, "%s", bad.Problem)
	} else if err != nil {
		top.fail("source", "%v", err)
	}
	return sources
}

func readSource(t table) payload.Settings {
	t.require("topic", `"tele/+/SENSOR"`)
	settings := payload.Settings{
		Topic:       t.text("topic", ""),
		Device:      t.text("device", ""),
		Format:      t.text("format", ""),
		Split:       t.text("split", ""),
		Assigner:    t.text("assigner", ""),
		TimeField:   t.text("time_field", ""),
		Delimiter:   t.text("delimiter", ""),
		Decimal:     t.text("decimal", ""),
		Script:      t.path("script", ""),
		ScriptParam: t.text("script_param", ""),
		TimeFormat:  t.text("time_format", ""),
		Timezone:    t.text("timezone", ""),
		SentField:   t.text("sent_field", ""),
		IDField:     t.text("id_field", ""),
		TrustClock:  t.flag("trust_clock", false),
		Ignore:      t.flag("ignore", false),
		ExpectEvery: readExpectation(t),
	}
	if t.has("time_column") {
		settings.TimeColumn = new(t.integer("time_column", 0, 0))
	}
	return settings
}

func readExpectation(t table) sensor.Expectation {
	const key, shortest, longest = "expect_every", 100 * time.Millisecond, 366 * 24 * time.Hour
	if _, isText := t.values[key].(string); isText {
		text := strings.TrimSpace(t.text(key, ""))
		if strings.EqualFold(text, "never") {
			return sensor.Never
		} else if !strings.ContainsAny(text, "0123456789") {
			t.fail(key, `%q is not a period; use one such as "5m", or "never", or remove the key to have it learnt`, text)
		}
	}
	period := t.duration(key, 0)
	if t.has(key) && (period < shortest || period > longest) {
		t.fail(key, `must be from "100ms" to "366d"; use "never" for devices that need not report`)
	}
	return sensor.Expectation(period)
}

// remarkOnIgnored finds an uplink's topics of which nothing is ever stored.
func (c *Config) remarkOnIgnored(sources, uplinks []table) {
	for i, u := range c.Uplinks {
		for _, filter := range u.Topics.Include {
			if slices.ContainsFunc(u.Topics.Exclude, func(excluded string) bool { return topic.Covers(excluded, filter) }) {
				uplinks[i].remark("topics", "all of %q is in exclude_topics, so uplink %q never gets it; remove one of them", filter, u.Delivery.Name)
			} else if source, ignored := ignoredBy(sources, filter); ignored {
				uplinks[i].remark("topics", "all of %q is ignored by the source on line %d, so uplink %q never gets it; remove ignore there, or the filter here",
					filter, source.line("topic"), u.Delivery.Name)
			}
		}
	}
}

func ignoredBy(sources []table, filter string) (source table, ignored bool) {
	for _, t := range sources {
		_, meets := topic.Common(t.text("topic", ""), filter)
		if ignores := t.flag("ignore", false); meets && (!ignores || topic.Covers(t.text("topic", ""), filter)) {
			return t, ignores
		}
	}
	return table{}, false
}
