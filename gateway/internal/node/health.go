package node

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/config"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
	"github.com/tidemark-iot/tidemark/gateway/internal/status"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

// runKey is the durable key of the last run that sent health.
const runKey = "health/run"

// A status costs time for each device and site, so the watcher rests longer where there are many.
const (
	healthRest        = 2 * time.Second
	healthRestPerItem = time.Millisecond
	longestHealthRest = time.Minute
)

// healthSignals are how the uplinks reach the watcher.
type healthSignals struct {
	due  chan struct{}
	lost atomic.Bool
}

// healthLost has health sent again. A collector has asked for records, so whatever dropped those may have dropped it too.
func (n *Node) healthLost() {
	n.health.lost.Store(true)
	n.healthStale()
}

// healthStale has the watcher look now, as an uplink has come up. It does not block.
func (n *Node) healthStale() {
	select {
	case n.health.due <- struct{}{}:
	default:
	}
}

// watchHealth gives each uplink that takes health its records.
func (n *Node) watchHealth(ctx context.Context) {
	w := healthWatcher{Node: n}
	for {
		select {
		case <-time.After(w.look(ctx)):
		case <-n.health.due:
		case <-ctx.Done():
			return
		}
	}
}

type healthWatcher struct {
	*Node
	run, seq uint64
	paces    map[*link]*healthPace
}

func (w *healthWatcher) look(ctx context.Context) (rest time.Duration) {
	current := w.setup.Load()
	links := slices.DeleteFunc(slices.Clone(current.links), func(l *link) bool { return l.audited == nil || !l.audited.Health })
	if len(links) == 0 {
		return healthRest
	}
	if w.run == 0 {
		w.beginRun(ctx)
	}
	st, paces, lost := w.Status(), map[*link]*healthPace{}, w.health.lost.Swap(false)
	for _, l := range links {
		if paces[l] = w.paces[l]; paces[l] == nil {
			paces[l] = new(healthPace)
		}
		paces[l].lost = paces[l].lost || lost
		if i := slices.IndexFunc(st.Uplinks, func(u status.Uplink) bool { return u.Name == l.name() }); i >= 0 {
			h := st.HealthFor(l.name(), func(text string) string { return withoutSecrets(current.cfg, text) })
			if send, changed := paces[l].next(&h, st.Uplinks[i].Connected, time.Now()); send {
				w.send(l, status.HealthRecord{Made: st.Time.UTC().Truncate(time.Second), Linger: st.Uplinks[i].Data.Linger, Health: h}, changed)
			}
		}
	}
	w.paces = paces
	items := st.DevicesTracked
	if st.Fleet != nil {
		items += len(st.Fleet.Gateways)
	}
	return min(healthRest+time.Duration(items)*healthRestPerItem, longestHealthRest)
}

func (w *healthWatcher) send(l *link, r status.HealthRecord, changed bool) {
	watermarks := w.Role == config.Gateway && (slices.Contains(l.Types, store.AllTypes) || slices.Contains(l.Types, event.TypeWatermark))
	if watermarks && !r.Paused() {
		r.Linger = 0 // they say it
	} else {
		changed = true // there may never be a message to go with
	}
	w.seq++
	r.Run, r.Seq = w.run, w.seq
	if fields, err := json.Marshal(r); err == nil { // it fails only for a year beyond 9999
		l.audited.SetHealth(fields, changed)
	}
}

// beginRun takes a number above that of every run before, which costs the card one write for each start.
// It is at least the time in seconds, so that it most likely rises also on a new card or a read-only one.
func (w *healthWatcher) beginRun(ctx context.Context) {
	var last uint64
	if saved, _ := w.store.Load(runKey); len(saved) > 0 { // the time makes up for one that cannot be read
		last, _ = binary.Uvarint(saved[0].Value)
	}
	w.run = max(last+1, uint64(max(0, w.now().Unix())))

	// A disk that fails is what health must tell of, so the wait for it is short.
	ctx, done := context.WithTimeout(ctx, time.Second)
	defer done()
	change := intake.Change{Key: runKey, Value: binary.AppendUvarint(nil, w.run)}
	if w.writer.Put(ctx, intake.Item{Changes: []intake.Change{change}, Overtakes: true, Waiter: &whenStored{done}}) == nil {
		<-ctx.Done()
	}
}

// whenStored is an intake.Waiter.
type whenStored struct{ call func() }

func (w *whenStored) Stored(int) { w.call() }
