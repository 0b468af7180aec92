package firmwaresim

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/fxamacker/cbor/v2"
)

const (
	maxProblems  = 10
	maxLine      = 64 << 20
	firstSetYear = 2001 // a gateway takes an earlier time for an unset clock
)

// Report compares what arrived upstream with the truth.
type Report struct {
	Taken        int `json:"taken"`
	Acknowledged int `json:"acknowledged"`
	Delivered    int `json:"delivered"` // distinct readings found upstream

	// Each of these breaks a promise.
	Lost       int `json:"lost"`         // acknowledged, and not upstream
	Altered    int `json:"altered"`      // other bytes, topic or event time; or two contents under one record id
	OutOfOrder int `json:"out_of_order"` // first seen after a later reading of its device
	Duplicated int `json:"duplicated"`   // under more record ids than the device sent copies

	// These are allowed.
	Repeated   int `json:"repeated"`   // the same record again, with the same id and content
	Resent     int `json:"resent"`     // under a second record id, because the device sent it again
	Foreign    int `json:"foreign"`    // readings that are not from this run
	Unreadable int `json:"unreadable"` // lines that are not records

	MaxTimeError      time.Duration `json:"max_time_error_ns"`       // the furthest that a corrected_time is from the truth, after corrections
	MaxFirstTimeError time.Duration `json:"max_first_time_error_ns"` // the same, as the readings were first delivered
	Problems          []string      `json:"problems,omitempty"`      // the first few, in words
}

// OK reports whether the gateway kept its promises.
func (r Report) OK() bool { return r.Lost+r.Altered+r.OutOfOrder+r.Duplicated == 0 }

// String returns the counts on one line, and a line for each of Problems.
func (r Report) String() string {
	text := fmt.Sprintf("%d taken, %d acknowledged, %d delivered: %d lost, %d altered, %d out of order, %d repeated",
		r.Taken, r.Acknowledged, r.Delivered, r.Lost, r.Altered, r.OutOfOrder, r.Repeated)
	for _, rare := range []struct {
		count int
		what  string
	}{{r.Duplicated, "duplicated"}, {r.Resent, "resent by a device"}, {r.Foreign, "not from this run"}, {r.Unreadable, "unreadable"}} {
		if rare.count > 0 {
			text += fmt.Sprintf(", %d %s", rare.count, rare.what)
		}
	}
	for _, problem := range r.Problems {
		text += "\n  " + problem
	}
	return text
}

// record is a reading as it appears upstream. It is declared here, from the
// documented format, so that the audit shares no code with what it checks.
type record struct {
	Type          string          `json:"type"`
	ID            string          `json:"id"`
	Gateway       string          `json:"gateway"`
	Offset        uint64          `json:"offset"`
	Device        string          `json:"device"`
	Topic         string          `json:"topic"`
	EventTime     time.Time       `json:"event_time"`
	CorrectedTime time.Time       `json:"corrected_time"`
	IngestTime    time.Time       `json:"ingest_time"`
	Clock         string          `json:"clock"`
	ClockErrorMS  int64           `json:"clock_error_ms"`
	Flags         []string        `json:"flags"`
	Payload       json.RawMessage `json:"payload"`
	Text          string          `json:"payload_text"`
	Bytes         []byte          `json:"payload_base64"`
}

// message returns the device's bytes, if the record has them, or else its
// payload. Of an array it returns the record's own element.
func (r record) message() []byte {
	switch {
	case r.Payload != nil && strings.HasPrefix(r.Text, "["+string(r.Payload)):
		return r.Payload
	case r.Bytes != nil:
		return r.Bytes
	case r.Text != "":
		return []byte(r.Text)
	}
	return r.Payload
}

type readingKey struct{ device, eventID string }

type auditor struct {
	Report
	truth    Truth
	times    timeAudit
	index    map[readingKey]int
	copies   []int                        // for each reading, how many record ids it has had
	contents map[string][sha256.Size]byte // by record id
	newest   map[string]int               // by device, the highest Seq seen
}

