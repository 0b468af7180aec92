package packet

import (
	"bytes"
	"errors"
	"io"
	"testing"
)

// trickle gives out its data a few bytes at a time.
type trickle struct {
	data          []byte
	step          int
	reserved      int
	wide, maxWide int
}

func (s *trickle) Read(p []byte) (int, error) {
	if len(s.data) == 0 {
		return 0, io.EOF
	}
	n := copy(p[:min(len(p), s.step)], s.data)
	s.data = s.data[n:]
	return n, nil
}

func (s *trickle) Reserve(size int) error {
	s.reserved += size
	return nil
}

func (s *trickle) Release(size int) { s.reserved -= size }

func (s *trickle) TakeWideBuffer() bool {
	if s.wide == s.maxWide {
		return false
	}
	s.wide++
	return true
}

func (s *trickle) ReturnWideBuffer() { s.wide-- }

// FuzzReader compares the Reader, however the bytes arrive, with cutting them up in one piece.
func FuzzReader(f *testing.F) {
	const maxPublish, maxOther = 6000, 600
	var stream []byte
	for _, size := range []int{0, 508, 509, 510, 3, 4092, 4093, 4094, maxPublish, 1, maxPublish + 1, 2} {
		packet := append(Header{Type: TypePublish, Size: size}.Append(nil), bytes.Repeat([]byte{byte(size)}, size)...)
		f.Add(packet, uint16(size), size%2 == 0)
		stream = append(stream, packet...)
	}
	f.Add(append([]byte("\x90\xd9\x04"), stream...), uint16(9999), false) // too large, though within a wide buffer
	for _, step := range []uint16{0, 99, 511, 9999} {
		f.Add(stream, step, false)
		f.Add(stream, step, true)
	}
	f.Fuzz(func(t *testing.T, data []byte, step uint16, noWideBuffers bool) {
		source := &trickle{data: data, step: int(step) + 1, maxWide: 2}
		if noWideBuffers {
			source.maxWide = 0
		}
		reader := NewReader(source, source)
		for {
			h, body, err := reader.Next(maxPublish, maxOther)
			if source.reserved > maxPublish {
				t.Fatalf("%d bytes reserved", source.reserved)
			}
			want, n, _ := ParseHeader(data)
			whole := n > 0 && want.Size <= len(data)-n && (want.Size <= maxOther || want.Type == TypePublish && want.Size <= maxPublish)
			if whole != (err == nil) || whole && (h != want || !bytes.Equal(body, data[n:n+h.Size])) {
				t.Fatalf("got %+v and %v, want %+v, whole: %v", h, err, want, whole)
			}
			if refusal, _ := errors.AsType[*Error](err); refusal != nil && refusal.Reason == TooLarge {
				kept, err := reader.Skip(maxOther + 9)
				whole = h.Size <= len(data)-n
				if h != want || whole != (err == nil) || whole && !bytes.Equal(kept, data[n:n+min(h.Size, maxOther+9)]) {
					t.Fatalf("skipped %+v, kept %d bytes: %v", h, len(kept), err)
				}
			}
			if !whole {
				break
			}
			data = data[n+h.Size:]
		}
		reader.Close()
		if source.reserved != 0 || source.wide != 0 {
			t.Errorf("%d bytes and %d wide buffers are held at the end", source.reserved, source.wide)
		}
	})
}
