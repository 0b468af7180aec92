package status

import (
	"slices"
	"time"
)

// Fleet is what a collector knows of its gateways.
type Fleet struct {
	Watermark time.Time `json:"watermark,omitzero"` // the lowest; absent until every gateway has sent one
	Gateways  []Site    `json:"gateways"`           // by id; see Site.Rank
	Untracked uint64    `json:"untracked_records"`  // from gateways that there was no room to track
}

// Site is one gateway of a fleet. Its id comes from outside, and may be any text.
type Site struct {
	Gateway     string    `json:"gateway"`
	Watermark   time.Time `json:"watermark,omitzero"`
	LastContact time.Time `json:"last_contact"`
	Records     uint64    `json:"records"`
	Repeats     uint64    `json:"repeats"`
	Gaps        uint64    `json:"gaps"`                     // gap records
	Missing     uint64    `json:"missing"`                  // the sum of their counts
	LastGap     time.Time `json:"last_gap,omitzero"`        // when the last of them came
	SharedID    bool      `json:"shared_id,omitempty"`      // two gateways seem to use this id
	Linger      Seconds   `json:"linger_seconds,omitempty"` // the longest that it holds records on purpose, if it has said

	Health           // the newest that it has sent
	Heard  time.Time `json:"health_heard,omitzero"` // when that came

	Audit *Audit `json:"audit,omitempty"` // absent unless the gateway sends manifests

	// FindWarnings fills in the rest.
	Old      bool `json:"health_old,omitempty"` // the next is overdue, or the site is silent
	Silent   bool `json:"silent,omitempty"`     // nothing has come for 15 minutes beyond its linger
	Troubled bool `json:"troubled,omitempty"`   // someone should look
	Rank     int  `json:"rank"`                 // its place from 1, with the worst first
}

// SendsWatermarks is false for another collector, which sends only gaps and health under its own id.
func (site *Site) SendsWatermarks() bool { return site.Records > site.Gaps }

func (f *Fleet) missing() (count uint64) {
	for i := range f.Gateways {
		count += f.Gateways[i].Missing
	}
	return count
}

// where returns some of the sites, the worst first.
func (f *Fleet) where(keep func(*Site) bool) (sites []*Site) {
	for i := range f.Gateways {
		if site := &f.Gateways[i]; keep(site) {
			sites = append(sites, site)
		}
	}
	slices.SortStableFunc(sites, func(a, b *Site) int { return a.Rank - b.Rank })
	return sites
}

func (f *Fleet) shared() []*Site { return f.where(func(site *Site) bool { return site.SharedID }) }

func (f *Fleet) silent() []*Site { return f.where(func(site *Site) bool { return site.Silent }) }

func (f *Fleet) troubled() []*Site { return f.where(func(site *Site) bool { return site.Troubled }) }

func (s *Status) fleetMetrics(e *exposition) {
	f := s.Fleet
	e.family("fleet_gateways", "Gateways that the collector knows.").add(float64(len(f.Gateways)))
	e.family("fleet_silent_gateways", "Gateways that have been silent for 15 minutes beyond their linger.").add(float64(len(f.silent())))
	e.family("fleet_shared_ids", "Ids that two gateways seem to use.").add(float64(len(f.shared())))
	e.family("fleet_missing_records", "Records that the known gateways reported in gaps.").add(float64(f.missing()))
	e.family("fleet_untracked_records_total", "Records from gateways that there was no room to track.").add(float64(f.Untracked))
	e.family("fleet_watermark_timestamp_seconds", "The lowest watermark of the fleet.").addTime(f.Watermark)
	s.siteMetrics(e)
	s.auditMetrics(e)
}
