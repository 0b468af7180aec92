package config

import (
	"cmp"
	"errors"
	"math"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/settle"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
	"github.com/tidemark-iot/tidemark/internal/topic"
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
		u := Uplink{
			Delivery:         delivery,
			TLS:              t.clientTLS(securestScheme(delivery)),
			Topics:           topic.Selection{Include: t.filters("topics")},
			Types:            readTypes(t, delivery),
			Required:         t.flag("required", true),
			StartNow:         t.choice("start", "oldest", "now") == "now",
			ResendRetained:   t.flag("resend_retained", false),
			StatusTopic:      l.statusTopic(t, "status_topic", delivery),
			LocalStatusTopic: l.statusTopic(t, "local_status_topic", delivery),
		}
		if len(t.list("exclude_topics")) > 0 {
			u.Topics.Exclude = t.filters("exclude_topics")
		}
		if !slices.ContainsFunc(append([]*url.URL{delivery.URL}, delivery.FallbackURLs...), mayUseTLS) {
			t.forbid("has no effect with sslmode=disable in url; remove one of them", "ca_file", "cert_file", "key_file", "accept_common_name")
		}
		if u.ResendRetained && (delivery.Format != uplink.Raw || delivery.NoRetain) {
			t.fail("resend_retained", `only an uplink with format = "raw", and without retain = false, sends retained messages; remove it`)
		}
		uplinks = append(uplinks, u)
	}
	return uplinks
}

// TakesReadings reports whether the uplink's types include readings.
func (u Uplink) TakesReadings() bool {
	return slices.Contains(u.Types, event.TypeReading) || slices.Contains(u.Types, store.AllTypes)
}

// OverMQTT reports whether the far end is a broker.
func (u Uplink) OverMQTT() bool { return isMQTT(u.Delivery.URL) }

// UpstreamTopic is where an MQTT uplink publishes a reading, if its device is not named in its payload.
func (c *Config) UpstreamTopic(u Uplink, local string) string {
	template, _ := topic.ParseTemplate(cmp.Or(u.Delivery.Topic, topic.UplinkTemplate(string(u.Delivery.Format)))) // it was checked
	names := topic.Names{Gateway: u.Delivery.Gateway, Type: "batch"}
	if u.Delivery.Format != uplink.CBOR {
		names.Type, names.Topic = string(event.TypeReading), topic.Prefixes(u.Delivery.Prefixes).Replace(local)
		names.Device = c.DeviceOf(local, nil)
	}
	return string(template.Append(nil, names))
}

func (l links) statusTopic(t table, key string, delivery uplink.Config) string {
	name := strings.ReplaceAll(l.withGateway(t.text(key, "")), "{name}", delivery.Name)
	if !isMQTT(delivery.URL) {
		t.forbid("a "+delivery.URL.Scheme+": uplink has no use for it; remove it", key)
	} else if err := topic.CheckName(name); err != nil {
		t.fail(key, "%v", err)
	}
	return name
}

func securestScheme(delivery uplink.Config) string {
	if i := slices.IndexFunc(delivery.FallbackURLs, isSecure); i >= 0 {
		return delivery.FallbackURLs[i].Scheme
	}
	return delivery.URL.Scheme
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
		Measurement:          t.text("measurement", ""),
		Token:                t.secret("token"),
		SASL:                 keyword("sasl", ""),
		Headers:              t.headers(),
		Compression:          uplink.Compression(keyword("compression", "")),
		Timeout:              t.period("timeout", 30*time.Second),
		Linger:               t.duration("linger", 0),
		MaxMessageSize:       int64(t.size("max_message_size", 0, 0, maxMessageSize)),
		MaxBytesPerSecond:    int64(t.size("max_bytes_per_second", 0, 0, math.MaxInt64)),
		MaxMessagesPerSecond: t.rate("max_messages_per_second"),
		Prefixes:             l.prefixes(t),
		NoRetain:             !t.flag("retain", true),
		MQTT5:                readMQTT5(t),
	}
	for _, text := range t.list("fallback_urls") {
		delivery.FallbackURLs = append(delivery.FallbackURLs, t.parseURL("fallback_urls", text, "mqtts://spare.example:8883"))
	}
	delivery.Username, delivery.Password = t.credentials(u)
	return delivery
}

func (l links) prefixes(t table) map[string]string {
	const fix = `write it as { "tele/" = "barn/tele/" }, with both sides in quotes`
	values, _ := valueOf[map[string]any](t, "prefixes", "a table", fix)
	if len(values) == 0 {
		return nil
	}
	prefixes := map[string]string{}
	for from, value := range values {
		to, ok := value.(string)
		if !ok {
			t.fail("prefixes", "must hold text, not %s; %s", kindOf(value), fix)
		}
		prefixes[from] = l.withGateway(t.expand("prefixes", to))
	}
	return prefixes
}

func (l links) withGateway(text string) string {
	return strings.ReplaceAll(text, "{gateway}", l.gateway)
}

func (t table) failDelivery(err error) {
	if bad, ok := errors.AsType[*uplink.ConfigError](err); ok {
		t.fail(bad.Key, "%s", bad.Problem)
	}
	t.fail("", "%v", err)
}

func readTypes(t table, delivery uplink.Config) []event.Type {
	readings, format := []event.Type{event.TypeReading}, delivery.Format
	if !t.has("types") {
		if isPostgres(delivery.URL) {
			return []event.Type{store.AllTypes}
		}
		// Behind a filter, a watermark would overtake the readings that another uplink still holds.
		if format == uplink.Raw || t.has("topics") || len(t.list("exclude_topics")) > 0 {
			return readings
		}
		return []event.Type{event.TypeReading, event.TypeWatermark, event.TypeWindow, event.TypeClock}
	}
	var types []event.Type
	for _, text := range t.list("types") {
		kind := event.Type(t.oneOf("types", text, []string{"reading", "watermark", "window", "clock", "gap", "correction", "presence", "health", string(store.AllTypes)}))
		if kind != event.TypeGap && !slices.Contains(types, kind) {
			types = append(types, kind)
		}
	}
	switch {
	case len(types) == 0:
		t.fail("types", "selects nothing, as gaps are always sent; write [\"all\"], or list some of reading, watermark, window, clock, correction, presence and health")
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
