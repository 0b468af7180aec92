package buffer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidemark-iot/tidemark/internal/foldertest"
)

// model is what a buffer should hold. The entries themselves follow from entryAt.
type model struct {
	floor  [streamCount]Offset
	end    [streamCount]Position
	values map[string]string
	note   string
}

func (m model) after(batch Batch) model {
	for stream, entries := range [][]Entry{batch.Log, batch.Inbox} {
		for _, e := range entries {
			m.end[stream] = m.end[stream].After(e)
		}
	}
	m.floor[Inbox], m.note = max(m.floor[Inbox], batch.InboxFloor), string(batch.Note)
	m.values = maps.Clone(m.values)
	for _, c := range batch.Changes {
		if m.values[c.Key] = string(c.Value); c.Value == nil {
			delete(m.values, c.Key)
		}
	}
	return m
}

// modelRun drives a buffer and its model with the same random steps.
type modelRun struct {
	t      *testing.T
	random *rand.Rand
	dir    string
	quota  int64
	buf    *Buffer
	shared atomic.Pointer[Buffer] // for the readers
	alive  sync.RWMutex           // held shared by a reader, so that it never meets a closed buffer
	want   model
}

func TestBuffer_AgreesWithItsModel(t *testing.T) {
	for seed := range uint64(9) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			start := emptyHead()
			r := &modelRun{
				t: t, random: rand.New(rand.NewPCG(seed, 7)), dir: t.TempDir(), quota: 256 << 10 << (seed % 4 * 2),
				want: model{floor: start.floor, end: start.end, values: map[string]string{}},
			}
			r.buf = open(t, r.dir, r.quota)
			r.shared.Store(r.buf)
			ctx, stop := context.WithCancel(t.Context())
			var readers sync.WaitGroup
			defer readers.Wait()
			defer stop()
			turns := make(chan struct{}, 64)
			for stream := range streamCount {
				readers.Go(func() { r.keepReading(ctx, stream, turns) })
			}
			steps := []func(){r.commit, r.commit, r.commit, r.commit, r.commit, r.fail, r.fail, r.checkpoint, r.saveNote, r.trim, r.reopen}
			for range 120 {
				for len(turns) < 8 {
					turns <- struct{}{}
				}
				steps[r.random.IntN(len(steps))]()
				r.compare()
			}
			r.reopen()
			r.compareEntries()
		})
	}
}

// keepReading follows a stream while the steps run, and must never see a loss.
func (r *modelRun) keepReading(ctx context.Context, stream Stream, turns <-chan struct{}) {
	for at := Offset(1); ; {
		select {
		case <-turns:
		case <-ctx.Done():
			return
		}
		r.alive.RLock()
		span, err := r.shared.Load().Read(stream, at)
		r.alive.RUnlock()
		if err != nil || span.Lost {
			r.t.Errorf("a reader at %d of stream %d: lost %v, error %v", at, stream, span.Lost, err)
		}
		at = span.Start.Offset
		for _, e := range span.Entries {
			if !sameEntry(e, entryAt(stream, at)) {
				r.t.Errorf("a reader saw a wrong entry at %d of stream %d", at, stream)
			}
			at++
		}
		if len(span.Entries) == 0 {
			at = 1 // the oldest entries are the ones that a trim takes from under it
		}
	}
}

func (r *modelRun) changes() (changes []Change) {
	for range r.random.IntN(4) {
		c := Change{Key: fmt.Sprint("key ", r.random.IntN(12))}
		switch r.random.IntN(5) {
		case 0:
		case 1:
			c.Value = []byte{}
		default:
			c.Value = fmt.Appendf(nil, "%*d", r.random.IntN(3000), r.random.Int())
		}
		changes = append(changes, c)
	}
	return changes
}

func (r *modelRun) batch() Batch {
	count := func() int { return r.random.IntN([]int{1, 3, 30, 300, 1200}[r.random.IntN(5)]) }
	batch := Batch{
		Log: entriesAt(Log, r.want.end[Log].Offset, count()), Inbox: entriesAt(Inbox, r.want.end[Inbox].Offset, count()),
		Changes: r.changes(), Note: fmt.Append(nil, r.random.Int()),
	}
	if r.random.IntN(2) == 0 {
		batch.InboxFloor = r.within(Inbox)
	}
	return batch
}

func (r *modelRun) within(stream Stream) Offset {
	floor, end := r.want.floor[stream], r.want.end[stream].Offset
	return min(end, floor+Offset(r.random.IntN(2*int(end-floor)+1)))
}

