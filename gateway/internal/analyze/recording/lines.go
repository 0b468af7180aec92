package recording

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/tidemark-iot/tidemark/internal/csvtext"
	"github.com/tidemark-iot/tidemark/internal/plaintext"
)

// lines gives a file's lines, and counts them.
type lines struct {
	*reader
	count int
}

// next returns io.EOF after the last line.
func (l *lines) next() (string, error) {
	l.count++
	l.line = l.count
	if l.input.Scan() {
		// Files that were joined have a mark each.
		return strings.TrimPrefix(string(l.asUTF8(l.input.Bytes())), plaintext.ByteOrderMark), nil
	}
	switch err := l.input.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return "", l.errorf("it is over %d MiB long; put each reading on a line of its own", maxRow>>20)
	case err != nil:
		return "", l.errorf("%v", err)
	}
	return "", io.EOF
}

// cells reads the row that starts with a line, and goes on while a quote is open.
func (l *lines) cells(line string, delimiter rune) ([]string, error) {
	const mostLines = 100
	start := l.count
	defer func() { l.line = start }()
	for {
		cells, closed := csvtext.Split(line, delimiter)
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

// splitLines is a bufio.SplitFunc for LF, CRLF and CR.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := bytes.IndexAny(data, "\r\n")
	switch {
	case end < 0 && atEOF && len(data) > 0:
		return len(data), data, nil
	case end < 0 || data[end] == '\r' && end+1 == len(data) && !atEOF:
		return 0, nil, nil
	case bytes.HasPrefix(data[end:], []byte("\r\n")):
		return end + 2, data[:end], nil
	}
	return end + 1, data[:end], nil
}