// Audit reads upstream's records as JSON Lines, in their order of arrival.
func Audit(truth Truth, upstream io.Reader) (Report, error) {
	a := auditor{
		Report: Report{Taken: len(truth)}, truth: truth, index: map[readingKey]int{}, copies: make([]int, len(truth)),
		contents: map[string][sha256.Size]byte{}, newest: map[string]int{}, times: newTimeAudit(),
	}
	for i, reading := range truth {
		a.index[readingKey{reading.Device, reading.EventID}] = i
	}
	lines := bufio.NewScanner(upstream)
	for lines.Buffer(nil, maxLine); lines.Scan(); {
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		var r record
		switch err := json.Unmarshal(line, &r); {
		case len(line) == 0:
		case r.Type == "" || err != nil && r.Type == "reading": // another type may use a name for something else
			a.Unreadable++
		case r.Type == "reading":
			a.check(r)
		case r.Type == "correction":
			if !a.times.correct(line) {
				a.Unreadable++
			}
		}
	}
	if err := lines.Err(); err != nil {
		return Report{}, fmt.Errorf("read the upstream records: %w", err)
	}
	for i, reading := range truth {
		if reading.Acknowledged {
			a.Acknowledged++
			if a.copies[i] == 0 {
				a.blame(&a.Lost, reading, "was acknowledged, and never arrived")
			}
		}
	}
	a.MaxFirstTimeError, a.MaxTimeError = a.times.worst()
	return a.Report, nil
}

func (a *auditor) check(r record) {
	m, _ := decodeMessage(r.message())
	i, ours := a.index[readingKey{m.Device, m.EventID}]
	if !ours {
		a.Foreign++
		return
	}
	reading := a.truth[i]
	content, _ := json.Marshal(r) // cannot fail: it was just read from JSON
	sum := sha256.Sum256(content)
	if first, seen := a.contents[r.ID]; seen {
		if first == sum {
			a.Repeated++
		} else {
			a.blame(&a.Altered, reading, "came under the id "+r.ID+", which another content had before")
		}
		return
	}
	a.contents[r.ID] = sum
	if change := difference(reading, r); change != "" {
		a.blame(&a.Altered, reading, change)
	}
	a.times.delivered[r.ID] = delivery{reading.Time, r.CorrectedTime}
	a.countCopy(i)
}

func (a *auditor) countCopy(i int) {
	reading := a.truth[i]
	switch a.copies[i]++; {
	case a.copies[i] > reading.Sends:
		a.blame(&a.Duplicated, reading, fmt.Sprintf("has %d record ids, and was sent %d times", a.copies[i], reading.Sends))
	case a.copies[i] > 1:
		a.Resent++
	default:
		a.Delivered++
		if newest := a.newest[reading.Device]; reading.Seq < newest {
			a.blame(&a.OutOfOrder, reading, fmt.Sprintf("arrived after reading %d", newest))
		} else {
			a.newest[reading.Device] = reading.Seq
		}
	}
}

func (a *auditor) blame(count *int, reading Reading, problem string) {
	if *count++; len(a.Problems) < maxProblems {
		a.Problems = append(a.Problems, fmt.Sprintf("%s reading %d %s", reading.Device, reading.Seq, problem))
	}
}

// difference says how a record differs from what the device sent; "" if it does not.
func difference(reading Reading, r record) string {
	said := reading.DeviceTime
	switch {
	case r.Topic != reading.Topic:
		return fmt.Sprintf("has the topic %q, not %q", r.Topic, reading.Topic)
	case !carries(r, reading.Payload) && !slices.ContainsFunc(reading.Earlier, func(sent []byte) bool { return carries(r, sent) }):
		return "has another payload than was sent"
	case said.Year() < firstSetYear && slices.Contains(r.Flags, "clock_unset") && r.EventTime.Equal(r.IngestTime):
		return "" // as documented: the device's own time is then in the payload only
	case !said.IsZero() && !r.EventTime.Equal(said) && !r.EventTime.Equal(wallAsUTC(said)):
		return fmt.Sprintf("has the event time %s, not %s", r.EventTime.Format(time.RFC3339Nano), said.Format(time.RFC3339Nano))
	}
	return ""
}

// carries compares bytes, and the values of a payload that was made from CBOR.
func carries(r record, sent []byte) bool {
	if json.Valid(sent) {
		return bytes.Equal(r.message(), sent)
	}
	if (r.Bytes != nil || r.Text != "") && !bytes.Equal(r.message(), sent) {
		return false
	}
	got, err := decodeMessage(r.Payload)
	want, _ := decodeMessage(sent)
	return r.Payload == nil || (err == nil && reflect.DeepEqual(got, want))
}

// decodeMessage takes JSON or CBOR, and gives numbers as float64 for both.
func decodeMessage(data []byte) (m message, err error) {
	if !json.Valid(data) {
		if err = cbor.Unmarshal(data, &m); err != nil {
			return m, err
		}
		if data, err = json.Marshal(m); err != nil {
			return m, err
		}
	}
	err = json.Unmarshal(data, &m)
	return m, err
}
