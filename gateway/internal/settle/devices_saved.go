package settle

import (
	"cmp"
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
	"github.com/tidemark-iot/tidemark/internal/deviceclock"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

const devicePrefix = "s/d"

// What a saved device's bits say.
const (
	counting uint64 = 1 << iota
	linked          // two offsets follow
	localTime
	heard // its presence follows the offsets
	silent
	subscribed
)

// clock is what is known of the device's clock.
func (d *device) clock() *deviceclock.Device {
	if d.unpacked == nil {
		d.unpacked, d.packed = new(d.peek()), nil
	}
	return d.unpacked
}

// peek is a copy of that, and leaves it packed.
func (d *device) peek() (known deviceclock.Device) {
	if d.unpacked != nil {
		return *d.unpacked
	}
	_ = known.UnmarshalBinary(d.packed) // if it cannot be read, it is learnt again
	return known
}

// clockVerdict unpacks nothing, as the status asks for that of every device.
func (d *device) clockVerdict() deviceclock.Verdict {
	if d.unpacked != nil {
		return d.unpacked.Verdict()
	}
	return d.verdict
}

// packIfNew is for floods of names that come only once. Packed, a clock takes a quarter of
// the memory. The table gets the device at once, so that no one checkpoint has them all.
func (ds *devices) packIfNew(d *device, table *store.Table) {
	const flood = 1000
	if d.readings > 1 || len(ds.byName) < flood {
		return
	}
	encoded, clockAt := d.encode()
	d.verdict = d.clockVerdict()
	d.packed, d.unpacked, d.dirty, d.stored = slices.Clone(encoded[clockAt:]), nil, false, true
	table.Set(devicePrefix+d.name, encoded)
}

// save keeps the devices that were seen last, as far as the budget goes.
func (ds *devices) save(table *store.Table, budget int64) {
	const stateBytes = 260
	for _, name := range ds.evicted {
		table.Delete(devicePrefix + name)
	}
	ds.evicted = nil
	for element := ds.recent.Back(); element != nil; element = element.Prev() {
		d := element.Value.(*device)
		budget -= int64(len(d.name)+len(d.topic)+len(d.ownPresenceTopic())) + stateBytes
		if budget >= 0 && (d.dirty || !d.stored) {
			encoded, _ := d.encode()
			table.Set(devicePrefix+d.name, encoded)
		} else if budget < 0 && d.stored {
			table.Delete(devicePrefix + d.name)
		}
		d.dirty, d.stored = false, budget >= 0
	}
}

func (d *device) encode() (encoded []byte, clockAt int) {
	w := make(varint.Writer, 0, len(d.topic)+300)
	w.Text(d.topic)
	w.Fixed(d.settings)
	w.Uint(d.readings)
	w.Int(int64(d.seen))
	w.Int(int64(d.advanced))
	w.Time(d.lastSeen, varint.Epoch)
	w.Time(d.newest, varint.Epoch)
	w.Time(d.mark, varint.Epoch)
	p := &d.presence
	w.Uint(varint.Bit(d.rank >= 0, counting) | linked | varint.Bit(d.local, localTime) |
		varint.Bit(!p.lastAlive.IsZero(), heard) | varint.Bit(p.silent, silent) | varint.Bit(p.subscribed, subscribed))
	w.Uint(uint64(d.last))
	w.Uint(uint64(d.undated))
	if !p.lastAlive.IsZero() {
		w.Text(d.ownPresenceTopic())
		w.Time(p.lastAlive, varint.Epoch)
		p.learnt.Write(&w)
	}
	if d.packed != nil {
		return append(w, d.packed...), len(w)
	}
	encoded, _ = d.clock().AppendBinary(w) // it cannot fail
	return encoded, len(w)
}

// ownPresenceTopic is empty for the usual device, whose name is its topic.
func (d *device) ownPresenceTopic() string {
	if d.presence.topic == d.name {
		return ""
	}
	return d.presence.topic
}

func loadDevices(table *store.Table) *devices {
	ds := &devices{byName: map[string]*device{}}
	var all []*device
	table.Scan(devicePrefix, "", func(name string, value []byte) bool {
		r := varint.Reader{Rest: value}
		d := &device{
			name: name, topic: r.Text(), settings: r.Fixed(), readings: r.Uint(), seen: time.Duration(r.Int()), advanced: time.Duration(r.Int()),
			lastSeen: r.Time(varint.Epoch), newest: r.Time(varint.Epoch), mark: r.Time(varint.Epoch), rank: -1, stored: true,
		}
		bits := r.Uint()
		if d.local = bits&localTime != 0; bits&counting != 0 {
			ds.count(d)
		}
		if bits&linked != 0 {
			d.last, d.undated = event.Offset(r.Uint()), event.Offset(r.Uint())
		}
		if bits&heard != 0 {
			d.presence = presence{topic: cmp.Or(r.Text(), name), lastAlive: r.Time(varint.Epoch), silent: bits&silent != 0, subscribed: bits&subscribed != 0}
			d.presence.learnt.Read(&r)
		}
		d.packed = slices.Clone(r.Rest)
		known := d.peek()
		d.verdict = known.Verdict()
		all = append(all, d)
		return true
	})
	slices.SortStableFunc(all, func(a, b *device) int { return cmp.Compare(a.seen, b.seen) })
	for _, d := range all {
		ds.add(d)
	}
	return ds
}
