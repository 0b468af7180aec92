package store

import (
	"fmt"
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/internal/topic"
)

// AllTypes, among a route's types, stands for every type, known or not.
const AllTypes event.Type = "all"

// Route says which records an uplink gets, and whether they may be evicted.
type Route struct {
	Name      string
	Topics    topic.Selection
	Types     []event.Type
	Evictable bool
	Raw       bool // it sends messages as they came
	StartNow  bool // if it is new to the buffer, it skips what is there
	Audited   bool // it sends manifests, by which a collector finds what is missing

	Linger  time.Duration // the longest that it holds records on purpose
	Batches bool          // it pays for each message, which holds all that waits, and has no pace of its own
}

// unrouted stands in while there is no uplink, so that records wait for one.
func unrouted(evictable bool) Route {
	return Route{Types: []event.Type{event.TypeReading, event.TypeWindow, event.TypeCorrection}, Evictable: evictable}
}

// linger is what watermarks say, so that a collector does not take a gateway that waits for a dead one.
func (s *Store) linger() (longest time.Duration) {
	const short = 5 * time.Minute // which a collector allows for anyway
	for _, r := range s.readers {
		if r.Linger >= short && r.takesType(event.TypeWatermark) {
			longest = max(longest, r.Linger)
		}
	}
	return longest
}

func (r *Route) takesType(t event.Type) bool {
	return slices.Contains(r.Types, t) || slices.Contains(r.Types, AllTypes)
}

func (r *Route) takesEveryReading() bool { return r.Topics.All() && r.takesType(event.TypeReading) }

func (r *Route) takesTopic(name string) bool {
	return r.takesType(event.TypeReading) && r.Topics.Has(name)
}

func (r *Route) takes(e *Entry) bool {
	switch {
	case e.PutBack() && e.Copy.Only != r.Name:
		return false
	case e.Type == event.TypeGap:
		return r.affectedBy(e)
	case !r.takesType(e.Type):
		return false
	case r.Topics.All() || e.Type != event.TypeReading && e.Message.Topic == "":
		return true
	}
	return r.Topics.Has(e.Message.Topic)
}

func (r *Route) affectedBy(e *Entry) bool {
	switch {
	case e.Gap.Uplink != "" && e.Copy == nil: // in a copy it names another gateway's uplink
		return e.Gap.Uplink == r.Name
	case e.Gap.Reason == event.GapTooLate:
		return r.takesType(event.TypeWindow)
	}
	return r.takesType(event.TypeReading) || r.takesType(event.TypeWindow) || r.takesType(event.TypeCorrection)
}

// selection changes whenever the count of waiting readings has to be taken again.
func (r *Route) selection() string {
	selection := fmt.Sprint(r.takesType(event.TypeReading), r.Topics.Include)
	if len(r.Topics.Exclude) > 0 {
		selection += fmt.Sprint(r.Topics.Exclude)
	}
	return selection
}

// appendRecords leaves out the retain field, which a program that was written for the types that it names may refuse.
func (r *Route) appendRecords(dst []event.Record, st step) []event.Record {
	first := len(dst)
	dst = st.Entry.AppendRecords(dst, event.Offset(st.At.Offset))
	if st.Entry.Message.Retain && !r.Raw && !slices.Contains(r.Types, AllTypes) {
		for i := first; i < len(dst); i++ {
			dst[i].Reading.Retain = false
		}
	}
	return dst
}
