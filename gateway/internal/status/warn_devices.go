package status

import (
	"fmt"
	"slices"
)

func (s *Status) warnOfDevices() {
	s.warnOfSilentDevices()
	if i := slices.IndexFunc(s.Devices, func(d Device) bool { return d.Advice != "" }); i >= 0 {
		s.warn(Warning{
			Code: deviceClock, Severity: Notice,
			Cause: name(s.Devices[i].Name) + " " + s.Devices[i].Advice + andMore(s.WrongClocks, "wrong clock") + ".",
			Fix:   "Until it is mended, go by `corrected_time`.",
		})
		if s.WindowsByEventTime {
			s.warn(Warning{
				Code: windowsMisdated, Severity: Warn,
				Cause:    "Windows go by `event_time`, so they count the readings of " + name(s.Devices[i].Name) + andMore(s.WrongClocks, "wrong clock") + " at the wrong time.",
				Fix:      "Set `time = \"corrected_time\"` under `[watermark]`.",
				headline: safeBut + "windows go by a wrong clock", action: "have them go by `corrected_time`",
			})
		}
	}
	unreadable := slices.DeleteFunc(slices.Clone(s.Devices), func(d Device) bool { return d.Problem == "" })
	if len(unreadable) > 0 {
		s.warn(Warning{
			Code: devicePayload, Severity: Notice,
			Cause: "A payload of " + name(unreadable[0].Name) + andMore(len(unreadable), "device") + " was forwarded, but not fully read: " + message(unreadable[0].Problem) + ".",
			Fix:   "See how one is read with `tidemark try`, and describe it in a `[[source]]`.",
		})
	}
	if unknown := s.UnknownAliases; len(unknown) > 0 {
		s.warn(Warning{
			Code: aliasUnknown, Severity: Warn,
			Cause: fmt.Sprintf("No Sparkplug birth is known for alias %d on %s%s, so such metrics are forwarded with no name or type.",
				unknown[0].Alias, name(unknown[0].Topic), andMore(len(unknown), "topic")),
			Fix:      "Have the edge node send its births again: restart it, or set its `Node Control/Rebirth` metric to true.",
			headline: safeBut + "Sparkplug metrics have no names", action: "have their edge node send its births again",
		})
	}
	if r, rose := s.roseWithin(devicesUntracked, lately); rose {
		s.warn(Warning{
			Code: devicesUntracked, Severity: Warn,
			Cause:    fmt.Sprintf("The table of devices is full at %d, so %s went out with no check of the device's clock.", s.DevicesTracked, Count(r.count, "reading")),
			Fix:      "If topics hold a changing part, such as a message id, set `device` in a `[[source]]` to the part that names the device.",
			headline: safeBut + "there are too many devices to track", action: "set `device` in a `[[source]]`",
		})
	}
}
