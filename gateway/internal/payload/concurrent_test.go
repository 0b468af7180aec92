package payload

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
)

// sharingScript reaches values that all calls share: globals, a default, a closure and a bound method.
const sharingScript = `
units = {"b": [1, 2], "a": [3]}
lookup = units.get
def counter(seen):
    return lambda: len([x for x in seen])
size = counter([1, 2])
def assign(topic, raw, payload, arrival_ms, param = [0]):
    if len(raw) % 2:
        units["a"].append(1)
    return {"time": arrival_ms, "payload": [units, sorted(units, key = lookup), size(), payload]}
`

// Run it with -race.
func TestRead_FromManyGoroutines(t *testing.T) {
	script := filepath.Join(t.TempDir(), "sharing.star")
	if err := os.WriteFile(script, []byte(sharingScript), 0o600); err != nil {
		t.Fatal(err)
	}
	all := samples(t)
	scripted := "script = '" + script + "'"
	sources := map[string]*Source{scripted: sourceOf(t, scripted)}
	for _, s := range all {
		sources[s.Name] = sourceOf(t, s.settings())
	}
	readAll := func() (results []sensor.Parsed) {
		for _, s := range all {
			m := &sensor.Message{Topic: s.Topic, Payload: []byte(s.Payload)}
			explained, _ := sources[scripted].Explain(m, arrival)
			results = append(results, sources[s.Name].Parse(m, arrival, nil), explained)
		}
		return results
	}
	var got [4][]sensor.Parsed
	var group sync.WaitGroup
	for i := range got {
		group.Go(func() { got[i] = readAll() })
	}
	group.Wait()
	want := readAll() // last, so that what is set up on first use is also raced for
	for _, results := range got {
		for i, result := range results {
			if !reflect.DeepEqual(result, want[i]) {
				t.Errorf("%s:\n got %+v\nwant %+v", all[i/2].Name, result, want[i])
			}
		}
	}
	for payload, problem := range map[string]string{"{}": "", "[1]": "frozen"} {
		if got := read(t, sources[scripted], "a", payload).Problem; !strings.Contains(got, problem) || problem == "" && got != "" {
			t.Errorf("%s: the problem is %q, want %q", payload, got, problem)
		}
	}
}
