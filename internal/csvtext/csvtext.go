// Package csvtext reads rows of CSV as devices and people write them: of any
// width, with white space around cells, and with bare quotes within them.
package csvtext

import (
	"bufio"
	"encoding/csv"
	"errors"
	"io"
	"strings"
	"sync"
	"unicode"
)

// Reader reads the rows of one text.
type Reader struct {
	text   strings.Reader
	buffer *bufio.Reader
	rows   *csv.Reader
}

// readers spares each short text the 4 KiB that a csv.Reader allocates.
var readers = sync.Pool{New: func() any {
	r := &Reader{buffer: bufio.NewReader(nil)}
	r.rows = csv.NewReader(r.buffer)
	r.rows.FieldsPerRecord = -1
	return r
}}

// Open starts on a text that nobody can correct, such as a message: a quote that is left open runs to its end.
func Open(text string, delimiter rune) *Reader {
	r := readers.Get().(*Reader)
	r.text.Reset(text)
	r.buffer.Reset(&r.text)
	r.rows.Comma, r.rows.LazyQuotes, r.rows.TrimLeadingSpace = delimiter, true, delimiter != '\t'
	return r
}

// Close ends the use of the reader. Its rows stay valid.
func (r *Reader) Close() {
	r.text.Reset("")
	readers.Put(r)
}

// Read returns the next row that is not an empty line, or io.EOF.
func (r *Reader) Read() ([]string, error) {
	cells, err := r.rows.Read()
	for i := range cells {
		cells[i] = strings.TrimSpace(cells[i])
	}
	return cells, err
}

// Split reads one row of a file. If a quote does not close at the end of a cell, it returns the cells before that one.
func Split(row string, delimiter rune) (cells []string, closed bool) {
	r := Open(standardQuotes(row, string(delimiter)), delimiter)
	defer r.Close()
	r.rows.LazyQuotes, r.rows.TrimLeadingSpace = false, false
	cells, err := r.Read()
	return cells, err == nil || errors.Is(err, io.EOF)
}

// standardQuotes drops the spaces around a quoted cell, and quotes a cell that holds a bare quote.
// LazyQuotes is no help: it takes "a" ,b for one cell, and lets an open quote swallow the rows below.
func standardQuotes(row, delimiter string) string {
	if !strings.Contains(row, `"`) {
		return row
	}
	parts, open := strings.Split(row, delimiter), false
	for i, part := range parts {
		quoted := open
		if !open {
			part = strings.TrimLeft(part, " ")
			quoted = strings.HasPrefix(part, `"`)
			if rest, empty := strings.CutPrefix(part, `""`); empty && !strings.HasPrefix(rest, `"`) {
				part, quoted = rest, false // ""a is a
			}
		}
		if quotes := strings.Count(part, `"`); quoted {
			if open = open != (quotes%2 == 1); !open {
				part = strings.TrimRightFunc(part, unicode.IsSpace)
			}
		} else if quotes > 0 {
			part = `"` + strings.ReplaceAll(part, `"`, `""`) + `"`
		}
		parts[i] = part
	}
	return strings.Join(parts, delimiter)
}
