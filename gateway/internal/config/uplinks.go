package config

import (
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/settle"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
	"github.com/tidemark-iot/tidemark/uplink"
)

func (l links) readUplinks(tables []table, watermark settle.Watermark) []Uplink {
	var uplinks []Uplink
	names := nameSet{}
	for _, t := range tables {
		delivery := l.readDelivery(t, names)
		delivery.UseCorrectedTime = watermark.Corrected
		if err := delivery.Validate(); err != nil {
			t.failDelivery(err)
		}
		uplinks = append(uplinks, Uplink{
			Delivery: delivery,
			TLS:      t.tlsFiles("ca_file", delivery.URL.Scheme),
			Topics:   t.filters("topics"),
			Types:    readTypes(t, delivery.Format),
			Required: t.flag("required", true),
		})
	}
	return uplinks
}

func (l links) readDelivery(t table, names nameSet) uplink.Config {
	u := t.url("mqtts://broker.example:8883")
	if u.Scheme == "file" {
		t.resolveFileURL(u)
	}
	name := names.claim(t, u.Scheme)
	keyword := func(key, fallback string) string { return strings.ToLower(t.text(key, fallback)) }
	delivery := uplink.Config{
		Name:                 name,
		Gateway:              l.gateway,
		URL:                  u,
		Format:               uplink.Format(keyword("format", string(uplink.JSON))),
		ClientID:             l.clientID(t, u, name),
		Topic:                t.text("topic", ""),
		Token:                t.secret("token"),
		SASL:                 keyword("sasl", ""),
		Headers:              t.headers(),
		Compression:          uplink.Compression(keyword("compression", "")),
		Timeout:              t.period("timeout", 30*time.Second),
		Linger:               t.duration("linger", 0),
		MaxMessageSize:       int64(t.size("max_message_size", 0, 0, maxMessageSize)),
		MaxBytesPerSecond:    int64(t.size("max_bytes_per_second", 0, 0, math.MaxInt64)),
		MaxMessagesPerSecond: t.rate("max_messages_per_second"),
	}
	delivery.Username, delivery.Password = t.credentials(u)
	return delivery
}

func (t table) failDelivery(err error) {
	if bad, ok := errors.AsType[*uplink.ConfigError](err); ok {
		t.fail(bad.Key, "%s", bad.Problem)
	}
	t.fail("", "%v", err)
}

func readTypes(t table, format uplink.Format) []event.Type {
	readings := []event.Type{event.TypeReading}
	if !t.has("types") {
		// Behind a filter, a watermark would overtake the readings that another uplink still holds.
		if format == uplink.Raw || t.has("topics") {
			return readings
		}
		return []event.Type{event.TypeReading, event.TypeWatermark, event.TypeWindow, event.TypeClock}
	}
	var types []event.Type
	for _, text := range t.list("types") {
		kind := event.Type(t.oneOf("types", text, []string{"reading", "watermark", "window", "clock", "gap", "correction", string(store.AllTypes)}))
		if kind != event.TypeGap && !slices.Contains(types, kind) {
			types = append(types, kind)
		}
	}
	switch {
	case len(types) == 0:
		t.fail("types", "selects nothing, as gaps are always sent; write [\"all\"], or list some of reading, watermark, window, clock and correction")
	case format == uplink.Raw && !slices.Equal(types, readings):
		t.fail("types", `the raw format carries only readings; remove types, or use format = "json"`)
	}
	return types
}

// nameSet holds the line of each name among the tables of one kind.
type nameSet map[string]int

func (s nameSet) claim(t table, fallback string) string {
	name := t.name("name", fallback)
	if line, taken := s[name]; taken {
		t.fail("name", "the %s on line %d is also called %q; give each its own name", t.section.name, line, name)
	}
	s[name] = t.line("name")
	return name
}
