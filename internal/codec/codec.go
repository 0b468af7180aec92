// Package codec writes or reads the saved state of a clock: a format byte, varints
// and a CRC-32. One list of fields serves both directions, so they cannot fall out of step.
package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

var errDamaged = errors.New("clock state is damaged")

// Codec is one encoding or decoding.
type Codec struct {
	Format   byte
	Decoding bool
	data     []byte
	err      error
}

// Encoder appends to dst.
func Encoder(dst []byte, format byte) Codec { return Codec{Format: format, data: append(dst, format)} }

// Seal ends the encoding that began at dst[start].
func (c *Codec) Seal(start int) []byte {
	return binary.LittleEndian.AppendUint32(c.data, crc32.ChecksumIEEE(c.data[start:]))
}

// Decoder reads any format up to the newest.
func Decoder(data []byte, newest byte) Codec {
	end := len(data) - crc32.Size
	if end < 1 || binary.LittleEndian.Uint32(data[end:]) != crc32.ChecksumIEEE(data[:end]) {
		return Codec{Decoding: true, err: errDamaged}
	}
	if data[0] > newest {
		return Codec{Decoding: true, err: fmt.Errorf("clock state has format %d, and this version reads up to %d", data[0], newest)}
	}
	return Codec{Format: data[0], Decoding: true, data: data[1:end]}
}

// Require fails the decoding unless ok.
func (c *Codec) Require(ok bool) {
	if !ok && c.err == nil {
		c.err = errDamaged
	}
}

// Finish ends a decoding.
func (c *Codec) Finish() error {
	c.Require(len(c.data) == 0)
	return c.err
}

// Numbers codes each field as a signed varint.
func Numbers[T ~int64 | ~uint64 | ~int32 | ~uint8](c *Codec, fields ...*T) {
	for _, field := range fields {
		if !c.Decoding {
			c.data = binary.AppendVarint(c.data, int64(*field))
			continue
		}
		value, n := binary.Varint(c.data)
		c.Require(n > 0)
		*field, c.data = T(value), c.data[max(n, 0):]
	}
}

// Flags codes up to 64 flags as one number.
func Flags(c *Codec, flags ...*bool) {
	var bits uint64
	for i, flag := range flags {
		if *flag {
			bits |= 1 << i
		}
	}
	Numbers(c, &bits)
	if c.Decoding {
		for i, flag := range flags {
			*flag = bits>>i&1 == 1
		}
	}
}

// Length codes the length of a list, and when decoding makes room for it.
func Length[S ~[]E, E any](c *Codec, list *S, limit uint64) {
	n := uint64(len(*list))
	Numbers(c, &n)
	if c.Decoding {
		c.Require(n <= limit)
		*list = make(S, min(n, limit))
	}
}
