package packet

import (
	"bytes"
	"io"
)

// A Reader starts with a narrow buffer, and asks for a wide one when more than that comes at once.
const (
	narrowBuffer = 512
	wideBuffer   = 4096
)

// Memory lets a server bound what all its Readers take beyond their narrow buffers.
type Memory interface {
	TakeWideBuffer() bool
	ReturnWideBuffer()
	Reserve(size int) error // waits for room for one body that does not fit the buffer
	Release(size int)
}

// Unshared is the Memory of a lone Reader, which only its limits on a packet bound.
type Unshared struct{}

func (Unshared) TakeWideBuffer() bool { return true }
func (Unshared) ReturnWideBuffer()    {}
func (Unshared) Reserve(int) error    { return nil }
func (Unshared) Release(int)          {}

// Reader cuts a stream into packets.
type Reader struct {
	source io.Reader
	memory Memory

	buf        []byte
	start, end int
	reserved   int // the size of the last body, if it has an allocation of its own
}

// NewReader allocates no buffer until the first read.
func NewReader(source io.Reader, memory Memory) Reader { return Reader{source: source, memory: memory} }

// Next returns a packet, whose body is valid until the next call. One that is over
// the limit for its type is left unread: its header comes with an Error of reason TooLarge.
func (r *Reader) Next(maxPublish, maxOther int) (Header, []byte, error) {
	r.releaseLarge()
	for {
		h, n, err := ParseHeader(r.buf[r.start:r.end])
		if err != nil {
			return h, nil, err
		}
		if n > 0 {
			limit := maxOther
			if h.Type == TypePublish {
				limit = maxPublish
			}
			if h.Size > limit {
				return h, nil, Errorf(TooLarge, "a packet of %d bytes is over the limit of %d", h.Size, limit)
			}
			if from := r.start + n; h.Size <= r.end-from {
				r.start = from + h.Size
				return h, r.buf[from:r.start], nil
			}
			// Memory is set aside only when a whole buffer of the packet has really come.
			if r.end-r.start == len(r.buf) && (n+h.Size > wideBuffer || !r.widen()) {
				body, err := r.readLarge(n, h.Size)
				return h, body, err
			}
		}
		if err := r.fill(); err != nil {
			return h, nil, err
		}
	}
}

// Allocated reports whether the last body has an allocation of its own, and so may be kept.
func (r *Reader) Allocated() bool { return r.reserved > 0 }

// Skip passes over the packet that Next found too large, and returns up to keep bytes of its body.
func (r *Reader) Skip(keep int) ([]byte, error) {
	h, n, _ := ParseHeader(r.buf[r.start:r.end])
	buffered := r.buf[r.start+n : min(r.start+n+h.Size, r.end)]
	r.start += n + len(buffered)
	body := io.MultiReader(bytes.NewReader(buffered), r.source)
	kept := make([]byte, min(keep, h.Size))
	if _, err := io.ReadFull(body, kept); err != nil {
		return nil, err
	}
	_, err := io.CopyN(io.Discard, body, int64(h.Size-len(kept)))
	return kept, err
}

func (r *Reader) fill() error {
	if r.buf == nil {
		r.buf = make([]byte, narrowBuffer)
	}
	if r.end == len(r.buf) && r.start > 0 {
		r.widen()
	}
	r.end = copy(r.buf, r.buf[r.start:r.end])
	r.start = 0
	n, err := r.source.Read(r.buf[r.end:])
	r.end += n
	if n > 0 {
		return nil // an error comes again with the next read
	}
	return err
}

func (r *Reader) widen() bool {
	if len(r.buf) == wideBuffer || !r.memory.TakeWideBuffer() {
		return false
	}
	wide := make([]byte, wideBuffer)
	copy(wide, r.buf)
	r.buf = wide
	return true
}

func (r *Reader) readLarge(headerSize, size int) ([]byte, error) {
	if err := r.memory.Reserve(size); err != nil {
		return nil, err
	}
	r.reserved = size
	body := make([]byte, size)
	n := copy(body, r.buf[r.start+headerSize:r.end])
	r.start, r.end = 0, 0
	_, err := io.ReadFull(r.source, body[n:])
	return body, err
}

func (r *Reader) releaseLarge() {
	if r.reserved > 0 {
		r.memory.Release(r.reserved)
		r.reserved = 0
	}
}

// Close gives back all memory. It leaves the source open.
func (r *Reader) Close() {
	r.releaseLarge()
	if len(r.buf) == wideBuffer {
		r.memory.ReturnWideBuffer()
	}
	*r = Reader{}
}
