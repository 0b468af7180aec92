package status

import (
	"cmp"
	"slices"
	"time"
)

// concern says how soon a site needs someone.
type concern int

const (
	siteWell    concern = iota
	siteNoticed         // it has notices only
	siteRetired         // it has been silent for so long that it is no alarm any more
	siteOld             // records come, but its health is overdue

	// From here on, the collector warns of it.
	siteWarned
	siteSilent
	siteIncomplete // the audit misses records
	siteCritical
)

func (site *Site) concern(now time.Time) concern {
	switch {
	case site.retired(now) && !site.Audit.troubled():
		return siteRetired
	case site.Level == Critical && !site.lapsed(now):
		return siteCritical
	case site.Audit.troubled():
		return siteIncomplete
	case site.Silent:
		return siteSilent
	case site.Level == Warn && !site.lapsed(now), site.SharedID, site.lostLately(now):
		return siteWarned
	case site.Old:
		return siteOld
	case len(site.Warnings) > 0:
		return siteNoticed
	}
	return siteWell
}

func (site *Site) retired(now time.Time) bool {
	return now.Sub(site.LastContact) >= retiredAfter+site.Linger.Duration()
}

// lapsed reports whether its health is too old to be an alarm, as when it has stopped sending that type.
func (site *Site) lapsed(now time.Time) bool { return now.Sub(site.Time) >= retiredAfter }

func (site *Site) lostLately(now time.Time) bool { return now.Sub(site.LastGap) < day }

func (site *Site) isSilent(now time.Time) bool {
	allowed := silentAfter + site.Linger.Duration()
	if !site.SendsWatermarks() && !site.Heard.IsZero() || site.Paused() { // health may be all that it sends
		allowed += HealthInterval
	}
	return now.Sub(site.LastContact) >= allowed
}

// Overdue reports whether a later health than the site's should have come.
func (site *Site) Overdue(now time.Time) bool {
	return now.Sub(site.Time) >= HealthInterval+site.Linger.Duration()+silentAfter
}

// assess fills in what follows from the time and from comparing the sites.
func (f *Fleet) assess(now time.Time) {
	concerns, order := make([]concern, len(f.Gateways)), make([]int, len(f.Gateways))
	for i := range f.Gateways {
		site := &f.Gateways[i]
		site.Silent = site.isSilent(now)
		site.Old = !site.Heard.IsZero() && (site.Silent || site.Overdue(now))
		if site.Level == "" || site.Old && site.Level == OK {
			site.Level = Unknown
		}
		if site.Warnings == nil {
			site.Warnings = []Warning{}
		}
		concerns[i], order[i] = site.concern(now), i
		site.Troubled = concerns[i] >= siteWarned
	}
	slices.SortStableFunc(order, func(a, b int) int {
		if concerns[a] != concerns[b] || concerns[a] != siteWell { // those in trouble keep a steady order
			return cmp.Compare(concerns[b], concerns[a])
		}
		return f.Gateways[a].Watermark.Compare(f.Gateways[b].Watermark)
	})
	for place, i := range order {
		f.Gateways[i].Rank = place + 1
	}
}
