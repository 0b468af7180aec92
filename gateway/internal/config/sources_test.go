package config

import (
	"strings"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
)

func TestExpectEvery(t *testing.T) {
	parse := func(value string) (*Config, error) {
		return Parse("t.toml", []byte("[[source]]\ntopic = 'a'\nexpect_every = "+value), Gateway)
	}
	for value, want := range map[string]sensor.Expectation{`"5m"`: sensor.Expectation(5 * time.Minute), `"1d"`: sensor.Expectation(24 * time.Hour), `"never"`: sensor.Never, `" Never"`: sensor.Never} {
		if cfg, err := parse(value); err != nil || cfg.Sources.Match("a").Timing.Expect != want {
			t.Errorf("%s: %v", value, err)
		}
	}
	for value, want := range map[string]string{`300`: "has no unit", `"300"`: "unit", `0`: `"never"`, `"0s"`: `"never"`, `"auto"`: "remove the key", `""`: "remove the key", `false`: "duration", `"400d"`: "366d", `"-5m"`: "expect_every"} {
		if _, err := parse(value); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", value, err, want)
		}
	}
}
