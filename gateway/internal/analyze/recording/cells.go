package recording

import (
	"bufio"
	"errors"
	"io"
	"strings"

	"github.com/tidemark-iot/tidemark/internal/plaintext"
)

// lines gives a file's lines, and counts them.
type lines struct {
	*reader
	scanner *bufio.Scanner
	count   int
}

func newLines(r *reader, text io.Reader) *lines {
	scanner := bufio.NewScanner(text)
	scanner.Buffer(make([]byte, readSize), maxRow)
	scanner.Split(splitLines)
	return &lines{reader: r, scanner: scanner}
}

// next returns io.EOF after the last line.
func (l *lines) next() (string, error) {
	l.count++
	l.line = l.count
	if l.scanner.Scan() {
		// Files that were joined have a mark each.
		return strings.TrimPrefix(string(l.asUTF8(l.scanner.Bytes())), plaintext.ByteOrderMark), nil
	}
	switch err := l.scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return "", l.errorf("it is over %d MiB long; put each reading on a line of its own", maxRow>>20)
	case err != nil:
		return "", l.errorf("%v", err)
	}
	return "", io.EOF
}

// cells reads the row that starts with a line, and goes on while a quote is open.
func (l *lines) cells(dst []string, line string, delimiter byte) ([]string, error) {
	const mostLines = 100
	start := l.count
	defer func() { l.line = start }()
	for {
		cells, closed := splitCells(dst[:0], line, delimiter)
		if closed {
			return cells, nil
		}
		more, err := l.next()
		if errors.Is(err, io.EOF) || l.count-start > mostLines || len(line) > maxRow {
			l.line = start
			return nil, l.errorf(`a quote in column %d does not close; close it, and write a quote within quotes as ""`, len(cells)+1)
		} else if err != nil {
			return nil, err
		}
		line += "\n" + more
	}
}

// splitCells differs from encoding/csv in taking spaces around quotes, and a bare
// quote within a cell, while it still refuses a quote that is left open.
func splitCells(dst []string, line string, delimiter byte) (cells []string, closed bool) {
	for more := true; more; {
		var quoted, plain string
		if line = strings.TrimLeft(line, " "); strings.HasPrefix(line, `"`) {
			if quoted, line, closed = cutQuoted(line[1:]); !closed {
				return dst, false
			}
		}
		end := strings.IndexByte(line, delimiter)
		if plain, more = line, end >= 0; more {
			plain, line = line[:end], line[end+1:]
		}
		if plain = strings.TrimSpace(plain); quoted != "" && plain != "" {
			return dst, false // the quote that seemed to close this cell opens another
		}
		dst = append(dst, strings.TrimSpace(quoted)+plain)
	}
	return dst, true
}

// cutQuoted reads up to and past the closing quote.
func cutQuoted(text string) (inside, rest string, closed bool) {
	for end := 0; ; end += 2 {
		next := strings.IndexByte(text[end:], '"')
		if next < 0 {
			return "", "", false
		}
		if end += next; !strings.HasPrefix(text[end+1:], `"`) {
			return strings.ReplaceAll(text[:end], `""`, `"`), text[end+1:], true
		}
	}
}
