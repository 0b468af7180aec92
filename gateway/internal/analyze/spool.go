package analyze

import (
	"cmp"
	"os"
	"slices"

	"github.com/tidemark-iot/tidemark/internal/varint"
)

const (
	blockBytes   = 32 << 10
	memoryBlocks = 32 // so that a small recording needs no file
)

// spool is a list of byte strings that only grows, and overflows into a temporary file.
type spool struct {
	count   uint64
	filling varint.Writer
	blocks  []block // the last is filling
	file    *os.File
	size    int64
	err     error

	read  int // the block that items are from, plus 1
	items [][]byte
}

type block struct {
	first    uint64 // the number of its first item
	at, size int64  // in the file
	data     []byte // if it is not there
}

// add returns the item's number. They count from 1.
func (s *spool) add(item []byte) uint64 {
	if s.count++; len(s.filling) == 0 {
		s.blocks = append(s.blocks, block{first: s.count})
	}
	s.filling.Bytes(item)
	last := &s.blocks[len(s.blocks)-1]
	last.data = s.filling
	if len(s.filling) >= blockBytes {
		if s.filling = nil; len(s.blocks) > memoryBlocks {
			s.err = cmp.Or(s.err, s.write(last))
		}
	}
	return s.count
}

func (s *spool) write(b *block) (err error) {
	if s.file == nil {
		if s.file, err = unnamedFile(); err != nil {
			return err
		}
	}
	_, err = s.file.Write(b.data)
	*b = block{first: b.first, at: s.size, size: int64(len(b.data))}
	s.size += b.size
	return err
}

// get returns nil if the item cannot be read. The bytes are never changed.
func (s *spool) get(number uint64) []byte {
	if number == 0 || number > s.count {
		return nil
	}
	i, exact := slices.BinarySearchFunc(s.blocks, number, func(b block, n uint64) int { return cmp.Compare(b.first, n) })
	if !exact {
		i--
	}
	b := s.blocks[i]
	if s.read != i+1 || number-b.first >= uint64(len(s.items)) {
		if b.data == nil {
			b.data = make([]byte, b.size)
			if _, err := s.file.ReadAt(b.data, b.at); err != nil {
				s.err = cmp.Or(s.err, err)
				return nil
			}
		}
		s.read, s.items = i+1, s.items[:0]
		for in := (varint.Reader{Rest: b.data}); len(in.Rest) > 0; {
			s.items = append(s.items, in.Bytes())
		}
	}
	return s.items[number-b.first]
}

func (s *spool) close() {
	if s.file != nil {
		s.file.Close()
	}
}

// unnamedFile lasts while it is open.
func unnamedFile() (*os.File, error) {
	file, err := os.CreateTemp("", "tidemark-analyze-")
	if err == nil {
		err = os.Remove(file.Name())
	}
	return file, err
}
