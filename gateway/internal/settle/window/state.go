package window

import (
	"math"
	"strings"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

// Keys sort by time before device, so that the windows in use share a few pages.
const (
	statePrefix     = "w/s" // + id
	duePrefix       = "w/d" // + id: it has a result to send
	expiryPrefix    = "w/x" // + age + id: it has none, and is forgotten at that age
	forgottenPrefix = "w/f" // + name and device: the span of its forgotten windows
	stalePrefix     = "w/r" // + device + id: it has lost a reading, and is to be counted again
	summaryKey      = "w/="
)

// millis is an instant in milliseconds since the Unix epoch.
type millis int64

const never = millis(math.MaxInt64)

func millisOf(t time.Time) millis { return millis(t.UnixMilli()) }

func (m millis) time() time.Time { return time.UnixMilli(int64(m)).UTC() }

// span is the interval [start, end). The zero value is empty.
type span struct{ start, end millis }

func (s span) join(other span) span {
	if s == (span{}) {
		return other
	}
	return span{min(s.start, other.start), max(s.end, other.end)}
}

func (s span) holds(t time.Time) bool { return s.start <= millisOf(t) && millisOf(t) < s.end }

func (s span) write(w *varint.Writer) { w.Int(int64(s.start)); w.Int(int64(s.end)) }

func readSpan(r *varint.Reader) span { return span{millis(r.Int()), millis(r.Int())} }

// id names one window of one device.
type id struct {
	span
	name, device string
}

func (w id) owner() string { return w.name + "\x00" + w.device }

func (w id) key() string {
	return store.SortableNumber(int64(w.end)) + store.SortableNumber(int64(w.start)) + w.name + "\x00" + w.device
}

func parseID(key string) id {
	end, key := store.CutNumber(key)
	start, key := store.CutNumber(key)
	name, device, _ := strings.Cut(key, "\x00")
	return id{span: span{millis(start), millis(end)}, name: name, device: device}
}

// tally is what is kept of a window.
type tally struct {
	count, numbers uint64
	sum, min, max  float64
	revision       uint64        // of the last result sent
	due            bool          // it has changed since
	expiry         time.Duration // the age at which it is forgotten, unless it is due
}

// value is what a reading has in a window's field.
type value struct {
	number   float64
	isNumber bool
}

func (t *tally) add(v value) {
	t.count++
	if !v.isNumber {
		return
	}
	if t.numbers++; t.numbers == 1 {
		t.min, t.max = v.number, v.number
	}
	t.sum, t.min, t.max = t.sum+v.number, min(t.min, v.number), max(t.max, v.number)
}

func (t *tally) result(w id) *event.Window {
	result := &event.Window{Name: w.name, Device: w.device, Start: w.start.time(), End: w.end.time(), Count: t.count, Revision: t.revision}
	if t.numbers > 0 {
		result.Stats = &event.Stats{Sum: t.sum, Min: t.min, Max: t.max, Mean: t.sum / float64(t.numbers)}
	}
	return result
}

// adopt takes over a result that counted readings which are no longer in the log.
func (t *tally) adopt(result *event.Window) {
	t.count, t.numbers = result.Count, 0
	if s := result.Stats; s != nil {
		t.sum, t.min, t.max, t.numbers = s.Sum, s.Min, s.Max, result.Count
		if numbers := math.Round(s.Sum / s.Mean); numbers >= 1 && numbers < float64(result.Count) {
			t.numbers = uint64(numbers)
		}
	}
}

func (t *tally) encode() []byte {
	w := make(varint.Writer, 0, 48)
	w.Uint(t.count)
	w.Uint(t.revision)
	w.Bool(t.due)
	w.Int(int64(t.expiry))
	if w.Uint(t.numbers); t.numbers > 0 {
		w.Float(t.sum)
		w.Float(t.min)
		w.Float(t.max)
	}
	return w
}

func (s *Set) load(key string) (t tally, found bool) {
	value := s.table.Get(statePrefix + key)
	if value == nil {
		return tally{}, false
	}
	r := varint.Reader{Rest: value}
	t = tally{count: r.Uint(), revision: r.Uint(), due: r.Bool(), expiry: time.Duration(r.Int()), numbers: r.Uint()}
	if t.numbers > 0 {
		t.sum, t.min, t.max = r.Float(), r.Float(), r.Float()
	}
	s.table.Fail(r.Err)
	return t, true
}

func expiryKey(expiry time.Duration, key string) string {
	return expiryPrefix + store.SortableNumber(int64(expiry)) + key
}
