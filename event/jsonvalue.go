package event

import (
	"strconv"
	"unicode/utf8"

	"github.com/tidemark-iot/tidemark/internal/jsontext"
)

func appendUint[T ~uint64](dst []byte, n T) []byte { return strconv.AppendUint(dst, uint64(n), 10) }

func appendFloat(dst []byte, f float64) []byte { return jsontext.AppendFloat(dst, f, 64) }

func appendString[T ~string](dst []byte, s T) []byte {
	return append(appendEscaped(append(dst, '"'), s), '"')
}

// plain marks the bytes that stand for themselves in a JSON string.
var plain = func() (table [256]bool) {
	for c := ' '; c < utf8.RuneSelf; c++ {
		table[c] = c != '"' && c != '\\'
	}
	return table
}()

// appendEscaped appends the inside of a JSON string. Bytes that are not UTF-8 become U+FFFD.
func appendEscaped[T ~string | ~[]byte](dst []byte, s T) []byte {
	for {
		n := 0
		for n < len(s) && plain[s[n]] {
			n++
		}
		dst, s = append(dst, s[:n]...), s[n:]
		if len(s) == 0 {
			return dst
		}
		var head [utf8.UTFMax]byte
		r, size := utf8.DecodeRune(head[:copy(head[:], s)])
		dst, s = appendEscapedRune(dst, r), s[size:]
	}
}

func appendEscapedRune(dst []byte, r rune) []byte {
	const hex = "0123456789abcdef"
	switch {
	case r == '"' || r == '\\':
		return append(dst, '\\', byte(r))
	case r == '\n':
		return append(dst, `\n`...)
	case r == '\r':
		return append(dst, `\r`...)
	case r == '\t':
		return append(dst, `\t`...)
	case r == '\b':
		return append(dst, `\b`...)
	case r == '\f':
		return append(dst, `\f`...)
	case r < ' ':
		return append(dst, '\\', 'u', '0', '0', hex[r>>4], hex[r&0xf])
	default:
		return utf8.AppendRune(dst, r)
	}
}
