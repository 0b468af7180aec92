// Package pipeline takes messages from the queue to the store. It dates each
// one, and parses and settles it or holds it for NTP; commits; and then acknowledges.
package pipeline

import (
	"log/slog"
	"reflect"
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/payload"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/gateway/internal/settle"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
	"github.com/tidemark-iot/tidemark/internal/throttle"
)

const (
	clockInterval = 5 * time.Second // between looks at the system clock's skew
	keptReadings  = 256             // of the list that is reused for parsing
)

// Config is what a pipeline works with.
type Config struct {
	Store    *store.Store
	Keeper   *clock.Keeper
	Sources  *payload.Sources
	Settings settle.Settings
	Hold     Hold
	// Reachable reports whether an uplink that counts for the hold is connected.
	Reachable func() bool
	Logger    *slog.Logger
}

// Pipeline is a gateway's Writer.
type Pipeline struct {
	*Writer
	sources   *payload.Sources
	reachable func() bool
	out       output
	witnesses bool // some device's clock was known to be right at the start

	// The writer's lock guards these.
	settler      *settle.Settler
	suspects     *suspects
	hold         hold
	watch        watch
	readings     []sensor.Reading
	clockChecked time.Time
}

// Open brings the settler up to the end of the log.
func Open(cfg Config) (_ *Pipeline, err error) {
	settler := settle.New(cfg.Settings, cfg.Store.Table(), history{cfg.Store, cfg.Keeper})
	p := &Pipeline{
		sources: cfg.Sources, reachable: cfg.Reachable, settler: settler, hold: hold{Hold: cfg.Hold},
		out: output{Store: cfg.Store, log: cfg.Logger, problems: throttle.Bucket{Burst: 100, Every: time.Hour / 100}},
	}
	p.suspects = openSuspects(cfg.Store.Dir(), cfg.Keeper.Stamp().Boot, cfg.Logger)
	defer p.suspects.noteIfPanicking()
	p.Writer, err = OpenWriter(WriterConfig{
		Store: cfg.Store, Keeper: cfg.Keeper, Fill: p.fill, Logger: cfg.Logger,
		State: store.State{Replay: p.replay, Save: settler.Save, Prepare: settler.Prepare, LostBefore: settler.LostBefore},
	})
	if err != nil {
		return nil, err
	}
	p.suspects.started()
	settler.Resume()
	p.witnesses = slices.ContainsFunc(settler.Report().Devices, func(d settle.Device) bool { return d.Judged && d.State == clock.OK })
	return p, nil
}

// replay leaves a message out of the state if it has crashed the gateway.
func (p *Pipeline) replay(e *store.Entry) {
	if e.Type != event.TypeReading || p.suspects.take(&e.Message, false) {
		p.settler.Replay(e)
	} else {
		p.suspects.passOver(&e.Message)
	}
	p.suspects.done()
}

// Close is for when Run has ended, or will not be called.
func (p *Pipeline) Close() { p.suspects.close() }

// Reconfigure applies new sources and windows. It is for Between.
func (p *Pipeline) Reconfigure(sources *payload.Sources, settings settle.Settings, hold Hold) {
	// What waits for the end of a flush was dated by the old sources.
	for more := !reflect.DeepEqual(sources, p.sources); more; {
		p.Inspect(func() {
			p.settler.EndWaits(false)
			more = p.catchUp() && p.settler.Waits()
		})
		more = p.commit() == nil && more
	}
	p.Inspect(func() {
		p.sources, p.hold.Hold = sources, hold
		p.settler.Reconfigure(settings)
	})
	p.Store.Prepare() // so that a crash does not replay the log into windows that are new
}

// history is the settler's view of the log, and of arrivals as they are known now.
type history struct {
	*store.Store
	*clock.Keeper
}

