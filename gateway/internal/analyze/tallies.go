package analyze

import (
	"bufio"
	"cmp"
	"container/heap"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

// maxTallies is how many stay in memory.
const maxTallies = 16384

type tallyKey struct {
	start  int64 // in Unix milliseconds
	device string
}

func (k tallyKey) compare(other tallyKey) int {
	if k.start != other.start {
		return cmp.Compare(k.start, other.start)
	}
	return strings.Compare(k.device, other.device)
}

// tally is what is known of one window of one device, or a part of that.
type tally struct {
	counts   [clockCount]uint64
	revision uint64
	stats    *event.Stats
}

// merge adds up the counts by arrival, and keeps the highest revision of the settler's result.
func (t *tally) merge(part tally) {
	t.counts[byIngestion] += part.counts[byIngestion]
	t.counts[byProcessing] += part.counts[byProcessing]
	if part.revision > t.revision {
		t.counts[byEvent], t.revision, t.stats = part.counts[byEvent], part.revision, part.stats
	}
}

// tallies takes any number of windows. Those that memory has no room for go to
// a temporary file in sorted runs, which are merged at the end. In the scratch
// table they would be slower, and reading them back would map the whole file.
type tallies struct {
	recent map[tallyKey]tally
	file   *os.File
	ends   []int64 // of the runs
	err    error
}

func (ts *tallies) add(key tallyKey, part tally) {
	if ts.recent == nil {
		ts.recent = map[tallyKey]tally{}
	}
	t := ts.recent[key]
	t.merge(part)
	if ts.recent[key] = t; len(ts.recent) >= maxTallies {
		ts.err = cmp.Or(ts.err, ts.writeRun())
		clear(ts.recent)
	}
}

func (ts *tallies) sortedKeys() []tallyKey {
	return slices.SortedFunc(maps.Keys(ts.recent), tallyKey.compare)
}

func (ts *tallies) writeRun() (err error) {
	if ts.file == nil {
		if ts.file, err = unnamedFile(); err != nil {
			return err
		}
	}
	out := bufio.NewWriterSize(ts.file, 64<<10)
	var item, size varint.Writer
	for _, key := range ts.sortedKeys() {
		item = encodeTally(item[:0], key, ts.recent[key])
		size = binary.AppendUvarint(size[:0], uint64(len(item)))
		_, _ = out.Write(size) // Flush reports a failure
		_, _ = out.Write(item)
	}
	if err := out.Flush(); err != nil {
		return err
	}
	end, err := ts.file.Seek(0, io.SeekCurrent)
	ts.ends = append(ts.ends, end)
	return err
}

func encodeTally(w varint.Writer, key tallyKey, t tally) varint.Writer {
	w.Int(key.start)
	w.Text(key.device)
	for _, count := range t.counts {
		w.Uint(count)
	}
	w.Uint(t.revision)
	if s := t.stats; s != nil {
		for _, value := range []float64{s.Sum, s.Min, s.Max, s.Mean} {
			w.Float(value)
		}
	}
	return w
}

// each visits the windows in order of start and device. It is called once, at the end.
func (ts *tallies) each(visit func(tallyKey, tally)) error {
	if ts.file == nil {
		for _, key := range ts.sortedKeys() {
			visit(key, ts.recent[key])
		}
		return ts.err
	}
	if err := cmp.Or(ts.err, ts.writeRun()); err != nil {
		return err
	}
	runs, err := ts.openRuns()
	for err == nil && len(runs) > 0 {
		key, whole := runs[0].key, tally{}
		for err == nil && len(runs) > 0 && runs[0].key == key {
			whole.merge(runs[0].tally)
			if err = runs[0].next(); errors.Is(err, io.EOF) {
				heap.Pop(&runs)
				err = nil
			} else {
				heap.Fix(&runs, 0)
			}
		}
		visit(key, whole)
	}
	return err
}

func (ts *tallies) openRuns() (runs byKey, err error) {
	var start int64
	for _, end := range ts.ends {
		if end > start {
			r := &run{input: bufio.NewReaderSize(io.NewSectionReader(ts.file, start, end-start), 2048)}
			if err := r.next(); err != nil {
				return nil, err
			}
			heap.Push(&runs, r)
		}
		start = end
	}
	return runs, nil
}

func (ts *tallies) close() {
	if ts.file != nil {
		ts.file.Close()
	}
}

// run stands at one tally of a sorted run.
type run struct {
	input *bufio.Reader
	item  []byte
	key   tallyKey
	tally tally
}

func (r *run) next() error {
	size, err := binary.ReadUvarint(r.input)
	if err != nil {
		return err
	}
	r.item = slices.Grow(r.item[:0], int(size))[:size]
	if _, err := io.ReadFull(r.input, r.item); err != nil {
		return err
	}
	item := varint.Reader{Rest: r.item}
	r.key = tallyKey{item.Int(), item.Text()}
	r.tally = tally{counts: [clockCount]uint64{item.Uint(), item.Uint(), item.Uint()}, revision: item.Uint()}
	if len(item.Rest) > 0 {
		r.tally.stats = &event.Stats{Sum: item.Float(), Min: item.Float(), Max: item.Float(), Mean: item.Float()}
	}
	return item.Err
}

type byKey []*run

func (h byKey) Len() int           { return len(h) }
func (h byKey) Less(i, j int) bool { return h[i].key.compare(h[j].key) < 0 }
func (h byKey) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *byKey) Push(x any)        { *h = append(*h, x.(*run)) }
func (h *byKey) Pop() any {
	r := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return r
}
