package status

// maxSiteSeries bounds the values of the label "gateway".
const maxSiteSeries = 100

// sitesWithSeries returns those in trouble, the worst first, and then those that send health. These go by
// id, since their rank changes with each watermark, and Prometheus pays for every series that comes and goes.
func (f *Fleet) sitesWithSeries() []*Site {
	sites := f.troubled()
	for i := 0; i < len(f.Gateways) && len(sites) < maxSiteSeries; i++ {
		if site := &f.Gateways[i]; !site.Troubled && !site.Heard.IsZero() {
			sites = append(sites, site)
		}
	}
	return sites[:min(len(sites), maxSiteSeries)]
}

func (s *Status) siteMetrics(e *exposition) {
	f, silentDevices := s.Fleet, 0.0
	for i := range f.Gateways {
		silentDevices += float64(f.Gateways[i].SilentDevices)
	}
	e.family("fleet_troubled_gateways", "Gateways that someone should look at.").add(float64(len(f.troubled())))
	e.family("fleet_old_health_gateways", "Gateways whose health is old.").add(float64(len(f.where(func(site *Site) bool { return site.Old }))))
	e.family("fleet_silent_devices", "Silent devices, as the gateways last reported.").add(silentDevices)

	sites := f.sitesWithSeries()
	each := func(name, help string, value func(*Site) (_ float64, known bool)) {
		e.family("site_"+name, help)
		for _, site := range sites {
			if v, known := value(site); known {
				e.add(v, "gateway", site.Gateway)
			}
		}
	}
	ofHealth := func(name, help string, value func(*Site) float64) {
		each(name, help, func(site *Site) (float64, bool) { return value(site), !site.Heard.IsZero() })
	}
	ofBacklog := func(name, help string, value func(*SiteBacklog) float64) {
		each(name, help, func(site *Site) (float64, bool) {
			if site.Backlog == nil {
				return 0, false
			}
			return value(site.Backlog), true
		})
	}
	each("troubled", "1 while someone should look at the site.", func(site *Site) (float64, bool) { return oneIf(site.Troubled), true })
	each("silent", "1 while nothing comes from the site.", func(site *Site) (float64, bool) { return oneIf(site.Silent), true })
	each("level", "The site's worst warning: 0 none, 1 warning, 2 critical. Absent while it is unknown.",
		func(site *Site) (float64, bool) { return float64(site.Level.rank()), site.Level != Unknown })
	ofHealth("health_old", "1 while the site's health is old.", func(site *Site) float64 { return oneIf(site.Old) })
	ofHealth("health_age_seconds", "Age of the site's newest health.", func(site *Site) float64 { return float64(In(max(0, s.Time.Sub(site.Time)))) })
	ofHealth("silent_devices", "The site's silent devices.", func(site *Site) float64 { return float64(site.SilentDevices) })
	ofBacklog("pending_readings", "Readings in the site's longest backlog.", func(b *SiteBacklog) float64 { return float64(b.Pending) })
	ofBacklog("oldest_age_seconds", "Age of the oldest of them.", func(b *SiteBacklog) float64 { return float64(b.OldestAge) })
	e.family("site_warning", "1 for each warning that a site last reported.")
	for _, site := range sites {
		for _, w := range site.Warnings {
			e.add(1, "gateway", site.Gateway, "code", string(w.Code), "severity", string(w.Severity))
		}
	}
}
