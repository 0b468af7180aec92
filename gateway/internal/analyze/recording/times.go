package recording

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/payload/timetext"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
)

var errRounded = errors.New("a spreadsheet has rounded this epoch")

// parseTime tries the given format first, so that columns may differ in spelling.
func (r *reader) parseTime(of column, text string, near time.Time) (timetext.Parsed, error) {
	context := timetext.Context{Zone: r.Zone, Near: near}
	parsed, err := r.TimeFormat.Parse([]byte(text), context)
	if err != nil && !r.TimeFormat.Detects() {
		var detect timetext.Format
		if detected, failure := detect.Parse([]byte(text), context); failure == nil {
			parsed, err = detected, nil
		}
	}
	switch {
	case err != nil:
	case parsed.Unit != timetext.BySize && !parsed.Unset() && isRounded(text):
		err = errRounded
	case parsed.Local && r.Zone == nil:
		r.note("zone", "%s %q has no zone, so it and others like it are read as UTC; if they are local times, add --timezone, such as Europe/Berlin",
			r.Columns.name(of), text)
	case parsed.Ambiguous:
		r.note("daylight", "daylight saving repeated or skipped %s %q, so the candidate nearest the times around it is used; export UTC to be sure",
			r.Columns.name(of), text)
	}
	return parsed, err
}

// isRounded knows 1.41562E+12: too few digits for an epoch's seconds.
func isRounded(text string) bool {
	const digitsInSeconds = 10
	at := strings.IndexAny(text, "eE")
	return at >= 0 && len(strings.ReplaceAll(text[:at], ".", "")) < digitsInSeconds-2
}

// trueTime reads a time that is taken as true, and so must be a real one.
func (r *reader) trueTime(of column, text string, near time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, r.errorf("%s is empty; fill it in, or remove the row", r.Columns.name(of))
	}
	parsed, err := r.parseTime(of, text, near)
	if err != nil {
		return time.Time{}, r.errorf("%s", r.explainTime(of, text, err))
	}
	if parsed.Unset() {
		fix := "name the right column with " + columnFlags[of] + ", or remove the row"
		if days, err := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64); err == nil && days > 36_000 && days < 80_000 {
			fix = "if it is a spreadsheet's count of days, format the column as yyyy-mm-dd hh:mm:ss and export it again"
		}
		return time.Time{}, r.errorf("%s %.60q is before 2001, so it cannot be a true time; %s", r.Columns.name(of), text, fix)
	}
	return parsed.Time.Truncate(time.Millisecond), nil
}

// date gives a reading its event time. As in the gateway, one that has none
// usable is kept, with its arrival time and a flag.
func (r *reader) date(reading *sensor.Reading, text string, arrival time.Time) error {
	reading.Time = arrival
	if isMissing(text) {
		reading.Flags = event.FlagNoTime
		r.note("no time", "%s is %q, so this row and others like it take their arrival time and the flag no_time", r.Columns.name(eventColumn), text)
		return nil
	}
	parsed, err := r.parseTime(eventColumn, text, arrival)
	if err != nil {
		reading.Flags = event.FlagBadTime
		return r.unreadable(text, err)
	}
	r.sawEventTime, reading.Clock, reading.Local = true, parsed.Clock(), parsed.Local
	if parsed.Unset() {
		reading.Flags = event.FlagClockUnset
		r.note("unset", "%s %.60q is an uptime or before 2001, so this row and others like it take their arrival as event_time, and the flag clock_unset",
			r.Columns.name(eventColumn), text)
		return nil
	}
	if reading.Time = parsed.Time; parsed.Ambiguous {
		reading.Flags = event.FlagAmbiguousTime
	}
	return nil
}

// unreadable fails for what is wrong with the whole column, and not with one device's time.
func (r *reader) unreadable(text string, cause error) error {
	if errors.Is(cause, timetext.ErrOrder) || errors.Is(cause, errRounded) {
		return r.errorf("%s", r.explainTime(eventColumn, text, cause))
	}
	if r.badEventTime == nil {
		why := r.explainTime(eventColumn, text, cause)
		r.badEventTime = r.errorf("%s", why)
		r.note("bad time", "%s. This row and others like it take their arrival time and the flag bad_time", why)
	}
	return nil
}

// explainTime puts this command's options in the place of a source's settings.
func (r *reader) explainTime(of column, text string, err error) string {
	cause, _, _ := strings.Cut(err.Error(), ";")
	fix := "write it as in 2026-03-02T10:03:00Z or as an epoch, or give its pattern with --time-format"
	switch {
	case errors.Is(err, timetext.ErrOrder):
		fix = `give it with --time-format, such as "dd/MM/yyyy HH:mm:ss" or "MM/dd/yyyy HH:mm:ss"`
		if at := strings.IndexAny(text, "/.-"); at >= 0 {
			fix = strings.ReplaceAll(fix, "/", text[at:at+1])
		}
	case errors.Is(err, timetext.ErrZone):
		fix = "give it with --timezone, such as America/Chicago"
	case errors.Is(err, timetext.ErrMismatch):
		cause, fix = "it does not fit --time-format", "correct that option"
	case errors.Is(err, timetext.ErrRange):
		fix = "correct or remove the row"
	case errors.Is(err, errRounded):
		fix = "format the column as whole numbers and export it again"
	}
	const longest = 60
	return "cannot read " + r.Columns.name(of) + " " + strconv.Quote(text[:min(len(text), longest)]) + ": " + cause + "; " + fix
}

// isMissing knows the ways in which exports write that there is no value.
func isMissing(text string) bool {
	switch text {
	case "", "-", "null", "NULL", `\N`, "NA", "N/A", "n/a", "NaT", "None":
		return true
	}
	return false
}
