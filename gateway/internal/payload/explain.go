package payload

import (
	"cmp"
	"fmt"

	"github.com/tidemark-iot/tidemark/gateway/internal/payload/timetext"
)

// The most readings, and lines printed by a script, that an account shows.
const (
	maxExplained = 20
	maxPrinted   = 100
)

// account gathers the lines of Explain. A nil one gathers nothing.
type account struct {
	lines             []string
	readings, printed int
}

func (a *account) addf(format string, args ...any) {
	a.lines = append(a.lines, fmt.Sprintf(format, args...))
}

func (a *account) source(s *Source) {
	if s.Topic == "" {
		a.addf("source: none matches, so everything is detected")
		return
	}
	a.addf("source: topic %q, assigner %s", s.Topic, s.assigner)
	if s.Ignore {
		a.addf("source: ignore is set, so the message goes only to local subscribers")
	}
}

func (a *account) format(used payloadFormat, s *Source) {
	switch {
	case a == nil:
	case used == formatRaw:
		a.addf("format: raw, kept as opaque bytes")
	case s.format == formatAuto:
		a.addf("format: %s, detected", used)
	default:
		a.addf("format: %s", used)
	}
}

// restart takes back the readings so far.
func (a *account) restart() {
	if a != nil {
		a.lines, a.readings = a.lines[:len(a.lines)-min(a.readings, maxExplained+1)], 0
	}
}

func (a *account) printer() func(string) {
	if a == nil {
		return nil
	}
	return func(line string) {
		if a.printed++; a.printed <= maxPrinted {
			a.addf("script: %.500s", line)
		}
	}
}

func (a *account) reading(s *Source, found *finding) {
	if a == nil {
		return
	}
	if a.readings++; a.readings <= maxExplained {
		a.addf("reading %d: %s", a.readings, describe(s, found))
	} else if a.readings == maxExplained+1 {
		a.addf("further readings are not explained")
	}
}

func describe(s *Source, found *finding) string {
	place := found.place()
	if found.inherited {
		place += " of the envelope"
	}
	switch {
	case found.kind == missing:
		return "no time found; arrival time is used"
	case found.kind == unreadable:
		return fmt.Sprintf("%s holds %.60s, which cannot be read; arrival time is used", place, found.value)
	case found.kind == relative && found.offset == 0:
		return "arrival time, by " + place
	case found.kind == relative:
		return fmt.Sprintf("time from %s, %s from arrival", place, found.offset)
	}
	text := fmt.Sprintf("time from %s = %.60s, %s", place, found.value, describeSpelling(s, found.Parsed))
	if found.Unset() {
		text += "; the clock is not set, so arrival time is used"
	}
	return text
}

func describeSpelling(s *Source, p timetext.Parsed) string {
	spelling := cmp.Or(s.settings.TimeFormat, "detected")
	switch {
	case p.Uptime:
		return fmt.Sprintf("unit %s since the device started", p.Unit)
	case p.Unit != timetext.BySize:
		return fmt.Sprintf("unit %s since 1970 (%s), zone UTC", p.Unit, spelling)
	case !p.Local:
		return fmt.Sprintf("text (%s), zone as the payload gives it", spelling)
	case s.zone == nil:
		return fmt.Sprintf("text (%s) with no zone, read as UTC; set timezone if the device keeps local time", spelling)
	}
	return fmt.Sprintf("text (%s) with no zone, read in zone %s", spelling, s.zone)
}
