// Package timetext reads times as programs print them: epochs, the common
// spellings, and Java or strftime patterns. What could mean two things is an error.
package timetext

import (
	"bytes"
	"errors"
	"time"
	_ "time/tzdata" // small systems ship no zone files
)

// The reasons why a text gives no time. Each names its fix.
var (
	ErrUnknown  = errors.New("it is not a time in any known spelling; set time_format")
	ErrRange    = errors.New("no such date or time exists; check the device's clock")
	ErrOrder    = errors.New(`the order of day, month and year is not certain; set time_format, such as "dd/MM/yyyy HH:mm:ss"`)
	ErrDateOnly = errors.New(`it has no time of day; if midnight is meant, set time_format, such as "yyyy-MM-dd"`)
	ErrNoDate   = errors.New("it has no full date; set time_format to take the date nearest arrival")
	ErrZone     = errors.New(`its zone is unknown or has several meanings; set timezone to the device's, such as "America/Chicago"`)
	ErrMismatch = errors.New("it does not fit time_format; correct or remove that setting")
)

// Context is what a text leaves unsaid.
type Context struct {
	Zone *time.Location // for a time without one; nil when not configured, which means UTC
	Near time.Time      // of several candidates, the one nearest this is taken
}

// Parsed is a time that was read.
type Parsed struct {
	Time      time.Time // in UTC, within the years 0 to 9999
	Unit      Unit      // of an epoch; BySize for any other spelling
	Local     bool      // the text had no zone, so the context's was used
	Ambiguous bool      // daylight saving repeated or skipped this wall time
	Uptime    bool      // Time is the Unix epoch plus a counter
}

// Unset reports whether the time comes from a clock that was never set.
func (p Parsed) Unset() bool {
	const year2001 = 978307200
	return p.Uptime || p.Time.Unix() < year2001
}

// oldestClock is the zero of Windows and OPC UA.
var oldestClock = time.Date(1601, 1, 1, 0, 0, 0, 0, time.UTC)

// Clock is Time, but not before 1601, for the year 1 would pass for no time at all.
func (p Parsed) Clock() time.Time {
	if p.Time.Before(oldestClock) {
		return oldestClock
	}
	return p.Time
}

// maxText is far beyond any real time, and bounds the work on one that is not.
const maxText = 128

// Format is a time_format. The zero value detects the spelling.
type Format struct {
	unit    Unit
	uptime  bool
	iso     bool
	pattern []element
}

var namedFormats = map[string]Format{
	"": {}, "auto": {}, "rfc3339": {iso: true}, "iso8601": {iso: true},
	"unix": {unit: Seconds}, "unix_s": {unit: Seconds}, "unix_ms": {unit: Millis},
	"unix_us": {unit: Micros}, "unix_ns": {unit: Nanos},
	"uptime_s": {unit: Seconds, uptime: true}, "uptime_ms": {unit: Millis, uptime: true},
	"uptime_us": {unit: Micros, uptime: true},
}

// NewFormat compiles the name of a format, or a Java or strftime pattern.
func NewFormat(spec string) (Format, error) {
	if named, ok := namedFormats[string(bytes.ToLower([]byte(spec)))]; ok {
		return named, nil
	}
	if spec == "%s" {
		return Format{unit: Seconds}, nil
	}
	pattern, err := compilePattern(spec)
	return Format{pattern: pattern}, err
}

// Detects reports whether the format is the zero value.
func (f *Format) Detects() bool { return f.unit == BySize && !f.iso && f.pattern == nil }

// IsUptime reports whether the format counts from the device's start.
func (f *Format) IsUptime() bool { return f.uptime }

// Parse reads one time.
func (f *Format) Parse(text []byte, ctx Context) (Parsed, error) {
	if len(text) > maxText {
		return Parsed{}, ErrUnknown
	}
	for text = bytes.TrimSpace(text); len(text) > 0 && text[len(text)-1] == 0; {
		text = text[:len(text)-1] // a C string's whole buffer
	}
	switch {
	case f.pattern != nil:
		return parsePattern(f.pattern, plainSpaces(text), ctx)
	case f.unit != BySize:
		parsed, err := Epoch(text, f.unit)
		if errors.Is(err, ErrUnknown) {
			err = ErrMismatch
		}
		parsed.Uptime = f.uptime
		return parsed, err
	case f.iso && (len(text) < 9 || text[4] != '-' && text[8] != 'T'):
		return Parsed{}, ErrMismatch
	}
	return detect(text, ctx)
}

// plainSpaces replaces the no-break spaces that locale-aware formatters print.
func plainSpaces(text []byte) []byte {
	for _, space := range [...]string{"\u00a0", "\u202f"} {
		if bytes.Contains(text, []byte(space)) {
			text = bytes.ReplaceAll(text, []byte(space), []byte(" "))
		}
	}
	return text
}

// printable checks that RFC 3339 can spell a time.
func printable(p Parsed) (Parsed, error) {
	const year0, year10000 = -62167219200, 253402300800
	if seconds := p.Time.Unix(); seconds < year0 || seconds >= year10000 {
		return Parsed{}, ErrRange
	}
	return p, nil
}

// Offset reads a text such as +02:00 or -5 as seconds east of UTC.
func Offset(text string) (east int, ok bool) {
	c := cursor{text: []byte(text)}
	east, ok = c.offset()
	return east, ok && c.done()
}
