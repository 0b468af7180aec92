package store

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-iot/tidemark/buffer"
)

func TestTable_BehavesAsASortedMap(t *testing.T) {
	buf, err := buffer.Open(t.TempDir(), buffer.Options{MaxSize: 1 << 20})
	if err != nil {
		t.Fatal(err)
	}
	defer buf.Close()
	random := rand.New(rand.NewPCG(1, 2))
	table, model := NewTable(buf), map[string]string{}
	for step := range 3000 {
		prefix, rest := string(rune('a'+random.IntN(3))), SortableNumber(int64(random.IntN(20)-10))
		key := prefix + rest
		switch choice := random.IntN(100); {
		case choice == 0:
			table.Fail(table.Flush(buf.Checkpoint))
		case choice < 40:
			model[key] = strings.Repeat("x", step%3)
			table.Set(key, append([]byte{}, model[key]...))
		case choice < 70:
			delete(model, key)
			table.Delete(key)
		}
		if value, want := model[key]; want != (table.Get(key) != nil) || value != string(table.Get(key)) {
			t.Fatalf("step %d: Get gives %q", step, table.Get(key))
		}
		var got, want []string
		limit := 1 + random.IntN(25)
		table.Scan(prefix, rest, func(key string, value []byte) bool {
			got = append(got, fmt.Sprint(prefix+key, string(value)))
			return len(got) < limit
		})
		for _, k := range slices.Sorted(maps.Keys(model)) {
			if k >= key && strings.HasPrefix(k, prefix) && len(want) < limit {
				want = append(want, fmt.Sprint(k, model[k]))
			}
		}
		if !slices.Equal(got, want) || table.Err() != nil {
			t.Fatalf("step %d: %v\ngot  %q\nwant %q", step, table.Err(), got, want)
		}
	}
}

func TestNumber_SortsAndComesBack(t *testing.T) {
	last := ""
	for _, n := range []int64{-1 << 63, -256, -1, 0, 1, 255, 256, 1<<63 - 1} {
		got, rest := CutNumber(SortableNumber(n) + "rest")
		if got != n || rest != "rest" || SortableNumber(n) <= last {
			t.Errorf("%d gives %d, %q", n, got, rest)
		}
		last = SortableNumber(n)
	}
}
