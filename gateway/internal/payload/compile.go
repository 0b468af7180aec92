package payload

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidemark-iot/tidemark/gateway/internal/payload/script"
	"github.com/tidemark-iot/tidemark/gateway/internal/payload/timetext"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/internal/csvtext"
	"github.com/tidemark-iot/tidemark/internal/jsontext"
	"github.com/tidemark-iot/tidemark/internal/topic"
)

// Compile checks the [[source]] tables and loads their scripts. Its error is a *SettingError.
func Compile(sources []Settings) (*Sources, error) {
	all := &Sources{fallback: defaultSource()}
	for i, settings := range sources {
		source, err := compileSource(settings)
		if err != nil {
			err.Source = i
			return nil, err
		}
		all.list = append(all.list, source)
	}
	return all, nil
}

func defaultSource() *Source {
	return &Source{format: formatAuto, assigner: assignAuto, Timing: timingOf(Settings{}, nil)}
}

// compiler fills in a source one key at a time.
type compiler struct {
	Settings
	source     *Source
	scriptText []byte
}

func compileSource(settings Settings) (*Source, *SettingError) {
	s := &Source{Topic: settings.Topic, Ignore: settings.Ignore, settings: settings}
	c := compiler{Settings: settings, source: s}
	for _, step := range []struct {
		key string
		run func() error
	}{
		{"topic", func() error { return topic.CheckFilter(c.Topic) }},
		{"format", c.format},
		{"delimiter", c.delimiter},
		{"decimal", c.decimal},
		{"split", c.split},
		{"device", func() (err error) { s.device, err = parseTemplate(c.Device, c.Topic, c.Split != ""); return err }},
		{"time_format", func() (err error) { s.timeFormat, err = timetext.NewFormat(c.TimeFormat); return err }},
		{"timezone", func() (err error) { s.zone, err = LoadZone(c.Timezone); return err }},
		{"sent_field", func() (err error) { s.sent, err = c.field(c.SentField); return err }},
		{"id_field", func() (err error) { s.id, err = c.field(c.IDField); return err }},
		{"time_field", c.timeField},
		{"time_column", c.timeColumn},
		{"script", c.script},
		{"script_param", c.scriptParam},
		{"assigner", c.assigner},
	} {
		if err := step.run(); err != nil {
			return nil, &SettingError{Key: step.key, Problem: err.Error()}
		}
	}
	s.Timing = timingOf(settings, c.scriptText)
	return s, nil
}

func timingOf(s Settings, scriptText []byte) sensor.Timing {
	column := -1
	if s.TimeColumn != nil {
		column = *s.TimeColumn
	}
	hash := fnv.New64a()
	fmt.Fprintf(hash, "%q %d %t", []string{s.Format, s.Split, s.Assigner, s.TimeField, s.Delimiter,
		string(scriptText), s.ScriptParam, s.TimeFormat, s.Timezone, s.SentField}, column, s.TrustClock)
	return sensor.Timing{Settings: hash.Sum64(), Trusted: s.TrustClock, Expect: s.ExpectEvery}
}

func (c *compiler) format() error {
	format := payloadFormat(strings.ToLower(cmp.Or(c.Format, "auto")))
	if !slices.Contains(payloadFormats, format) {
		return fmt.Errorf("%q is not a format; use auto, json, cbor, csv, senml, influx, sparkplug or raw", c.Format)
	}
	if format == formatAuto && (c.TimeColumn != nil || c.Delimiter != "" || c.Decimal != "" || strings.EqualFold(c.Assigner, "column")) {
		format = formatCSV
	}
	c.source.format = format
	return nil
}

func (c *compiler) needCSV() error {
	if c.source.format != formatCSV {
		return fmt.Errorf(`this is for CSV, but format is %q; remove it, or set format = "csv"`, c.Format)
	}
	return nil
}

func (c *compiler) delimiter() error {
	text := cmp.Or(strings.Trim(c.Delimiter, " "), c.Delimiter)
	switch text {
	case "":
		return nil
	case `\t`, "tab":
		text = "\t"
	}
	r, size := utf8.DecodeRuneInString(text)
	if size != len(text) || r == utf8.RuneError || strings.ContainsRune("\"\r\n\x00", r) {
		return errors.New(`a delimiter is one character, and not a quote or a line break; use one such as ";", "|" or "\t"`)
	}
	c.source.delimiter = r
	return c.needCSV()
}

