// Package jsonl writes JSON Lines to rotated files or to a stream.
package jsonl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/tidemark-iot/tidemark/uplink/internal/link"
)

// local is what files and streams have in common.
type local struct {
	// busy is held for the life of a connection. A write cannot be interrupted, so
	// one that hangs outlives its timeout, and no second one may start beside it.
	busy sync.Mutex
}

var errBusy = errors.New("timeout: an earlier write has not returned; the reader has stopped, or the disk hangs")

// Traits implements link.Backend.
func (*local) Traits() link.Traits {
	return link.Traits{MaxRecords: 4096, MaxWeight: 1 << 20, MaxInFlight: 1, RatePerRecord: true}
}

// NewEncoder implements link.Backend.
func (*local) NewEncoder() link.Encoder { return new(link.Lines) }

// Stream is standard output.
type Stream struct {
	local
	Out   io.Writer
	Meter *link.Meter

	torn bool // a failed write left half a line
}

// Dial implements link.Backend.
func (s *Stream) Dial(_ context.Context, report *link.Report) (link.Conn, error) {
	if !s.busy.TryLock() {
		return nil, errBusy
	}
	return link.Serial(s, report), nil
}

// Deliver implements link.Sender.
func (s *Stream) Deliver(_ context.Context, m link.Message) error {
	data := m.Data
	if s.torn {
		data = append([]byte{'\n'}, data...)
	}
	n, err := s.Out.Write(data)
	s.Meter.Count(n)
	if n > 0 {
		s.torn = data[n-1] != '\n'
	}
	if err != nil {
		return fmt.Errorf("write to standard output: %w; check what reads it", err)
	}
	return nil
}

// Close implements link.Sender.
func (s *Stream) Close() { s.busy.Unlock() }
