package format

import (
	"bytes"
	"errors"
	"strconv"
	"strings"

	"github.com/tidemark-iot/tidemark/internal/jsontext"
)

var errInflux = errors.New("it is not InfluxDB line protocol")

// Influx gives an item for each line: {"measurement", "tags", "fields", "timestamp"}.
// A malformed line gives an item with no JSON, as long as at least half of them are good.
func Influx(data []byte) ([]Item, error) {
	if bytes.IndexByte(data, '=') < 0 && !IsUTF16(data) {
		return nil, errInflux
	}
	found, good, wasted := itemsFor(data), 0, 0
	for rest := string(unixLines(PlainText(data))); ; {
		if rest = strings.TrimLeft(rest, " \t\n"); rest == "" {
			break
		}
		line := influxLine{rest: rest}
		item, ok := line.read()
		if ok {
			rest = line.rest
			good++
		} else {
			comment := rest[0] == '#'
			if item, wasted = (Item{}), wasted+len(rest)-len(line.rest); wasted > 4*len(data) {
				return nil, errInflux // unclosed strings would have each line read to the end
			}
			if _, rest, _ = strings.Cut(rest, "\n"); comment {
				continue
			}
		}
		if err := found.add(item); err != nil {
			return nil, err
		}
	}
	if good == 0 || 2*good < len(found.list) {
		return nil, errInflux
	}
	return found.list, nil
}

type influxLine struct {
	rest string
	out  []byte
}

func (l *influxLine) take(prefix string) (ok bool) {
	l.rest, ok = strings.CutPrefix(l.rest, prefix)
	return ok
}

// until reads up to one of the stops, or the end of the line. A backslash escapes any of escapable.
func (l *influxLine) until(stops, escapable string) string {
	var text []byte
	i := 0
	for ; i < len(l.rest) && l.rest[i] != '\n' && strings.IndexByte(stops, l.rest[i]) < 0; i++ {
		if l.rest[i] == '\\' && i+1 < len(l.rest) && strings.IndexByte(escapable, l.rest[i+1]) >= 0 {
			i++
		}
		text = append(text, l.rest[i])
	}
	l.rest = l.rest[i:]
	return string(text)
}

func (l *influxLine) key() bool {
	key := l.until(",= ", ",= ")
	l.out = jsontext.AppendKey(l.out, key)
	return key != "" && l.take("=")
}

func (l *influxLine) read() (Item, bool) {
	measurement := l.until(", ", ", ")
	if measurement == "" || strings.IndexByte("#{[", measurement[0]) >= 0 {
		return Item{}, false
	}
	l.out = append(jsontext.AppendString([]byte(`{"measurement":`), measurement), `,"tags":{`...)
	for l.take(",") {
		if !l.key() {
			return Item{}, false
		}
		l.out = jsontext.AppendString(l.out, l.until(", ", ",= "))
	}
	l.out, l.rest = append(l.out, `},"fields":{`...), strings.TrimLeft(l.rest, " ")
	for more := true; more; more = l.take(",") {
		if !l.key() || !l.fieldValue() {
			return Item{}, false
		}
	}
	l.out = append(l.out, '}')
	stamp := strings.TrimSpace(l.until("", ""))
	if stamp == "" {
		return Item{JSON: append(l.out, '}'), Timing: Untimed}, true
	}
	item := Item{Timing: Stamped, Stamp: []byte(stamp)}
	if !jsontext.IsNumber(item.Stamp) {
		item.Stamp = jsontext.AppendString(nil, stamp)
	}
	item.JSON = append(append(append(l.out, `,"timestamp":`...), item.Stamp...), '}')
	return item, !strings.Contains(stamp, "=") // that would be a log line of key=value pairs
}

func (l *influxLine) fieldValue() bool {
	if l.take(`"`) {
		var text strings.Builder
		for text.WriteString(l.until(`"`, `"\`)); l.take("\n"); {
			text.WriteString("\n" + l.until(`"`, `"\`))
		}
		l.out = jsontext.AppendString(l.out, text.String())
		return l.take(`"`)
	}
	word := strings.ToLower(l.until(", ", ""))
	number := strings.TrimRight(word, "iu")
	switch f, err := strconv.ParseFloat(number, 64); {
	case word == "t" || word == "true" || word == "f" || word == "false":
		l.out = strconv.AppendBool(l.out, word[0] == 't')
	case jsontext.IsNumber([]byte(number)):
		l.out = append(l.out, number...)
	case err == nil: // also nan and inf, which become null
		l.out = jsontext.AppendFloat(l.out, f, 64)
	default:
		return false
	}
	return true
}
