package payload

import (
	"slices"

	"github.com/tidemark-iot/tidemark/gateway/internal/payload/format"
	"github.com/tidemark-iot/tidemark/internal/jsontext"
)

// scope is a reading, or one of the envelopes around it. An envelope remembers
// what was looked up in it, so that a batch costs no more than its size.
type scope struct {
	format.Item
	parent *scope
	key    string // what the last * of split matched

	step    string // of an envelope: the step of split that leads on from it
	time    *finding
	lookups map[*field]lookup
}

// lookup is a value that a path names.
type lookup struct {
	value []byte // nil if there is none, or it is null
	text  string // clipped
}

// get returns the value of a field in this scope alone, or nil.
func (s *scope) get(f *field) []byte {
	value := f.path.Get(s.JSON)
	if value == nil && len(f.path) > 1 {
		value = jsontext.Child(s.JSON, f.text) // a key with dots in it
	}
	if value == nil {
		value = f.path.Get(s.Also)
	}
	if jsontext.IsNull(value) {
		return nil
	}
	return value
}

// lookup tries a field in the scope and then in its envelopes.
func (s *scope) lookup(f *field) lookup {
	if value := s.get(f); value != nil {
		return lookup{value, clip(string(jsontext.Text(value)), maxDevice)}
	}
	envelope := s.parent
	if envelope == nil {
		return lookup{}
	}
	found, known := envelope.lookups[f]
	if !known {
		if envelope.lookups == nil {
			envelope.lookups = map[*field]lookup{}
		}
		found = envelope.lookup(f)
		envelope.lookups[f] = found
	}
	return found
}

const anyKey = "*"

// splitItem gives the readings that split names or, if it names none, the item itself.
func (r *reader) splitItem(item *format.Item) error {
	before := len(r.result.Readings)
	if err := r.descend(&scope{Item: *item}, r.split); err != nil || len(r.result.Readings) > before {
		return err
	}
	if !format.IsBatch(item.JSON) {
		return r.emit(&scope{Item: *item})
	}
	for _, element := range jsontext.Children(item.JSON) { // each may be an envelope
		inner := format.Item{JSON: element}
		r.result.Verbatim, before = true, len(r.result.Readings)
		err := r.descend(&scope{Item: inner}, r.split)
		if err == nil && len(r.result.Readings) == before {
			err = r.emit(&scope{Item: inner})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// descend follows the rest of split from an envelope.
func (r *reader) descend(envelope *scope, path jsontext.Path) error {
	if envelope.step = path[0]; envelope.step != anyKey {
		return r.enter(jsontext.Child(envelope.JSON, envelope.step), envelope, envelope.key, path[1:])
	}
	if len(path) == 1 && jsontext.IsArray(envelope.JSON) {
		return r.emitElements(envelope.JSON, envelope, envelope.key)
	}
	for key, child := range jsontext.Children(envelope.JSON) {
		name := envelope.key
		if key != nil {
			name = clip(string(jsontext.Unescape(key)), maxDevice)
		}
		if err := r.enter(child, envelope, name, path[1:]); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) enter(value []byte, envelope *scope, key string, rest jsontext.Path) error {
	if !jsontext.IsObject(value) && !jsontext.IsArray(value) {
		return nil
	}
	inner := scope{Item: format.Item{JSON: value}, parent: envelope, key: key}
	switch {
	case len(rest) > 0:
		return r.descend(new(inner), rest)
	case jsontext.IsArray(value):
		return r.emitElements(value, envelope, key)
	}
	r.current, r.result.Verbatim = inner, true
	return r.emit(&r.current)
}

func (r *reader) emitElements(array []byte, envelope *scope, key string) error {
	count := 0
	for range jsontext.Children(array) {
		count++
	}
	r.result.Readings = slices.Grow(r.result.Readings, min(count, format.MaxReadings))
	for _, element := range jsontext.Children(array) {
		r.current, r.result.Verbatim = scope{Item: format.Item{JSON: element}, parent: envelope, key: key}, true
		if err := r.emit(&r.current); err != nil {
			return err
		}
	}
	return nil
}
