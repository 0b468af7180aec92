package broker

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-iot/tidemark/internal/mqtt/packet"
)

// budget counts the use of something scarce.
type budget struct{ used atomic.Int64 }

func (b *budget) take(n, limit int) bool {
	if b.used.Add(int64(n)) > int64(limit) {
		b.give(n)
		return false
	}
	return true
}

func (b *budget) give(n int) { b.used.Add(-int64(n)) }

const (
	maxWideBuffers = 512

	// Packets up to packet.MaxControlSize have a room of their own, so never wait for a huge one.
	roomForModest = 2 << 20
	roomForLarge  = 4 << 20

	// While others wait, a holder may be silent, or take in all, this long.
	maxHolderSilence = time.Second
	maxHolderTime    = 20 * time.Second
)

// Reserve implements packet.Memory.
func (c *conn) Reserve(size int) error {
	c.catchUp()
	return c.broker.roomFor(size).reserve(c, size)
}

func (c *conn) Release(size int)     { c.broker.roomFor(size).release(c) }
func (c *conn) TakeWideBuffer() bool { return c.broker.buffers.take(1, maxWideBuffers) }
func (c *conn) ReturnWideBuffer()    { c.broker.buffers.give(1) }

// room shares out memory among the packets that do not fit a read buffer. It
// serves the newest and the oldest claim by turns: a crowd of half-sent packets
// cannot queue ahead of a healthy device, and nobody starves.
type room struct {
	mu         sync.Mutex
	free       int
	holders    map[*conn]claim
	waiting    []claim // oldest first
	oldestNext bool
}

type claim struct {
	conn    *conn
	size    int
	since   moment
	granted chan struct{}
}

func newRoom(size int) *room { return &room{free: size, holders: map[*conn]claim{}} }

func (b *Broker) roomFor(size int) *room {
	if size <= packet.MaxControlSize {
		return b.modest
	}
	return b.large
}

func (r *room) reserve(c *conn, size int) error {
	mine := claim{conn: c, size: size, granted: make(chan struct{})}
	r.mu.Lock()
	r.waiting = append(r.waiting, mine)
	r.grant()
	r.mu.Unlock()

	select {
	case <-mine.granted:
		return nil
	case <-c.ctx.Done():
		r.release(c)
		return context.Cause(c.ctx)
	}
}

func (r *room) release(c *conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if held, ok := r.holders[c]; ok {
		r.free += held.size
		delete(r.holders, c)
	} else {
		r.waiting = slices.DeleteFunc(r.waiting, func(w claim) bool { return w.conn == c })
	}
	r.grant()
}

func (r *room) grant() {
	for len(r.waiting) > 0 {
		i := len(r.waiting) - 1
		if r.oldestNext {
			i = 0
		}
		next := r.waiting[i]
		if next.size > r.free {
			return
		}
		r.waiting, r.oldestNext = slices.Delete(r.waiting, i, i+1), !r.oldestNext
		r.free -= next.size
		next.since = next.conn.broker.now()
		r.holders[next.conn] = next
		close(next.granted)
	}
}

// evictSlow closes the connections that sit on memory which others wait for.
// One that waits for the sink is not at fault, and is left alone.
func (r *room) evictSlow(now moment) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.waiting) == 0 {
		return
	}
	for c, held := range r.holders {
		reading := moment(c.readingSince.Load())
		if reading != 0 && (now-reading > maxHolderSilence || now-held.since > maxHolderTime) {
			c.stop(errTooSlow)
		}
	}
}
