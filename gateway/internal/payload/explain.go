package payload

import (
	"cmp"
	"fmt"

	"github.com/tidemark-iot/tidemark/gateway/internal/payload/timetext"
)

// The most readings, and lines printed by a script, that an explanation shows.
const (
	maxExplained = 20
	maxPrinted   = 100
)

// explanation gathers the lines of Explain. A nil one gathers nothing.
type explanation struct {
	lines             []string
	readings, printed int
}

func (e *explanation) addf(format string, args ...any) {
	e.lines = append(e.lines, fmt.Sprintf(format, args...))
}

func (e *explanation) source(s *Source) {
	if s.Topic == "" {
		e.addf("source: none matches, so everything is detected")
		return
	}
	e.addf("source: topic %q, assigner %s", s.Topic, s.assigner)
	if s.Ignore {
		e.addf("source: ignore is set, so the message goes only to local subscribers")
	}
}

func (e *explanation) format(used payloadFormat, s *Source) {
	switch {
	case e == nil:
	case used == formatRaw:
		e.addf("format: raw, kept as opaque bytes")
	case s.format == formatAuto:
		e.addf("format: %s, detected", used)
	default:
		e.addf("format: %s", used)
	}
}

// restart takes back the readings so far.
func (e *explanation) restart() {
	if e != nil {
		e.lines, e.readings = e.lines[:len(e.lines)-min(e.readings, maxExplained+1)], 0
	}
}

func (e *explanation) printer() func(string) {
	if e == nil {
		return nil
	}
	return func(line string) {
		if e.printed++; e.printed <= maxPrinted {
			e.addf("script: %.500s", line)
		}
	}
}

func (e *explanation) reading(s *Source, found *finding) {
	if e == nil {
		return
	}
	if e.readings++; e.readings <= maxExplained {
		e.addf("reading %d: %s", e.readings, describe(s, found))
	} else if e.readings == maxExplained+1 {
		e.addf("further readings are not explained")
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
		text += "; the clock is not set, so arrival time is used for event_time"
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