// fill settles what the hold has released, then new messages, the passing of time,
// and what has waited for the end of a flush.
func (p *Pipeline) fill(now clock.Stamp) (busy bool) {
	defer p.suspects.noteIfPanicking()
	p.updateHold(now)
	p.settler.Fit(p.space.Capacity())
	p.settler.Recheck(p.Keeper.Date(now))
	busy = p.Store.Release(p.hold.released, p.Store.Allow(1), p.offer)
	first, end := p.Store.Inbox()
	live := first == end && p.hold.flowing()
	allowed := p.Store.Allow(1)
	if busy {
		allowed = p.Store.Allow(0.5) // so that the inbox shrinks however fast messages come
	}
	var offered clock.Stamp
	p.Take(allowed, func(item *intake.Item) {
		m := &item.Message
		offered = m.Stamp
		if !p.hold.trusted {
			p.estimateTime(m)
		}
		if !live {
			p.Store.Hold(m)
		} else if p.offer(m, p.Store.NextTicket()) {
			p.Store.Keep(m)
		}
	})
	// The present may move the watermark only when all that came before it is settled.
	if live && p.Idle() {
		busy, offered = p.tick(now), now
	} else if first >= p.hold.released && !p.hold.flowing() && p.settler.Waits() {
		p.settler.Pass(p.Keeper.Date(p.hold.upTo)) // each slow answer takes time that far
	}
	if live && p.findSilent(offered, now) {
		busy = true
	}
	return p.catchUp() || busy
}

// offer settles a message, unless it is to wait for the end of a flush.
func (p *Pipeline) offer(m *sensor.Message, ticket store.Ticket) (waits bool) {
	parsed, date := p.parse(m)
	waits = p.settler.Offer(m, parsed, date, ticket, &p.out)
	p.suspects.done()
	return waits
}

// parse gives readings that last until its next call. The message is then in hand.
func (p *Pipeline) parse(m *sensor.Message) (sensor.Parsed, clock.Date) {
	source, date := p.sources.Match(m.Topic), p.Keeper.Date(m.Stamp)
	if !p.suspects.take(m, source.Scripted()) {
		p.suspects.passOver(m)
		return source.Unread(m, date.Time, "it has crashed the gateway twice"), date
	}
	parsed := source.Parse(m, date.Time, p.readings[:0])
	if p.readings = parsed.Readings; cap(p.readings) > keptReadings {
		p.readings = nil
	}
	return parsed, date
}

// catchUp settles the flushes that have ended, and then corrects earlier readings, a little at a time.
func (p *Pipeline) catchUp() (more bool) {
	if p.space.Full { // what waits keeps files from being deleted
		p.settler.EndWaits(false)
	}
	if !p.Store.MaySettle() {
		return false
	}
	for allowed := p.Store.Allow(0.25); ; {
		if ticket, ready := p.settler.Next(); ready {
			if !p.redeem(ticket) {
				return false
			}
		} else if p.space.Full || !p.settler.Correct(&p.out) && !p.settler.Redate(&p.out) {
			return false
		}
		if allowed.Spent() {
			return true
		}
	}
}

func (p *Pipeline) redeem(ticket store.Ticket) (ok bool) {
	m, ok := p.Store.Redeem(ticket)
	var parsed sensor.Parsed
	var date clock.Date
	if m != nil {
		parsed, date = p.parse(m)
	}
	if ok {
		p.settler.Release(m, parsed, date, &p.out)
	}
	p.suspects.done()
	return ok
}

func (p *Pipeline) tick(now clock.Stamp) (more bool) {
	if p.resumed {
		p.resumed = false
		p.settler.Resume()
	}
	if time.Since(p.clockChecked) >= clockInterval || p.clockRevision != p.Keeper.Revision() {
		p.clockChecked = time.Now()
		p.settler.GatewayClock(p.Keeper.Status(), &p.out)
	}
	return p.settler.Tick(p.Keeper.Date(now), &p.out)
}

// Report is how a pipeline stands.
type Report struct {
	settle.Brief
	Holding bool // messages wait for NTP
	Unread  Unread
}

// Report copies the state, with at most so many devices.
func (p *Pipeline) Report(devices int) (report Report) {
	p.Inspect(func() {
		report = Report{p.settler.Brief(devices, func(string) bool { return true }), !p.hold.flowing(), p.suspects.Unread}
	})
	return report
}

// Find returns at most limit of the devices that are wanted.
func (p *Pipeline) Find(limit int, wanted func(name string) bool) (devices []settle.Device) {
	p.Inspect(func() { devices = p.settler.Brief(limit, wanted).Devices })
	return devices
}

// output is the settler's: the store's batch, and the log.
type output struct {
	*store.Store
	log      *slog.Logger
	problems throttle.Bucket
}

func (o *output) Problem(device, why string) {
	if o.problems.Allow(time.Now()) {
		o.log.Warn("a device's payload is forwarded, but was not fully read; `tidemark try` shows how one is read", "device", device, "why", why)
	}
}
