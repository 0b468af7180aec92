package csvtext

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestSplit(t *testing.T) {
	for row, want := range map[string]string{
		``:                    `[] true`,
		` a ,,b,`:             `["a" "" "b" ""] true`,
		` "a" , "b, c"  ,d`:   `["a" "b, c" "d"] true`,
		`"say ""hi"" , ok",1`: `["say \"hi\" , ok" "1"] true`,
		`5" rack,"a,b",6"`:    `["5\" rack" "a,b" "6\""] true`,
		"\"a\nb\",1":          `["a\nb" "1"] true`,
		`"",""a,"""b"""`:      `["" "a" "\"b\""] true`,
		`1,"a,2`:              `["1"] false`,
		`1,"a"b,2`:            `["1"] false`,
		"1,\"a\n2,\"b\"":      `["1"] false`,
	} {
		if cells, closed := Split(row, ','); fmt.Sprintf("%q %t", cells, closed) != want {
			t.Errorf("%s: got %q %t, want %s", row, cells, closed, want)
		}
	}
}

func TestReader_StartsAfresh(t *testing.T) {
	for text, want := range map[string]string{"a\t\t\"b\nc": `["a" "" "b\nc"]`, "\n1\t 2\n3\t4": `["1" "2"]`} {
		Split(`left,"open`, ',')
		r := Open(text, '\t')
		if cells, err := r.Read(); fmt.Sprintf("%q", cells) != want || err != nil {
			t.Errorf("%q: got %q, %v", text, cells, err)
		}
		r.Close()
	}
}

func FuzzSplit_ReadsQuotedCells(f *testing.F) {
	f.Add(`a" , "b`, "c\n")
	f.Fuzz(func(t *testing.T, a, b string) {
		Split(a, ',')
		quote := func(cell string) string { return ` "` + strings.ReplaceAll(cell, `"`, `""`) + `" ` }
		read := func(cell string) string { return strings.TrimSpace(strings.ReplaceAll(cell, "\r\n", "\n")) }
		if cells, closed := Split(quote(a)+","+quote(b), ','); !closed || !slices.Equal(cells, []string{read(a), read(b)}) {
			t.Errorf("%q and %q became %q, %t", a, b, cells, closed)
		}
	})
}
