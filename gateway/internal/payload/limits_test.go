package payload

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/tidemark-iot/tidemark/gateway/internal/payload/format"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/internal/jsontext"
)

var repeat = strings.Repeat

func nested(depth int) string {
	return `{"ts":1772445780,"a":` + repeat("[", depth-1) + repeat("]", depth-1) + "}"
}

func TestRead_AtTheLimits(t *testing.T) {
	checkTimes(t, []timeCase{{"", nested(jsontext.MaxDepth), at}})
	if got := read(t, sourceOf(t, ""), "a", repeat("{}\n", format.MaxReadings)); len(got.Readings) != format.MaxReadings {
		t.Errorf("got %d readings", len(got.Readings))
	}
}

func TestRead_PastTheLimits(t *testing.T) {
	const over = format.MaxReadings + 1
	for _, c := range []timeCase{
		{"", nested(jsontext.MaxDepth + 1), "nests"},
		{"", repeat("\x81", 100_000) + "\x00", "nests"},
		{"", repeat("{}\n", over), "readings"},
		{`assigner = "ingest"`, "[" + repeat("{},", over) + "{}]", "readings"},
		{`format = "csv"`, repeat("1\n", over), "readings"},
		{"", repeat("m v=1\n", over), "readings"},
		{"", `[{"bn":"` + repeat("x", 50_000) + `"}` + repeat(`,{"v":1}`, 10_000) + "]", "memory"},
		{`format = "csv"`, repeat("x", 50_000) + ",y\n" + repeat("1,2\n", 10_000), "memory"},
	} {
		got := read(t, sourceOf(t, c.keys), "a", c.payload)
		if len(got.Readings) != 1 || summary(got) != noTime || got.Readings[0].Payload != nil || !strings.Contains(got.Problem, c.want) {
			t.Errorf("%.40q: got %d readings (%s)", c.payload, len(got.Readings), got.Problem)
		}
	}
}

// awkward makes payloads that tempt a reader to do work for each pair of their parts.
func awkward(n int) []timeCase {
	long := repeat(`x\n`, n)
	return []timeCase{
		{`split = "a" & device = "{payload.d}/{topic}" & id_field = "d" & sent_field = "d"`, `{"a":[` + repeat("{},", n) + `{}],"d":"` + long + `","ts":1772445780}`, ""},
		{`split = "*" & device = "{key}" & time_field = "z"`, `{"` + long + `":[` + repeat("{},", n) + `{}]}`, ""},
		{"", repeat("{ \"a\": [\n", min(n, 100)) + repeat("{\"a\" :1},\n", n), ""},
		{"", repeat("{ }\n", n), ""},
		{"", repeat("{/*\n", n), ""},
		{"", repeat("m v=\"\\\"\n", n), ""},
		{"", `[{"bn":"a","bv":0.` + repeat("1", n) + `}` + repeat(`,{"v":1}`, n) + "]", ""},
		{`format = "csv"`, repeat("a,", n) + "\n" + repeat("1\n", n), ""},
	}
}

func TestRead_MemoryIsLinear(t *testing.T) {
	for _, c := range awkward(10_000) {
		source, m := sourceOf(t, c.keys), &sensor.Message{Topic: repeat("t", 10_000), Payload: []byte(c.payload)}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		source.Parse(m, arrival, nil)
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; used > 30<<20 {
			t.Errorf("%.40q: allocated %d MiB", c.payload, used>>20)
		}
	}
}

// BenchmarkRead_Awkward should report about the same MB/s at both sizes.
func BenchmarkRead_Awkward(b *testing.B) {
	for _, n := range []int{4_000, 40_000} {
		for i, c := range awkward(n) {
			b.Run(fmt.Sprint(i, "/", n), func(b *testing.B) {
				source, m := sourceOf(b, c.keys), &sensor.Message{Topic: "a", Payload: []byte(c.payload)}
				b.SetBytes(int64(len(m.Payload)))
				b.ReportAllocs()
				for b.Loop() {
					source.Parse(m, arrival, nil)
				}
			})
		}
	}
}
