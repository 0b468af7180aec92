package payload

import (
	"bytes"
	"errors"

	"github.com/tidemark-iot/tidemark/gateway/internal/payload/format"
	"github.com/tidemark-iot/tidemark/internal/jsontext"
	"github.com/tidemark-iot/tidemark/internal/plaintext"
)

// maxStray is how many bytes of noise may stand before or between objects.
const maxStray = 8

// decodeJSON gives an item for each value, and one with no JSON for each broken line.
func (r *reader) decodeJSON(data []byte) ([]format.Item, error) {
	if format.IsUTF16(data) {
		data, r.result.Verbatim = plaintext.FromUTF16(data), true
	}
	r.scanner.Reset(data)
	rest := r.scanner.Rest()
	opens := len(rest) > 0 && (rest[0] == '{' || rest[0] == '[')
	if !opens && !bytes.Contains(rest, []byte("{")) || jsontext.IsString(rest) && r.bareValue(data) != nil {
		if r.first[0].JSON = r.bareValue(data); r.first[0].JSON == nil {
			return nil, jsontext.ErrSyntax
		}
		return r.first[:], nil
	}
	items, err := r.jsonValues(len(data))
	r.result.Verbatim = r.result.Verbatim || r.scanner.Repaired || len(items) > 1
	r.scanned = err == nil && len(items) == 1 && jsontext.IsObject(items[0].JSON) && r.split == nil
	return items, err
}

// bareValue returns a lone number, string or literal. None is repaired: "nan" and "007" are text.
func (r *reader) bareValue(data []byte) []byte {
	text := format.PlainText(data)
	value, ok := jsontext.Strict(text, nil)
	if !ok {
		return nil
	}
	r.result.Verbatim = r.result.Verbatim || len(text) != len(data)
	return value
}

func (r *reader) jsonValues(size int) ([]format.Item, error) {
	items, good, wasted := r.first[:0], 0, 0
	for rest := r.scanner.Rest(); len(rest) > 0; rest = r.scanner.Rest() {
		if n := strayLen(rest, len(items) == 0); n > 0 {
			r.scanner.Skip(n)
			continue
		}
		value, reached, err := r.nextJSON(rest, len(items) == 0)
		switch wasted += reached; {
		case errors.Is(err, jsontext.ErrTooDeep):
			return nil, err
		case wasted > 4*size: // each broken line may run on to the end
			return nil, jsontext.ErrSyntax
		case len(items) == format.MaxReadings:
			return nil, format.ErrTooMany
		case err != nil:
			r.scanner.Skip(brokenLen(rest))
		default:
			good++
		}
		items = append(items, format.Item{JSON: value})
	}
	// An array and then something else is text, such as "[1] started".
	if good == 0 || good == 1 && len(items) > 1 && jsontext.IsArray(items[0].JSON) && !format.IsBatch(items[0].JSON) {
		return nil, jsontext.ErrSyntax
	}
	return items, nil
}

func (r *reader) nextJSON(rest []byte, first bool) (value []byte, reached int, err error) {
	switch {
	case rest[0] != '{' && rest[0] != '[':
		return nil, 0, jsontext.ErrSyntax
	case first:
		return r.scanner.Next(r.candidates.consider)
	}
	return r.scanner.Next(nil)
}

// strayLen measures a few bytes of noise that lead up to an object or, after a value, to the end of a line.
func strayLen(rest []byte, first bool) int {
	if rest[0] == '{' || rest[0] == '[' {
		return 0
	}
	head := rest[:min(len(rest), maxStray+1)]
	n := bytes.IndexAny(head, "{[\n")
	switch {
	case n < 0 && len(rest) <= maxStray && !first:
		return len(rest)
	case n < 0 || bytes.ContainsAny(head[:n], `":=`): // the tail of something that was cut
		return 0
	}
	return n
}

// brokenLen measures up to the next line that starts an object. An indented one is part of what broke.
func brokenLen(rest []byte) int {
	if n := bytes.Index(rest, []byte("\n{")); n >= 0 {
		return n + 1
	}
	return len(rest)
}
