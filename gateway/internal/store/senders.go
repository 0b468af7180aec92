package store

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
)

const (
	maxSenders = 10_000
	// A call reads the inbox for this long, and the next goes on from there.
	sendersReadFor = 200 * time.Millisecond
)

// Sender is a device that has messages in the inbox.
type Sender struct {
	Name     string
	Messages uint64
	Last     clock.Stamp
}

// senders is what has been read of the inbox since its floor last moved.
type senders struct {
	mu          sync.Mutex
	floor, next buffer.Offset
	byName      map[string]Sender
}

// Senders lists, by name, the devices that the inbox holds messages of. Any goroutine may call it.
// devicesOf names each device of a message once.
func (s *Store) Senders(devicesOf func(*sensor.Message) []string) []Sender {
	known := &s.inbox.senders
	known.mu.Lock()
	defer known.mu.Unlock()
	floor, end := s.buf.Bounds(buffer.Inbox)
	if known.byName == nil || known.floor != floor {
		known.floor, known.next, known.byName = floor, floor, map[string]Sender{}
	}
	began := time.Now()
	for known.next < end.Offset && time.Since(began) < sendersReadFor {
		span, err := s.buf.Read(buffer.Inbox, known.next)
		if err != nil { // the writer reports a failure to read
			break
		}
		known.next = span.Start.Offset
		for _, stored := range span.Entries {
			if m, err := decodeHeld(stored.Data); err == nil { // else it is a receipt, or damaged
				known.count(devicesOf(&m), m.Stamp)
			}
			if known.next++; time.Since(began) >= sendersReadFor {
				break
			}
		}
	}
	return slices.SortedFunc(maps.Values(known.byName), func(a, b Sender) int { return strings.Compare(a.Name, b.Name) })
}

func (known *senders) count(devices []string, at clock.Stamp) {
	for _, name := range devices {
		sender, found := known.byName[name]
		if !found && len(known.byName) >= maxSenders {
			continue
		}
		if !found {
			sender.Name = strings.Clone(name)
		}
		sender.Messages, sender.Last = sender.Messages+1, at
		known.byName[sender.Name] = sender
	}
}
