package store

import (
	"cmp"
	"time"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/internal/throttle"
)

// A buffer at its quota fills and drains by turns, which is news only now and then.
const fullLogInterval = time.Hour

// emptyFiles is about what the files take with nothing in them, which matters under a small quota.
const emptyFiles = 128 << 10

// Space is how full the buffer is.
type Space struct {
	buffer.Usage
	Full    bool // there is no room for new messages
	Crowded bool // only settling the inbox can make room
}

// HasReserve reports whether there is room for work that leads to freeing space.
// It leaves a quarter of the reserve for the commit that is under way.
func (s Space) HasReserve() bool { return s.Room+s.Reserve*3/4 > 0 }

// Capacity is what the buffer could take if it were empty: the quota, or less on a
// disk that is small or that others fill. Budgets for the state file are shares of it.
func (s Space) Capacity() int64 { return capacityOf(s.Usage) }

func capacityOf(u buffer.Usage) int64 {
	return max(0, min(u.Quota, u.Used+u.Room+u.Reserve)-emptyFiles)
}

// Capacity is that of the Space now.
func (s *Store) Capacity() int64 { return capacityOf(s.buf.Usage()) }

// Limit is the Capacity with the disk to itself. It is for what must not be given up when another program fills that.
func (s *Store) Limit() int64 {
	u := s.buf.Usage()
	return min(u.Quota, cmp.Or(u.DiskSize, u.Quota))
}

// fullness is what the log has been told of a full buffer.
type fullness struct {
	logs throttle.Bucket
	said bool
}

// MakeRoom frees space until a batch fits: delivered history first, then damaged
// files, then the backlog of uplinks that allow it.
func (s *Store) MakeRoom() Space {
	space, now := s.freeSpace(), time.Now()
	switch f := &s.fullness; {
	case space.Full && !f.said && f.logs.Allow(now):
		f.said = true
		s.log.Error("the buffer is full; nothing is acknowledged until uplinks make room", "disk_full", space.DiskBound, "used_bytes", space.Used)
	case !space.Full && f.said:
		f.said = false
		s.log.Info("the buffer has room again")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.space = space
	s.growth.sample(now, s.backlog())
	for _, r := range s.readers {
		r.timeline.drain.sample(now, r.Counts)
	}
	return space
}

func (s *Store) freeSpace() Space {
	for {
		space := Space{Usage: s.buf.Usage()}
		wanted := s.checkpoints.wanted
		if space.Room > wanted {
			return space
		}
		before, found := s.buf.NextTrim()
		s.mu.Lock()
		delivered := before <= s.slowest()
		s.mu.Unlock()
		switch {
		case found && delivered && s.trim(before, space.DiskBound):
		case s.buf.DropDamaged():
		// Where something else has filled the disk, even evicting everything may not help.
		case found && !delivered && space.Room+space.Segments > wanted && s.evict(before):
		case !found && s.shrinkState(space):
		default:
			space.Full, space.Crowded = true, !found && space.Segments >= space.Reserve
			return space
		}
	}
}

// trim gives up the log before an offset, and reports whether that freed a file.
// The stored state must be past it first, unless the disk has no room for that.
func (s *Store) trim(before buffer.Offset, diskFull bool) bool {
	if before > s.checkpoints.offset || s.checkpoints.corrected {
		stored := (!s.checkpoints.failing || s.checkpointDue()) && s.Checkpoint()
		if !stored && !diskFull && s.checkpoints.wanted > 0 && !s.Uncommitted() { // past the quota, until the trim
			stored = s.checkpointWith(s.counted.Offset, s.buf.Checkpoint)
		}
		if !stored && !diskFull {
			return false
		}
	}
	next, found := s.buf.NextTrim()
	_ = s.SaveCursors() // Trim syncs the same note, and fails if it cannot
	if err := s.buf.Trim(before); err != nil {
		return false
	}
	after, stillFound := s.buf.NextTrim()
	return found && (!stillFound || after > next)
}