func (c *compiler) decimal() error {
	switch c.Decimal {
	case "":
		return nil
	case ".", ",":
		c.source.decimal = csvtext.DecimalMark(c.Decimal[0])
		return c.needCSV()
	}
	return fmt.Errorf(`%q is not a decimal mark; use "." or ","`, c.Decimal)
}

func (c *compiler) field(path string) (*field, error) {
	if path != "" && c.source.format == formatRaw && c.Script == "" {
		return nil, errors.New(`format "raw" leaves a payload unread, so it has no fields; remove one of the two`)
	}
	return newField(path)
}

func (c *compiler) split() error {
	if c.Split != "" && c.Script != "" {
		return errors.New("a script gets the whole message; remove split, and return a list of readings")
	}
	f, err := c.field(c.Split)
	if f != nil {
		c.source.split = f.path
	}
	return err
}

func (c *compiler) timeField() error {
	f, err := c.field(c.TimeField)
	if f != nil {
		c.source.assigner, c.source.timeField = assignField, f
	}
	return err
}

var errTwoAssigners = errors.New("a source finds its time in one way; keep one of time_field, time_column and script")

func (c *compiler) timeColumn() error {
	switch {
	case c.TimeColumn == nil:
		return nil
	case c.source.assigner != "":
		return errTwoAssigners
	case *c.TimeColumn < 0:
		return errors.New("columns count from 0; use 0 for the first")
	}
	c.source.assigner, c.source.timeColumn = assignColumn, *c.TimeColumn
	return c.needCSV()
}

func (c *compiler) script() (err error) {
	if c.Script == "" {
		return nil
	}
	if c.source.assigner != "" {
		return errTwoAssigners
	}
	if c.scriptText, err = os.ReadFile(c.Script); err != nil {
		return fmt.Errorf("%w; give the path of a Starlark file", err)
	}
	if c.source.script, err = script.Compile(filepath.Base(c.Script), c.scriptText, c.ScriptParam); err != nil {
		return fmt.Errorf("%w; correct the script", err)
	}
	c.source.assigner = assignScript
	return nil
}

func (c *compiler) scriptParam() error {
	if c.ScriptParam != "" && c.Script == "" {
		return errors.New("there is no script to give it to; set script, or remove it")
	}
	return nil
}

// assigner checks the named assigner against the one that the other keys imply.
func (c *compiler) assigner() error {
	named, implied := assigner(strings.ToLower(cmp.Or(c.Assigner, "auto"))), c.source.assigner
	switch {
	case !slices.Contains([]assigner{assignAuto, assignField, assignColumn, assignIngest, assignScript}, named):
		return fmt.Errorf("%q is not an assigner; use auto, field, column, ingest or script", c.Assigner)
	case implied != "" && named != assignAuto && named != implied:
		return fmt.Errorf("the other keys imply %q; remove assigner, or them", implied)
	case implied != "":
		return nil
	case named == assignField:
		return errors.New(`"field" needs a path; add time_field`)
	case named == assignScript:
		return errors.New(`"script" needs a file; add script`)
	}
	if c.source.assigner = named; named == assignColumn {
		return c.needCSV()
	}
	return nil
}

// LoadZone takes an IANA name, or a fixed offset such as +02:00 or UTC+2.
func LoadZone(name string) (*time.Location, error) {
	upper := strings.ToUpper(name)
	offset := strings.TrimPrefix(strings.TrimPrefix(upper, "UTC"), "GMT")
	switch {
	case name == "":
		return nil, nil
	case offset == "" || upper == "Z":
		return time.UTC, nil
	case offset[0] == '+' || offset[0] == '-':
		if east, ok := timetext.Offset(offset); ok {
			return time.FixedZone(name, east), nil
		}
	default:
		if zone, err := time.LoadLocation(name); err == nil {
			return zone, nil
		}
	}
	return nil, fmt.Errorf(`%q is not a zone; use an IANA name, with its capitals, such as "Europe/Berlin" or "America/New_York", or an offset such as "+02:00"`, name)
}

// field is a configured path.
type field struct {
	text string
	key  []byte // text again, for findings
	path jsontext.Path
}

// newField returns nil for an empty path.
func newField(text string) (*field, error) {
	if text == "" {
		return nil, nil
	}
	path, err := jsontext.ParsePath(text)
	if err != nil {
		return nil, err
	}
	return &field{text, []byte(text), path}, nil
}
