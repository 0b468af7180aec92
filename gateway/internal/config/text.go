package config

import (
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"

	"github.com/tidemark-iot/tidemark/internal/plaintext"
)

// decodeText turns a file as any editor saves it into UTF-8 with LF line ends.
// Bytes of another encoding become U+FFFD, which is harmless in a comment.
func decodeText(data []byte) string {
	text := strings.ToValidUTF8(string(plaintext.Trim(plaintext.FromUTF16(data))), string(utf8.RuneError))
	return strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n", "\n\ufeff", "\n").Replace(text)
}

// syntaxError explains why text is not TOML. It quotes nothing after the key,
// because the line may hold a secret.
func syntaxError(file, text string, err error) *Error {
	number, column := 1, 1
	if decodeErr, ok := errors.AsType[*toml.DecodeError](err); ok {
		number, column = decodeErr.Position()
	}
	lines := strings.Split(text, "\n")
	number = max(1, min(number, len(lines)))
	line := strings.TrimSpace(lines[number-1])
	near := lines[number-1][max(0, min(column-1, len(lines[number-1]))):]

	key := ""
	if match := regexp.MustCompile(`^(?:\[+\s*([\w.-]+)|([\w.-]+)[\s\x{a0}]*=|([a-z_]+):(?:\s|$))`).FindStringSubmatch(line); match != nil {
		key = match[1] + match[2] + match[3]
	}
	return &Error{File: file, Line: number, Key: key, Problem: syntaxProblem(key, line, near, err.Error())}
}

// syntaxProblem names the usual slips; near is the line from where the parser stopped.
func syntaxProblem(key, line, near, message string) string {
	_, value, hasValue := strings.Cut(line, "=")
	value = strings.TrimSpace(value)
	first, _ := utf8.DecodeRuneInString(near)
	const curly = "“”„‘’«»"
	switch {
	case strings.Contains(message, "already") && strings.HasPrefix(line, "["):
		if sectionNamed(key).repeats {
			return "this table is defined twice; write each one as [[" + key + "]], with double brackets"
		}
		return "this table is defined twice; put its keys under one heading"
	case strings.Contains(message, "already"):
		return "this key is set twice in one table; remove one, or add the missing [[table]] heading between them"
	case strings.ContainsAny(line, curly):
		return `curly quotes, as word processors write them, are not TOML; retype them as straight quotes (")`
	case strings.ContainsRune("\u00a0\u2007\u202f\u200b\u3000\ufeff", first):
		return "an invisible character, such as a no-break space from a web page, is not TOML; retype the spaces on this line"
	case first == utf8.RuneError && near != "":
		return notUTF8
	case strings.HasPrefix(line, "```"):
		return "this is a Markdown code fence, copied along with the settings; remove the line"
	case strings.HasPrefix(line, ";"), strings.HasPrefix(line, "//"):
		return "this is not a TOML comment; start it with #"
	case strings.HasPrefix(line, "[") && !hasValue:
		return "this is not a table heading; write it as [buffer] or [[uplink]], alone on its line"
	case strings.Contains(message, "escape"):
		return `a backslash within "double quotes" starts an escape; put the text in 'single quotes', or double the backslash`
	case !hasValue:
		return `this line is not valid TOML; write key = "value", and check for a missing quote, comma or ] on it or above it`
	case value == "" || value[0] == '#':
		return "the value is missing; give one, or remove the line"
	case strings.EqualFold(value, "true"), strings.EqualFold(value, "false"):
		return "true and false are written in lower case; write " + strings.ToLower(value)
	case value[0] == '[':
		return `this is not a valid list; write it as ["one", "two"]`
	case value[0] == '{':
		return `this is not a valid table; write it as { name = "value", other = "value" }`
	case value[0] != '"' && value[0] != '\'':
		return `this value is not a number, true or false; put text, durations and sizes in quotes, as in "30s"`
	}
	return `this line is not valid TOML; write key = "value", close the quotes, and start a comment with #`
}

const notUTF8 = "this line holds a character that is not UTF-8; retype it and save the file as UTF-8"
