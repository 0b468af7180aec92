package mqtt

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The placeholders of a Template.
const (
	gatewayField = "{gateway}"
	typeField    = "{type}"
	topicField   = "{topic}"
	deviceField  = "{device}"
)

// Template makes topics. Each element is a placeholder or literal text.
type Template []string

// names fill in a Template.
type names struct{ gateway, kind, topic, device string }

// ParseTemplate parses text. Its errors include the fix.
func ParseTemplate(text string) (Template, error) {
	if !utf8.ValidString(text) || strings.ContainsFunc(text, forbidden) || len(text) > math.MaxUint16 {
		return nil, errors.New("a topic to publish on cannot hold +, # or control characters; remove them")
	}
	var template Template
	for text != "" {
		end := strings.IndexByte(text, '{')
		if end == 0 {
			end = strings.IndexByte(text, '}') + 1
			if !slices.Contains([]string{gatewayField, typeField, topicField, deviceField}, text[:end]) {
				return nil, fmt.Errorf("unknown placeholder at %q; use {gateway}, {type}, {topic} or {device}", text)
			}
		} else if end < 0 {
			end = len(text)
		}
		template, text = append(template, text[:end]), text[end:]
	}
	return template, nil
}

// PerReading reports whether the topic depends on a reading's topic or device.
func (t Template) PerReading() bool {
	return slices.Contains(t, topicField) || slices.Contains(t, deviceField)
}

// forbidden reports whether brokers hang up on a topic that holds r.
func forbidden(r rune) bool {
	return r == '+' || r == '#' || unicode.IsControl(r) || (r >= 0xFDD0 && r <= 0xFDEF) || r&0xFFFE == 0xFFFE
}

// appendTopic appends the topic for n. A placeholder with no value takes the
// slash before it along, or else the one after it, so that no level is empty.
// If that leaves nothing, the record's type is the topic.
func (t Template) appendTopic(dst []byte, n names) []byte {
	start, dropSlash := len(dst), false
	for _, part := range t {
		value, literal := n.lookUp(part)
		switch {
		case literal && dropSlash:
			dst = append(dst, strings.TrimPrefix(value, "/")...)
		case literal:
			dst = append(dst, value...)
		case value != "":
			dst = appendSafe(dst, value)
		case len(dst) > start && dst[len(dst)-1] == '/':
			dst = dst[:len(dst)-1]
		}
		dropSlash = len(dst) == start
	}
	if len(dst) == start {
		dst = appendSafe(dst, n.kind)
	}
	return dst
}

func (n names) lookUp(part string) (value string, literal bool) {
	switch part {
	case gatewayField:
		return n.gateway, false
	case typeField:
		return n.kind, false
	case topicField:
		return n.topic, false
	case deviceField:
		return n.device, false
	}
	return part, true
}

// appendSafe appends value with "_" for what a topic cannot hold: a device's
// name may come from a payload.
func appendSafe(dst []byte, value string) []byte {
	for _, r := range value {
		if forbidden(r) {
			r = '_'
		}
		dst = utf8.AppendRune(dst, r)
	}
	return dst
}
