package access

import (
	"fmt"
	"io"
	"iter"
	"os"
	"strings"

	"github.com/tidemark-iot/tidemark/internal/plaintext"
)

// maxFileSize keeps a mistaken path from filling memory. It is room for half a million entries.
const maxFileSize = 64 << 20

// readEntries returns the text of a password or tokens file, however an editor has saved it.
func readEntries(file string) (string, error) {
	f, err := os.Open(file)
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return "", err
	}
	if len(data) > maxFileSize {
		return "", fmt.Errorf("%s is over %d MiB", file, maxFileSize>>20)
	}
	text := string(plaintext.Trim(plaintext.FromUTF16(data)))
	return strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n", plaintext.ByteOrderMark, "").Replace(text), nil
}

// entry is a line of the form name:hash. Its name is empty if the line has another form.
type entry struct{ name, hash string }

// entries yields the lines that are not blank or comments, by their numbers.
func entries(text string) iter.Seq2[int, entry] {
	return func(yield func(int, entry) bool) {
		for i, line := range strings.Split(text, "\n") {
			if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
				continue
			}
			var e entry
			if name, rest, found := strings.Cut(line, ":"); found {
				hash, _, _ := strings.Cut(rest, "#")
				e = entry{strings.TrimSpace(name), strings.TrimSpace(hash)}
			}
			if !yield(i+1, e) {
				return
			}
		}
	}
}
