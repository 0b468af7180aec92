package event

import (
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"time"
)

// Correction gives better times for readings of one device that are already in
// the log. The last correction for an id wins.
type Correction struct {
	Device   string
	Readings []CorrectedReading
}

// CorrectedReading is the new times of one reading.
type CorrectedReading struct {
	ID            ID
	CorrectedTime time.Time
	IngestTime    time.Time    // zero if it is as in the reading
	Clock         ClockQuality // of IngestTime; empty with it
}

func (c *Correction) appendFields(dst []byte) []byte {
	dst = append(appendString(append(dst, `,"device":`...), c.Device), `,"readings":[`...)
	for i := range c.Readings {
		r := &c.Readings[i]
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = r.ID.appendQuoted(append(dst, `{"id":`...))
		dst = instantOf(r.CorrectedTime).appendQuoted(append(dst, `,"corrected_time":`...), milliDigits)
		if r.Clock != "" {
			dst = instantOf(r.IngestTime).appendMillis(append(dst, `,"ingest_time":`...))
			dst = appendString(append(dst, `,"clock":`...), r.Clock)
		}
		dst = append(dst, '}')
	}
	return append(dst, ']')
}

type jsonCorrected struct {
	ID            string              `json:"id"`
	CorrectedTime optional[time.Time] `json:"corrected_time"`
	IngestTime    optional[time.Time] `json:"ingest_time"`
	Clock         ClockQuality        `json:"clock"`
}

func (j *jsonRecord) correction() (*Correction, error) {
	var listed []jsonCorrected
	if err := json.Unmarshal(j.Readings, &listed); err != nil {
		return nil, errors.New("a correction needs readings: a list of id and corrected_time")
	}
	c := &Correction{Device: j.Device, Readings: make([]CorrectedReading, len(listed))}
	for i, r := range listed {
		if !r.CorrectedTime.present || r.IngestTime.present != (r.Clock != "") {
			return nil, errors.New("a corrected reading needs corrected_time, and both or neither of ingest_time and clock")
		}
		digits, _, _ := strings.Cut(r.ID[strings.LastIndexByte(r.ID, '-')+1:], ".")
		offset, _ := strconv.ParseUint(digits, 10, 64) // parseID finds one that cannot be read
		id, err := parseID(r.ID, Offset(offset))
		if err != nil {
			return nil, err
		}
		c.Readings[i] = CorrectedReading{ID: id, CorrectedTime: r.CorrectedTime.value.UTC(), IngestTime: r.IngestTime.value.UTC(), Clock: r.Clock}
	}
	return c, nil
}
