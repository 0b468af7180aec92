package status

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const deviceSilent Code = "device_silent"

const (
	namedSilent = 5
	// This many devices that stop at the same time are taken to share a cause.
	minTogether   = 3
	togetherSlack = 10 * time.Second
)

// warnOfSilentDevices raises one warning for all. Its text has no age in it, so it changes only when the devices do.
func (s *Status) warnOfSilentDevices() {
	silent := slices.DeleteFunc(slices.Clone(s.Devices), func(d Device) bool { return !d.Silent })
	if len(silent) == 0 {
		return
	}
	slices.SortStableFunc(silent, func(a, b Device) int { return b.LastSeen.Compare(a.LastSeen) })
	count := max(s.SilentDevices, len(silent))
	const retire = " If one is retired, run `tidemark forget` with its name."
	w := Warning{
		Code: deviceSilent, Severity: Warn, Fix: "Check the power and the network of each." + retire,
		headline: safeBut + Count(count, "device") + " are silent", action: "check them",
	}
	first, end := stoppedTogether(silent)
	switch d := silent[0]; {
	case count == 1:
		w.Cause = fmt.Sprintf("%s is silent: it reports every %s, and was last heard at %s.", name(d.Name), every(d.Period.Duration()), moment(d.LastSeen))
		w.Fix = "Check its power and its network. If it is retired, run `tidemark forget` with its name. If it need not report so often, set `expect_every` in its `[[source]]`."
		w.headline, w.action = safeBut+name(d.Name)+" is silent", "check it"
	case end-first < minTogether:
		w.Cause = fmt.Sprintf("%d devices are silent: %s.", count, listNames(silent, count))
	default:
		together := end - first
		if end == len(silent) { // those beyond the list are taken to be of this group
			together += count - len(silent)
		}
		w.Cause = fmt.Sprintf("%d devices went silent together, at about %s: %s.", together, moment(silent[first].LastSeen), listNames(silent[first:end], together))
		if count > together {
			w.Cause += " Also silent: " + listNames(slices.Concat(silent[:first], silent[end:]), count-together) + "."
		}
		w.Fix = "Devices that stop together most likely have a common cause: check what they share, such as power, an access point or a radio bridge." + retire
		w.action = "check what they share"
	}
	s.warn(w)
}

// stoppedTogether finds the longest run of devices, the latest first, that were all last heard within a period of one moment.
func stoppedTogether(silent []Device) (first, end int) {
	for from, to := 0, 0; from < len(silent); from++ {
		for to < len(silent) && silent[from].LastSeen.Sub(silent[to].LastSeen) <= silent[to].Period.Duration()*3/2+togetherSlack {
			to++
		}
		if to-from > end-first {
			first, end = from, to
		}
	}
	return first, end
}

// listNames names the first few of so many, in the order of the alphabet.
func listNames(devices []Device, count int) string {
	var names []string
	for _, d := range devices[:min(len(devices), namedSilent)] {
		names = append(names, name(d.Name))
	}
	slices.Sort(names)
	if list := strings.Join(names, ", "); count > len(names) {
		return fmt.Sprintf("%s and %d more", list, count-len(names))
	}
	return strings.Join(names, ", ")
}

func moment(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

func every(period time.Duration) string {
	if period < 950*time.Millisecond {
		return fmt.Sprintf("%d ms", period.Round(10*time.Millisecond).Milliseconds())
	}
	return roughly(period.Round(time.Second))
}
