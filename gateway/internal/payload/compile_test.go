package payload

import (
	"errors"
	"strings"
	"testing"
)

func TestCompile_Refuses(t *testing.T) {
	for _, c := range []struct{ keys, key, fix string }{
		{`topic = "a/#/b"`, "topic", "last level"},
		{`format = "xml"`, "format", "use auto"},
		{`time_format = "YYYY-MM-dd"`, "time_format", `"yyyy"`},
		{`timezone = "Berlin"`, "timezone", "Europe/Berlin"},
		{`device = "{topic.1"`, "device", "braces"},
		{`device = "{name}"`, "device", "{payload.a.b}"},
		{`device = "{key}"`, "device", "add split"},
		{`topic = "a/+" & device = "{topic.2}"`, "device", "its last is {topic.1}"},
		{`delimiter = "::"`, "delimiter", "one character"},
		{`format = "json" & time_column = 1`, "time_column", `format = "csv"`},
		{`time_column = -1`, "time_column", "from 0"},
		{`time_field = "a" & time_column = 1`, "time_column", "keep one"},
		{`time_field = "$.a"`, "time_field", "data.0.time"},
		{`id_field = "a..b"`, "id_field", "empty step"},
		{`format = "raw" & split = "a"`, "split", "no fields"},
		{`assigner = "field"`, "assigner", "add time_field"},
		{`assigner = "ingest" & time_field = "a"`, "assigner", `imply "field"`},
		{`script = "absent.star"`, "script", "absent.star"},
		{scriptKey(t, "return nothing"), "script", "assign.star:2:12: undefined: nothing"},
		{`script_param = "a"`, "script_param", "set script"},
	} {
		_, err := Compile([]Settings{{Topic: "ok"}, settingsOf(t, c.keys)})
		if bad, ok := errors.AsType[*SettingError](err); !ok || bad.Source != 1 || bad.Key != c.key || !strings.Contains(bad.Problem, c.fix) {
			t.Errorf("%s: got %v", c.keys, err)
		}
	}
}

func TestCompile_FixedOffsets(t *testing.T) {
	for _, zone := range []string{"+02:00", "UTC+2", "Etc/GMT-2"} {
		checkTimes(t, []timeCase{{`timezone = "` + zone + `"`, `{"time":"2026-03-02 12:03:00"}`, at}})
	}
}

func TestMatch_FirstWins(t *testing.T) {
	sources, err := Compile([]Settings{{Topic: "a/+", Ignore: true}, {Topic: "a/#"}})
	if err != nil {
		t.Fatal(err)
	}
	for topic, want := range map[string]string{"a/b": "a/+", "a/b/c": "a/#", "b": ""} {
		if got := sources.Match(topic); got.Topic != want || got.Ignore != (want == "a/+") {
			t.Errorf("%s matched %q", topic, got.Topic)
		}
	}
}

func TestTimeSettings(t *testing.T) {
	plain := defaultSource().Timing.Settings
	if sourceOf(t, `device = "x" & id_field = "n"`).Timing.Settings != plain || sourceOf(t, berlin).Timing.Settings == plain {
		t.Error("the hash must change with the time settings, and only with them")
	}
	if sourceOf(t, scriptKey(t, "return 1")).Timing.Settings == sourceOf(t, scriptKey(t, "return 2")).Timing.Settings {
		t.Error("the hash must cover the script's text")
	}
}
