package broker

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
)

// groupSink commits in groups, at no cost.
type groupSink struct {
	mu      sync.Mutex
	waiters []intake.Waiter
	hurry   chan struct{}
}

func (s *groupSink) Put(_ context.Context, item intake.Item) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiters = append(s.waiters, item.Waiter)
	return nil
}

func (s *groupSink) Hurry() {
	select {
	case s.hurry <- struct{}{}:
	default:
	}
}

func (s *groupSink) commit(ctx context.Context) {
	var batch []intake.Waiter
	for {
		select {
		case <-s.hurry:
		case <-ctx.Done():
			return
		}
		s.mu.Lock()
		batch, s.waiters = s.waiters, batch[:0]
		s.mu.Unlock()
		for rest := batch; len(rest) > 0; {
			n := 1
			for n < len(rest) && rest[n] == rest[0] {
				n++
			}
			rest[0].Stored(n)
			rest = rest[n:]
		}
	}
}

// BenchmarkAcks is 100 devices with 16 messages of 130 bytes in flight, their own cost included.
func BenchmarkAcks(b *testing.B) {
	const devices, window, ackSize = 100, 16, 4
	sink := &groupSink{hurry: make(chan struct{}, 1)}
	r := start(b, func(c *Config, _ *Endpoint) { c.Sink = sink })
	go sink.commit(b.Context())
	var sending sync.WaitGroup
	begin := make(chan struct{})
	for i := range devices {
		c := r.connect(fmt.Sprint(i))
		var burst []byte
		for id := range uint16(window) {
			burst = append(burst, encodeAll(b, pub(fmt.Sprint("plant/", i), strings.Repeat("x", 130), 1, id+1))...)
		}
		sending.Go(func() {
			acks := make([]byte, window*ackSize)
			<-begin
			for range b.N/devices/window + 1 {
				_, _ = c.Write(burst)
				if _, err := io.ReadFull(c.Conn, acks); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	b.ReportAllocs()
	b.ResetTimer()
	close(begin)
	sending.Wait()
}

// BenchmarkIdleConnections gives the heap and stack for each of 5,000, the client's socket included.
func BenchmarkIdleConnections(b *testing.B) {
	const connections = 5000
	inUse := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapInuse + stats.StackInuse)
	}
	for b.Loop() {
		r := start(b)
		before := inUse()
		var clients []*client
		for i := range connections {
			c := r.connect(fmt.Sprint(i))
			c.publish(pub("t", "x", 1, 1))
			clients = append(clients, c)
		}
		b.ReportMetric((inUse()-before)/connections, "B/connection")
		r.stop()
		for _, c := range clients {
			_ = c.Close()
		}
	}
}
