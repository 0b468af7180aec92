package status

import (
	"cmp"
	"slices"
	"time"
)

const (
	recordsMissing Code = "records_missing"
	recordsLost    Code = "records_lost"
	recordsCarried Code = "records_carried"

	// A stick that takes longer than this may be lost, and the site's watermark waits for it.
	stickOverdue = 14 * day
	// The repair of a hole is no alarm until it has taken this long.
	repairTime = 5 * time.Minute
)

// audited returns the sites whose audit has some records of a kind, those with the most first, and the sum of those.
func (f *Fleet) audited(has func(*Audit) bool, count func(*Audit) uint64) (sites []*Site, total uint64) {
	sites = f.where(func(site *Site) bool { return site.Audit != nil && has(site.Audit) })
	slices.SortStableFunc(sites, func(a, b *Site) int { return cmp.Compare(count(b.Audit), count(a.Audit)) })
	for _, site := range sites {
		total += count(site.Audit)
	}
	return sites, total
}

func (f *Fleet) lacking() ([]*Site, uint64) {
	return f.audited(func(a *Audit) bool { return a.State == Missing || a.stuck() }, func(a *Audit) uint64 { return a.Missing })
}

func (f *Fleet) losing() ([]*Site, uint64) {
	return f.audited(func(a *Audit) bool { return a.Lost > 0 }, func(a *Audit) uint64 { return a.Lost })
}

func (f *Fleet) carrying() ([]*Site, uint64) {
	return f.audited(func(a *Audit) bool { return a.Carried > 0 || a.State == Carried }, func(a *Audit) uint64 { return a.Carried })
}

func fromSites(sites []*Site) string {
	return " from " + listed(sites)
}

func (s *Status) warnOfAudit() {
	if sites, count := s.Fleet.losing(); len(sites) > 0 {
		what := "the way here has lost " + Count(count, "record") + fromSites(sites)
		s.warn(Warning{
			Code: recordsLost, Severity: Warn, Cause: sentence(what + " in the last 7 days, and the gateway could not send them again"),
			Fix:      "Raise the broker's queue limit (`max_queued_messages` in Mosquitto), and `retain` on the gateways. `tidemark audit` lists the sites.",
			headline: wasLost + what, action: "raise the broker's queue limit",
		})
	}
	if sites, count := s.Fleet.lacking(); len(sites) > 0 {
		what := "the collector lacks " + Count(count, "record") + fromSites(sites)
		if count == 0 {
			what = "the collector may lack records" + fromSites(sites)
		}
		slow := slices.ContainsFunc(sites, func(site *Site) bool { return site.Audit.stuck() || site.Audit.Age.Duration() >= repairTime })
		s.warn(Warning{
			Code: recordsMissing, Severity: noticeIf(!slow, Warn), Cause: sentence(what) + " It asks for them, and holds back the watermarks after them.",
			Fix: "If they do not come, check the site's link, and that the broker lets it subscribe to `tidemark/{gateway}/resend` and the collector publish there. " +
				"`tidemark audit` gives the offset for a `tidemark replay` at the site.",
			headline: safeNow + what, action: "see `tidemark audit`",
		})
	}
	if sites, count := s.Fleet.carrying(); len(sites) > 0 {
		what := "a stick is on its way with " + Count(count, "reading") + fromSites(sites)
		overdue := slices.ContainsFunc(sites, func(site *Site) bool { return site.Audit.stickIsOverdue() })
		s.warn(Warning{
			Code: recordsCarried, Severity: noticeIf(!overdue, Warn), Cause: sentence(what) + " The watermarks after them wait for it.",
			Fix:      "Run `tidemark import` with the stick. If that is lost, `tidemark audit` gives the offset for a `tidemark replay` at the site.",
			headline: safeNow + what, action: "import it",
		})
	}
}

func (s *Status) auditMetrics(e *exposition) {
	_, missing := s.Fleet.lacking()
	_, carried := s.Fleet.carrying()
	_, lost := s.Fleet.losing()

	e.family("fleet_incomplete_gateways", "Gateways whose audit is not complete.").add(float64(s.Fleet.Incomplete()))
	e.family("fleet_audit_records", "Records that the gateways sent and the collector does not have.")
	e.add(float64(missing), "state", string(Missing))
	e.add(float64(carried), "state", string(Carried))
	e.add(float64(lost), "state", string(Lost))
}
