package node

import (
	"context"
	"strings"

	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline"
	"github.com/tidemark-iot/tidemark/gateway/internal/settle"
	"github.com/tidemark-iot/tidemark/gateway/internal/status"
)

func addDevices(st *status.Status, settled settle.Brief) {
	st.Watermark, st.Windows, st.Untracked = settled.Watermark, settled.Windows, settled.Untracked
	st.NoWindow = settled.NoWindow
	for _, u := range settled.Unnamed {
		st.UnknownAliases = append(st.UnknownAliases, status.UnknownAlias{Topic: u.Topic, Alias: uint64(u.Alias)})
	}
	st.Devices, st.DevicesTracked, st.WrongClocks, st.SilentDevices = listDevices(settled.Devices), settled.Tracked, settled.WrongClocks, settled.Silent
}

// watchInputs keeps a broker that is down, or the stop that ctx begins, from making devices silent.
func (n *Node) watchInputs(ctx context.Context) {
	if n.pipeline == nil {
		return
	}
	n.pipeline.WatchInputs(func() pipeline.Inputs {
		inputs := pipeline.Inputs{Closed: ctx.Err() != nil}
		for _, s := range n.setup.Load().subscribers {
			if !s.Status().Connected {
				inputs.Down = append(inputs.Down, s.settings.Topics...)
			}
		}
		return inputs
	})
}

// FindDevices searches all tracked devices for a part of a name, in any letter case.
// The result is bounded and ordered as Status.Devices is.
func (n *Node) FindDevices(query string) []status.Device {
	if n.pipeline == nil {
		return []status.Device{}
	}
	query = strings.ToLower(strings.TrimSpace(query))
	return listDevices(n.pipeline.Find(status.MaxDevices, func(name string) bool { return strings.Contains(strings.ToLower(name), query) }))
}

func listDevices(devices []settle.Device) []status.Device {
	list := make([]status.Device, len(devices))
	for i := range list {
		list[i] = deviceStatus(&devices[i])
	}
	return list
}

func deviceStatus(d *settle.Device) status.Device {
	state := string(d.State)
	if !d.Judged && !d.Trusted {
		state = status.Unjudged
	}
	var last []status.Value
	for _, v := range d.Values {
		last = append(last, status.Value(v))
	}
	return status.Device{
		Name: d.Name, Readings: d.Readings, LastSeen: d.LastSeen,
		Clock: state, SkewMS: d.Skew.Milliseconds(), Advice: d.Advice(), Problem: d.Problem, Values: last,
		Silent: d.Silent, Period: status.In(d.Period),
	}
}
