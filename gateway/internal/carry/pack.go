package carry

import (
	"bytes"
	"compress/gzip"

	"github.com/tidemark-iot/tidemark/event"
)

// A file is ended at the first of these, counted as JSON. The rest of a batch's
// limits is for the end of a message, and for the manifests.
const (
	fileRecords = event.MaxBatchRecords / 2
	fileBytes   = event.MaxBatchBytes / 4
)

// packer turns records into files.
type packer struct {
	emit func(data []byte, readings uint64) error // data is valid only during the call

	encoder    event.BatchEncoder
	records    []event.Record
	size       int
	line, data []byte
}

func (p *packer) nearlyFull() bool { return len(p.records) >= fileRecords || p.size >= fileBytes }

// add emits a file whenever a record does not fit in the present one.
func (p *packer) add(records []event.Record) error {
	for _, r := range records {
		p.line = r.AppendJSON(p.line[:0])
		if len(p.records) == event.MaxBatchRecords || p.size+len(p.line) > event.MaxBatchBytes {
			if err := p.flush(); err != nil {
				return err
			}
		}
		if len(p.line) > event.MaxBatchBytes {
			if err := p.emit(gzipLine(p.line), countReadings(r)); err != nil {
				return err
			}
			continue
		}
		// Else a few records behind a filter would keep much of the log in memory.
		r.Reading.Payload, r.Unknown = bytes.Clone(r.Reading.Payload), bytes.Clone(r.Unknown)
		r.Reading.Message = bytes.Clone(r.Reading.Message)
		p.records, p.size = append(p.records, r), p.size+len(p.line)
	}
	return nil
}

// finish adds the last records, and emits all that is left.
func (p *packer) finish(last []event.Record) error {
	if err := p.add(last); err != nil {
		return err
	}
	return p.flush()
}

func (p *packer) flush() error {
	if len(p.records) == 0 {
		return nil
	}
	readings := countReadings(p.records...)
	p.data = p.encoder.Append(p.data[:0], p.records)
	clear(p.records)
	p.records, p.size = p.records[:0], 0
	return p.emit(p.data, readings)
}

// gzipLine is for a record that is too large for any batch.
func gzipLine(line []byte) []byte {
	var data bytes.Buffer
	w := gzip.NewWriter(&data)
	_, _ = w.Write(append(line, '\n')) // writing to memory cannot fail
	_ = w.Close()
	return data.Bytes()
}

func countReadings(records ...event.Record) (count uint64) {
	for i := range records {
		if records[i].Type == event.TypeReading {
			count++
		}
	}
	return count
}
