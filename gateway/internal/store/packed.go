package store

import "encoding/binary"

// Packed is entries in their stored form, outside the log. It takes less memory
// than they would, and weighs about what they will in a batch.
type Packed []byte

const lengthSize = 4 // before each entry

// Add appends an entry, and returns its size.
func (p *Packed) Add(e *Entry) (size int) {
	from := len(*p) + lengthSize
	*p = e.encode(append(*p, make([]byte, lengthSize)...))
	size = len(*p) - from
	binary.BigEndian.PutUint32((*p)[from-lengthSize:], uint32(size))
	return size
}

// Each visits the entries in order. An entry is valid only during its visit, and may be changed.
func (p Packed) Each(visit func(*Entry)) error {
	var e Entry
	for len(p) > 0 {
		end := lengthSize + int(binary.BigEndian.Uint32(p))
		if err := e.decode(p[lengthSize:end]); err != nil {
			return err
		}
		visit(&e)
		p = p[end:]
	}
	return nil
}
