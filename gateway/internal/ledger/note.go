package ledger

import (
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/gateway/internal/entry"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

// Note returns the ledger as it will stand once the batch being built is in the
// log, with this many entries.
func (l *Ledger) Note(entries int) []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.encode(entries, true)
}

// Save stores the ledger if it has changed, without a commit.
func (l *Ledger) Save() error {
	l.mu.Lock()
	if !l.dirty {
		l.mu.Unlock()
		return nil
	}
	note := l.encode(0, false)
	l.dirty = false
	l.mu.Unlock()
	return l.buf.SaveNote(note)
}

func (l *Ledger) encode(entries int, withBatch bool) []byte {
	totals, owed := l.totals, l.owed
	if withBatch {
		totals.add(l.Staged)
	} else {
		owed = slices.Concat(l.announced, owed)
	}
	var w varint.Writer
	w.Uint(uint64(l.counted.Offset) + uint64(entries))
	for _, n := range []uint64{totals.Messages, totals.Readings, totals.Repeats, totals.Full, totals.Damaged, totals.TooLate} {
		w.Uint(n)
	}
	w.Uint(uint64(len(owed)))
	for i := range owed {
		entry.WriteGap(&w, &owed[i])
	}
	w.Uint(uint64(len(l.delivered)))
	for _, mark := range l.delivered {
		w.Uint(uint64(mark.before))
		w.Int(mark.by.UnixMilli())
	}
	w.Uint(uint64(len(l.accounts)))
	for _, a := range l.accounts {
		w.Text(a.Name)
		w.Text(a.selection())
		accepted := a.Accepted + varint.Bit(withBatch, uint64(len(a.staged)))
		for _, n := range []uint64{uint64(a.cursor.Offset), a.cursor.Items, uint64(a.skip), accepted, a.Delivered, a.Evicted, a.Refused, a.Damaged} {
			w.Uint(n)
		}
	}
	return w
}

type savedAccount struct {
	selection string
	standing
}

// decode also returns the end that the log had when the counts were right.
func (l *Ledger) decode(note []byte) (accounts map[string]savedAccount, validAt buffer.Offset) {
	r := varint.Reader{Rest: note}
	validAt = buffer.Offset(r.Uint())
	l.totals = Totals{Messages: r.Uint(), Readings: r.Uint(), Repeats: r.Uint(), Full: r.Uint(), Damaged: r.Uint(), TooLate: r.Uint()}
	for range r.Count() {
		l.owe(entry.ReadGap(&r))
	}
	for range r.Count() {
		l.delivered = append(l.delivered, deliveryMark{before: buffer.Offset(r.Uint()), by: time.UnixMilli(r.Int())})
	}
	accounts = map[string]savedAccount{}
	for range r.Count() {
		name := r.Text()
		accounts[name] = savedAccount{selection: r.Text(), standing: standing{
			cursor: buffer.Position{Offset: buffer.Offset(r.Uint()), Items: r.Uint()}, skip: int(r.Uint()),
			Counts: Counts{Accepted: r.Uint(), Delivered: r.Uint(), Evicted: r.Uint(), Refused: r.Uint(), Damaged: r.Uint()},
		}}
	}
	if r.Err != nil {
		l.totals, l.owed, l.delivered = Totals{}, nil, nil
		return nil, 0
	}
	return accounts, validAt
}
