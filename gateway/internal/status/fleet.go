package status

import (
	"fmt"
	"io"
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

func (s *Status) writeFleet(out io.Writer) {
	if s.Fleet == nil {
		return
	}
	fmt.Fprintf(out, "\n%s; lowest watermark: %s\n", Count(len(s.Fleet.Gateways), "gateway"), stamp(s.Fleet.Watermark))
	if len(s.Fleet.Gateways) == 0 {
		return
	}
	fmt.Fprintln(out, "GATEWAY\tLAST CONTACT\tWATERMARK\tRECORDS\tREPEATS\tGAPS\tMISSING")
	// Those that share an id come first, then those that hold the watermark back.
	sites := s.Fleet.where(func(site Site) bool { return !site.SharedID })
	slices.SortStableFunc(sites, func(a, b Site) int { return a.Watermark.Compare(b.Watermark) })
	sites = append(s.Fleet.shared(), sites...)
	for _, site := range sites[:min(len(sites), maxRows)] {
		id := name(site.Gateway)
		if site.SharedID {
			id += " (shared id)"
		}
		fmt.Fprintf(out, "%s\t%s\t%s\t%d\t%d\t%d\t%d\n", id, s.ago(site.LastContact), stamp(site.Watermark), site.Records, site.Repeats, site.Gaps, site.Missing)
	}
	writeRest(out, len(sites))
}

func (s *Status) fleetMetrics(e *exposition) {
	f := s.Fleet
	e.family("fleet_gateways", "Gateways that the collector knows.").add(float64(len(f.Gateways)))
	e.family("fleet_silent_gateways", "Gateways that have been silent for 15 minutes beyond their linger.").add(float64(len(f.silent())))
	e.family("fleet_shared_ids", "Ids that two gateways seem to use.").add(float64(len(f.shared())))
	e.family("fleet_missing_records", "Records that the known gateways reported in gaps.").add(float64(f.missing()))
	e.family("fleet_untracked_records_total", "Records from gateways that there was no room to track.").add(float64(f.Untracked))
	e.family("fleet_watermark_timestamp_seconds", "The lowest watermark of the fleet.").addTime(f.Watermark)
}
