package recording

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/internal/jsontext"
	"github.com/tidemark-iot/tidemark/internal/plaintext"
)

// objects reads JSON objects, whether one to a line, indented, or in an array.
type objects struct {
	*reader
	measured int // how much of the next object has been searched for its end
	payload  []byte
	meanings map[string]column // of the keys seen
	checked  bool              // a row has shown that the columns exist
}

const (
	betweenObjects = " \t,[]" + plaintext.ByteOrderMark
	commentStarts  = "#/`" // a code fence is passed over as a comment is
)

// jsonStart is an object or an empty array, after any blank lines and comments.
var jsonStart = regexp.MustCompile(`^(?:[ \t\r\n[]|[` + commentStarts + `][^\r\n]*[\r\n])*(?:\{|\[\s*\])`)

func (r *reader) readJSON() error {
	o := &objects{reader: r, meanings: map[string]column{}}
	r.input.Split(o.split)
	for r.line = 1; r.input.Scan(); {
		text := bytes.TrimLeft(r.input.Bytes(), betweenObjects)
		switch {
		case jsontext.IsObject(text):
			if err := o.readObject(r.asUTF8(text)); err != nil {
				return err
			}
			r.line += bytes.Count(text, []byte("\n")) + bytes.Count(text, []byte("\r")) - bytes.Count(text, []byte("\r\n"))
		case len(text) == 0 || strings.IndexByte(commentStarts, text[0]) >= 0:
			r.line++
		default:
			return r.errorf("%.41q is not a JSON object; remove it", bytes.TrimSpace(text))
		}
	}
	if err := r.input.Err(); err != nil {
		return r.errorf("%v", err)
	}
	return nil
}

// split is a bufio.SplitFunc that gives an object, or else the rest of a line.
func (o *objects) split(data []byte, atEOF bool) (advance int, token []byte, err error) {
	object, last := bytes.TrimLeft(data, betweenObjects), atEOF || len(data) >= maxRow
	if !jsontext.IsObject(object) {
		return splitLines(data, atEOF)
	}
	if len(object) < 2*o.measured && !last { // so that short reads do not take quadratic time
		return 0, nil, nil
	}
	n, ends := jsontext.Len(object)
	if ends {
		o.measured = 0
		return len(data) - len(object) + n, object[:n], nil
	}
	if o.measured = len(object); last {
		err = fmt.Errorf("the object %.40q… does not end; if the line was cut short, remove it", object)
	}
	return 0, nil, err
}

func (o *objects) readObject(text []byte) error {
	var scanner jsontext.Scanner
	scanner.Reset(text)
	object, reached, err := scanner.Next(nil)
	if err != nil {
		return o.errorf("%v, near %.40q; correct or remove the line", err, text[max(0, min(reached, len(text))-10):])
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
	if kind != event.TypeReading && kind != event.TypeCorrection {
		return nil
	}
	var record event.Record
	if err := record.UnmarshalJSON(object); err != nil {
		return o.errorf("%v; give records as `tidemark read` prints them", err)
	}
	if kind == event.TypeCorrection {
		return o.visit(&Row{Line: o.line, Record: &record})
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
