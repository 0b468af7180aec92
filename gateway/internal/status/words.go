package status

import (
	"fmt"
	"hash/crc32"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// How many bytes of a text from outside are shown.
const (
	maxName  = 120
	maxError = 600
	keptEnd  = 40 // of those, from the end of a longer text
)

const (
	spelledSpace   = `\u{20}`
	markedBacktick = "\\`"
)

// hidden reports whether a character steers a terminal or the direction of text, or cannot be seen.
func hidden(r rune) bool { return !unicode.IsPrint(r) }

// printable spells out hidden characters and broken UTF-8. What then passes limit loses its
// middle, for a checksum that tells it from texts that differ only there.
func printable(text string, limit int) string {
	var out strings.Builder
	for rest := text; rest != ""; {
		r, size := utf8.DecodeRuneInString(rest)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&out, `\x%02x`, rest[0])
		case hidden(r):
			fmt.Fprintf(&out, `\u{%x}`, r)
		default:
			out.WriteRune(r)
		}
		rest = rest[size:]
	}
	whole := out.String()
	if len(whole) <= limit {
		return whole
	}
	end := fmt.Sprintf("...%08x...%s", crc32.ChecksumIEEE([]byte(text)), whole[len(whole)-keptEnd:])
	return strings.ToValidUTF8(whole[:limit-len(end)]+end, "")
}

// label is printable for a name, in which a space at either end would not be seen.
func label(text string) string {
	if rest, found := strings.CutPrefix(text, " "); found {
		text = spelledSpace + rest
	}
	if rest, found := strings.CutSuffix(text, " "); found {
		text = rest + spelledSpace
	}
	return printable(text, maxName)
}

// In our own words, backticks enclose code. One from outside is marked until its warning or text is complete.
func markBackticks(text string) string { return strings.ReplaceAll(text, "`", markedBacktick) }

func unmark(text string) string { return strings.ReplaceAll(text, markedBacktick, "`") }

// name is for a name from outside, in a warning or in WriteText.
func name(text string) string { return markBackticks(label(text)) }

// message is the same for an error.
func message(text string) string { return markBackticks(printable(text, maxError)) }

// Count counts a noun that takes an s.
func Count[N int | uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// andMore follows the first of n things.
func andMore(n int, noun string) string {
	if n <= 1 {
		return ""
	}
	return " (and " + Count(n-1, "more "+noun) + ")"
}

// roughly prints a length of time in one unit.
func roughly(d time.Duration) string {
	const year = 365 * day
	switch d = max(d, 0); {
	case d < 2*time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%d min", d.Round(time.Minute)/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%d h", d.Round(time.Hour)/time.Hour)
	case d < 2*year:
		return fmt.Sprintf("%d days", d.Round(day)/day)
	}
	return fmt.Sprintf("%d years", d/year)
}

func skew(milliseconds int64) string {
	by := (time.Duration(milliseconds) * time.Millisecond).Abs()
	if milliseconds < 0 {
		return roughly(by) + " behind"
	}
	return roughly(by) + " ahead"
}

func size(bytes int64) string {
	value, units := float64(bytes)/1024, []string{"KiB", "MiB", "GiB", "TiB"}
	for value >= 1024 && len(units) > 1 {
		value, units = value/1024, units[1:]
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", value), ".0") + " " + units[0]
}

// sentence makes one of a clause that starts with a word of ours.
func sentence(clause string) string { return strings.ToUpper(clause[:1]) + clause[1:] + "." }

func (r rise) when() string { return "most recently " + roughly(r.ago) + " ago" }
