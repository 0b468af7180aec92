package firmwaresim

import (
	"encoding/json"
	"time"
)

// correction is the record that gives readings a better time.
type correction struct {
	Offset   uint64 `json:"offset"`
	Readings []struct {
		ID            string    `json:"id"`
		CorrectedTime time.Time `json:"corrected_time"`
	} `json:"readings"`
}

type delivery struct{ truth, said time.Time }

type amendment struct {
	offset uint64
	said   time.Time
}

// timeAudit measures corrected_time against the truth. Its maps are by record
// id, and are joined at the end, so a correction may come before its reading.
type timeAudit struct {
	delivered map[string]delivery
	amended   map[string]amendment
}

func newTimeAudit() timeAudit { return timeAudit{map[string]delivery{}, map[string]amendment{}} }

// correct takes in a correction record, and reports whether it could be read.
func (t timeAudit) correct(line []byte) bool {
	var c correction
	if json.Unmarshal(line, &c) != nil {
		return false
	}
	for _, reading := range c.Readings {
		// A repeat of an older correction must not undo a newer one.
		if c.Offset >= t.amended[reading.ID].offset {
			t.amended[reading.ID] = amendment{c.Offset, reading.CorrectedTime}
		}
	}
	return true
}

// worst returns the largest error at first delivery, and after all corrections.
func (t timeAudit) worst() (first, final time.Duration) {
	for id, d := range t.delivered {
		first = max(first, d.said.Sub(d.truth).Abs())
		if later, ok := t.amended[id]; ok {
			d.said = later.said
		}
		final = max(final, d.said.Sub(d.truth).Abs())
	}
	return first, final
}
