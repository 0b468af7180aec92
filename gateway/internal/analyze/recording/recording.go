// Package recording reads CSV and JSON Lines files of readings as people save
// them. What could mean two things is an error or a note, never a silent guess.
package recording

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/payload/timetext"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
)

// Options say how to read a recording. The zero value works.
type Options struct {
	Columns    Columns
	Zone       *time.Location  // of times without one; nil for UTC
	TimeFormat timetext.Format // tried before the detected spellings
	Decimal    DecimalMark     // zero to go by the file
	// Fields are the payload fields that windows look at. A CSV column whose
	// name differs from one only in case or spacing takes the field's spelling.
	Fields []string
	// Note takes what the user should know, at most once for each kind of thing.
	Note func(text string)
}

// Row is one reading of a table, or else one of Tidemark's own reading or correction records.
type Row struct {
	Line       int
	Ingest     time.Time
	Processing time.Time // zero if the row has none

	Topic   string
	Reading sensor.Reading

	Record *event.Record // if set, Topic and Reading are not
}

// Read calls visit for each row in turn. visit must not keep the row.
func Read(input io.Reader, options Options, visit func(*Row) error) error {
	text, err := openText(input)
	if err != nil {
		return err
	}
	r := &reader{Options: options, visit: visit, noted: map[noteKind]bool{}, watches: map[string]*watch{}}
	for _, name := range options.Fields {
		r.watches[name] = &watch{name: name}
	}
	r.input = bufio.NewScanner(text)
	r.input.Buffer(make([]byte, readSize), maxRow)
	if head, _ := text.Peek(4096); jsonStart.Match(head) { // a failure comes again at the next read
		err = r.readJSON()
	} else {
		err = r.readTable()
	}
	switch {
	case err != nil:
		return err
	case r.rows == 0:
		return errors.New("there are no readings in it; check the export")
	case !r.sawEventTime && r.badEventTime != nil:
		return r.badEventTime
	}
	return nil
}

// maxRow bounds a row, and so the damage of a quote or brace that never closes.
const maxRow = 16 << 20

type reader struct {
	Options
	input   *bufio.Scanner
	visit   func(*Row) error
	noted   map[noteKind]bool
	watches map[string]*watch

	line         int // where the current row starts
	rows         int
	row          Row
	sawEventTime bool
	badEventTime error // the first
}

type noteKind string

func (r *reader) note(kind noteKind, format string, args ...any) {
	if !r.noted[kind] && r.Note != nil {
		r.noted[kind] = true
		r.Note(fmt.Sprintf("line %d: ", r.line) + fmt.Sprintf(format, args...))
	}
}

func (r *reader) errorf(format string, args ...any) error {
	return fmt.Errorf("line %d: %s", r.line, fmt.Sprintf(format, args...))
}

func (r *reader) emit(row Row) error {
	row.Line = r.line
	r.row = row
	r.rows++
	return r.visit(&r.row)
}

// emitValues makes a row of the values of the known columns, and of a payload.
func (r *reader) emitValues(v *values, rest []byte) (err error) {
	const longestName = 256 // as in the gateway
	switch name := v[deviceColumn]; {
	case name == "":
		return r.errorf("%s is empty; give every row a device", r.Columns.name(deviceColumn))
	case len(name) > longestName:
		return r.errorf("the device %.40q… is over %d bytes long; shorten it, or name the right column with --device-column", name, longestName)
	case strings.ContainsFunc(name, func(c rune) bool { return !unicode.IsPrint(c) }):
		r.note("invisible", "the device %q holds an invisible character, so it differs from a name that looks the same", name)
	}
	row := Row{Topic: v[topicColumn], Reading: sensor.Reading{Device: v[deviceColumn], ID: v[idColumn], Payload: rest}}
	if row.Topic == "" {
		row.Topic = row.Reading.Device
	}
	if row.Ingest, err = r.trueTime(ingestColumn, v[ingestColumn], r.row.Ingest); err != nil {
		return err
	}
	if !isMissing(v[processingColumn]) {
		if row.Processing, err = r.trueTime(processingColumn, v[processingColumn], row.Ingest); err != nil {
			return err
		}
	}
	if err := r.date(&row.Reading, v[eventColumn], row.Ingest); err != nil {
		return err
	}
	return r.emit(row)
}
