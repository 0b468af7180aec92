package jsontext

import (
	"bytes"
	"errors"
	"iter"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// The functions in this file take only valid, compact JSON, or nil.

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
				key, i = value[i+1:end-1], end+1
			}
			end := valueEnd(value, i)
			if !yield(key, value[i:end:end]) {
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

func stringEnd(text []byte, i int) int {
	for i++; text[i] != '"'; i++ {
		if text[i] == '\\' {
			i++
		}
	}
	return i + 1
}

func valueEnd(text []byte, i int) int {
	for depth := 0; ; i++ {
		switch text[i] {
		case '"':
			i = stringEnd(text, i) - 1
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth < 0 {
				return i
			}
		case ',':
			if depth == 0 {
				return i
			}
		}
	}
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
	if IsString(value) {
		return Unescape(value[1 : len(value)-1])
	}
	return value
}

// AppendString appends text as a JSON string. Invalid UTF-8 becomes U+FFFD.
func AppendString(dst []byte, text string) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			dst = append(dst, '\\', byte(r))
		case r < ' ':
			dst = append(dst, '\\', 'u', '0', '0', hex[r>>4], hex[r&15])
		default:
			dst = utf8.AppendRune(dst, r)
		}
	}
	return append(dst, '"')
}

// AppendFloat appends the shortest number that reads back as f, or null if there is none.
func AppendFloat(dst []byte, f float64, bits int) []byte {
	switch size := math.Abs(f); {
	case math.IsNaN(f) || math.IsInf(f, 0):
		return append(dst, "null"...)
	case size != 0 && (size < 1e-6 || size >= 1e21):
		return strconv.AppendFloat(dst, f, 'e', -1, bits)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, bits)
}

// AppendComma separates what follows from the last child of an open array or object.
func AppendComma(dst []byte) []byte {
	if last := dst[len(dst)-1]; last == '{' || last == '[' {
		return dst
	}
	return append(dst, ',')
}

// AppendKey starts the next member of an open object.
func AppendKey(dst []byte, key string) []byte {
	return append(AppendString(AppendComma(dst), key), ':')
}

// Path names a value within another: keys, and numbers for array elements.
type Path []string

// ParsePath reads a dotted path. A backslash keeps a dot within a key.
func ParsePath(text string) (Path, error) {
	if strings.HasPrefix(text, "$.") || strings.Contains(text, "[0]") {
		return nil, errors.New(`a path is keys and array indexes joined by dots, as in "data.0.time"; write it without "$." and brackets`)
	}
	path := Path(strings.Split(strings.ReplaceAll(text, `\.`, "\x00"), "."))
	for i, step := range path {
		if step == "" {
			return nil, errors.New(`the path has an empty step; write it as in "data.0.time", with \. for a dot within a key`)
		}
		path[i] = strings.ReplaceAll(step, "\x00", ".")
	}
	return path, nil
}

// Get returns the value at the path, or nil.
func (p Path) Get(value []byte) []byte {
	for _, step := range p {
		value = Child(value, step)
	}
	return value
}

// Child returns the member with a key, or the element with an index, or nil. Failing the exact
// key, one in another letter case will do, but not for a single letter: t and T often differ.
func Child(value []byte, step string) (similar []byte) {
	index := -1
	if IsArray(value) {
		var err error
		if index, err = strconv.Atoi(step); err != nil {
			return nil
		}
	}
	for key, child := range Children(value) {
		if key = Unescape(key); key == nil && index == 0 || key != nil && string(key) == step {
			return child
		}
		if index--; similar == nil && len(key) == len(step) && len(key) > 1 && strings.EqualFold(string(key), step) {
			similar = child
		}
	}
	return similar
}
