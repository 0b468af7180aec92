package script

import (
	"errors"
	"fmt"

	"github.com/tidemark-iot/tidemark/internal/jsontext"
	"go.starlark.net/starlark"
)

// The limits on one call. They count work and estimated sizes, not time or the
// real heap, so a script gives the same result on every machine.
const (
	maxSteps   = 1_000_000
	maxMemory  = 16 << 20
	maxIntBits = 512
)

// Estimates, in bytes.
const (
	slotSize     = 32  // an element of a list, with its value's header
	entrySize    = 96  // an entry of a dict or a set
	tableSize    = 512 // an empty dict or set
	bytesPerStep = 64  // how much copying or comparing counts as one step
)

var (
	errMemory = fmt.Errorf("the script needs more than %d MiB", maxMemory>>20)
	errSteps  = fmt.Errorf("the script takes more than %d steps", maxSteps)
	errInt    = fmt.Errorf("an integer has more than %d bits", maxIntBits)
	errNested = errors.New("a value contains itself, or nests too deeply")
)

// meter counts the steps and memory of one call.
type meter struct {
	thread *starlark.Thread
	used   int64
}

const meterKeyName = "meter"

func newMeter(printLine func(string)) *meter {
	m := &meter{thread: &starlark.Thread{
		OnMaxSteps: func(t *starlark.Thread) { t.Cancel(errSteps.Error()) },
		Print: func(_ *starlark.Thread, line string) {
			if printLine != nil {
				printLine(line)
			}
		},
	}}
	m.thread.SetMaxExecutionSteps(maxSteps)
	m.thread.SetLocal(meterKeyName, m)
	return m
}

func hook(name string, method func(*meter, starlark.Tuple) (starlark.Value, error)) *starlark.Builtin {
	return starlark.NewBuiltin(name, func(t *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, _ []starlark.Tuple) (starlark.Value, error) {
		m, _ := t.Local(meterKeyName).(*meter)
		return method(m, args)
	})
}

func (m *meter) allocate(size int64) error {
	if m.used += size; m.used > maxMemory {
		return errMemory
	}
	if m.thread.Steps > maxSteps {
		return errSteps
	}
	return nil
}

func (m *meter) work(size int64) { m.thread.Steps += uint64(size / bytesPerStep) }

// count is the number of elements that iterating gives, or more than any limit allows.
func count(value starlark.Value) int64 {
	if n := starlark.Len(value); n >= 0 {
		return min(int64(n), maxMemory+1)
	}
	var n int64
	if iterable, ok := value.(starlark.Iterable); ok {
		for range starlark.Elements(iterable) { // the elements of a string, which is bounded
			n++
		}
	}
	return n
}

// shallowSize is what a copy of a value takes, with its elements shared.
func shallowSize(value starlark.Value) int64 {
	switch value.(type) {
	case starlark.String, starlark.Bytes:
		return count(value)
	case *starlark.Dict, *starlark.Set:
		return tableSize + entrySize*count(value)
	}
	return slotSize * count(value)
}

// weigh returns the size of a value with all that it holds, as often as it holds it,
// and charges the steps to go through that.
func (m *meter) weigh(value starlark.Value) (size int64, err error) {
	err = addWeight(&size, value, 0)
	m.work(size)
	if err != nil {
		return 0, err
	}
	return size, m.allocate(0)
}

func addWeight(size *int64, value starlark.Value, depth int) error {
	if *size += slotSize; *size > maxMemory {
		return errMemory
	}
	if depth == jsontext.MaxDepth {
		return errNested
	}
	switch value := value.(type) {
	case starlark.String, starlark.Bytes:
		*size += count(value)
	case *starlark.Dict:
		for key, child := range value.Entries() {
			if err := addWeight(size, key, depth+1); err != nil {
				return err
			}
			if err := addWeight(size, child, depth+1); err != nil {
				return err
			}
		}
	case starlark.Iterable:
		for child := range starlark.Elements(value) {
			if err := addWeight(size, child, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *meter) built(args starlark.Tuple) (starlark.Value, error) {
	return args[0], m.allocate(shallowSize(args[0]))
}

func (m *meter) key(args starlark.Tuple) (starlark.Value, error) {
	_, err := m.weigh(args[0])
	return args[0], err
}

func checkInt(value starlark.Value) error {
	if n, ok := value.(starlark.Int); ok {
		if _, small := n.Int64(); !small && n.BigInt().BitLen() > maxIntBits {
			return errInt
		}
	}
	return nil
}
