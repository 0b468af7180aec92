package settle

import (
	"cmp"
	"container/heap"
	"container/list"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

const (
	// MaxDevices is how many devices are tracked.
	MaxDevices = 10_000
	// When the table is full, only a device this quiet makes room. Otherwise a
	// flood of one-off names would wipe out what is known of the real devices.
	evictableAfter = time.Hour
	maxNameLength  = 512
	devicePrefix   = "s/d"
)

type device struct {
	name     string
	topic    string // where its clock was last read,
	settings uint64 // and with which time settings
	clock    clock.Device
	readings uint64
	lastSeen time.Time
	seen     time.Duration // the age at lastSeen
	newest   time.Time     // of its event times
	mark     time.Time     // how far it has come, for the watermark
	advanced time.Duration // the age when mark last moved
	problem  string

	rank   int // in the heap, or -1 while it counts for nothing
	recent *list.Element
	dirty  bool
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
	evicted   []string // since the last save; at most MaxDevices an hour
	untracked uint64   // readings, since the start
}

// touch returns nil if there is no room for a new device.
func (ds *devices) touch(e *store.Entry, r *sensor.Reading, age time.Duration) *device {
	name, m := r.Device, &e.Message
	d := ds.byName[name]
	if d == nil {
		if len(name) > maxNameLength || !ds.makeRoom(age) {
			ds.untracked++
			return nil
		}
		d = &device{name: strings.Clone(name), rank: -1}
		ds.add(d)
	}
	if !r.Clock.IsZero() && len(m.Topic) <= maxNameLength {
		if d.topic == m.Topic && d.settings != e.Timing.Settings {
			ds.unlearn(d)
		}
		d.topic, d.settings = m.Topic, e.Timing.Settings
	}
	d.readings++
	d.seen, d.lastSeen, d.dirty = age, e.At, true
	ds.recent.MoveToBack(d.recent)
	return d
}

// review drops what was learnt under time settings that have since changed. It
// goes by topic, because one device's topics may have different sources.
func (ds *devices) review(timing func(topic string) sensor.Timing) {
	for _, d := range ds.byName {
		if d.topic != "" && timing(d.topic).Settings != d.settings {
			ds.unlearn(d)
		}
	}
}

func (ds *devices) unlearn(d *device) {
	ds.leaveOut(d)
	d.topic, d.clock, d.newest, d.mark, d.dirty = "", clock.Device{}, time.Time{}, time.Time{}, true
}

func (ds *devices) add(d *device) {
	ds.byName[d.name], d.recent = d, ds.recent.PushBack(d)
}

func (ds *devices) makeRoom(age time.Duration) bool {
	if len(ds.byName) < MaxDevices {
		return true
	}
	quietest := ds.recent.Front().Value.(*device)
	if age-quietest.seen < evictableAfter {
		return false
	}
	ds.leaveOut(quietest)
	ds.recent.Remove(quietest.recent)
	delete(ds.byName, quietest.name)
	ds.evicted = append(ds.evicted, quietest.name)
	return true
}

func (ds *devices) firstProblem(name, problem string) bool {
	d := ds.byName[name]
	if d == nil || d.problem != "" {
		return false
	}
	d.problem = strings.Clone(problem[:min(len(problem), 300)])
	return true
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

func (ds *devices) save(table *store.Table) {
	for _, name := range ds.evicted {
		table.Delete(devicePrefix + name)
	}
	ds.evicted = nil
	for _, d := range ds.byName {
		if d.dirty {
			table.Set(devicePrefix+d.name, d.encode())
			d.dirty = false
		}
	}
}

func (d *device) encode() []byte {
	w := make(varint.Writer, 0, 128)
	w.Text(d.topic)
	w.Fixed(d.settings)
	w.Uint(d.readings)
	w.Int(int64(d.seen))
	w.Int(int64(d.advanced))
	w.Time(d.lastSeen, varint.Epoch)
	w.Time(d.newest, varint.Epoch)
	w.Time(d.mark, varint.Epoch)
	w.Bool(d.rank >= 0)
	encoded, _ := d.clock.AppendBinary(w) // it cannot fail
	return encoded
}

func loadDevices(table *store.Table) *devices {
	ds := &devices{byName: map[string]*device{}}
	var all []*device
	table.Scan(devicePrefix, "", func(name string, value []byte) bool {
		r := varint.Reader{Rest: value}
		d := &device{
			name: name, topic: r.Text(), settings: r.Fixed(), readings: r.Uint(), seen: time.Duration(r.Int()), advanced: time.Duration(r.Int()),
			lastSeen: r.Time(varint.Epoch), newest: r.Time(varint.Epoch), mark: r.Time(varint.Epoch), rank: -1,
		}
		if r.Bool() {
			ds.count(d)
		}
		if d.clock.UnmarshalBinary(r.Rest) != nil {
			d.clock = clock.Device{} // it is learnt again
		}
		all = append(all, d)
		return true
	})
	slices.SortStableFunc(all, func(a, b *device) int { return cmp.Compare(a.seen, b.seen) })
	for _, d := range all {
		ds.add(d)
	}
	return ds
}
