// Package seen remembers which record ids have come, as ranges in a table.
//
// It never takes a new id for a known one. A stream that arrives whole takes one
// range however long it is; holes take more. Past its budget it forgets the ranges
// that have gone longest without a change, and their ids then count as new.
package seen

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"slices"
	"strings"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

const (
	pagePrefix = "c/p" // + stream + the highest offset that the page is for
	agePrefix  = "c/a" // + a page's stamp; the value is its key
	totalsKey  = "c/seen"

	runsPerPage    = 64
	runsPerMessage = 1024
	pageOverhead   = 128 // its keys, and what the state file adds to them
	maxOpenPages   = 16384
)

// streamKey stands for a gateway and a stream, whose names may be of any length.
type streamKey [16]byte

// page holds a stream's runs up to an offset, back to where the page before it ends.
type page struct {
	stream     streamKey
	from, upTo event.Offset // no other page is for these offsets
	runs       runs
	stamp      int64 // its place in the order of forgetting; 0 until it is stored
	size       int64 // as stored
	dirty      bool
}

func (p *page) key() string { return pagePrefix + string(p.stream[:]) + offsetKey(p.upTo) }

func offsetKey(offset event.Offset) string {
	return string(binary.BigEndian.AppendUint64(nil, uint64(offset)))
}

// Set is for one goroutine.
type Set struct {
	table        *store.Table
	budget, size int64 // bytes
	lastStamp    int64

	open            map[streamKey]*page // the page that each stream used last
	gateway, stream string              // of current
	current         *page
}

// Load opens the set that a table holds, and keeps it to about budget bytes.
func Load(table *store.Table, budget int64) *Set {
	totals := varint.Reader{Rest: table.Get(totalsKey)}
	return &Set{table: table, budget: budget, size: totals.Int(), lastStamp: totals.Int(), open: map[streamKey]*page{}}
}

// Add remembers an id, and reports whether it is new.
func (s *Set) Add(gateway string, id event.ID) bool {
	p := s.pageFor(gateway, id)
	if !p.runs.add(id.Offset, partOf(id)) {
		return false
	}
	if p.dirty = true; len(p.runs) > runsPerPage {
		s.divide(p)
	}
	return true
}

func (s *Set) pageFor(gateway string, id event.ID) *page {
	p := s.current
	if p == nil || gateway != s.gateway || id.Stream != s.stream {
		p = s.openStream(keyOf(gateway, id.Stream), id.Offset)
		s.current, s.gateway, s.stream = p, gateway, id.Stream
	}
	if id.Offset < p.from || id.Offset > p.upTo {
		s.store(p)
		*p = s.find(p.stream, id.Offset)
	}
	return p
}

func keyOf(gateway, stream string) streamKey {
	var names varint.Writer
	names.Text(gateway)
	names.Text(stream)
	sum := sha256.Sum256(names)
	return streamKey(sum[:])
}

func (s *Set) openStream(stream streamKey, offset event.Offset) *page {
	if p := s.open[stream]; p != nil {
		return p
	}
	if len(s.open) >= maxOpenPages {
		for key, p := range s.open { // any one will do
			s.store(p)
			delete(s.open, key)
			break
		}
	}
	s.open[stream] = new(s.find(stream, offset))
	return s.open[stream]
}

// find reads the page that is for an offset, or begins one.
func (s *Set) find(stream streamKey, offset event.Offset) page {
	p := page{stream: stream, from: offset, upTo: math.MaxUint64}
	var err error
	s.table.Scan(pagePrefix, string(stream[:])+offsetKey(offset), func(key string, value []byte) bool { // the table keeps a note of each prefix
		key, ours := strings.CutPrefix(key, string(stream[:]))
		if !ours {
			return false
		}
		upTo, r := varint.Reader{Rest: []byte(key)}, varint.Reader{Rest: value}
		p.upTo, p.stamp, p.runs, p.size = event.Offset(upTo.Fixed()), r.Int(), readRuns(&r), sizeOf(value)
		err = r.Err
		return false
	})
	s.table.Fail(err)
	if len(p.runs) > 0 {
		p.from = min(p.from, p.runs[0].first)
	}
	return p
}

func sizeOf(value []byte) int64 { return int64(len(value)) + pageOverhead }

// divide moves the lower runs to a page of their own.
func (s *Set) divide(p *page) {
	at := p.runs.middle()
	if at == 0 { // one message's parts. The audit fills their holes from the lowest, so it must not forget those
		p.runs = p.runs[:min(len(p.runs), runsPerMessage)]
		return
	}
	lower := page{stream: p.stream, upTo: p.runs[at-1].last, runs: p.runs[:at], dirty: true}
	s.store(&lower)
	p.from, p.runs = lower.upTo+1, slices.Delete(p.runs, 0, at)
}

func (s *Set) store(p *page) {
	if !p.dirty {
		return
	}
	key := p.key()
	// The order costs two more writes, and does not matter while there is plenty of room.
	if p.stamp == 0 || s.size > s.budget/2 {
		if p.stamp != 0 {
			s.table.Delete(agePrefix + store.SortableNumber(p.stamp))
		}
		s.lastStamp++
		p.stamp = s.lastStamp
		s.table.Set(agePrefix+store.SortableNumber(p.stamp), []byte(key))
	}
	var value varint.Writer
	value.Int(p.stamp)
	p.runs.write(&value)
	s.table.Set(key, value)
	s.size += sizeOf(value) - p.size
	p.size, p.dirty = sizeOf(value), false
}

// Save puts the set in the table, less what is over the budget.
func (s *Set) Save() {
	for _, p := range s.open {
		s.store(p)
	}
	for from := ""; s.size > s.budget; {
		var stamp, key string
		s.table.Scan(agePrefix, from, func(rest string, value []byte) bool {
			stamp, key = rest, string(value)
			return false
		})
		if key == "" {
			break
		}
		s.forget(stamp, key)
		from = stamp
	}
	var totals varint.Writer
	totals.Int(s.size)
	totals.Int(s.lastStamp)
	s.table.Set(totalsKey, totals)
}

func (s *Set) forget(stamp, key string) {
	s.size -= sizeOf(s.table.Get(key))
	s.table.Delete(key)
	s.table.Delete(agePrefix + stamp)
	var stream streamKey
	copy(stream[:], key[min(len(key), len(pagePrefix)):])
	delete(s.open, stream)
	s.current = nil
}
