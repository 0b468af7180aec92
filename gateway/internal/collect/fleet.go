package collect

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-iot/tidemark/gateway/internal/status"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

const (
	sitePrefix   = "c/g"       // + the gateway's id
	healthPrefix = "c/health/" // likewise
	untrackedKey = "c/untracked"

	maxSites    = 10_000
	maxIDLength = 256
	// A gateway that was taken down must not hold the fleet's watermark for good.
	retireAfter    = 30 * 24 * time.Hour
	retireInterval = time.Hour
)

// fleet is what is known of the gateways. Dropping repeats does not depend on it.
type fleet struct {
	table     *store.Table
	sites     map[string]*site
	untracked uint64
	retiredAt time.Time
}

func loadFleet(table *store.Table) *fleet {
	stored := varint.Reader{Rest: table.Get(untrackedKey)}
	f := &fleet{table: table, sites: map[string]*site{}, untracked: stored.Uint()}
	table.Scan(sitePrefix, "", func(id string, value []byte) bool {
		if s, err := readSite(id, value); err == nil { // else its next record starts it anew
			f.sites[id] = s
		}
		return true
	})
	table.Scan(healthPrefix, "", func(id string, value []byte) bool {
		if s := f.sites[id]; s != nil {
			s.readHealth(value)
		}
		return true
	})
	return f
}

// contact returns nil for a gateway that there is no room to track.
func (f *fleet) contact(id string, now time.Time) *site {
	s := f.sites[id]
	if s == nil {
		if len(f.sites) >= maxSites || len(id) > maxIDLength {
			f.untracked++
			return nil
		}
		s = &site{Site: status.Site{Gateway: strings.Clone(id)}}
		f.sites[s.Gateway] = s
	}
	s.LastContact, s.dirty = now, true
	return s
}

func (f *fleet) repeated(id string, now time.Time) {
	if s := f.contact(id, now); s != nil {
		s.Repeats++
	}
}

func (f *fleet) retire(now time.Time) {
	if now.Sub(f.retiredAt).Abs() < retireInterval {
		return
	}
	f.retiredAt = now
	for id, s := range f.sites {
		if now.Sub(s.LastContact) > retireAfter {
			delete(f.sites, id)
			f.table.Delete(sitePrefix + id)
			f.table.Delete(healthPrefix + id)
		}
	}
}

func (f *fleet) save() {
	for id, s := range f.sites {
		if s.dirty {
			f.table.Set(sitePrefix+id, s.encode())
			s.dirty = false
		}
		if s.healthDirty {
			f.table.Set(healthPrefix+id, s.encodeHealth())
			s.healthDirty = false
		}
	}
	var w varint.Writer
	w.Uint(f.untracked)
	f.table.Set(untrackedKey, w)
}

func (f *fleet) report(now time.Time) *status.Fleet {
	report := &status.Fleet{Gateways: make([]status.Site, 0, len(f.sites)), Untracked: f.untracked}
	var watermarks []time.Time
	for _, id := range slices.Sorted(maps.Keys(f.sites)) {
		s := f.sites[id]
		shown := s.Site
		shown.SharedID = s.sharedID(now)
		report.Gateways = append(report.Gateways, shown)
		if s.SendsWatermarks() {
			watermarks = append(watermarks, s.Watermark)
		}
	}
	if len(watermarks) > 0 {
		report.Watermark = slices.MinFunc(watermarks, time.Time.Compare)
	}
	return report
}
