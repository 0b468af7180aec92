package status

import (
	"slices"
	"time"
)

const (
	silentAfter = 15 * time.Minute
	// A gateway that has been away this long may be retired, and is no alarm any more.
	retiredAfter = 7 * day
)

func (f *Fleet) missing() (count uint64) {
	for _, site := range f.Gateways {
		count += site.Missing
	}
	return count
}

func (f *Fleet) where(keep func(Site) bool) []Site {
	return slices.DeleteFunc(slices.Clone(f.Gateways), func(site Site) bool { return !keep(site) })
}

func (f *Fleet) shared() []Site { return f.where(func(site Site) bool { return site.SharedID }) }

func (f *Fleet) silent() []Site {
	return f.where(func(site Site) bool { return site.Silent })
}

func (s *Status) warnOfFleet() {
	if s.Fleet == nil {
		return
	}
	s.Fleet.assess(s.Time)
	if shared := s.Fleet.shared(); len(shared) > 0 {
		what := "two gateways seem to share the id " + name(shared[0].Gateway) + andMore(len(shared), "id")
		s.warn(Warning{
			Code: sharedGatewayID, Severity: Warn, Cause: sentence(what) + " No record is lost, but their watermarks are mixed.",
			Fix:      "Give each gateway its own `id`. A cloned card is the usual cause.",
			headline: safeBut + what, action: "give each its own `id`",
		})
	}
	if r, rose := s.roseWithin(gatewayGaps, day); rose {
		what := "gateways reported " + Count(r.count, "missing record")
		s.warn(Warning{
			Code: gatewayGaps, Severity: Warn, Cause: sentence(what + ", " + r.when()),
			Fix:      "The list of gateways shows which. Run `tidemark status` there, or read the `reason` of its `gap` records.",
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
	latest := slices.MaxFunc(silent, func(a, b Site) int { return a.LastContact.Compare(b.LastContact) })
	away := s.Time.Sub(latest.LastContact)
	what := "gateway " + name(latest.Gateway) + andMore(len(silent), "gateway") + " has been silent for " + roughly(away)
	s.warn(Warning{
		Code: gatewaySilent, Severity: noticeIf(away >= retiredAfter+latest.Linger.Duration() || s.alarmed(bufferFull, diskFull, writeError, subscriptionDown), Warn),
		Cause:    sentence(what) + " The fleet's watermark waits for it.",
		Fix:      "Check that site's power and link. A running gateway keeps its readings and sends them when it is back.",
		headline: safeHere + what, action: "check that site",
	})
}
