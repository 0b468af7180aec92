package pipeline

import (
	"context"
	"time"

	"github.com/tidemark-iot/tidemark/buffer"
)

const (
	releaseCheck = 20 * time.Millisecond
	releaseStall = 3 * time.Second // with no progress, as in a buffer that has no room
)

// ReleaseHeld settles the messages that are in the inbox now with the best time there is, unless the hold
// is for ever. Later ones wait as before. It calls progress until they are in the log, or no more will go.
func (p *Pipeline) ReleaseHeld(ctx context.Context, progress func() error) error {
	var end, reached buffer.Offset
	ticker := time.NewTicker(releaseCheck)
	defer ticker.Stop()
	for moved := time.Now(); time.Since(moved) < releaseStall; <-ticker.C {
		done := false
		err := p.Between(ctx, func() error {
			p.state.Lock()
			defer p.state.Unlock()
			first, last := p.Store.Inbox()
			if done = p.hold.Forever && !p.hold.flowing(); end == 0 && !done {
				end, p.hold.released, p.hold.upTo = last, last, p.Keeper.Stamp()
			}
			if !done && first >= end {
				p.settler.EndWaits(false)
				done = !p.settler.Waits()
			}
			if first > reached {
				reached, moved = first, time.Now()
			}
			return nil
		})
		if err != nil || done {
			return err
		}
		if err := progress(); err != nil {
			return err
		}
	}
	return nil
}
