package mqtt

import (
	"io"
	"sync"
)

const chunkSize = 32 << 10

// chunks hold what waits to be written, so that an idle connection holds nothing.
var chunks = sync.Pool{New: func() any { return new(make([]byte, 0, chunkSize)) }}

// sendQueue is the bytes that wait for the writer. The caller bounds its publishes and
// requests, and ackSlots bounds what the broker can make us send.
type sendQueue struct {
	flush    chan struct{}
	ackSlots chan struct{} // an element for each ack, from when it is owed until it is written

	mu      sync.Mutex
	pending []*[]byte
	acks    int // how many of the packets in pending hold a slot

	taken []*[]byte // the writer's
}

func newSendQueue() sendQueue {
	return sendQueue{flush: make(chan struct{}, 1), ackSlots: make(chan struct{}, MaxOwed)}
}

// add copies whole packets, of which acks hold a slot.
func (q *sendQueue) add(data []byte, acks int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.acks += acks
	for len(data) > 0 {
		if len(q.pending) == 0 || len(*q.pending[len(q.pending)-1]) == chunkSize {
			q.pending = append(q.pending, chunks.Get().(*[]byte))
		}
		chunk := q.pending[len(q.pending)-1]
		n := min(len(data), chunkSize-len(*chunk))
		*chunk, data = append(*chunk, data[:n]...), data[n:]
	}
}

// writeTo writes all that was added so far.
func (q *sendQueue) writeTo(w io.Writer) error {
	q.mu.Lock()
	acks := q.acks
	q.taken, q.pending, q.acks = q.pending, q.taken[:0], 0
	q.mu.Unlock()
	for _, chunk := range q.taken {
		if _, err := w.Write(*chunk); err != nil {
			return err
		}
		*chunk = (*chunk)[:0]
		chunks.Put(chunk)
	}
	clear(q.taken)
	for range acks {
		<-q.ackSlots
	}
	return nil
}
