package collect

import (
	"context"
	"time"

	"github.com/tidemark-iot/tidemark/gateway/internal/collect/auditor"
)

const askInterval, idleInterval = 100 * time.Millisecond, time.Second

func (f *fleet) known(gateway string) auditor.Known {
	s := f.sites[gateway]
	if s == nil {
		return auditor.Known{}
	}
	known := auditor.Known{Tracked: true, SharedID: s.sharedID(s.LastContact)}
	for _, st := range s.streams {
		known.Streams = append(known.Streams, auditor.Stream{Name: st.name, Lowest: st.lowest, Highest: st.highest})
	}
	return known
}

func (c *Collector) date() time.Time { return c.Keeper.Date(c.Keeper.Stamp()).Time }

// Answer returns what to ask of a gateway whose records were just stored, or nil.
func (c *Collector) Answer(gateway string) (request []byte) {
	now := c.date()
	c.Inspect(func() { request = c.auditor.Answer(gateway, now) })
	return request
}

// Reconnected has the gateways behind a broker asked how far they are, since it may have dropped their newest records.
func (c *Collector) Reconnected() {
	now := c.date()
	c.Inspect(func() { c.auditor.Connected(now) })
}

// Ask publishes the requests for gateways behind a broker, until ctx ends.
func (c *Collector) Ask(ctx context.Context, publish func(gateway string, request []byte)) {
	for rest := idleInterval; ; {
		select {
		case <-time.After(rest):
		case <-ctx.Done():
			return
		}
		var requests []auditor.Request
		if now := c.date(); c.Blocked() == nil {
			c.Inspect(func() {
				if requests, rest = c.auditor.Ask(now), askInterval; c.auditor.Idle() {
					rest = idleInterval
				}
			})
		}
		for _, r := range requests {
			publish(r.Gateway, r.Data)
		}
	}
}
