package jsontext

import (
	"errors"
	"strconv"
	"strings"
)

// Path names a value within another: keys, and numbers for array elements.
// An empty one names the value itself.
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

// Get returns the value at the path, or nil. Of a repeated key, the first that leads to a value counts.
// Where an object lacks the exact key, one in another letter case will do, but not for a single
// letter: t and T often differ.
func (p Path) Get(value []byte) []byte {
	switch {
	case len(p) == 0:
		return value
	case IsArray(value):
		return p[1:].Get(element(value, p[0]))
	}
	var similar []byte
	step, exact := p[0], false
	for key, child := range Children(value) {
		if key = Unescape(key); string(key) == step {
			if found := p[1:].Get(child); found != nil {
				return found
			}
			exact = true
		} else if similar == nil && len(key) == len(step) && len(key) > 1 && strings.EqualFold(string(key), step) {
			similar = child
		}
	}
	if exact || similar == nil {
		return nil
	}
	return p[1:].Get(similar)
}

// Child is Get for a path of one step.
func Child(value []byte, step string) []byte { return Path{step}.Get(value) }

func element(array []byte, step string) []byte {
	if index, err := strconv.Atoi(step); err == nil {
		for _, child := range Children(array) {
			if index == 0 {
				return child
			}
			index--
		}
	}
	return nil
}
