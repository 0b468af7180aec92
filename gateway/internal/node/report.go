package node

import (
	"context"
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/gateway/internal/settle"
	"github.com/tidemark-iot/tidemark/gateway/internal/status"
)

// Status implements status.Source.
func (n *Node) Status() status.Status {
	st := n.status()
	st.Version, st.Running, st.Uptime = n.Version, true, status.In(time.Since(n.started))
	for i, l := range n.links {
		health, u := l.uplink.Status(), &st.Uplinks[i]
		u.Connected, u.LastError, u.BytesSent = health.Connected, health.LastError, health.BytesSent
	}
	var settled settle.Report
	holding := false
	if n.collector != nil {
		st.Fleet = n.collector.Fleet(st.Time)
	} else {
		settled, holding = n.pipeline.Report()
	}
	health := n.writer.Health()
	if st.Buffer.Stalled = status.In(health.Stalled); health.Failure != nil {
		st.Buffer.WriteError = health.Failure.Error()
	}
	st.Clock = clockStatus(n.keeper.Status(), holding)
	st.Clock.MaxError = n.cfg.Clock.MaxError
	addDevices(&st, settled)
	st.WindowsByEventTime = len(n.cfg.Windows) > 0 && !n.cfg.Watermark.Corrected
	n.addInputs(&st)
	n.memory.FindWarnings(&st)
	return st
}

// watch lets the memory date losses while nobody asks for the status.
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

func addDevices(st *status.Status, settled settle.Report) {
	st.Watermark, st.Windows, st.Untracked = settled.Watermark, settled.Windows, settled.Untracked
	st.DevicesTracked, st.Devices = len(settled.Devices), []status.Device{}
	var wrong, unreadable, fine []*settle.Device
	for i := range settled.Devices {
		switch d := &settled.Devices[i]; {
		case d.State != clock.OK:
			wrong = append(wrong, d)
		case d.Problem != "":
			unreadable = append(unreadable, d)
		default:
			fine = append(fine, d)
		}
	}
	st.WrongClocks = len(wrong)
	all := slices.Concat(wrong, unreadable, fine)
	for _, d := range all[:min(len(all), status.MaxDevices)] {
		state := string(d.State)
		if !d.Judged && !d.Trusted {
			state = status.Unjudged
		}
		st.Devices = append(st.Devices, status.Device{
			Name: d.Name, Readings: d.Readings, LastSeen: d.LastSeen,
			Clock: state, SkewMS: d.Skew.Milliseconds(), Advice: d.Advice(), Problem: d.Problem,
		})
	}
}

func (n *Node) addInputs(st *status.Status) {
	st.Listeners, st.Subscriptions = []string{}, []status.Subscription{}
	if b := n.inputs.broker; b != nil {
		for i, addr := range b.Addrs() {
			st.Listeners = append(st.Listeners, n.cfg.Listen[i].URL.Scheme+"://"+addr.String())
		}
		s := b.Stats()
		st.Broker = status.Broker{
			Connections: s.Connections, Sessions: s.Sessions, Retained: s.Retained, Refused: s.Refused, FailedLogins: s.FailedLogins,
			Malformed: s.Malformed, Oversized: s.Oversized, Denied: s.Denied, Undelivered: s.Undelivered, Unretained: s.Unretained,
		}
	}
	if s := n.inputs.server; s != nil {
		st.Listeners, st.Broker = s.URLs(), s.Stats()
	}
	if r := n.inputs.receiver; r != nil {
		st.Broker.Malformed += r.Unreadable()
	}
	for i, subscriber := range n.inputs.subscribers {
		s := subscriber.Status()
		st.Subscriptions = append(st.Subscriptions, status.Subscription{
			URL: n.cfg.Subscribe[i].URL.String(), Connected: s.Connected, LastError: s.LastError, Oversized: s.Oversized,
		})
	}
}

// Charts implements status.Source.
func (n *Node) Charts(uplink string) []status.Chart {
	var charts []status.Chart
	for _, c := range n.store.Charts(uplink) {
		charts = append(charts, status.Chart{Start: c.Start, Step: status.In(c.Step), Happened: c.Happened, Delivered: c.Delivered})
	}
	return charts
}
