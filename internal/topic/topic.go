// Package topic matches MQTT topic filters.
package topic

import (
	"errors"
	"strings"
	"unicode/utf8"
)

// CheckFilter says what is wrong with a filter, if anything.
func CheckFilter(filter string) error {
	if filter == "" {
		return errors.New(`a topic filter cannot be empty; "#" matches every topic`)
	}
	if !utf8.ValidString(filter) || strings.ContainsRune(filter, 0) {
		return errors.New("a topic filter must be UTF-8 text without NUL")
	}
	for rest, more := filter, true; more; {
		var level string
		level, rest, more = strings.Cut(rest, "/")
		switch {
		case level == "#" && more:
			return errors.New(`"#" must be the last level; use "+" for one level`)
		case len(level) > 1 && strings.ContainsAny(level, "+#"):
			return errors.New(`"+" and "#" must each be a whole level, as in "tele/+/SENSOR"`)
		}
	}
	return nil
}

// Match reports whether a valid filter covers a topic. As in MQTT, a leading
// wildcard does not cover a topic that starts with "$".
func Match(filter, topic string) bool {
	if strings.HasPrefix(topic, "$") && !strings.HasPrefix(filter, "$") {
		return false
	}
	for {
		want, filterRest, moreFilter := strings.Cut(filter, "/")
		if want == "#" {
			return true
		}
		got, topicRest, moreTopic := strings.Cut(topic, "/")
		if want != "+" && want != got {
			return false
		}
		if !moreFilter || !moreTopic {
			return moreFilter == moreTopic || filterRest == "#"
		}
		filter, topic = filterRest, topicRest
	}
}
