package jsontext

import (
	"bytes"
	"iter"

	"github.com/tidwall/gjson"
)

// The functions in this file are for valid, compact JSON, or nil. They check
// nothing, so of other bytes they make nonsense, but they never panic.

// IsObject reports whether a value is an object.
func IsObject(value []byte) bool { return len(value) > 0 && value[0] == '{' }

// IsArray reports whether a value is an array.
func IsArray(value []byte) bool { return len(value) > 0 && value[0] == '[' }

// IsString reports whether a value is a string.
func IsString(value []byte) bool { return len(value) > 0 && value[0] == '"' }

// IsNull reports whether a value is null or absent.
func IsNull(value []byte) bool { return len(value) == 0 || value[0] == 'n' }

// Children yields the members of an object, with keys still escaped but without
// quotes, or the elements of an array, with nil keys.
func Children(value []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, child []byte) bool) {
		if !IsObject(value) && !IsArray(value) {
			return
		}
		for i := 1; i < len(value)-1; {
			var key []byte
			if value[0] == '{' {
				end := stringEnd(value, i)
				if end >= len(value)-1 {
					return
				}
				key, i = value[i+1:end-1], end+1
			}
			end := valueEnd(value, i)
			if end > len(value) || !yield(key, value[i:end:end]) {
				return
			}
			i = end + 1
		}
	}
}

// First returns the first child of a value, or nil.
func First(value []byte) []byte {
	for _, child := range Children(value) {
		return child
	}
	return nil
}

// Len measures the value that a text starts with, which need not be compact. It
// returns false if that does not end within the text, which must not be empty.
func Len(text []byte) (n int, ends bool) {
	n = valueEnd(text, 0)
	return n, n <= len(text)
}

// stringEnd returns the index after the string at text[i], or more than len(text) if it does not end on its line.
func stringEnd(text []byte, i int) int {
	for i++; i < len(text) && text[i] != '\n'; i++ {
		switch text[i] {
		case '"':
			return i + 1
		case '\\':
			i++
		}
	}
	return len(text) + 1
}

// valueEnd returns the index after the value at text[i], or more than len(text) if it does not end.
func valueEnd(text []byte, i int) int {
	switch opener := text[i]; opener {
	case '"':
		return stringEnd(text, i)
	case '{', '[':
		for depth := 0; i < len(text); i++ {
			switch text[i] {
			case '"':
				i = stringEnd(text, i) - 1
			case opener:
				depth++
			case opener + 2: // in ASCII, its closer
				if depth--; depth == 0 {
					return i + 1
				}
			}
		}
		return len(text) + 1
	}
	return i + span(text[i:], &inWord)
}

// Unescape resolves the escapes in a key, or in the inside of a string.
func Unescape(inside []byte) []byte {
	if bytes.IndexByte(inside, '\\') < 0 {
		return inside
	}
	return []byte(gjson.Parse(`"` + string(inside) + `"`).Str)
}

// Text returns the content of a string, and any other value as it is written.
func Text(value []byte) []byte {
	if IsString(value) && len(value) > 1 {
		return Unescape(value[1 : len(value)-1])
	}
	return value
}
