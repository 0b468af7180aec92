package status

import (
	"strings"
	"time"
)

// unansweredAfter is longer than a repair needs to begin.
const unansweredAfter = 30 * time.Second

// AuditState says whether a collector has all that a gateway has sent.
type AuditState string

// The states. Where several apply, the last of them is shown.
const (
	Complete AuditState = "complete"
	Lost     AuditState = "lost"     // records became a gap in the last 7 days
	Carried  AuditState = "carried"  // records are on their way on a stick
	Checking AuditState = "checking" // the gateway has yet to say what it sent in some stretch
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

	Estimate     bool    `json:"estimate,omitempty"`           // Missing counts offsets, as some manifests are missing too
	Age          Seconds `json:"age_seconds,omitempty"`        // of the oldest hole
	Unanswered   Seconds `json:"unanswered_seconds,omitempty"` // for so long requests have brought nothing
	DroppedAgain bool    `json:"dropped_again,omitempty"`      // the gateway answers, and they still do not come
	Holes        []Hole  `json:"holes,omitempty"`              // the first few
}

// Hole is a stretch of a gateway's log that the collector does not have in full.
type Hole struct {
	Uplink      string     `json:"uplink"`
	FirstOffset uint64     `json:"first_offset"`
	LastOffset  uint64     `json:"last_offset"`
	Records     uint64     `json:"records"`
	State       AuditState `json:"state"`
}

// Explain fills in Why from the rest.
func (a *Audit) Explain() {
	var why []string
	switch count := Count(a.Missing, "record"); {
	case a.State == Checking:
		why = append(why, "The gateway has yet to say what it sent last, so some records may be missing.")
	case a.Estimate && a.Missing > 0:
		why = append(why, "About "+count+" went missing on the way.")
	case a.Missing > 0:
		why = append(why, count+" went missing on the way.")
	}
	switch {
	case a.State != Missing && a.State != Checking:
	case a.Unanswered.Duration() >= unansweredAfter:
		why = append(why, "The gateway has not answered for "+roughly(a.Unanswered.Duration())+".")
	case a.DroppedAgain:
		why = append(why, "The gateway answers, but they do not arrive. A broker may deny their topic, or drop messages of their size.")
	default:
		why = append(why, "The collector asks the gateway for them.")
	}
	if a.Carried > 0 || a.State == Carried {
		why = append(why, "Carried and on their way: "+Count(a.Carried, "reading")+", which `tidemark import` takes.")
	}
	if a.Lost > 0 {
		why = append(why, Count(a.Lost, "record")+" became a gap in the last 7 days: lost on the way, and no longer on the gateway.")
	}
	a.Why = strings.Join(why, " ")
}

// troubled reports whether someone should look.
func (a *Audit) troubled() bool {
	return a != nil && (a.State == Missing || a.Lost > 0 || a.stuck() || a.stickIsOverdue())
}

func (a *Audit) stickIsOverdue() bool { return a.Carried > 0 && a.Age.Duration() >= stickOverdue }

func (a *Audit) stuck() bool {
	return (a.State == Missing || a.State == Checking) && (a.Unanswered.Duration() >= unansweredAfter || a.DroppedAgain)
}
