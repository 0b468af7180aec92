package config

import (
	"maps"
	"slices"
	"strings"
)

// section is one kind of table.
type section struct {
	name    string // empty for the top of the file
	repeats bool
	keys    []string
}

func sections() []section {
	return []section{
		{"", false, []string{"id", "data_dir"}},
		{"listen", true, strings.Fields(`url password_file acl_file allow_anonymous token token_file tokens_file
			cert_file key_file client_ca_file max_message_size max_connections on_denied legacy_ciphers`)},
		{"subscribe", true, strings.Fields(`url topics client_id username username_file password password_file
			ca_file cert_file key_file accept_common_name max_message_size mqtt_version commands`)},
		{"source", true, strings.Fields(`topic device format split assigner time_field time_column delimiter decimal
			script script_param time_format timezone sent_field id_field trust_clock expect_every ignore`)},
		{"clock", false, strings.Fields(`servers poll max_error hold skew_tolerance`)},
		{"buffer", false, strings.Fields(`max_size when_full retain`)},
		{"watermark", false, strings.Fields(`max_out_of_order idle_after time`)},
		{"window", true, strings.Fields(`name topic size slide field where allowed_lateness`)},
		{"uplink", true, strings.Fields(`name url format topics types required timeout linger client_id topic
			username username_file password password_file token token_file sasl headers headers_file
			ca_file cert_file key_file compression max_message_size max_bytes_per_second max_messages_per_second
			fallback_urls start exclude_topics prefixes retain resend_retained status_topic local_status_topic
			mqtt_version accept_common_name max_bytes_per_month urgent_topics measurement`)},
		{"downlink", true, strings.Fields(`uplink topics strip_prefix topic queue qos`)},
		{"status", false, []string{"address", "show_values"}},
	}
}

// sectionNamed returns a section without keys for an unknown name.
func sectionNamed(name string) section {
	for _, s := range sections() {
		if s.name == name {
			return s
		}
	}
	return section{name: name}
}

func (s section) heading() string {
	if s.repeats {
		return "[[" + s.name + "]]"
	}
	return "[" + s.name + "]"
}

// known lists what may stand in the section: at the top, that includes the tables.
func (s section) known() []string {
	names := slices.Clone(s.keys)
	if s.name == "" {
		for _, other := range sections()[1:] {
			names = append(names, other.name)
		}
	}
	return names
}

// checkKeys reports the table's first unknown key.
func (t table) checkKeys() {
	known := t.section.known()
	keys := slices.Sorted(maps.Keys(t.values))
	slices.SortStableFunc(keys, func(a, b string) int { return t.line(a) - t.line(b) })
	for _, key := range keys {
		if !slices.Contains(known, key) {
			t.fail(key, "unknown key; %s", t.section.advice(key))
			return
		}
	}
}

// advice gives the nearest known key, and the right table for a key that strayed.
func (s section) advice(key string) string {
	guess := nearest(key, s.known())
	if table := sectionNamed(guess); s.name == "" && table.keys != nil {
		guess = table.heading()
	} else {
		guess = `"` + guess + `"`
	}
	var homes []string
	for _, other := range sections() {
		switch {
		case !slices.Contains(other.keys, key):
		case other.name == "":
			homes = append(homes, "to the top of the file, above the first table")
		default:
			homes = append(homes, "under "+other.heading())
		}
	}
	if homes == nil {
		return "did you mean " + guess + "?"
	}
	return "move it " + strings.Join(homes, " or ") + ", or did you mean " + guess + "?"
}
