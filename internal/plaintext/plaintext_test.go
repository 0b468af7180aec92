package plaintext

import (
	"bufio"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func stream(data string) (string, error) {
	text, err := io.ReadAll(NewReader(bufio.NewReader(iotest.OneByteReader(strings.NewReader(data)))))
	return string(text), err
}

func TestUTF16(t *testing.T) {
	for data, want := range map[string]string{
		"":                      "",
		"aé\xff":                "aé\xff",
		"\x00\x00a":             "\x00\x00a",
		"\xff\xfea\x00\xe9\x00": "aé",
		"\xfe\xff\x00a\x00\xe9": "aé",
		"a\x00\x3d\xd8\x00\xde": "a😀",
		"\x00a\xd8\x3d\xde\x00": "a😀",
		"a\x00\x3d\xd8b\x00":    "a\ufffdb",
		"\xff\xfea\x00\x3d\xd8": "a\ufffd",
		"\xff\xfe\xff\xfea\x00": "\ufeffa",
	} {
		if got := FromUTF16([]byte(data)); string(got) != want {
			t.Errorf("%q: got %q, want %q", data, got, want)
		}
		if got, err := stream(data); got != want || err != nil {
			t.Errorf("%q as a stream: got %q, %v; want %q", data, got, err, want)
		}
	}
}

func TestUTF16_OddLastByte(t *testing.T) {
	const data = "8\x004\x00\x00"
	if got := FromUTF16([]byte(data)); string(got) != "84" {
		t.Errorf("got %q", got)
	}
	if got, err := stream(data); got != "84" || !errors.Is(err, errCutShort) {
		t.Errorf("as a stream: got %q, %v", got, err)
	}
}

func TestFromWindows1252(t *testing.T) {
	if got := FromWindows1252([]byte("a\x80\x9f\xe9\x81\x8d\x8f\x90\x9d")); string(got) != "a€Ÿé\u0081\u008d\u008f\u0090\u009d" {
		t.Errorf("got %q", got)
	}
}

func TestTrim(t *testing.T) {
	if got := Trim([]byte("\ufeff a\x00b\n\x1a\x00")); string(got) != " a\x00b\n" {
		t.Errorf("got %q", got)
	}
}
