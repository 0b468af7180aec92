package status

import "time"

// AuditState says whether a collector has all that a gateway has sent.
type AuditState string

// The states, from the best to the worst.
const (
	Complete AuditState = "complete"
	Carried  AuditState = "carried"  // records are on their way on a stick
	Checking AuditState = "checking" // the gateway has yet to say what it sent in some stretch
	Lost     AuditState = "lost"     // records became a gap in the last 7 days
	Missing  AuditState = "missing"  // records did not arrive, and are asked for
)

// Audit compares what a gateway has sent with what the collector has.
type Audit struct {
	State         AuditState `json:"state"`
	CompleteUntil time.Time  `json:"complete_until,omitzero"` // the last watermark with nothing outstanding before it
	Missing       uint64     `json:"missing_records"`
	Carried       uint64     `json:"carried_readings"`
	Lost          uint64     `json:"lost_records"`    // in the last 7 days
	Held          int        `json:"held_watermarks"` // until what is missing has come
	Why           string     `json:"why,omitempty"`   // a sentence, unless it is complete
}

// troubled reports whether someone should look.
func (a *Audit) troubled() bool { return a != nil && (a.State == Missing || a.State == Lost) }
