package store

import (
	"time"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
)

// Report is how the store stands. Its counts are all of one moment.
type Report struct {
	buffer.Usage
	Full        bool
	UntilFull   time.Duration // at the present rate; zero if the backlog is not growing
	First, Next buffer.Offset // of the log
	Totals      Totals
	OldestHeld  *clock.Stamp // of the first message in the inbox, if there is one
	Uplinks     []UplinkReport
}

// UplinkReport is where one uplink stands. Its name is empty while there is no uplink.
type UplinkReport struct {
	Name string
	Counts
	Oldest      time.Time // the ingestion time of its oldest pending reading; zero if none is found
	LastRefusal string    // why a record was last set aside, since the start

	Evicting  bool          // it has lost readings for lack of room, and its oldest are the next to go
	DrainedIn time.Duration // at the present rate; zero if its backlog is not shrinking
}

// Report may have to read the log, to find an uplink's oldest reading.
func (s *Store) Report() Report {
	report := Report{Usage: s.buf.Usage(), OldestHeld: s.oldestHeld()}
	report.First, _ = s.buf.Bounds(buffer.Log)
	evictingBefore := s.evictingBefore(report.Usage)
	s.mu.Lock()
	readers, cursors := s.readers, make([]buffer.Position, len(s.readers))
	report.Totals, report.Next, report.Full, report.UntilFull = s.totals, s.counted.Offset, s.space.Full, s.untilFull(report.First)
	for i, r := range readers {
		uplink := UplinkReport{
			Name: r.Name, Counts: r.Counts, LastRefusal: r.lastRefusal,
			Evicting: r.evicting(evictingBefore), DrainedIn: r.timeline.drain.left(time.Now(), r.Counts),
		}
		if r.oldest.cursor == r.cursor.Offset && r.Pending() > 0 {
			uplink.Oldest = r.oldest.time
		}
		report.Uplinks, cursors[i] = append(report.Uplinks, uplink), r.cursor
	}
	s.mu.Unlock()
	for i, r := range readers {
		if uplink := &report.Uplinks[i]; uplink.Pending() > 0 && uplink.Oldest.IsZero() {
			uplink.Oldest = s.findOldest(r, cursors[i])
		}
	}
	return report
}

func (s *Store) findOldest(r *reader, cursor buffer.Position) (oldest time.Time) {
	_, _ = s.walk(cursor, func(st step) bool { // the feed reports a failure to read
		if e := st.Entry; e != nil && e.Type == event.TypeReading && r.takes(e) {
			oldest = e.At
		}
		return oldest.IsZero()
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	r.oldest = oldestReading{cursor: cursor.Offset, time: oldest}
	return oldest
}
