package recording

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/tidemark-iot/tidemark/internal/csvtext"
	"github.com/tidemark-iot/tidemark/internal/jsontext"
)

// table reads CSV.
type table struct {
	lines
	delimiter rune
	header    []string
	fields    []field
	payload   []byte
}

// field is one column of a table.
type field struct {
	meaning column
	key     string // in the payload
	numbers numberStyle
	watch   *watch // nil unless a window looks at it
}

func (r *reader) readTable() error {
	r.input.Split(splitLines)
	t := &table{lines: lines{reader: r}}
	if err := t.findHeader(); err != nil {
		return err
	}
	if err := t.nameFields(); err != nil {
		return err
	}
	for {
		line, err := t.next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		cells, err := t.cells(line, t.delimiter)
		if err != nil {
			return err
		}
		if err := t.readRow(cells); err != nil {
			return err
		}
	}
}

// findHeader passes over titles, to the first line that has the columns under some delimiter.
func (t *table) findHeader() error {
	const mostTitleLines = 100
	var best struct {
		line   int
		names  []string
		absent []column
	}
	for t.count < mostTitleLines {
		line, err := t.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		for _, delimiter := range ",;\t|" {
			names, _ := csvtext.Split(line, delimiter)
			absent := t.Columns.missing(names)
			if len(absent) == 0 {
				t.delimiter, t.header = delimiter, names
				return nil
			}
			closer := best.line == 0 || len(absent) < len(best.absent) || len(absent) == len(best.absent) && len(names) > len(best.names)
			if closer && strings.TrimSpace(line) != "" {
				best.line, best.names, best.absent = t.count, names, absent
			}
		}
	}
	if t.line = best.line; best.line == 0 {
		return errors.New("it is empty; check the export")
	}
	return t.errorf("%s", t.Columns.explainMissing(best.absent, best.names))
}

func (t *table) nameFields() error {
	var first [otherColumn]int // the column's number, from 1
	taken := map[string]bool{}
	for i, name := range t.header {
		f := field{meaning: t.Columns.meaning(name), key: name}
		if f.meaning != otherColumn {
			if earlier := first[f.meaning]; earlier > 0 {
				return t.errorf("columns %d and %d are both %q; rename one", earlier, i+1, t.Columns.name(f.meaning))
			}
			first[f.meaning] = i + 1
		}
		if want := t.fieldFor(name); want == name || want != "" && !slices.Contains(t.header, want) {
			f.key, f.watch = want, t.watches[want]
		}
		if f.key == "" {
			f.key = fmt.Sprintf("column_%d", i+1)
		} else if taken[f.key] {
			renamed := fmt.Sprintf("%s_%d", f.key, i+1)
			t.note("twice", "there is more than one column %q; column %d is read as %q", name, i+1, renamed)
			f.key, f.watch = renamed, nil
		}
		taken[f.key] = true
		t.fields = append(t.fields, f)
	}
	return nil
}

func (t *table) readRow(cells []string) error {
	filled := len(cells)
	for filled > 0 && cells[filled-1] == "" {
		filled--
	}
	var v values
	for i, cell := range cells[:min(filled, len(t.fields))] {
		if meaning := t.fields[i].meaning; meaning != otherColumn {
			v[meaning] = cell
		}
	}
	switch {
	case filled == 0 || t.passesOver(cells[:filled], &v):
		return nil
	case filled > len(t.fields):
		return t.errorf("it has %d cells under a header of %d, and ends in %.40q; put quotes around a value that holds %q",
			filled, len(t.fields), cells[filled-1], t.delimiter)
	case len(cells) < len(t.fields) && t.header[len(cells)] != "":
		t.note("short", "it has %d cells under a header of %d; in this row and others like it, the last ones are taken as empty", len(cells), len(t.fields))
	}
	if err := t.buildPayload(cells[:filled]); err != nil {
		return err
	}
	return t.emitValues(&v, t.payload)
}

// passesOver knows the rows that are not readings. None of them has a time.
func (t *table) passesOver(cells []string, v *values) bool {
	if hasDigit(v[ingestColumn]) && v[deviceColumn] != "" && !isTotal(v[deviceColumn]) {
		return false
	}
	label := cells[slices.IndexFunc(cells, func(cell string) bool { return cell != "" })]
	timeless := !hasDigit(v[ingestColumn]) && !hasDigit(v[eventColumn])
	switch {
	case strings.HasPrefix(label, "```") || slices.Equal(cells, t.header[:min(len(cells), len(t.header))]):
	case strings.HasPrefix(label, "#") && (timeless || len(cells) == 1):
	case isTotal(label) && !t.followsLast(v[ingestColumn]):
		t.note("total", "the row %.40q sums up others, so it is left out", label)
	case timeless && (t.rows == 0 || len(cells) == 1):
		t.note("units", "the row %.40q has no times, so it and others like it are taken for units or remarks, and left out", label)
	default:
		return false
	}
	return true
}

// followsLast tells a device that is named "total" from a sum of epochs.
func (t *table) followsLast(ingest string) bool {
	const tenYears = 10 * 366 * 24 * 3600
	parsed, err := t.parseTime(ingestColumn, ingest, t.row.Ingest)
	return err == nil && (t.rows == 0 || max(parsed.Time.Unix()-t.row.Ingest.Unix(), t.row.Ingest.Unix()-parsed.Time.Unix()) < tenYears)
}

func hasDigit(text string) bool { return strings.ContainsFunc(text, unicode.IsDigit) }

func isTotal(label string) bool {
	switch strings.TrimSuffix(strings.ToLower(label), ":") {
	case "total", "totals", "grand total", "subtotal", "sum", "summe", "gesamt", "average", "mean", "count":
		return true
	}
	return false
}

// buildPayload writes the other cells as a JSON object, less the empty ones.
func (t *table) buildPayload(cells []string) error {
	t.payload = append(t.payload[:0], '{')
	for i, cell := range cells {
		f := &t.fields[i]
		if cell == "" || f.meaning < topicColumn {
			continue
		}
		number, err := t.number(f, cell)
		if err != nil {
			return err
		}
		if t.payload = jsontext.AppendKey(t.payload, f.key); number != "" {
			t.payload = append(t.payload, number...)
		} else {
			t.payload = jsontext.AppendString(t.payload, cell)
		}
		if f.watch != nil {
			t.observe(f.watch, cell, number != "")
		}
	}
	t.payload = append(t.payload, '}')
	return nil
}
