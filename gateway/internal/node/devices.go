package node

import (
	"slices"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/gateway/internal/settle"
	"github.com/tidemark-iot/tidemark/gateway/internal/status"
)

func addDevices(st *status.Status, settled settle.Report) {
	st.Watermark, st.Windows, st.Untracked = settled.Watermark, settled.Windows, settled.Untracked
	st.NoWindow = settled.NoWindow
	for _, u := range settled.Unnamed {
		st.UnknownAliases = append(st.UnknownAliases, status.UnknownAlias{Topic: u.Topic, Alias: uint64(u.Alias)})
	}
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
		var last []status.Value
		for _, v := range d.Values {
			last = append(last, status.Value(v))
		}
		st.Devices = append(st.Devices, status.Device{
			Name: d.Name, Readings: d.Readings, LastSeen: d.LastSeen,
			Clock: state, SkewMS: d.Skew.Milliseconds(), Advice: d.Advice(), Problem: d.Problem, Values: last,
		})
	}
}
