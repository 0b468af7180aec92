package recording

import (
	"bufio"
	"errors"
	"io"
	"strings"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/internal/jsontext"
	"github.com/tidemark-iot/tidemark/internal/plaintext"
)

// objects reads JSON objects, whether one to a line, indented, or in an array.
type objects struct {
	*reader
	text     *bufio.Reader
	breaks   int // line breaks so far
	previous byte
	object   []byte
	payload  []byte
	scanner  jsontext.Scanner
	meanings map[string]column // of the keys seen
	checked  bool              // a row has shown that the columns exist
}

func (r *reader) readJSON(text *bufio.Reader) error {
	o := &objects{reader: r, text: text, meanings: map[string]column{}}
	for {
		if err := o.seek(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := o.gather(); err != nil {
			return err
		}
		if err := o.readObject(); err != nil {
			return err
		}
	}
}

func (o *objects) nextByte() (byte, error) {
	c, err := o.text.ReadByte()
	if c == '\r' || c == '\n' && o.previous != '\r' {
		o.breaks++
	}
	o.previous = c
	return c, err
}

// seek reads up to and past the brace that opens the next object.
func (o *objects) seek() error {
	for inComment := false; ; {
		c, err := o.nextByte()
		o.line = o.breaks + 1
		switch {
		case err != nil:
			return err
		case c == '\r' || c == '\n':
			inComment = false
		case inComment || strings.IndexByte(" \t,[]"+plaintext.ByteOrderMark, c) >= 0:
		case c == '#' || c == '`' || c == '/':
			inComment = true
		case c == '{':
			return nil
		default:
			more, _ := o.text.Peek(40)
			start, _, _ := strings.Cut(string(append([]byte{c}, more...)), "\n")
			return o.errorf("%q is not a JSON object; remove it", strings.TrimSpace(start))
		}
	}
}

// gather reads up to the brace that closes the object.
func (o *objects) gather() error {
	o.object = append(o.object[:0], '{')
	inString, escaped := false, false
	for depth := 1; depth > 0; {
		c, err := o.nextByte()
		switch {
		case errors.Is(err, io.EOF) || len(o.object) > maxRow || inString && c == '\n':
			return o.errorf("the object %.40q… does not end; if the line was cut short, remove it", o.object)
		case err != nil:
			return o.errorf("%v", err)
		case escaped:
			escaped = false
		case c == '"':
			inString = !inString
		case inString:
			escaped = c == '\\'
		case c == '{':
			depth++
		case c == '}':
			depth--
		}
		o.object = append(o.object, c)
	}
	o.object = o.asUTF8(o.object)
	return nil
}

func (o *objects) readObject() error {
	o.scanner.Reset(o.object)
	object, reached, err := o.scanner.Next(nil)
	if err != nil {
		return o.errorf("%v, near %.40q; correct or remove the line", err, o.object[max(0, min(reached, len(o.object))-10):])
	}
	if kind, isRecord := recordType(object); isRecord {
		return o.readRecord(kind, object)
	}
	return o.readRow(object)
}

// recordType knows Tidemark's own records by the four fields that they all have.
func recordType(object []byte) (kind event.Type, isRecord bool) {
	found := 0
	for key, value := range jsontext.Children(object) {
		switch string(key) {
		case "type":
			kind = event.Type(jsontext.Text(value))
			found++
		case "id", "gateway", "offset":
			found++
		}
		if found == 4 {
			return kind, true
		}
	}
	return "", false
}

func (o *objects) readRecord(kind event.Type, object []byte) error {
	if kind != event.TypeReading {
		return nil
	}
	var record event.Record
	if err := record.UnmarshalJSON(object); err != nil {
		return o.errorf("%v; give records as `tidemark read` prints them", err)
	}
	if record.Reading.Topic == "" {
		return o.errorf("the record %.60q has no topic; give records as `tidemark read` prints them", record.ID)
	}
	return o.emit(Row{Ingest: record.Reading.IngestTime, Processing: record.ProcessingTime, Record: &record})
}

func (o *objects) readRow(object []byte) error {
	if err := o.checkColumns(object); err != nil {
		return err
	}
	var v values
	o.payload = append(o.payload[:0], '{')
	for key, value := range jsontext.Children(object) {
		meaning := o.meaning(key)
		if meaning != otherColumn && !jsontext.IsNull(value) {
			if v[meaning] != "" {
				return o.errorf("it has %q twice; rename one", o.Columns.name(meaning))
			}
			v[meaning] = string(jsontext.Text(value))
		}
		if w := o.watches[string(key)]; w != nil && !jsontext.IsNull(value) {
			o.observe(w, string(jsontext.Text(value)), jsontext.IsNumber(jsontext.Text(value)))
		}
		if meaning >= topicColumn {
			o.payload = append(append(jsontext.AppendComma(o.payload), '"'), key...)
			o.payload = append(append(o.payload, '"', ':'), value...)
		}
	}
	o.payload = append(o.payload, '}')
	return o.emitValues(&v, o.payload)
}

// checkColumns takes the first row for the header.
func (o *objects) checkColumns(object []byte) error {
	if o.checked {
		return nil
	}
	o.checked = true
	var names []string
	for key := range jsontext.Children(object) {
		names = append(names, string(jsontext.Unescape(key)))
	}
	if absent := o.Columns.missing(names); len(absent) > 0 {
		return o.errorf("%s", o.Columns.explainMissing(absent, names))
	}
	return nil
}

func (o *objects) meaning(key []byte) column {
	const mostKeys, longestKey = 1024, 256
	meaning, known := o.meanings[string(key)]
	if !known {
		meaning = o.Columns.meaning(string(jsontext.Unescape(key)))
		if len(o.meanings) < mostKeys && len(key) <= longestKey {
			o.meanings[string(key)] = meaning
		}
	}
	return meaning
}
