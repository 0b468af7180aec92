package carry

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash/crc32"
)

// The names fit FAT's oldest rules, so no system has a reason to change more than their case.
const (
	listName  = "carried.txt"
	extension = ".tmk"
)

func fileName(number int) string { return fmt.Sprintf("%08d%s", number, extension) }

// listed is a line of a folder's list. A file is listed before it counts as delivered.
type listed struct {
	Name   string `json:"file"`
	Size   int64  `json:"bytes"`
	SHA256 string `json:"sha256"`
	Contents
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func lineChecksum(text []byte) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE(text)) }

func (l listed) line() []byte {
	text, _ := json.Marshal(l) // of strings and numbers, which cannot fail
	return fmt.Appendf(nil, "%s %s\n", lineChecksum(text), text)
}

// parseList returns the sound lines. A last line with no end is not damage: a carry was interrupted there.
func parseList(list []byte) (files []listed, damaged bool) {
	for line := range bytes.Lines(bytes.TrimPrefix(list, []byte("\ufeff"))) {
		var l listed
		switch sum, text, _ := bytes.Cut(bytes.TrimSpace(line), []byte(" ")); {
		case string(sum) == lineChecksum(text) && json.Unmarshal(text, &l) == nil:
			files = append(files, l)
		case len(sum) > 0 && bytes.HasSuffix(line, []byte("\n")):
			damaged = true
		}
	}
	return files, damaged
}
