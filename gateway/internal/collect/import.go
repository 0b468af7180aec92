package collect

import (
	"context"
	"errors"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/collect/auditor"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

const maxImported = 1 << 30 // bytes, once expanded

// Imported is what became of a carried file.
type Imported struct {
	New, Repeats uint64 // readings
	Evicted      uint64 // readings that an uplink lost to make room for them
	Refusal      string // why none of it was taken, if so
}

// Owns reports whether a buffer is a collector's.
func Owns(log *store.Store) bool {
	return log.Table().Get(untrackedKey) != nil || log.BeginsCollected()
}

// Import stores the records of a carried file. While the buffer is full, it waits so long for uplinks to make room.
func (c *Collector) Import(ctx context.Context, data []byte, patience time.Duration) (Imported, error) {
	sink := &importer{Collector: c, patience: patience}
	before := c.evicted()
	_, err := NewReceiver(sink, c.Store.Limit(), c.Logger).take(ctx, data, origin{limit: maxImported}, nil)
	if errors.As(err, new(undecodable)) {
		return Imported{Refusal: err.Error()}, nil
	}
	if err == nil && len(data) > 0 {
		// After a crash, the log alone would pass these records off as contact with their sites.
		err = c.Between(ctx, func() error { c.Store.Checkpoint(); return nil })
	}
	sink.result.Evicted = max(c.evicted(), before) - before
	return sink.result, err
}

func (c *Collector) evicted() (most uint64) {
	for _, uplink := range c.Store.Report().Uplinks {
		most = max(most, uplink.Evicted)
	}
	return most
}

// importer is an intake.Sink that passes the writer's queue by, and commits each item alone. So it
// can count what is new, and leaves nothing waiting in a collector that is full.
type importer struct {
	*Collector
	patience time.Duration
	result   Imported
}

func (im *importer) Put(ctx context.Context, item intake.Item) error {
	for deadline := time.Now().Add(im.patience); len(item.Records) > 0; {
		item.Message.Stamp = im.Keeper.Stamp()
		err := im.Between(ctx, func() error { return im.commit(&item) })
		if !errors.Is(err, errFull) || !time.Now().Before(deadline) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(blockedCheck):
		}
	}
	return nil
}

func (im *importer) commit(item *intake.Item) error {
	if im.Store.Uncommitted() {
		return errCannotSync
	}
	if im.Store.MakeRoom().Full {
		return errFull
	}
	before := im.Store.Report().Totals
	im.Inspect(func() {
		defer im.keepContacts(item)()
		im.Store.Received()
		im.appendFrom(auditor.Way{Stick: true}, item)
	})
	if im.Store.Commit() != nil { // the writer tries again, and logs why
		return errCannotSync
	}
	after := im.Store.Report().Totals
	im.result.New += after.Readings - before.Readings
	im.result.Repeats += after.Repeats - before.Repeats
	return nil
}

// keepContacts returns what puts back each site's last contact, since a stick says nothing of its link.
// A site that was never heard from gets the time of its first carried reading, when the link was already gone.
func (im *importer) keepContacts(item *intake.Item) (restore func()) {
	contacts := map[string]time.Time{}
	_ = item.Records.Each(func(e *store.Entry) { // append reports damage
		if _, noted := contacts[e.Gateway]; noted {
			return
		}
		if s := im.fleet.sites[e.Gateway]; s != nil {
			contacts[e.Gateway] = s.LastContact
		} else if e.Type == event.TypeReading {
			contacts[e.Gateway] = e.At
		}
	})
	return func() {
		for id, contact := range contacts {
			if s := im.fleet.sites[id]; s != nil && contact.Before(s.LastContact) {
				s.LastContact = contact
			}
		}
	}
}
