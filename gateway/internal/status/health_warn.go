package status

import (
	"cmp"
	"slices"
)

const (
	siteWarning   Code = "site_warning"
	siteHealthOld Code = "site_health_old"
)

// maxSiteCauses bounds the warnings that sites raise here, since their codes come from outside.
const maxSiteCauses = 12

// siteCause is one code, and the sites that warn with it.
type siteCause struct {
	worst Warning // that of the first site
	sites []*Site
}

// siteCauses leaves out the silent sites: what they last said is overtaken by that.
func (s *Status) siteCauses() (causes []*siteCause) {
	byCode := map[Code]*siteCause{}
	for _, site := range s.Fleet.where(func(site *Site) bool { return site.Level.rank() > 0 && !site.Silent && !site.lapsed(s.Time) }) {
		warnings := site.Warnings
		if len(warnings) == 0 || warnings[0].Severity != site.Level {
			warnings = append([]Warning{{Code: unnamed, Severity: site.Level, Cause: noCause, Fix: askTheSite}}, warnings...)
		}
		for _, w := range warnings {
			switch c := byCode[w.Code]; {
			case w.Severity == Notice:
			case c == nil:
				c = &siteCause{worst: w, sites: []*Site{site}}
				byCode[w.Code], causes = c, append(causes, c)
			case c.sites[0] == site || c.sites[len(c.sites)-1] == site: // for another of its uplinks
			case w.Severity.rank() > c.worst.Severity.rank():
				c.worst, c.sites = w, slices.Insert(c.sites, 0, site)
			default:
				c.sites = append(c.sites, site)
			}
		}
	}
	slices.SortFunc(causes, func(a, b *siteCause) int {
		return cmp.Or(b.worst.Severity.rank()-a.worst.Severity.rank(), cmp.Compare(a.worst.Code, b.worst.Code))
	})
	return causes
}

func (s *Status) warnOfSites() {
	causes := s.siteCauses()
	for _, c := range causes[:min(len(causes), maxSiteCauses)] {
		who, what := "site "+name(c.sites[0].Gateway), " reports `"+string(c.worst.Code)+"`"
		cause, opening := sentence(who+what)+" "+c.worst.Cause, safeHere
		if len(c.sites) > 1 {
			cause = "Sites " + listed(c.sites) + " report `" + string(c.worst.Code) + "`. At " + name(c.sites[0].Gateway) + ": " + c.worst.Cause
		}
		if c.worst.Severity == Critical {
			opening = atRisk
		}
		s.warn(Warning{
			Code: siteWarning, Severity: c.worst.Severity, Cause: cause, Fix: "At the site: " + c.worst.Fix, Plain: c.worst.Plain,
			headline: opening + who + andMore(len(c.sites), "site") + what, action: "check that site",
		})
	}
	if old := s.Fleet.where(func(site *Site) bool { return site.Old && !site.Silent }); len(old) > 0 {
		s.warn(Warning{
			Code: siteHealthOld, Severity: Notice,
			Cause: "Records come from " + listed(old) + ", but no recent health, so what is shown of it may be out of date.",
			Fix:   "Health comes hourly, so one that was lost is soon made up for. If this lasts, see that the site's uplink has `types = [\"all\"]`.",
		})
	}
}
