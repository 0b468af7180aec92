package recording

import (
	"strings"

	"github.com/tidemark-iot/tidemark/internal/jsontext"
)

// DecimalMark stands between a number's whole part and its fraction.
type DecimalMark byte

// The two marks.
const (
	Point DecimalMark = '.'
	Comma DecimalMark = ','
)

// numberStyle is what is known of how one column writes numbers.
type numberStyle struct {
	mark    DecimalMark // the last that a value has shown
	assumed DecimalMark // for a value that could be read either way
	line    int         // of that value
	value   string
}

// number returns a cell as a JSON number, or "" if it is text.
func (t *table) number(f *field, cell string) (string, error) {
	if !strings.ContainsAny(cell, ".,") && jsontext.IsNumber([]byte(cell)) {
		return cell, nil
	}
	withPoint, withComma := readNumber(cell, Point), readNumber(cell, Comma)
	style, mark := &f.numbers, Point
	switch {
	case withPoint == withComma:
		return withPoint, nil
	case t.Decimal != 0:
		mark = t.Decimal
	case withPoint != "" && withComma != "":
		var err error
		if mark, err = t.assume(f, cell); err != nil {
			return "", err
		}
	case strings.Count(cell, ".") > 1 && !strings.Contains(cell, ",") && style.mark != Comma:
		return "", nil // an address or a version, sooner than millions
	default:
		if withComma != "" {
			mark = Comma
		}
		if style.mark = mark; style.assumed != 0 && style.assumed != mark {
			return "", t.errorf("%q in column %q has another decimal mark than was assumed for %q on line %d; give the right one with --decimal . or --decimal ,",
				cell, f.key, style.value, style.line)
		}
	}
	if mark == Comma {
		return withComma, nil
	}
	return withPoint, nil
}

// assume finds the mark for a value such as 1,234: the column's, or else the
// one that goes with the delimiter.
func (t *table) assume(f *field, cell string) (DecimalMark, error) {
	style, mark := &f.numbers, Point
	if style.mark != 0 {
		return style.mark, nil
	}
	if strings.Contains(cell, ",") {
		mark = Comma
	}
	if mark == Comma && t.delimiter != ';' || style.assumed != 0 && style.assumed != mark {
		return 0, t.errorf("%q in column %q could be a fraction or thousands; give the decimal mark with --decimal . or --decimal ,", cell, f.key)
	}
	if style.assumed == 0 {
		style.assumed, style.line, style.value = mark, t.line, cell
		if t.delimiter == ';' {
			t.note("decimal", "%q in column %q is read as a fraction; if it is thousands, give the decimal mark with --decimal", cell, f.key)
		}
	}
	return mark, nil
}

// readNumber respells a number for JSON, or returns "". Leading zeros mark an id, which stays text.
func readNumber(text string, mark DecimalMark) string {
	text = strings.Replace(strings.TrimPrefix(text, "+"), "\u2212", "-", 1)
	digits, negative := strings.CutPrefix(text, "-")
	if digits == "" || digits[0] != byte(mark) && !isDigits(digits[:1]) {
		return ""
	}
	exponent := ""
	if at := strings.IndexAny(digits, "eE"); at >= 0 {
		digits, exponent = digits[:at], digits[at:]
	}
	whole, fraction, _ := strings.Cut(digits, string(rune(mark)))
	if whole == "" && fraction != "" {
		whole = "0"
	}
	number := ungroup(whole)
	if number == "" {
		return ""
	}
	if fraction != "" {
		number += "." + fraction
	}
	if negative {
		number = "-" + number
	}
	if number += exponent; !jsontext.IsNumber([]byte(number)) {
		return ""
	}
	return number
}

// ungroup takes the marks from between thousands. It returns "" if they stand elsewhere.
func ungroup(whole string) string {
	if isDigits(whole) {
		return whole
	}
	for _, mark := range []string{",", ".", " ", "'", "\u00a0", "\u202f", "\u2019"} {
		groups := strings.Split(whole, mark)
		valid := len(groups) > 1 && len(groups[0]) <= 3 && isDigits(groups[0]) && groups[0][0] != '0'
		for _, group := range groups[1:] {
			valid = valid && len(group) == 3 && isDigits(group)
		}
		if valid {
			return strings.Join(groups, "")
		}
	}
	return ""
}

func isDigits(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}
