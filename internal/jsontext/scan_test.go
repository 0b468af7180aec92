package jsontext

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

type memberList []string

func (l *memberList) add(key, value []byte) { *l = append(*l, string(key), string(value)) }

// FuzzScanner holds the scanner to encoding/json, and the walker to the scanner.
func FuzzScanner(f *testing.F) {
	for _, seed := range []string{`{"a": [1, -2.5e+3, {"b\"": null}], "": "\u00e9é"}`, `{'a':NaN,b:.5,/**/}`, "[\"\xff\\x\x01\",]", `-0`, `{"a":1,,}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var s Scanner
		var visited, walked memberList
		s.Reset(data)
		value, _, err := s.Next(visited.add)
		var want bytes.Buffer
		valid := json.Compact(&want, data) == nil && utf8.Valid(data)
		if clean := err == nil && len(s.Rest()) == 0 && !s.Repaired; clean != valid && !errors.Is(err, ErrTooDeep) || clean && !bytes.Equal(value, want.Bytes()) {
			t.Fatalf("%q: got %q, %v, repaired %t", data, value, err, s.Repaired)
		}
		if err != nil {
			return
		}
		if !json.Valid(value) || !utf8.Valid(value) {
			t.Fatalf("%q became %q", data, value)
		}
		for key, child := range Children(value) {
			if !json.Valid(child) {
				t.Fatalf("%q has the child %q", value, child)
			}
			if key != nil {
				walked.add(key, child)
			}
		}
		if !slices.Equal(visited, walked) {
			t.Fatalf("%q: visited %q, walked %q", data, visited, walked)
		}
	})
}

func FuzzStrict_AgreesWithTheStandardLibrary(f *testing.F) {
	for _, text := range []string{
		``, ` `, `0`, `-0.5e+3`, `01`, `-`, `1.`, `.5`, `1e`, `1E-2`, `+1`, `true`, `tru`, `nulll`, `"é\u00e9\n\/"`, `"\u00g0"`, `"\u12`, `"\x"`, `"\`,
		"\"\n\"", "\"\xff\"", "1\x00", `{}`, `[ ]`, `[1,]`, `[,1]`, `{"a":1,}`, `{"a" 1}`, `{a:1}`, `[1}`, ` { "a" : [ 1 , {"b":null} ] } `, `1 2`,
		strings.Repeat("[", 100) + strings.Repeat("]", 100),
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		_, got := Strict(text, nil)
		want := json.Valid(text) && utf8.Valid(text)
		deep := strings.Count(string(text), "[")+strings.Count(string(text), "{") > MaxDepth
		if got != want && (got || !deep) {
			t.Fatalf("%q: got %v, want %v", text, got, want)
		}
	})
}

func FuzzWalk_BearsAnyBytes(f *testing.F) {
	for _, seed := range []string{`"`, `{"`, `{"}`, `{"a"}`, `{"a":}`, `{"a":"\}`, `[[]`, `[,]`, `{a}`, "[\"\n\"]"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		Text(data)
		Text(Path{"a", "0"}.Get(data))
		for _, child := range Children(data) {
			Text(child)
		}
		if value, ok := Strict(data, nil); ok {
			if n, ends := Len(append(value[:len(value):len(value)], "\n}]"...)); n != len(value) || !ends {
				t.Fatalf("%q has the length %d, %t", value, n, ends)
			}
		}
	})
}

func FuzzAppendString(f *testing.F) {
	f.Add("a\"\\\x00é")
	f.Fuzz(func(t *testing.T, text string) {
		if quoted := AppendString(nil, text); !json.Valid(quoted) || utf8.ValidString(text) && string(Text(quoted)) != text {
			t.Fatalf("%q became %s", text, quoted)
		}
	})
}
