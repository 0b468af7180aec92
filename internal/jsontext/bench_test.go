package jsontext

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

const message = `{"device":"press-12","seq":48211,"ts":1772445780123,"temperature":84.25,"humidity":41.5,"pressure":1013.2,"battery":87,"ok":true}`

// BenchmarkMembers checks a message and visits its members, as the gateway does with each.
// The libraries do less: they repair nothing, and gjson keeps white space and has no limit on depth.
func BenchmarkMembers(b *testing.B) {
	data := []byte(message)
	b.Run("jsontext", func(b *testing.B) {
		for b.Loop() {
			Strict(data, func(_, _ []byte) {})
		}
	})
	b.Run("gjson", func(b *testing.B) {
		for b.Loop() {
			gjson.ValidBytes(data)
			gjson.ParseBytes(data).ForEach(func(_, _ gjson.Result) bool { return true })
		}
	})
	b.Run("encoding-json", func(b *testing.B) {
		for b.Loop() {
			var members map[string]json.RawMessage
			if err := json.Unmarshal(data, &members); err != nil {
				b.Fatal(err)
			}
		}
	})
}

// BenchmarkGet gives gjson ForEach, because its own paths cannot ignore letter case.
func BenchmarkGet(b *testing.B) {
	data := []byte(message)
	b.Run("jsontext", func(b *testing.B) {
		for b.Loop() {
			Child(data, "Temperature")
		}
	})
	b.Run("gjson", func(b *testing.B) {
		for b.Loop() {
			var found gjson.Result
			gjson.ParseBytes(data).ForEach(func(key, value gjson.Result) bool {
				if !found.Exists() && strings.EqualFold(key.Str, "Temperature") {
					found = value
				}
				return key.Str != "Temperature"
			})
		}
	})
}
