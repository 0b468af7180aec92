package script

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math/big"
	"strconv"

	"github.com/tidemark-iot/tidemark/internal/jsontext"
	"go.starlark.net/starlark"
)

// fromJSON decodes compact JSON, and charges for what it builds.
func (m *meter) fromJSON(value []byte) (starlark.Value, error) {
	m.work(int64(len(value)))
	if err := m.allocate(slotSize); err != nil {
		return nil, err
	}
	switch {
	case jsontext.IsNull(value):
		return starlark.None, nil
	case jsontext.IsObject(value), jsontext.IsArray(value):
		return m.containerFromJSON(value)
	case jsontext.IsString(value):
		return starlark.String(jsontext.Text(value)), m.allocate(int64(len(value)))
	case value[0] == 't' || value[0] == 'f':
		return starlark.Bool(value[0] == 't'), nil
	case !bytes.ContainsAny(value, ".eE") && len(value) < maxIntBits/4:
		n, _ := new(big.Int).SetString(string(value), 10)
		return starlark.MakeBigInt(n), nil
	}
	f, _ := strconv.ParseFloat(string(value), 64) // out of range gives an infinity
	return starlark.Float(f), nil
}

func (m *meter) containerFromJSON(value []byte) (starlark.Value, error) {
	var list []starlark.Value
	var dict *starlark.Dict
	if jsontext.IsObject(value) {
		dict = new(starlark.Dict)
	}
	for key, child := range jsontext.Children(value) {
		decoded, err := m.fromJSON(child)
		if err != nil {
			return nil, err
		}
		if dict == nil {
			list = append(list, decoded)
		} else if err := dict.SetKey(starlark.String(jsontext.Unescape(key)), decoded); err != nil {
			return nil, err
		}
	}
	if dict == nil {
		return starlark.NewList(list), nil
	}
	return dict, m.allocate(shallowSize(dict))
}

// appendJSON encodes a value that has been weighed, and so is finite.
func appendJSON(dst []byte, value starlark.Value) (_ []byte, err error) {
	switch value := value.(type) {
	case starlark.NoneType:
		return append(dst, "null"...), nil
	case starlark.Bool:
		return strconv.AppendBool(dst, bool(value)), nil
	case starlark.Int:
		return append(dst, value.String()...), nil
	case starlark.Float:
		return jsontext.AppendFloat(dst, float64(value), 64), nil
	case starlark.String:
		return jsontext.AppendString(dst, string(value)), nil
	case starlark.Bytes:
		return jsontext.AppendString(dst, base64.StdEncoding.EncodeToString([]byte(value))), nil
	case *starlark.Dict:
		dst = append(dst, '{')
		for key, child := range value.Entries() {
			name, ok := starlark.AsString(key)
			if !ok {
				name = key.String()
			}
			if dst, err = appendJSON(jsontext.AppendKey(dst, name), child); err != nil {
				return nil, err
			}
		}
		return append(dst, '}'), nil
	case starlark.Iterable:
		dst = append(dst, '[')
		for child := range starlark.Elements(value) {
			if dst, err = appendJSON(jsontext.AppendComma(dst), child); err != nil {
				return nil, err
			}
		}
		return append(dst, ']'), nil
	}
	return nil, fmt.Errorf("the result holds a %s, which JSON cannot", value.Type())
}
