// Package audit is a gateway's side of proving that a collector has all that an uplink sent.
//
// Records whose offsets follow each other, one to an offset, show by themselves that none is
// missing. For any other stretch the gateway sends a manifest, which lists the records at each
// offset. The collector compares, and sends a request for what it lacks.
package audit

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tidemark-iot/tidemark/event"
)

// The records that travel outside the log, each uplink's with a stream of their own.
const (
	TypeManifest event.Type = "manifest"
	TypeHealth   event.Type = "health"
)

// GapLost is the reason of a collector's gap for records that were sent, did not arrive, and cannot be had again.
const GapLost event.GapReason = "lost"

const (
	maxRuns       = 256 // in a manifest, which so stays under 2 KiB
	maxNameLength = 256
	maxOffset     = 1 << 53 // what any reader of JSON holds exactly
	maxRecords    = 1 << 24 // at one offset
)

// ID names one uplink's audit. It outlasts a restart, and not the buffer.
type ID string

// State is what a manifest says of its offsets.
type State string

// The states.
const (
	Sent    State = ""        // Runs lists them, and the uplink has got as far as their end
	Listed  State = "listed"  // Runs lists them
	Carried State = "carried" // they were taken away on a stick
	Refused State = "refused" // Indexes of one offset were set aside, and announced in a gap
	Gone    State = "gone"    // the gateway cannot send them again
)

// Manifest is the fields of a manifest record. None has a name that another type uses for another kind of value.
type Manifest struct {
	Audit ID `json:"audit"`
	*Origin
	State State `json:"state,omitempty"`

	From    event.Offset `json:"from"`
	Offsets uint64       `json:"offsets,omitempty"` // how many, if there are no Runs
	Stream  string       `json:"stream,omitempty"`
	// Runs is pairs: a number of offsets, and the records to expect at each of those.
	Runs     []uint64 `json:"runs,omitempty"`
	Indexes  []int    `json:"indexes,omitempty"`
	Readings uint64   `json:"carried_readings,omitempty"` // that were carried

	Answers Serial       `json:"answers,omitempty"` // the request whose answer ends here
	End     event.Offset `json:"log_end,omitempty"` // of the log, in that manifest
}

// Origin says whose audit it is. The manifests that go with a site's ordinary traffic leave it out.
type Origin struct {
	Uplink string       `json:"uplink"`
	Since  event.Offset `json:"since"`  // where the audit began
	Oldest event.Offset `json:"oldest"` // that the gateway still has

	// The stream of this start of the gateway, and where the log ended when the uplink started.
	// By these a collector sees that a card was restored from a copy, and uses offsets again.
	Run   string       `json:"run_stream,omitempty"`
	Began event.Offset `json:"began,omitempty"`
}

// Before is the end of its offsets.
func (m *Manifest) Before() event.Offset {
	before := m.From + event.Offset(m.Offsets)
	for i := 0; i < len(m.Runs); i += 2 {
		before += event.Offset(m.Runs[i])
	}
	return before
}

// ParseManifest reads and checks a record's fields.
func ParseManifest(fields []byte) (*Manifest, error) {
	const maxSize = 16 << 10
	if len(fields) > maxSize {
		return nil, fmt.Errorf("it is over %d bytes", maxSize)
	}
	m := new(Manifest)
	if err := json.Unmarshal(fields, m); err != nil {
		return nil, err
	}
	valid := m.Audit != "" && len(m.Audit) <= maxNameLength && len(m.Stream) <= maxNameLength &&
		m.From > 0 && m.From < maxOffset && len(m.Indexes) <= maxRuns && m.Offsets < maxOffset && len(m.Runs)%2 == 0 && len(m.Runs) <= 2*maxRuns &&
		(m.Origin == nil || len(m.Uplink) <= maxNameLength)
	for i := 0; valid && i < len(m.Runs); i += 2 {
		valid = m.Runs[i] < maxOffset && m.Runs[i+1] <= maxRecords
	}
	if !valid || m.Before() > maxOffset {
		return nil, errors.New("a field is missing or out of range")
	}
	return m, nil
}

// Encode returns the record's fields.
func (m *Manifest) Encode() []byte {
	fields, _ := json.Marshal(m) // it has only numbers and strings
	return fields
}
