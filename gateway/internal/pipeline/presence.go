package pipeline

import (
	"errors"
	"fmt"
	"time"

	"github.com/tidemark-iot/tidemark/clock"
)

const (
	watchInterval = tickInterval / 2
	// With no look for this long, the gateway could not hear: it was holding for NTP,
	// full, stopped by the system, waiting for the disk, or behind with its queue.
	deafAfter = 1500 * time.Millisecond
	clockStep = 500 * time.Millisecond
)

// watch is the last look for silent devices.
type watch struct {
	at     clock.Stamp
	date   time.Time
	more   bool
	inputs func() Inputs
}

// Inputs says which devices cannot reach the gateway, through no fault of theirs.
type Inputs struct {
	Closed bool     // all of them: the gateway is stopping
	Down   []string // the filters of subscriptions with no connection
}

// WatchInputs takes a function that the writer calls a few times a second. It comes before Run.
func (p *Pipeline) WatchInputs(inputs func() Inputs) { p.watch.inputs = inputs }

// findSilent looks at the moment up to which all messages have been offered.
func (p *Pipeline) findSilent(offered, now clock.Stamp) (more bool) {
	w := &p.watch
	passed := offered.Elapsed - w.at.Elapsed
	if offered.Boot != now.Boot || now.Elapsed-offered.Elapsed > deafAfter || passed < watchInterval && !w.more {
		return false
	}
	var inputs Inputs
	if w.inputs != nil {
		inputs = w.inputs()
	}
	if inputs.Closed {
		return false
	}
	date := p.Keeper.Date(offered)
	if !w.date.IsZero() && (passed > deafAfter || (date.Time.Sub(w.date)-passed).Abs() > clockStep) {
		p.settler.Deaf(date.Time, passed)
	}
	p.settler.BrokersDown(inputs.Down)
	w.at, w.date, w.more = offered, date.Time, p.settler.Watch(date, &p.out)
	return w.more
}

// Forget drops what is known of some devices, and stores that. If any is unknown, none is forgotten.
// While the pipeline runs, it is for Between.
func (p *Pipeline) Forget(devices []string) error {
	for _, name := range devices {
		if !p.settler.Tracks(name) {
			return fmt.Errorf("no device is named %q, so none was forgotten; `tidemark status` and the status page list the names", name)
		}
	}
	if err := p.commit(); err != nil {
		return fmt.Errorf("store the readings that wait: %w", err)
	}
	p.Inspect(func() {
		for _, name := range devices {
			p.settler.Forget(name)
		}
	})
	if !p.Store.Checkpoint() {
		return errors.New("the devices are forgotten, but that could not be saved, so a crash would bring them back; see that the disk works and the buffer has room")
	}
	return nil
}
