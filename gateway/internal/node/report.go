package node

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/gateway/internal/broker"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline"
	"github.com/tidemark-iot/tidemark/gateway/internal/settle"
	"github.com/tidemark-iot/tidemark/gateway/internal/status"
)

// Status implements status.Source.
func (n *Node) Status() status.Status {
	current := n.setup.Load()
	st := n.status(current.cfg.Uplinks)
	st.Version, st.Running, st.Uptime, st.Reload = n.Version, true, status.In(time.Since(n.started)), current.reload
	st.Loop.Messages, st.Loop.Topic = n.guard.Loops()
	for _, l := range current.links {
		// In the middle of a reload, the store may have other uplinks.
		if i := slices.IndexFunc(st.Uplinks, func(u status.Uplink) bool { return u.Name == l.name() }); i >= 0 {
			l.addTo(&st.Uplinks[i])
		}
	}
	var settled pipeline.Report
	if n.collector != nil {
		st.Fleet = n.collector.Fleet(st.Time)
	} else {
		settled, st.Buffer.UsedBytes = n.pipeline.Report(status.MaxDevices), st.Buffer.UsedBytes+pipeline.SuspectsSize
	}
	health := n.writer.Health()
	if st.Buffer.Stalled = status.In(health.Stalled); health.Failure != nil {
		st.Buffer.WriteError = health.Failure.Error()
	}
	st.Clock = clockStatus(n.keeper.Status(), settled.Holding)
	st.Clock.MaxError = n.cfg.Clock.MaxError
	st.Unread = status.Unread(settled.Unread)
	slices.SortStableFunc(settled.Devices, troubledByName)
	addDevices(&st, settled.Brief)
	st.Waiting, st.DevicesWaiting = n.findWaiting("")
	st.WindowsByEventTime = len(current.cfg.Windows) > 0 && !n.cfg.Watermark.Corrected
	n.addInputs(&st, current)
	n.memory.FindWarnings(&st)
	return st
}

// troubledByName keeps a notice on one device, whichever of those that it covers has published last.
func troubledByName(a, b settle.Device) int {
	fine := func(d settle.Device) bool { return d.State == clock.OK && d.Problem == "" }
	switch {
	case fine(a) && fine(b):
		return 0
	case fine(a):
		return 1
	case fine(b):
		return -1
	}
	return strings.Compare(a.Name, b.Name)
}

func (l *link) addTo(u *status.Uplink) {
	health := l.uplink.Status()
	u.Connected, u.LastError, u.BytesSent, u.Fallback = health.Connected, health.LastError, health.BytesSent, health.Fallback
	u.Unanswered = status.In(health.Unanswered)
	if l.bridge == nil {
		return
	}
	s := l.bridge.Status()
	if u.StatusTopicError, u.RequestsError = s.StatusTopicError, s.RequestsError; len(l.Downlinks) > 0 {
		u.Downlink = &status.Downlink{Subscribed: s.Subscribed, LastError: s.LastError, Commands: s.Commands, Dropped: s.Dropped, LastDrop: s.LastDrop}
	}
}

// watch lets the memory date losses, and the accounts follow the clock, while nobody asks for the status.
func (n *Node) watch(ctx context.Context) {
	ticker := time.NewTicker(time.Minute)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			n.Status()
		case <-ctx.Done():
			return
		}
	}
}

func clockStatus(s clock.Status, holding bool) status.Clock {
	c := status.Clock{
		Quality: string(s.Now.Quality), ErrorMS: s.Now.Error.Milliseconds(), Holding: holding,
		State: string(s.State), SkewMS: s.Skew.Milliseconds(), Source: s.Source, LastSync: s.LastSync, Servers: []status.Server{},
	}
	for _, server := range s.Servers {
		c.Servers = append(c.Servers, status.Server(server))
	}
	return c
}

func (n *Node) addInputs(st *status.Status, current *setup) {
	st.Listeners, st.Subscriptions = []string{}, []status.Subscription{}
	if b := n.inputs.broker; b != nil {
		for i, addr := range b.Addrs() {
			st.Listeners = append(st.Listeners, n.cfg.Listen[i].URL.Scheme+"://"+addr.String())
		}
		st.Broker = brokerStatus(b.Stats())
	}
	if s := n.inputs.server; s != nil {
		st.Listeners, st.Broker = s.URLs(), s.Stats()
	}
	if r := n.inputs.receiver; r != nil {
		st.Broker.Malformed += r.Unreadable()
	}
	for _, subscriber := range current.subscribers {
		s := subscriber.Status()
		st.Subscriptions = append(st.Subscriptions, status.Subscription{
			URL: shown(subscriber.settings.URL), Connected: s.Connected, LastError: s.LastError, Oversized: s.Oversized, RequestsError: s.RequestsError,
		})
	}
}

func brokerStatus(s broker.Stats) status.Broker {
	b := status.Broker{
		Connections: s.Connections, Sessions: s.Sessions, Retained: s.Retained, Refused: s.Refused, FailedLogins: s.FailedLogins,
		Malformed: s.Malformed, Oversized: s.Oversized + s.Skipped, Denied: s.Denied, Undelivered: s.Undelivered, Unretained: s.Unretained,
		Resends: s.Resends, DroppedCommands: s.CommandsDropped, FailedHandshakes: s.FailedHandshakes, HandshakeError: s.LastHandshakeError,
		LastOversized: status.Publisher(s.LastOversized),
	}
	for _, d := range s.Denials {
		b.Denials = append(b.Denials, status.Publisher(d))
	}
	for _, id := range s.SharedIDs {
		b.SharedIDs = append(b.SharedIDs, status.SharedID{ClientID: id.ClientID, Addresses: id.Addresses, Takeovers: id.Takeovers, Ago: status.In(id.Ago)})
	}
	return b
}

// Charts implements status.Source.
func (n *Node) Charts(uplink string) []status.Chart {
	var charts []status.Chart
	for _, c := range n.store.Charts(uplink) {
		charts = append(charts, status.Chart{Start: c.Start, Step: status.In(c.Step), Happened: c.Happened, Delivered: c.Delivered})
	}
	return charts
}
