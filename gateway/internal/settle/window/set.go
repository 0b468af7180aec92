package window

import (
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
	"github.com/tidemark-iot/tidemark/internal/jsontext"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

// step bounds the windows that one call closes or forgets, and so its memory.
const step = 2048

// Set keeps the windows of all specs in a table. Times of type Duration are
// ages: they come from a clock that only runs forward.
type Set struct {
	specs   []Spec
	fields  []jsontext.Path // of each spec
	table   *store.Table
	maxKept int64

	kept      int64
	owners    int64 // devices with a span of forgotten windows
	forgotten span  // shared by the devices that there was no room for

	closedThrough millis
	nextEnd       millis // of the windows still open
	revised       bool   // a window that has closed has a result to send
}

// NewSet loads what the table holds. Past maxKept windows, the closed ones that
// are nearest to expiry are forgotten early.
func NewSet(specs []Spec, table *store.Table, maxKept int64) *Set {
	s := &Set{specs: specs, table: table, maxKept: maxKept, nextEnd: never}
	for _, spec := range specs {
		s.fields = append(s.fields, pathOf(spec.Field))
	}
	if value := table.Get(summaryKey); value != nil {
		r := varint.Reader{Rest: value}
		s.kept, s.owners, s.forgotten = r.Int(), r.Int(), readSpan(&r)
		table.Fail(r.Err)
	}
	return s
}

// Save puts in the table what the set holds outside it.
func (s *Set) Save() {
	var w varint.Writer
	w.Int(s.kept)
	w.Int(s.owners)
	s.forgotten.write(&w)
	s.table.Set(summaryKey, w)
}

// Add counts a reading in its windows, by a time that is ahead of true time by
// so much, or zero if that is not known. It returns false if one had to leave it out.
func (s *Set) Add(topic string, r *sensor.Reading, t time.Time, ahead time.Duration) bool {
	counted := true
	for i := range s.specs {
		spec := &s.specs[i]
		if !spec.Takes(topic, r.Payload) {
			continue
		}
		if ahead > spec.AllowedLateness || t.Year() > 9000 {
			counted = false
			continue
		}
		value := s.valueOf(i, r)
		for w := range spec.windows(r.Device, t) {
			counted = s.add(w, value) && counted
		}
	}
	return counted
}

func (s *Set) valueOf(spec int, r *sensor.Reading) (v value) {
	if s.specs[spec].Field != "" {
		v.number, v.isNumber = numberAt(r.Payload, s.fields[spec])
	}
	return v
}

func (s *Set) add(w id, value value) bool {
	key := w.key()
	t, found := s.load(key)
	switch {
	case found:
		s.makeDue(w, key, &t)
	case s.kept >= 2*s.maxKept || s.mayBeForgotten(w):
		return false
	default:
		s.kept++
		s.setDue(w, key, &t)
	}
	t.add(value)
	s.table.Set(statePrefix+key, t.encode())
	return true
}

// makeDue is for a window that is kept already.
func (s *Set) makeDue(w id, key string, t *tally) {
	if !t.due {
		s.table.Delete(expiryKey(t.expiry, key))
		s.setDue(w, key, t)
	}
}

func (s *Set) setDue(w id, key string, t *tally) {
	t.due = true
	s.table.Set(duePrefix+key, []byte{})
	s.expect(w.end)
}

func (s *Set) expect(end millis) {
	if end <= s.closedThrough {
		s.revised = true
	} else {
		s.nextEnd = min(s.nextEnd, end)
	}
}

// Closes reports whether a watermark passes the end of an open window.
func (s *Set) Closes(watermark time.Time) bool { return s.nextEnd <= millisOf(watermark) }

// Revised reports whether late readings have changed a closed window.
func (s *Set) Revised() bool { return s.revised }

// Close emits the results that are due at a watermark. It returns false if there
// are too many for one call, and more remain.
func (s *Set) Close(watermark time.Time, age time.Duration, emit func(*event.Window)) (done bool) {
	var keys []string
	s.table.Scan(duePrefix, "", func(key string, _ []byte) bool {
		if end, _ := store.CutNumber(key); millis(end) > millisOf(watermark) {
			return false
		}
		keys = append(keys, key)
		return len(keys) < step
	})
	for _, key := range keys {
		s.send(key, age, emit)
	}
	if len(keys) == step {
		return false
	}
	s.Resume(watermark)
	return true
}

func (s *Set) send(key string, age time.Duration, emit func(*event.Window)) {
	w := parseID(key)
	t, _ := s.load(key)
	t.revision++
	s.sent(w, key, &t, age)
	emit(t.result(w))
}

func (s *Set) sent(w id, key string, t *tally, age time.Duration) {
	if t.count == 0 && w.end > s.closedThrough { // its revision must be remembered until its time really comes
		age += time.Duration(min(w.end-s.closedThrough, 1<<40)) * time.Millisecond
	}
	t.due, t.expiry = false, age
	for _, spec := range s.specs {
		if spec.Name == w.name {
			t.expiry = max(age, age+spec.AllowedLateness)
		}
	}
	s.table.Delete(duePrefix + key)
	s.table.Set(expiryKey(t.expiry, key), []byte{})
	s.table.Set(statePrefix+key, t.encode())
}

// Replay notes a result that the log shows was sent.
func (s *Set) Replay(result *event.Window, age time.Duration) {
	w := id{span{millisOf(result.Start), millisOf(result.End)}, result.Name, result.Device}
	key := w.key()
	t, found := s.load(key)
	if !found {
		s.kept++
	} else if !t.due {
		s.table.Delete(expiryKey(t.expiry, key))
	}
	if t.count != result.Count {
		t.adopt(result)
	}
	t.revision = result.Revision
	s.sent(w, key, &t, age)
}

// Resume takes a watermark as the one last sent, and finds what is due around it.
func (s *Set) Resume(watermark time.Time) {
	s.closedThrough, s.nextEnd, s.revised = millisOf(watermark), never, false
	if s.kept == 0 {
		return
	}
	for _, from := range []string{"", store.SortableNumber(int64(s.closedThrough) + 1)} {
		s.table.Scan(duePrefix, from, func(key string, _ []byte) bool {
			s.expect(parseID(key).end)
			return false
		})
	}
}

// Kept is the number of windows, open or remembered.
func (s *Set) Kept() int64 { return s.kept }
