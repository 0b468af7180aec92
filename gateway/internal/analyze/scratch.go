package analyze

import (
	"errors"
	"fmt"
	"os"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

// maxChanged is how many keys stay in memory.
const maxChanged = 8192

// scratch is a table that overflows into a temporary folder. A small recording never makes one.
type scratch struct {
	table *store.Table
	dir   string
	disk  *buffer.Buffer
}

func newScratch() *scratch {
	s := &scratch{}
	s.table = store.NewTable(s)
	return s
}

// Get implements store.Base.
func (s *scratch) Get(key string) ([]byte, error) {
	if s.disk == nil {
		return nil, nil
	}
	return s.disk.Get(key)
}

// Scan implements store.Base.
func (s *scratch) Scan(from string, visit func(key string, value []byte) bool) error {
	if s.disk == nil {
		return nil
	}
	return s.disk.Scan(from, visit)
}

// spill moves the table's changes to disk if there are many.
func (s *scratch) spill() error {
	err := s.table.Err()
	if err == nil && s.table.Changed() >= maxChanged {
		err = s.table.Flush(s.write)
	}
	return err
}

func explainScratch(err error) error {
	if err != nil {
		return fmt.Errorf("cannot keep the readings and windows in a temporary folder: %w; set TMPDIR to a folder with room", err)
	}
	return nil
}

func (s *scratch) write(changes []buffer.Change) (err error) {
	if s.disk == nil {
		if s.dir, err = os.MkdirTemp("", "tidemark-analyze-"); err != nil {
			return err
		}
		const quota = 1 << 30 // it only sets the steps in which files grow
		if s.disk, err = buffer.Open(s.dir, buffer.Options{MaxSize: quota}); err != nil {
			return err
		}
	}
	return s.disk.Checkpoint(changes)
}

func (s *scratch) close() (err error) {
	if s.disk != nil {
		err = s.disk.Close()
	}
	if s.dir != "" {
		err = errors.Join(err, os.RemoveAll(s.dir))
	}
	return err
}
