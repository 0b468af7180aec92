package pipeline

import (
	"errors"
	"time"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/gateway/internal/history"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

const checkpointKey = "p/checkpoint"

// These bound the work of a start after a crash, and the state held in memory.
const (
	checkpointReadings = 32768
	checkpointBytes    = 16 << 20
	maxChanged         = 8192
	checkpointRetry    = 5 * time.Second
)

// checkpoints tracks how far the log has run ahead of the stored state.
type checkpoints struct {
	offset          buffer.Offset // the state file holds the state before this entry
	readings, bytes int
	taken           time.Time
	failing         bool
}

func (c *checkpoints) count(b *batch) {
	c.readings += max(len(b.Log), int(b.ledger.Staged.Readings))
	c.bytes += len(b.arena)
}

func (p *Pipeline) checkpointDue() bool {
	c := &p.checkpoints
	if c.failing {
		return time.Since(c.taken) >= checkpointRetry
	}
	floor, _ := p.Buffer.Bounds(buffer.Log) // past the checkpoint if a trim could not wait for one
	return floor > c.offset || c.readings >= checkpointReadings || c.bytes >= checkpointBytes || p.Table.Changed() >= maxChanged
}

// checkpoint may run only while the stage's state matches the log.
func (p *Pipeline) checkpoint() error {
	_, end := p.Buffer.Bounds(buffer.Log)
	return p.checkpointAt(end.Offset)
}

func (p *Pipeline) checkpointAt(offset buffer.Offset) error {
	p.state.Lock()
	p.Stage.Save()
	p.state.Unlock()
	var value varint.Writer
	value.Uint(uint64(offset))
	p.Table.Set(checkpointKey, value)
	c := &p.checkpoints
	if err := p.Table.Flush(p.Buffer.Checkpoint); err != nil {
		if errors.Is(err, buffer.ErrDamaged) {
			p.Table.Fail(err) // only a new start mends that
		} else if !c.failing {
			p.Logger.Error("cannot save the state; trying again", "error", err)
		}
		c.failing, c.taken = true, time.Now()
		return err
	}
	*c = checkpoints{offset: offset, taken: time.Now()}
	return nil
}

// rebuild replays the entries that came after the last checkpoint.
func (p *Pipeline) rebuild() error {
	stored := varint.Reader{Rest: p.Table.Get(checkpointKey)}
	from := max(1, buffer.Offset(stored.Uint()))
	p.checkpoints.offset = from
	var resumesAt time.Time
	incomplete := false
	end, err := history.Walk(p.Buffer, buffer.Position{Offset: from}, func(step history.Step) bool {
		if step.Entry == nil {
			incomplete = incomplete || !step.Lost
			return true
		}
		if incomplete && resumesAt.IsZero() {
			resumesAt = step.Entry.At
		}
		p.Stage.Replay(step.Entry)
		p.checkpoints.readings += max(1, step.Entry.Readings())
		if p.Table.Changed() >= 2*maxChanged && !p.checkpoints.failing {
			_ = p.checkpointAt(step.Next.Offset) // it has logged why, and the changes stay in memory
		}
		return p.Table.Err() == nil
	})
	if err != nil {
		return err
	}
	if incomplete {
		p.Logger.Warn("the saved state is older than the log; windows that were open then may count too few", "state_offset", from)
		if resumesAt.IsZero() {
			resumesAt = p.Keeper.Date(p.Keeper.Stamp()).Time
		}
		p.Stage.LostBefore(resumesAt)
	}
	p.Stage.Resume()
	if _, logEnd := p.Buffer.Bounds(buffer.Log); incomplete || end.Offset > logEnd.Offset {
		_ = p.checkpoint() // as above
	}
	return p.Table.Err()
}
