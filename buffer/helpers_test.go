package buffer

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"testing"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, dir string, quota int64) *Buffer {
	t.Helper()
	b, err := Open(dir, Options{MaxSize: quota})
	must(t, err)
	t.Cleanup(func() { b.Close() })
	return b
}

// entryAt is a function of its place, so any reader can check it. About half of
// it compresses.
func entryAt(stream Stream, offset Offset) Entry {
	random := rand.New(rand.NewPCG(uint64(stream), uint64(offset)))
	data := binary.AppendUvarint([]byte(`{"device":"pump","value":`), uint64(offset))
	size := random.IntN(40)
	if random.IntN(2000) == 0 {
		size = 20_000
	}
	for range size {
		data = append(data, byte(random.Uint32()))
	}
	return Entry{Data: data, Items: random.IntN(3)}
}

func entriesAt(stream Stream, from Offset, count int) []Entry {
	entries := make([]Entry, count)
	for i := range entries {
		entries[i] = entryAt(stream, from+Offset(i))
	}
	return entries
}

func nextEntries(b *Buffer, stream Stream, count int) []Entry {
	_, end := b.Bounds(stream)
	return entriesAt(stream, end.Offset, count)
}

func sameEntry(a, b Entry) bool { return a.Items == b.Items && bytes.Equal(a.Data, b.Data) }

// readAll checks every entry from the floor on, and counts them and the lost ones.
func readAll(t testing.TB, b *Buffer, stream Stream) (intact, lost int) {
	t.Helper()
	at, end := b.Bounds(stream)
	for at < end.Offset {
		span, err := b.Read(stream, at)
		must(t, err)
		if span.Lost != (span.Start.Offset > at) || span.Start.Offset < at || (len(span.Entries) == 0 && span.Start != end) {
			t.Fatalf("a read at %d gave %d entries at %+v, lost %v; the end is %+v", at, len(span.Entries), span.Start, span.Lost, end)
		}
		lost, at = lost+int(span.Start.Offset-at), span.Start.Offset
		for _, e := range span.Entries {
			if !sameEntry(e, entryAt(stream, at)) {
				t.Fatalf("stream %d has a wrong entry at %d", stream, at)
			}
			intact, at = intact+1, at+1
		}
	}
	return intact, lost
}

func loadAll(t testing.TB, b *Buffer) map[string]string {
	t.Helper()
	changes, err := b.Load("")
	must(t, err)
	values := map[string]string{}
	for _, c := range changes {
		values[c.Key] = string(c.Value)
	}
	return values
}
