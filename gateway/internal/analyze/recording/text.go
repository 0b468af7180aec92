package recording

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/tidemark-iot/tidemark/internal/plaintext"
)

const readSize = 64 << 10

var errNotText = errors.New("it is not text; give CSV or JSON Lines (`tidemark decode` turns a CBOR batch into JSON Lines)")

// openText undoes gzip, UTF-16 and a byte order mark.
func openText(input io.Reader) (*bufio.Reader, error) {
	text := bufio.NewReaderSize(input, readSize)
	if head, _ := text.Peek(2); string(head) == "\x1f\x8b" {
		unzipped, err := gzip.NewReader(text)
		if err != nil {
			return nil, fmt.Errorf("cannot unzip it: %w", err)
		}
		text = bufio.NewReaderSize(unzipped, readSize)
	}
	head, err := text.Peek(4)
	switch start := string(head); {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case start == "PK\x03\x04" || start == "\xd0\xcf\x11\xe0":
		return nil, errors.New("it is a workbook or a zip archive; save the sheet as CSV, or unpack the archive")
	}
	text = bufio.NewReaderSize(plaintext.NewReader(text), readSize)
	head, _ = text.Peek(512)
	if end := bytes.IndexAny(head, "\x00\r\n"); end >= 0 && head[end] == 0 {
		return nil, errNotText
	}
	if bytes.HasPrefix(head, []byte(plaintext.ByteOrderMark)) {
		_, _ = text.Discard(len(plaintext.ByteOrderMark)) // it was just seen
	}
	return text, nil
}

// asUTF8 takes text that is not UTF-8 for what Excel writes in the West.
func (r *reader) asUTF8(text []byte) []byte {
	if utf8.Valid(text) {
		return text
	}
	r.note("encoding", "this is not UTF-8, so it is read as Windows-1252; if names look wrong, save the file as UTF-8")
	return plaintext.FromWindows1252(text)
}
