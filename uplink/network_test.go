package uplink

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// network is a link with faults. It wraps the listener of a far end.
type network struct {
	delay          time.Duration // each way
	bytesPerSecond int           // upstream; zero for no limit
	budget         func() int    // upstream bytes after which a new connection is cut; nil for no limit
	silent         atomic.Bool   // the far end hears nothing, and nobody is told
}

// wrap returns a listener whose connections have come over the network.
func (n *network) wrap(t testing.TB, listener net.Listener) net.Listener {
	t.Cleanup(func() { n.silent.Store(false) })
	return networkListener{listener, n}
}

type networkListener struct {
	net.Listener
	network *network
}

func (l networkListener) Accept() (net.Conn, error) {
	outer, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	budget := -1
	if l.network.budget != nil {
		budget = l.network.budget()
	}
	near, far := net.Pipe()
	conn := &networkConn{Conn: far, outer: outer}
	conn.pumps.Go(func() { l.network.carry(near, outer, l.network.bytesPerSecond, budget) })
	conn.pumps.Go(func() { l.network.carry(outer, near, 0, -1) })
	return conn, nil
}

type networkConn struct {
	net.Conn
	outer net.Conn
	pumps sync.WaitGroup
}

func (c *networkConn) LocalAddr() net.Addr { return c.outer.LocalAddr() }

func (c *networkConn) Close() error {
	err := c.Conn.Close()
	c.pumps.Wait()
	return err
}

// carry copies one direction, and closes both ends when it stops.
func (n *network) carry(to, from net.Conn, rate, budget int) {
	type packet struct {
		data []byte
		due  time.Time
	}
	packets := make(chan packet, 4096)
	var reader sync.WaitGroup
	reader.Go(func() {
		defer close(packets)
		var free time.Time
		for size := 32 << 10; budget != 0; {
			if rate > 0 {
				size = rate / 100
			}
			data := make([]byte, size)
			read, err := from.Read(data)
			if err != nil {
				return
			}
			if budget > 0 {
				read = min(read, budget)
				budget -= read
			}
			if free = latest(free, time.Now()); rate > 0 {
				free = free.Add(time.Duration(read) * time.Second / time.Duration(rate))
			}
			if !n.silent.Load() {
				packets <- packet{data[:read], free.Add(n.delay)}
			}
		}
	})
	for p := range packets {
		time.Sleep(time.Until(p.due))
		if _, err := to.Write(p.data); err != nil {
			break
		}
	}
	to.Close()
	from.Close()
	for range packets {
	}
	reader.Wait()
}
