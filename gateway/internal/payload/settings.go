package payload

import (
	"fmt"

	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
)

// Settings is one [[source]] table.
type Settings struct {
	Topic       string `toml:"topic"`
	Device      string `toml:"device"`
	Format      string `toml:"format"`
	Split       string `toml:"split"`
	Assigner    string `toml:"assigner"`
	TimeField   string `toml:"time_field"`
	TimeColumn  *int   `toml:"time_column"`
	Delimiter   string `toml:"delimiter"`
	Decimal     string `toml:"decimal"`
	Script      string `toml:"script"` // a path
	ScriptParam string `toml:"script_param"`
	TimeFormat  string `toml:"time_format"`
	Timezone    string `toml:"timezone"`
	SentField   string `toml:"sent_field"`
	IDField     string `toml:"id_field"`
	TrustClock  bool   `toml:"trust_clock"`
	Ignore      bool   `toml:"ignore"`

	ExpectEvery sensor.Expectation `toml:"expect_every"`
}

// SettingError says what is wrong with one key of one source, and how to fix it.
type SettingError struct {
	Source       int // index into the argument of Compile
	Key, Problem string
}

func (e *SettingError) Error() string {
	return fmt.Sprintf("source %d: %s: %s", e.Source+1, e.Key, e.Problem)
}
