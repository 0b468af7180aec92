package store

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

const (
	retainedPrefix   = "t/" // + topic: an offset, a device, a payload and at a collector a time. The prefix alone says that it is complete
	maxRetainedTopic = 1020
	maxRetainedBytes = 3 << 20
	retainedOverhead = 96
)

// Retained is the last message in the log that had the retain bit, on one topic.
type Retained struct {
	Topic, Device string
	Payload       []byte // empty if it cleared the topic
	Offset        buffer.Offset

	at time.Time // its ingestion time, if it was collected
}

func (m Retained) cost() int { return retainedOverhead + len(m.Topic) + len(m.Device) + len(m.Payload) }

// retainedMessages is the site's retained state. It is worked out from the log, so it
// is the same behind a listener and a subscription, and it outlasts the log's history.
type retainedMessages struct {
	mu            sync.Mutex
	byTopic       map[string]Retained
	changed       map[string]struct{} // since the last checkpoint
	bytes, budget int
	cleared       int  // of byTopic, those with no payload
	complete      bool // nothing older than the log is missing: see SeedRetained
}

func (r *retainedMessages) note(e *Entry, at buffer.Offset) {
	if m := &e.Message; m.Retain && m.Payload != nil && !e.PutBack() && len(m.Topic) <= maxRetainedTopic {
		r.mu.Lock()
		defer r.mu.Unlock()
		last := Retained{Topic: strings.Clone(m.Topic), Device: strings.Clone(e.Readings[0].Device), Payload: bytes.Clone(m.Payload), Offset: at}
		if e.Copy != nil {
			last.at = e.At
		}
		r.set(last)
	}
}

// RetainsNewer reports whether a collected message's topic has a retained one that its gateway took in later.
func (s *Store) RetainsNewer(e *Entry) bool {
	s.retained.mu.Lock()
	defer s.retained.mu.Unlock()
	return s.retained.byTopic[e.Message.Topic].at.After(e.At)
}

// set drops the topic if there is no room, so that an old value is never taken for the last.
func (r *retainedMessages) set(m Retained) {
	r.remove(m.Topic)
	if r.bytes+m.cost() > r.budget && r.cleared > 0 {
		for topic, old := range r.byTopic {
			if len(old.Payload) == 0 {
				r.remove(topic)
			}
		}
	}
	if r.bytes+m.cost() > r.budget {
		return
	}
	r.byTopic[m.Topic], r.changed[m.Topic], r.bytes = m, struct{}{}, r.bytes+m.cost()
	if len(m.Payload) == 0 {
		r.cleared++
	}
}

func (r *retainedMessages) remove(topic string) {
	old, found := r.byTopic[topic]
	if !found {
		return
	}
	delete(r.byTopic, topic)
	r.changed[topic], r.bytes = struct{}{}, r.bytes-old.cost()
	if len(old.Payload) == 0 {
		r.cleared--
	}
}

func (r *retainedMessages) load(table *Table, budget int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.byTopic, r.changed, r.budget = map[string]Retained{}, map[string]struct{}{}, budget
	table.Scan(retainedPrefix, "", func(topic string, value []byte) bool {
		if fields := (varint.Reader{Rest: value}); topic == "" {
			r.complete = true
		} else {
			m := Retained{Topic: topic, Offset: buffer.Offset(fields.Uint()), Device: fields.Text(), Payload: fields.Bytes()}
			if len(fields.Rest) > 0 {
				m.at = fields.Time(varint.Epoch)
			}
			r.set(m)
			if _, fits := r.byTopic[topic]; fits {
				delete(r.changed, topic)
			} else {
				r.changed[topic] = struct{}{}
			}
		}
		return true
	})
}

func (r *retainedMessages) save(table *Table) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for topic := range r.changed {
		m, found := r.byTopic[topic]
		if !found {
			table.Delete(retainedPrefix + topic)
			continue
		}
		var w varint.Writer
		w.Uint(uint64(m.Offset))
		w.Text(m.Device)
		if w.Bytes(m.Payload); !m.at.IsZero() {
			w.Time(m.at, varint.Epoch)
		}
		table.Set(retainedPrefix+topic, w)
	}
	r.changed = map[string]struct{}{}
}

// SeedRetained adds, once in a buffer's life, the retained messages that an older format kept
// only in the listener. It comes after Restore, and before the writer runs.
func (s *Store) SeedRetained(each func(add func(topic, device string, payload []byte))) {
	r := &s.retained
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.complete {
		return
	}
	each(func(topic, device string, payload []byte) {
		if _, found := r.byTopic[topic]; !found && len(topic) <= maxRetainedTopic {
			r.set(Retained{Topic: topic, Device: device, Payload: payload, Offset: s.counted.Offset - 1}) // it may be anywhere in the log
		}
	})
	r.complete = true
	s.table.Set(retainedPrefix, []byte{})
}

// Cursor is the offset before which the uplink is done with the log.
func (f *Feed) Cursor() buffer.Offset {
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	return f.reader.cursor.Offset
}

// Retained returns a topic's message, if it is for this uplink.
func (f *Feed) Retained(topic string) (m Retained, found bool) {
	r := &f.store.retained
	r.mu.Lock()
	defer r.mu.Unlock()
	m, found = r.byTopic[topic]
	return m, found && f.reader.takesTopic(topic)
}

// Delivered lists, in log order, the retained messages that the uplink is done with.
// The others are still to come in its feed.
func (f *Feed) Delivered() []Retained {
	s := f.store
	s.retained.mu.Lock()
	all := slices.Collect(maps.Values(s.retained.byTopic))
	s.retained.mu.Unlock()
	cursor := f.Cursor()
	all = slices.DeleteFunc(all, func(m Retained) bool {
		return m.Offset >= cursor || len(m.Payload) == 0 || !f.reader.takesTopic(m.Topic)
	})
	slices.SortFunc(all, func(a, b Retained) int { return cmp.Compare(a.Offset, b.Offset) })
	return all
}
