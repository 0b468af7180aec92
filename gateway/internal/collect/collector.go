// Package collect is the upstream end. It takes the records of many gateways,
// over HTTP or from a broker, and logs each of them once.
package collect

import (
	"errors"
	"log/slog"
	"time"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/collect/auditor"
	"github.com/tidemark-iot/tidemark/gateway/internal/collect/seen"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/gateway/internal/status"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

// Collector appends to the store the records that it has not seen before.
type Collector struct {
	*pipeline.Writer
	// The writer's lock guards these.
	seen    *seen.Set
	fleet   *fleet
	auditor *auditor.Auditor
}

// Open brings what is known of the fleet up to the end of the log. The memory of
// ids may take an eighth of the buffer's quota.
func Open(log *store.Store, keeper *clock.Keeper, quota int64, logger *slog.Logger) (c *Collector, err error) {
	c = &Collector{seen: seen.Load(log.Table(), quota/8), fleet: loadFleet(log.Table())}
	c.auditor = auditor.Load(auditor.Config{Log: log, Known: c.fleet.known, Logger: logger}, c.seen)
	c.Writer, err = pipeline.OpenWriter(pipeline.WriterConfig{
		Store: log, Keeper: keeper, State: store.State{Replay: c.replay, Save: c.save}, Fill: c.fill, Logger: logger,
	})
	c.auditor.Replayed()
	return c, err
}

func (c *Collector) fill(now clock.Stamp) (busy bool) {
	// A collector holds nothing back, but its folder may have been a gateway's.
	_, inboxEnd := c.Store.Inbox()
	busy = c.Store.Release(inboxEnd, c.Store.Allow(1), func(m *sensor.Message, _ store.Ticket) (kept bool) {
		c.appendUnreadable(m)
		return false
	})
	c.Take(c.Store.Allow(1), c.append)
	date := c.Keeper.Date(now)
	c.auditor.Settle(date.Time, c.appendOwn)
	if date.Quality == clock.Synced && c.Idle() {
		tracked := len(c.fleet.sites)
		if c.fleet.retire(date.Time); len(c.fleet.sites) < tracked {
			c.auditor.Retire(date.Time, c.appendOwn)
		}
	}
	return busy
}

func (c *Collector) append(item *intake.Item) {
	c.appendFrom(auditor.Way{Broker: item.Message.Subscribed, Queued: item.Message.Queued}, item)
}

func (c *Collector) appendFrom(way auditor.Way, item *intake.Item) {
	if len(item.Records) == 0 {
		c.appendUnreadable(&item.Message)
		return
	}
	now := c.Keeper.Date(item.Message.Stamp).Time
	err := item.Records.Each(func(e *store.Entry) {
		if !c.seen.Add(e.Gateway, idOf(e)) {
			c.fleet.repeated(e.Gateway, now)
			c.auditor.Repeated(e)
			c.Store.Repeats(len(e.Readings))
			return
		}
		if e.Copy.Processed = now; e.Type != event.TypeReading {
			e.At = now
		}
		site := c.fleet.contact(e.Gateway, now)
		if e.Message.Retain && site != nil && site.isPast(e.Copy.Offset) && c.Store.RetainsNewer(e) {
			e.Message.Retain = false // it was resent or carried, and must not replace the newer one
		}
		c.auditor.Received(e, way)
		way.Batch = true
		if c.Store.Append(e); site != nil {
			site.received(e)
			c.warnIfShared(site, now)
		}
	})
	if err != nil {
		c.Logger.Error("records are lost to damage", "error", err)
		c.Store.Dropped(event.GapDamaged, 1)
	}
}

func idOf(e *store.Entry) event.ID {
	return event.ID{Stream: e.Stream, Offset: e.Copy.Offset, Split: e.Copy.Split, Index: e.Copy.Index}
}

// appendOwn logs a gap of the audit, or a watermark that it had held back.
func (c *Collector) appendOwn(e *store.Entry) {
	c.Store.Append(e)
	if site := c.fleet.sites[e.Gateway]; site != nil {
		site.count(e)
	}
}

func (c *Collector) warnIfShared(site *site, now time.Time) {
	shared := site.sharedID(now)
	if shared && !site.warned {
		c.Logger.Warn("two gateways share an id, as after cloning a card; no record is lost, but give each its own id", "gateway", site.Gateway)
	}
	site.warned = shared
}

// appendUnreadable makes a message that holds no records a reading of the collector's own.
func (c *Collector) appendUnreadable(m *sensor.Message) {
	date := c.Keeper.Date(m.Stamp)
	c.Store.Append(&store.Entry{
		Type: event.TypeReading, At: date.Time, Clock: event.ClockQuality(date.Quality), ClockError: date.Error, Message: *m,
		Parsed: sensor.Parsed{Verbatim: true, Readings: []sensor.Reading{{Device: m.Topic, Time: date.Time, Corrected: date.Time, Flags: event.FlagNoTime}}},
	})
}

func (c *Collector) replay(e *store.Entry) {
	if e.Copy == nil || e.PutBack() && !e.Withheld() {
		return
	}
	isNew := c.seen.Add(e.Gateway, idOf(e))
	if own := auditor.Announces(e) || e.Type == event.TypeWatermark && !isNew; own {
		if c.auditor.Replay(e); c.fleet.sites[e.Gateway] != nil {
			c.fleet.sites[e.Gateway].count(e)
		}
		return
	}
	site := c.fleet.contact(e.Gateway, e.Copy.Processed)
	if c.auditor.Replay(e); site != nil {
		site.received(e)
	}
}

func (c *Collector) save() {
	c.seen.Save()
	c.fleet.save()
	c.auditor.Save()
}

// Fleet reports on the gateways.
func (c *Collector) Fleet(now time.Time) (fleet *status.Fleet) {
	c.Inspect(func() {
		fleet = c.fleet.report(now)
		for i := range fleet.Gateways {
			fleet.Gateways[i].Audit = c.auditor.Report(fleet.Gateways[i].Gateway, now)
		}
	})
	return fleet
}

var (
	errFull       = errors.New("the collector's buffer is full; see its uplinks in `tidemark status`")
	errCannotSync = errors.New("the collector cannot write to its disk; see `tidemark status` there")
)

// Blocked says why nothing can be stored at present, or is nil.
func (c *Collector) Blocked() error {
	switch health := c.Health(); {
	case health.Full:
		return errFull
	case health.Failure != nil:
		return errCannotSync
	}
	return nil
}
