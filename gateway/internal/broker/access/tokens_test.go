package access

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// tokensFile takes gateways and their tokens in turn.
func tokensFile(t *testing.T, pairs ...string) (file, text string) {
	file = filepath.Join(t.TempDir(), "sites")
	for i := 0; i < len(pairs); i += 2 {
		if err := setEntry(file, pairs[i], pairs[i+1]); err != nil {
			t.Fatal(err)
		}
	}
	text, err := readEntries(file)
	if err != nil {
		t.Fatal(err)
	}
	return file, text
}

func loadTokens(t *testing.T, file string, before *Tokens) *Tokens {
	t.Helper()
	tokens, err := LoadTokens(file, before)
	if err != nil {
		t.Fatal(err)
	}
	return tokens
}

func overwrite(t *testing.T, file, text string) {
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestTokens_FilesAsPeopleSaveThem(t *testing.T) {
	file, clean := tokensFile(t, "barn", "b", "b8%3A27", "m")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":           strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16":       utf16,
		"joined files": strings.ReplaceAll(clean, "\n", "\n\ufeff"),
		"comments":     "# sites\n\n  " + strings.ReplaceAll(strings.ReplaceAll(clean, ":", " : "), "\n", " # north\n\t\n"),
		"no last end":  strings.TrimSpace(clean),
	} {
		overwrite(t, file, text)
		if tokens := loadTokens(t, file, nil); !tokens.Verify("barn", "b") || !tokens.Verify("b8:27", "m") {
			t.Errorf("%s: a token is refused", name)
		}
		if err := DeletePassword(file, "barn"); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		if tokens := loadTokens(t, file, nil); tokens.Verify("barn", "b") || !tokens.Verify("b8:27", "m") {
			t.Errorf("%s: the wrong token is revoked", name)
		}
	}
}

func TestTokens_BadLinesAreNamedAndNotQuoted(t *testing.T) {
	file, clean := tokensFile(t, "barn", "b")
	for line, want := range map[string]string{"hunter2": "gateway:hash", "mill:hunter2": "not a $6$", clean: "earlier line"} {
		overwrite(t, file, clean+line)
		if _, err := LoadTokens(file, nil); err == nil || !strings.Contains(err.Error(), "sites:2: ") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", line, err)
		}
	}
}

func TestTokens_HashesEachPairOnceAtMost(t *testing.T) {
	file, _ := tokensFile(t, "barn", "b", "mill", "m", "shed", "")
	tokens, hashes := loadTokens(t, file, nil), 0
	for _, s := range tokens.sites {
		derive := s.derive
		s.derive = func(token []byte) []byte { hashes++; return derive(token) }
	}
	try := func(gateway, token string, right bool, total int) {
		t.Helper()
		for range 2 {
			if got := tokens.Verify(gateway, token); got != right || hashes != total {
				t.Errorf("%q for %s: %v after %d hashes, want %v after %d", token, gateway, got, hashes, right, total)
			}
		}
	}
	try("barn", "b", true, 1)
	try("barn", "guess", false, 1)
	try("dock", "b", false, 1)
	try("shed", "", false, 1)
	try("mill", "b", false, 2)
	try("mill", "m", true, 3)

	if err := SetPassword(file, "mill", "new"); err != nil {
		t.Fatal(err)
	}
	if tokens = loadTokens(t, file, tokens); tokens.Owner("b") != "barn" || tokens.Owner("m") != "" {
		t.Errorf("after a reload, the owners are %q and %q", tokens.Owner("b"), tokens.Owner("m"))
	}
	try("barn", "b", true, 3)
	try("mill", "m", false, 3)
	try("mill", "new", true, 3)
}
