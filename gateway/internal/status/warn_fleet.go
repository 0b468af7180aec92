package status

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	silentAfter = 15 * time.Minute
	// A gateway that has been away this long may be retired, and is no alarm any more.
	retiredAfter  = 7 * day
	maxSitesNamed = 40 // in one warning
)

// listed names sites, as in "a, b and c".
func listed(sites []*Site) string {
	var names []string
	for _, site := range sites[:min(len(sites), maxSitesNamed)] {
		names = append(names, name(site.Gateway))
	}
	if rest := len(sites) - len(names); rest > 0 {
		names = append(names, fmt.Sprint(rest, " more"))
	}
	last := len(names) - 1
	if last < 1 {
		return strings.Join(names, "")
	}
	return strings.Join(names[:last], ", ") + " and " + names[last]
}

// alsoAt names the sites after the first, in a sentence of its own.
func alsoAt(sites []*Site) string {
	if len(sites) < 2 {
		return ""
	}
	return " The same goes for " + listed(sites[1:]) + "."
}

func (s *Status) warnOfFleet() {
	if s.Fleet == nil {
		return
	}
	s.Fleet.assess(s.Time)
	s.warnOfSites()
	s.warnOfAudit()
	if shared := s.Fleet.shared(); len(shared) > 0 {
		what := "two gateways seem to share the id " + name(shared[0].Gateway)
		s.warn(Warning{
			Code: sharedGatewayID, Severity: Warn, Cause: sentence(what) + alsoAt(shared) + " No record is lost, but their watermarks are mixed.",
			Fix:      "Give each gateway its own `id`. A cloned card is the usual cause.",
			headline: safeBut + what + andMore(len(shared), "id"), action: "give each its own `id`",
		})
	}
	if r, rose := s.roseWithin(gatewayGaps, day); rose {
		what, where := "gateways reported "+Count(r.count, "missing record"), ""
		sites := s.Fleet.where(func(site *Site) bool { return site.lostLately(s.Time) })
		onTheWay := len(sites) > 0 && !slices.ContainsFunc(sites, func(site *Site) bool { return site.Audit == nil || site.Audit.Lost < site.Missing })
		if len(sites) > 0 {
			where = " The gaps are from " + listed(sites) + "."
		}
		s.warn(Warning{
			Code: gatewayGaps, Severity: noticeIf(onTheWay, Warn), Cause: sentence(what+", "+r.when()) + where,
			Fix:      "Run `tidemark status` there, or read the `reason` of their `gap` records.",
			headline: safeHere + what, action: "see their status",
		})
	}
	s.warnOfSilence()
	if r, rose := s.roseWithin(gatewaysUntracked, lately); rose {
		s.warn(Warning{
			Code: gatewaysUntracked, Severity: Warn,
			Cause:    "The table of gateways is full, so the senders of " + Count(r.count, "record") + " are not tracked.",
			Fix:      "Set a fixed `id` on gateways whose id changes, or split the fleet between collectors.",
			headline: safeBut + "there are too many gateways to track", action: "look for ids that keep changing",
		})
	}
}

func (s *Status) warnOfSilence() {
	silent := s.Fleet.silent()
	if len(silent) == 0 {
		return
	}
	// Those that may be retired are named only while no other is silent.
	recent := slices.DeleteFunc(slices.Clone(silent), func(site *Site) bool { return site.retired(s.Time) })
	if len(recent) > 0 {
		silent = recent
	}
	slices.SortStableFunc(silent, func(a, b *Site) int { return b.LastContact.Compare(a.LastContact) })
	who, what := "gateway "+name(silent[0].Gateway), " has been silent for "+roughly(s.Time.Sub(silent[0].LastContact))
	cause := sentence(who + what)
	if len(silent) > 1 {
		cause += " Silent for as long or longer: " + listed(silent[1:]) + "."
	}
	if slices.ContainsFunc(silent, (*Site).SendsWatermarks) {
		cause += " The fleet's watermark waits meanwhile."
	}
	s.warn(Warning{
		Code: gatewaySilent, Severity: noticeIf(len(recent) == 0 || s.alarmed(bufferFull, diskFull, writeError, subscriptionDown), Warn),
		Cause:    cause,
		Fix:      "Check that site's power and link. A running gateway keeps its readings and sends them when it is back.",
		headline: safeHere + who + andMore(len(silent), "gateway") + what, action: "check that site",
	})
}
