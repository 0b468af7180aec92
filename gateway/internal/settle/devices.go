package settle

import (
	"container/heap"
	"container/list"
	"strings"
	"time"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
	"github.com/tidemark-iot/tidemark/internal/deviceclock"
)

const (
	// MaxDevices is how many devices are tracked.
	MaxDevices = 10_000
	// When the table is full, only a device this quiet makes room. Otherwise a
	// flood of one-off names would wipe out what is known of the real devices.
	evictableAfter = time.Hour
	maxNameLength  = 512
)

type device struct {
	name     string
	topic    string              // where its clock was last read,
	settings uint64              // and with which time settings
	local    bool                // it writes no zone
	trusted  bool                // trust_clock
	unpacked *deviceclock.Device // see clock
	packed   []byte
	verdict  deviceclock.Verdict // of packed
	readings uint64
	lastSeen time.Time
	seen     time.Duration // the age at lastSeen
	newest   time.Time     // of its event times
	mark     time.Time     // how far it has come, for the watermark
	advanced time.Duration // the age when mark last moved
	problem  problem
	values   []LastValue // since the start, with show_values
	presence presence

	last    event.Offset // of its latest reading or correction
	undated event.Offset // of its first reading that NTP has yet to date; 0 if there is none
	overdue bool         // its flush outlasted the wait
	listed  bool         // for a review

	rank          int // in the heap, or -1 while it counts for nothing
	recent        *list.Element
	dirty, stored bool
}

func (d *device) change(since event.Offset) event.ClockChange {
	verdict := d.clock().Verdict()
	return event.ClockChange{Device: d.name, State: event.ClockState(verdict.State), Skew: verdict.Skew.Truncate(time.Millisecond), SinceOffset: since}
}

// outOfOrder also notes the reading's time for the next call.
func (d *device) outOfOrder(r *sensor.Reading, arrival time.Time) bool {
	if r.Time.Equal(arrival) && !r.Clock.Equal(arrival) {
		return false // the time is the gateway's, and says nothing of the device's order
	}
	older := r.Time.Before(d.newest)
	// One absurd time must not put all that follow it out of order.
	if !older || (r.Flags&event.FlagFuture == 0 && d.newest.After(arrival.Add(24*time.Hour)) && !r.Time.After(arrival.Add(time.Hour))) {
		d.newest = r.Time
	}
	return older
}

// devices is the bounded table of devices.
type devices struct {
	byName    map[string]*device
	recent    list.List // the quietest first
	counting  byMark
	evicted   []string // those that the last save stored
	untracked uint64   // readings, since the start
	values    int      // last values, of all
}

// touch returns nil if there is no room for a new device.
func (ds *devices) touch(e *store.Entry, r *sensor.Reading, age time.Duration) *device {
	name, m := r.Device, &e.Message
	d := ds.byName[name]
	if d == nil {
		if !ds.hasRoom(name, age) {
			ds.untracked++
			return nil
		}
		ds.makeRoom()
		d = &device{name: strings.Clone(name), rank: -1, verdict: new(deviceclock.Device).Verdict()}
		ds.add(d)
	}
	if !r.Clock.IsZero() && len(m.Topic) <= maxNameLength {
		if d.topic == m.Topic && d.settings != e.Timing.Settings {
			ds.unlearn(d)
		}
		d.topic, d.settings, d.local, d.trusted = m.Topic, e.Timing.Settings, r.Local, e.Timing.Trusted
	}
	if d.undated == 0 && !verified(clock.Quality(e.Clock)) {
		d.undated = e.Offset
	}
	d.overdue = d.overdue && e.At.Sub(d.lastSeen) <= deviceclock.FlushPause
	d.readings++
	d.seen, d.lastSeen, d.dirty = age, e.At, true
	ds.recent.MoveToBack(d.recent)
	return d
}

// unlearnChanged drops what was learnt under time settings that have since changed. It
// goes by topic, because one device's topics may have different sources.
func (ds *devices) unlearnChanged(timing func(topic string) sensor.Timing) {
	for _, d := range ds.byName {
		if d.topic != "" && timing(d.topic).Settings != d.settings {
			ds.unlearn(d)
		}
	}
}

func (ds *devices) unlearn(d *device) {
	ds.leaveOut(d)
	d.topic, d.unpacked, d.packed, d.newest, d.mark, d.dirty = "", nil, nil, time.Time{}, time.Time{}, true
	d.verdict, d.trusted = new(deviceclock.Device).Verdict(), false
}

func (ds *devices) add(d *device) {
	ds.byName[d.name], d.recent = d, ds.recent.PushBack(d)
}

func (ds *devices) hasRoom(name string, age time.Duration) bool {
	return len(name) <= maxNameLength && (len(ds.byName) < MaxDevices || age-ds.recent.Front().Value.(*device).seen >= evictableAfter)
}

func (ds *devices) makeRoom() {
	if len(ds.byName) < MaxDevices {
		return
	}
	quietest := ds.recent.Front().Value.(*device)
	if ds.remove(quietest); quietest.stored {
		ds.evicted = append(ds.evicted, quietest.name)
	}
}

func (ds *devices) remove(d *device) {
	ds.leaveOut(d)
	ds.forgetValues(d)
	ds.recent.Remove(d.recent)
	delete(ds.byName, d.name)
}

// count makes the watermark wait for a device's mark.
func (ds *devices) count(d *device) {
	if d.rank < 0 {
		heap.Push(&ds.counting, d)
	} else {
		heap.Fix(&ds.counting, d.rank)
	}
}

func (ds *devices) leaveOut(d *device) {
	if d.rank >= 0 {
		heap.Remove(&ds.counting, d.rank)
	}
}

// slowest returns the lowest mark of the devices that are neither behind the
// watermark nor idle since an age.
func (ds *devices) slowest(watermark time.Time, idleSince time.Duration) (time.Time, bool) {
	for len(ds.counting) > 0 {
		d := ds.counting[0]
		if d.advanced > idleSince && !d.mark.Before(watermark) {
			return d.mark, true
		}
		heap.Pop(&ds.counting)
	}
	return time.Time{}, false
}

// clamp forgets the marks that lie after true time.
func (ds *devices) clamp(now time.Time) {
	for _, d := range ds.byName {
		if d.mark.After(now) {
			ds.leaveOut(d)
			d.mark, d.dirty = time.Time{}, true
		}
	}
}

type byMark []*device

func (h byMark) Len() int           { return len(h) }
func (h byMark) Less(i, j int) bool { return h[i].mark.Before(h[j].mark) }
func (h byMark) Swap(i, j int)      { h[i], h[j] = h[j], h[i]; h[i].rank, h[j].rank = i, j }
func (h *byMark) Push(x any)        { d := x.(*device); d.rank = len(*h); *h = append(*h, d) }
func (h *byMark) Pop() any {
	d := (*h)[len(*h)-1]
	*h, d.rank = (*h)[:len(*h)-1], -1
	return d
}
