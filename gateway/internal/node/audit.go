package node

import (
	"slices"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/audit"
	"github.com/tidemark-iot/tidemark/gateway/internal/config"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
	"github.com/tidemark-iot/tidemark/uplink"
)

// auditedFeed adds the optional methods by which an uplink sends records from outside the log, and hands over requests.
type auditedFeed struct {
	gatewayFeed
	audited *audit.Feed
	node    *Node
}

func (f auditedFeed) Addendum(dst []event.Record) []event.Record { return f.audited.Addendum(dst) }

func (f auditedFeed) Resending() bool { return f.audited.Resending() }

func (f auditedFeed) Answering() bool { return f.audited.Answering() }

func (f auditedFeed) PollAtMost(records int) { f.audited.PollAtMost(records) }

func (f auditedFeed) Requested(request []byte) { f.node.requested(request) }

// newAuditFeed returns nil for an uplink that sends nothing but the log.
func (n *Node) newAuditFeed(log *store.Feed, u config.Uplink) *audit.Feed {
	settings := audit.Settings{
		Manifests: log.Route().Audited && n.Role == config.Gateway, // a collector's records have their gateways' offsets
		Health:    (slices.Contains(u.Types, store.AllTypes) || slices.Contains(u.Types, audit.TypeHealth)) && u.Delivery.Format != uplink.Influx,
		Thin:      u.Budget > 0, Lingers: u.Budget > 0 || u.Delivery.Linger > 0, Logger: n.Logger,
	}
	if !settings.Manifests && !settings.Health {
		return nil
	}
	return audit.NewFeed(log, settings)
}

// requested offers a collector's request to each uplink, since it may have come by another than the one that it is for.
func (n *Node) requested(data []byte) {
	request, ok := audit.ParseRequest(data)
	for _, l := range n.setup.Load().links {
		if ok && l.audited != nil && l.audited.Take(request) {
			n.healthLost()
		}
	}
}
