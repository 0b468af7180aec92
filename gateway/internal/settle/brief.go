package settle

import "github.com/tidemark-iot/tidemark/clock"

// Brief is a Report with only some of the devices, those with something wrong first, and counts of them all.
type Brief struct {
	Report
	Tracked, Silent, WrongClocks int
}

// The order of a Brief's devices.
const (
	silentDevice = iota
	wrongClock
	unreadable
	fine
)

func (d *device) trouble() int {
	switch {
	case d.isSilent():
		return silentDevice
	case d.hasWrongClock():
		return wrongClock
	case d.problem.why != "":
		return unreadable
	}
	return fine
}

func (d *device) isSilent() bool { return d.presence.silent && d.presence.period() > 0 }

func (d *device) hasWrongClock() bool { return clock.State(d.clockVerdict().State) != clock.OK }

// Brief copies at most limit devices of those that are wanted. A status is taken often, and all of them would take megabytes.
func (s *Settler) Brief(limit int, wanted func(name string) bool) Brief {
	brief := Brief{Report: s.totals(), Tracked: len(s.devices.byName)}
	var byTrouble [fine + 1][]*device
	for element := s.devices.recent.Back(); element != nil; element = element.Prev() {
		d := element.Value.(*device)
		if d.isSilent() {
			brief.Silent++
		}
		if d.hasWrongClock() {
			brief.WrongClocks++
		}
		if list := &byTrouble[d.trouble()]; len(*list) < limit && wanted(d.name) {
			*list = append(*list, d)
		}
	}
	brief.Devices = make([]Device, 0, min(limit, brief.Tracked))
	for _, list := range byTrouble {
		for _, d := range list[:min(len(list), limit-len(brief.Devices))] {
			brief.Devices = append(brief.Devices, d.report())
		}
	}
	return brief
}
