package audit

import (
	"encoding/json"

	"github.com/tidemark-iot/tidemark/event"
)

// These bound a request, and the work of answering it.
const (
	MaxRanges   = 48 // in each list, which keeps a request under 8 KiB
	MaxResend   = 16384
	maxSurveyed = 16384 // entries
)

// Serial tells a collector's requests apart.
type Serial uint32

// Request is what a collector asks of a gateway. The answer ends with a manifest that says how
// far the uplink has got, so an empty request asks just that.
type Request struct {
	Audit  ID     `json:"audit"`
	Serial Serial `json:"serial"`

	List   []Range `json:"list,omitempty"`   // send manifests for these
	Resend []Range `json:"resend,omitempty"` // send these records again
	Have   []Range `json:"have,omitempty"`   // these were carried, and have arrived
}

// Range is the offsets in [From, Before).
type Range struct {
	From   event.Offset `json:"from"`
	Before event.Offset `json:"before"`
	Stream string       `json:"stream,omitempty"`
	// Count, unless zero, narrows each offset to so many of its records, from Index on.
	Index int `json:"index,omitempty"`
	Count int `json:"count,omitempty"`
}

// ParseRequest reports whether data is a request. A far end that is no collector may answer anything.
func ParseRequest(data []byte) (r Request, ok bool) {
	if json.Unmarshal(data, &r) != nil || r.Audit == "" || r.Serial == 0 {
		return r, false
	}
	for _, ranges := range [...][]Range{r.List, r.Resend, r.Have} {
		if len(ranges) > MaxRanges {
			return r, false
		}
		for _, g := range ranges {
			if g.From == 0 || g.From >= g.Before || g.Index < 0 || g.Index > maxRecords || g.Count < 0 || g.Count > maxRecords {
				return r, false
			}
		}
	}
	return r, true
}

// Encode returns the request as it is sent.
func (r *Request) Encode() []byte {
	data, _ := json.Marshal(r) // it has only numbers and strings
	return data
}
