package node

import (
	"context"
	"slices"
	"strings"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline"
	"github.com/tidemark-iot/tidemark/gateway/internal/settle"
	"github.com/tidemark-iot/tidemark/gateway/internal/status"
)

func addDevices(st *status.Status, settled settle.Report) {
	st.Watermark, st.Windows, st.Untracked = settled.Watermark, settled.Windows, settled.Untracked
	st.NoWindow = settled.NoWindow
	for _, u := range settled.Unnamed {
		st.UnknownAliases = append(st.UnknownAliases, status.UnknownAlias{Topic: u.Topic, Alias: uint64(u.Alias)})
	}
	st.DevicesTracked, st.Devices = len(settled.Devices), listDevices(settled.Devices)
	for i := range settled.Devices {
		if settled.Devices[i].State != clock.OK {
			st.WrongClocks++
		}
		if settled.Devices[i].Silent {
			st.SilentDevices++
		}
	}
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
	return listDevices(slices.DeleteFunc(n.pipeline.Report().Devices, func(d settle.Device) bool {
		return !strings.Contains(strings.ToLower(d.Name), query)
	}))
}

// listDevices puts those with something wrong first.
func listDevices(devices []settle.Device) []status.Device {
	var silent, wrong, unreadable, fine []*settle.Device
	for i := range devices {
		switch d := &devices[i]; {
		case d.Silent:
			silent = append(silent, d)
		case d.State != clock.OK:
			wrong = append(wrong, d)
		case d.Problem != "":
			unreadable = append(unreadable, d)
		default:
			fine = append(fine, d)
		}
	}
	all := slices.Concat(silent, wrong, unreadable, fine)
	list := make([]status.Device, min(len(all), status.MaxDevices))
	for i := range list {
		list[i] = deviceStatus(all[i])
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
