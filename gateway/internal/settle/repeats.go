package settle

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

// digest stands for a text. Among 100,000 of them, a new one meets another by
// chance about once in 10^14.
type digest uint64

func digestOf(data []byte) digest {
	sum := sha256.Sum256(data)
	return digest(binary.BigEndian.Uint64(sum[:]))
}

const (
	idPrefix   = "s/i"
	idsPerPage = 1000
	idPages    = 101 // so that 100,000 are known however little the newest holds
	// With no time to tell them apart, a restarted counter can repeat an id and a payload.
	timelessHorizon = 10 * time.Minute
)

// ageSeconds is an age in a form small enough to keep for every id.
type ageSeconds uint32

// idMemory holds the latest ids in pages, so that a checkpoint writes only the new ones.
type idMemory struct {
	seenAt    map[digest]ageSeconds
	pages     [][]byte // oldest first; each id is a digest and an age
	firstPage int64    // the number of pages[0]
	savedFrom int64    // the first page in the table
	dirtyFrom int64    // the first page that differs from the table

	key     varint.Writer
	fresh   []digest // shared ids of the message in hand
	message digest   // of its bytes, once needed
}

const idSize = 12

// repeats also remembers the reading. An id that the readings of a message share
// is remembered only at endMessage, so that they are not repeats of each other.
func (m *idMemory) repeats(r *sensor.Reading, message []byte, shared bool, age time.Duration) bool {
	id, known := m.find(r, message, age)
	switch {
	case known:
	case shared:
		m.fresh = append(m.fresh, id)
	default:
		m.remember(id, ageSeconds(age/time.Second))
	}
	return known
}

// find remembers nothing. It too is followed by endMessage.
func (m *idMemory) find(r *sensor.Reading, message []byte, age time.Duration) (id digest, known bool) {
	m.key = m.key[:0]
	m.key.Text(r.Device)
	m.key.Text(r.ID)
	m.key.Time(r.Clock, varint.Epoch)
	timeless := !r.Clock.Equal(r.Time)
	if timeless && r.Payload != nil {
		m.key.Fixed(uint64(digestOf(r.Payload)))
	} else if timeless {
		if m.message == 0 {
			m.message = digestOf(message)
		}
		m.key.Fixed(uint64(m.message))
	}
	id = digestOf(m.key)
	then, seen := m.seenAt[id]
	return id, seen && (!timeless || time.Duration(ageSeconds(age/time.Second)-then)*time.Second <= timelessHorizon)
}

func (m *idMemory) endMessage(age time.Duration) {
	for _, id := range slices.Compact(m.fresh) {
		m.remember(id, ageSeconds(age/time.Second))
	}
	if m.fresh, m.message = m.fresh[:0], 0; cap(m.fresh) > idsPerPage {
		m.fresh = nil // a large message grew it
	}
}

func (m *idMemory) remember(id digest, now ageSeconds) {
	if len(m.pages) == 0 || len(m.pages[len(m.pages)-1]) >= idsPerPage*idSize {
		m.pages = append(m.pages, make([]byte, 0, idsPerPage*idSize))
	}
	last := len(m.pages) - 1
	m.pages[last] = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(m.pages[last], uint64(id)), uint32(now))
	m.seenAt[id] = now
	m.dirtyFrom = min(m.dirtyFrom, m.firstPage+int64(last))
	if len(m.pages) > idPages {
		eachID(m.pages[0], func(old digest, then ageSeconds) {
			if m.seenAt[old] == then {
				delete(m.seenAt, old)
			}
		})
		m.pages = slices.Delete(m.pages, 0, 1)
		m.firstPage++
	}
}

func eachID(page []byte, visit func(digest, ageSeconds)) {
	for ; len(page) >= idSize; page = page[idSize:] {
		visit(digest(binary.BigEndian.Uint64(page)), ageSeconds(binary.BigEndian.Uint32(page[8:])))
	}
}

// save keeps the newest pages, as far as the budget goes.
func (m *idMemory) save(table *store.Table, budget int64) {
	end := m.firstPage + int64(len(m.pages))
	for first := max(m.firstPage, end-max(2, budget/(idsPerPage*idSize))); m.savedFrom < first; m.savedFrom++ {
		if m.savedFrom <= m.dirtyFrom {
			table.Delete(idPrefix + store.SortableNumber(m.savedFrom))
		}
	}
	for number := max(m.dirtyFrom, m.savedFrom); number < end; number++ {
		table.Set(idPrefix+store.SortableNumber(number), m.pages[number-m.firstPage])
	}
	m.dirtyFrom = end
}

func loadIDs(table *store.Table) *idMemory {
	m := &idMemory{seenAt: map[digest]ageSeconds{}}
	table.Scan(idPrefix, "", func(key string, page []byte) bool {
		if len(m.pages) == 0 {
			m.firstPage, _ = store.CutNumber(key)
		}
		m.pages = append(m.pages, page)
		eachID(page, func(id digest, then ageSeconds) { m.seenAt[id] = then })
		return true
	})
	m.savedFrom, m.dirtyFrom = m.firstPage, m.firstPage+int64(len(m.pages))
	return m
}
