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

	// Packets up to packet.MaxControlSize have a pool of their own, so never wait for a huge one.
	smallPacketMemory = 2 << 20
	largePacketMemory = 4 << 20

	// While others wait, a holder may be silent, or take in all, this long.
	maxHolderSilence = time.Second
	maxHolderTime    = 20 * time.Second
)

// Reserve implements packet.Memory.
func (c *conn) Reserve(size int) error {
	c.flushCounts()
	return c.broker.poolFor(size).reserve(c, size)
}

func (c *conn) Release(size int)     { c.broker.poolFor(size).release(c) }
func (c *conn) TakeWideBuffer() bool { return c.broker.buffers.take(1, maxWideBuffers) }
func (c *conn) ReturnWideBuffer()    { c.broker.buffers.give(1) }

// memoryPool shares out memory among the packets that do not fit a read buffer. It
// serves the newest and the oldest claim by turns: a crowd of half-sent packets
// cannot queue ahead of a healthy device, and nobody starves.
type memoryPool struct {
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

func newMemoryPool(size int) *memoryPool { return &memoryPool{free: size, holders: map[*conn]claim{}} }

func (b *Broker) poolFor(size int) *memoryPool {
	if size <= packet.MaxControlSize {
		return b.smallPackets
	}
	return b.largePackets
}

func (p *memoryPool) reserve(c *conn, size int) error {
	mine := claim{conn: c, size: size, granted: make(chan struct{})}
	p.mu.Lock()
	p.waiting = append(p.waiting, mine)
	p.grant()
	p.mu.Unlock()

	select {
	case <-mine.granted:
		return nil
	case <-c.ctx.Done():
		p.release(c)
		return context.Cause(c.ctx)
	}
}

func (p *memoryPool) release(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if held, ok := p.holders[c]; ok {
		p.free += held.size
		delete(p.holders, c)
	} else {
		p.waiting = slices.DeleteFunc(p.waiting, func(w claim) bool { return w.conn == c })
	}
	p.grant()
}

func (p *memoryPool) grant() {
	for len(p.waiting) > 0 {
		i := len(p.waiting) - 1
		if p.oldestNext {
			i = 0
		}
		next := p.waiting[i]
		if next.size > p.free {
			return
		}
		p.waiting, p.oldestNext = slices.Delete(p.waiting, i, i+1), !p.oldestNext
		p.free -= next.size
		next.since = next.conn.broker.now()
		p.holders[next.conn] = next
		close(next.granted)
	}
}

// evictSlow closes the connections that sit on memory which others wait for.
// One that waits for the sink is not at fault, and is left alone.
func (p *memoryPool) evictSlow(now moment) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.waiting) == 0 {
		return
	}
	for c, held := range p.holders {
		reading := moment(c.readingSince.Load())
		if reading != 0 && (now-reading > maxHolderSilence || now-held.since > maxHolderTime) {
			c.stop(errTooSlow)
		}
	}
}
