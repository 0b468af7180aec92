// Package varint writes and reads the fields of stored values: varints, and what
// is built on them.
package varint

import (
	"encoding/binary"
	"errors"
	"math"
	"time"
)

// ErrDamaged means that stored bytes are not what was written.
var ErrDamaged = errors.New("damaged data")

// Writer appends fields.
type Writer []byte

// Uint appends a varint.
func (w *Writer) Uint(n uint64) { *w = binary.AppendUvarint(*w, n) }

// Int appends a zigzag varint.
func (w *Writer) Int(n int64) { *w = binary.AppendVarint(*w, n) }

// Fixed appends eight bytes, for numbers with no small values.
func (w *Writer) Fixed(n uint64) { *w = binary.BigEndian.AppendUint64(*w, n) }

// Float appends a float's eight bytes.
func (w *Writer) Float(f float64) { w.Fixed(math.Float64bits(f)) }

// Bool appends one byte.
func (w *Writer) Bool(b bool) { w.Uint(Bit(b, uint64(1))) }

// Bytes appends a length and that many bytes.
func (w *Writer) Bytes(b []byte) { w.Uint(uint64(len(b))); *w = append(*w, b...) }

// Text is Bytes for a string.
func (w *Writer) Text(s string) { w.Uint(uint64(len(s))); *w = append(*w, s...) }

// Time appends a time as its distance from a base in whole milliseconds, and
// then any nanoseconds beyond. It covers all years, which a Duration would not.
func (w *Writer) Time(t, base time.Time) {
	nanos := t.Nanosecond() % 1e6
	w.Int((t.UnixMilli()-base.UnixMilli())<<1 | Bit(nanos != 0, int64(1)))
	if nanos != 0 {
		w.Uint(uint64(nanos))
	}
}

// Epoch is the base for a time that stands alone.
var Epoch = time.Unix(0, 0)

// Bit returns bit if set is true, and else zero.
func Bit[T ~uint16 | ~uint64 | ~int64](set bool, bit T) T {
	if set {
		return bit
	}
	return 0
}

// Reader reads what a Writer wrote. After a field that does not fit, all reads
// give zero and Err is set.
type Reader struct {
	Rest []byte
	Err  error
}

func (r *Reader) take(n uint64) []byte {
	if n > uint64(len(r.Rest)) {
		r.Rest, r.Err = nil, ErrDamaged
		return nil
	}
	field := r.Rest[:n:n]
	r.Rest = r.Rest[n:]
	return field
}

// Uint reads a varint.
func (r *Reader) Uint() uint64 {
	n, size := binary.Uvarint(r.Rest)
	if size <= 0 {
		r.Rest, r.Err = nil, ErrDamaged
		return 0
	}
	r.Rest = r.Rest[size:]
	return n
}

// Count reads how many items follow, each of which takes at least a byte.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(len(r.Rest)) {
		r.Rest, r.Err = nil, ErrDamaged
		return 0
	}
	return int(n)
}

// Int reads a zigzag varint.
func (r *Reader) Int() int64 { n := r.Uint(); return int64(n>>1) ^ -int64(n&1) }

// Fixed reads eight bytes.
func (r *Reader) Fixed() uint64 {
	if field := r.take(8); field != nil {
		return binary.BigEndian.Uint64(field)
	}
	return 0
}

// Float reads a float.
func (r *Reader) Float() float64 { return math.Float64frombits(r.Fixed()) }

// Bool reads a byte.
func (r *Reader) Bool() bool { return r.Uint() != 0 }

// Bytes reads a field without copying it.
func (r *Reader) Bytes() []byte { return r.take(r.Uint()) }

// Text reads a string.
func (r *Reader) Text() string { return string(r.Bytes()) }

// TextLike reads a string, and saves an allocation if it equals likely.
func (r *Reader) TextLike(likely string) string {
	if field := r.Bytes(); string(field) != likely {
		return string(field)
	}
	return likely
}

// Time reads a time, in UTC.
func (r *Reader) Time(base time.Time) time.Time {
	n := r.Int()
	t := time.UnixMilli(base.UnixMilli() + n>>1).UTC()
	if n&1 != 0 {
		t = t.Add(time.Duration(r.Uint() % 1e6))
	}
	return t
}