func (r *modelRun) commit() { r.store(r.batch()) }

func (r *modelRun) store(batch Batch) {
	must(r.t, r.buf.Commit(batch))
	r.want = r.want.after(batch)
}

// fail has a commit fail, before or after it reaches the file. It is then tried
// again, or else the process ends.
func (r *modelRun) fail() {
	batch, early, injected := r.batch(), r.random.IntN(2) == 0, errors.New("injected")
	r.setSeam(func(inside bool) error {
		if inside == early {
			return injected
		}
		return nil
	})
	for range 1 + r.random.IntN(2) {
		if err := r.buf.Commit(batch); !errors.Is(err, injected) {
			r.t.Fatalf("a commit that should fail gave %v", err)
		}
		r.compare()
	}
	r.setSeam(nil)
	if r.random.IntN(2) == 0 {
		r.saveNote()
	}
	if r.random.IntN(2) == 0 {
		batch.Log = entriesAt(Log, r.want.end[Log].Offset, len(batch.Log)+r.random.IntN(3))
		r.store(batch)
		return
	}
	r.reopen()
	if !early { // it counts as a whole, but for its note, over which a later one wins
		batch.Note = []byte(r.want.note)
		r.want = r.want.after(batch)
		r.saveNote()
	}
}

func (r *modelRun) setSeam(seam func(bool) error) {
	r.buf.writing.Lock()
	defer r.buf.writing.Unlock()
	r.buf.beforeCommit = seam
}

func (r *modelRun) checkpoint() {
	changes := r.changes()
	must(r.t, r.buf.Checkpoint(changes))
	r.want = r.want.after(Batch{Changes: changes, Note: []byte(r.want.note)})
	stored := map[string]string{}
	must(r.t, r.buf.Scan("", func(key string, value []byte) bool {
		stored[key] = string(value)
		return true
	}))
	value, err := r.buf.Get("key 0")
	want, found := r.want.values["key 0"]
	if !maps.Equal(stored, r.want.values) || err != nil || string(value) != want || (value != nil) != found {
		r.t.Fatalf("after a checkpoint the state file differs from the model (error %v)", err)
	}
}

func (r *modelRun) saveNote() {
	r.want.note = fmt.Sprint(r.random.Int())
	must(r.t, r.buf.SaveNote([]byte(r.want.note)))
}

func (r *modelRun) trim() {
	r.want.floor[Log] = r.within(Log)
	must(r.t, r.buf.Trim(r.want.floor[Log]))
	if next, found := r.buf.NextTrim(); found && next <= r.want.floor[Log] {
		r.t.Fatalf("after a trim to %d, one to %d would still delete a file", r.want.floor[Log], next)
	}
	r.compareEntries()
}

// reopen either closes the buffer, or takes the files as a killed process leaves them.
func (r *modelRun) reopen() {
	r.alive.Lock()
	defer r.alive.Unlock()
	if r.random.IntN(2) == 0 {
		r.dir = foldertest.Snapshot(r.t, r.dir).WriteTemp(r.t)
	}
	must(r.t, r.buf.Close())
	r.buf = open(r.t, r.dir, r.quota)
	r.shared.Store(r.buf)
}

func (r *modelRun) compare() {
	r.t.Helper()
	for stream := range streamCount {
		if floor, end := r.buf.Bounds(stream); floor != r.want.floor[stream] || end != r.want.end[stream] {
			r.t.Fatalf("stream %d runs from %d to %+v, want %d to %+v", stream, floor, end, r.want.floor[stream], r.want.end[stream])
		}
	}
	if note := string(r.buf.Note()); note != r.want.note {
		r.t.Fatalf("the note is %q, want %q", note, r.want.note)
	}
	if !maps.Equal(loadAll(r.t, r.buf), r.want.values) {
		r.t.Fatal("the keys differ from the model")
	}
	if damage := r.buf.Damage(); damage != nil {
		r.t.Fatal(damage)
	}
}

func (r *modelRun) compareEntries() {
	r.t.Helper()
	for stream := range streamCount {
		if intact, lost := readAll(r.t, r.buf, stream); lost > 0 || intact != int(r.want.end[stream].Offset-r.want.floor[stream]) {
			r.t.Fatalf("stream %d has %d entries and %d lost, want %d to %+v", stream, intact, lost, r.want.floor[stream], r.want.end[stream])
		}
	}
}
