package store

import (
	"strings"
	"sync"

	"github.com/tidemark-iot/tidemark/buffer"
)

const (
	refusedPrefix   = "r/" // + offset + index
	refusedOverhead = 64
	maxRefusedBytes = 64 << 20
)

func refusedKey(offset buffer.Offset, index int) string {
	return refusedPrefix + SortableNumber(int64(offset)) + SortableNumber(int64(index))
}

// refusedRecords keeps refused records in the state file, where they outlast the log.
type refusedRecords struct {
	buf    *buffer.Buffer
	budget int64 // bytes; past that the oldest go

	mu       sync.Mutex
	size     int64
	measured bool
}

func scanRefused(buf *buffer.Buffer, from string, visit func(key string, value []byte) bool) error {
	return buf.Scan(from, func(key string, value []byte) bool {
		return strings.HasPrefix(key, refusedPrefix) && visit(key, value)
	})
}

// keep stores one record of the entry at an offset, and returns how many older
// ones had to make room.
func (r *refusedRecords) keep(offset buffer.Offset, index int, record *Entry) (dropped int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.measure(); err != nil {
		return 0, err
	}
	kept := buffer.Change{Key: refusedKey(offset, index), Value: record.encode(nil)}
	if known, err := r.buf.Get(kept.Key); known != nil || err != nil {
		return 0, err
	}
	var changes []buffer.Change
	size := r.size + int64(len(kept.Value)) + refusedOverhead
	err = scanRefused(r.buf, refusedPrefix, func(key string, value []byte) bool {
		if size <= r.budget {
			return false
		}
		size -= int64(len(value)) + refusedOverhead
		changes = append(changes, buffer.Change{Key: key})
		return true
	})
	if err == nil {
		err = r.buf.Checkpoint(append(changes, kept))
	}
	r.size, r.measured = size, err == nil
	return len(changes), err
}

func (r *refusedRecords) measure() error {
	if r.measured {
		return nil
	}
	r.size = 0
	return scanRefused(r.buf, refusedPrefix, func(_ string, value []byte) bool {
		r.size += int64(len(value)) + refusedOverhead
		return true
	})
}

// eachRefused visits the refused records with offsets in [from, before), in
// order, until visit returns false. visit may keep the entry, and may take its time.
func (s *Store) eachRefused(from, before buffer.Offset, visit func(buffer.Offset, *Entry) bool) error {
	const pageBytes = 256 << 10
	for next := refusedKey(from, 0); ; {
		var page []buffer.Change
		size := 0
		err := scanRefused(s.buf, next, func(key string, value []byte) bool {
			page, size, next = append(page, buffer.Change{Key: key, Value: value}), size+len(value), key+"\x00"
			return size < pageBytes
		})
		if err != nil || len(page) == 0 {
			return err
		}
		for _, stored := range page {
			offset, _ := CutNumber(stored.Key[len(refusedPrefix):])
			if buffer.Offset(offset) >= before {
				return nil
			}
			var e Entry
			if err := e.decode(stored.Value); err != nil || !visit(buffer.Offset(offset), &e) {
				return err
			}
		}
	}
}
