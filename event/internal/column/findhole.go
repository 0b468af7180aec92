package column

import "time"

// hole is a part of a text that the template leaves out. Where the holes go
// affects only the size of a batch: any choice decodes alike.
type hole struct {
	start, end int
	shape      byte
	value      decimal // unless it is the event time
}

func isDigit(c byte) bool { return c-'0' < 10 }

func isLetter(c byte) bool { return (c|0x20)-'a' < 26 }

func isWord(c byte) bool { return isDigit(c) || isLetter(c) }

// byteAt returns zero outside the text.
func byteAt(text []byte, i int) byte {
	if i < 0 || i >= len(text) {
		return 0
	}
	return text[i]
}

// nextNumber finds the next digit that starts a word, or the end of the text.
func nextNumber(text []byte, from int) int {
	for i := from; i < len(text); i++ {
		if isDigit(text[i]) && !isWord(byteAt(text, i-1)) {
			return i
		}
	}
	return len(text)
}

// scanDigits adds the digits at text[i:] to units, which is garbage if they are too many.
func scanDigits(text []byte, i int, units int64) (int, int64) {
	for ; i < len(text) && isDigit(text[i]); i++ {
		units = units*10 + int64(text[i]-'0')
	}
	return i, units
}

// findHole looks at the digits at text[start:]. Its end is past them even if they make no hole.
func findHole(text []byte, start int, eventTime time.Time) (h hole, found bool) {
	point, units := scanDigits(text, start, 0)
	width := point - start
	if h, found = findTime(text, start, width, eventTime); found {
		return h, true
	}
	h = hole{start: start, end: point, value: decimal{units: units}}
	if byteAt(text, point) == '.' && isDigit(byteAt(text, point+1)) {
		h.end, h.value.units = scanDigits(text, point+1, units)
		h.value.decimals = h.end - point - 1
	}
	padded := text[start] == '0'
	if width+h.value.decimals > maxDigits || padded && width > maxPadded || continuesAsName(text, h.end) {
		return h, false
	}
	h.shape = byte(h.value.decimals)
	if padded {
		h.shape += byte(width-1) * shapePadding
	}
	if byteAt(text, start-1) == '-' && !isWord(byteAt(text, start-2)) && h.value.units != 0 {
		h.start, h.value.units = start-1, -h.value.units
	}
	return h, true
}

// continuesAsName tells the start of a UUID or a hash from a number with a unit
// after it. Holes in those would come and go, and shift all later ones.
func continuesAsName(text []byte, end int) bool {
	if isLetter(byteAt(text, end)) {
		end++
	}
	next := byteAt(text, end)
	return next == '-' || isWord(next)
}

// findTime looks for the event time, to the second or finer, at text[start:].
func findTime(text []byte, start, digits int, eventTime time.Time) (hole, bool) {
	const epochDigits, yearDigits, dateSize = 10, 4, len("2006-01-02T15:04:05")
	var buffer [32]byte
	switch {
	case digits >= epochDigits:
		if commonPrefix(text[start:], appendEpoch(buffer[:0], eventTime)) == digits {
			return hole{start: start, end: start + digits, shape: shapeEpoch + byte(digits)}, true
		}
	case digits == yearDigits && byteAt(text, start+digits) == '-':
		if n := commonPrefix(text[start:], appendDate(buffer[:0], eventTime)); n >= dateSize {
			return hole{start: start, end: start + n, shape: shapeDate + byte(n)}, true
		}
	}
	return hole{}, false
}

func commonPrefix(a, b []byte) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}
