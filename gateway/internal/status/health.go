package status

import "time"

// HealthInterval is the longest that a gateway waits between two health records.
const HealthInterval = time.Hour

// Unknown is the level of a site that has sent no health, or whose last was OK and is old.
const Unknown Severity = "unknown"

// Health is how a site stands, in few bytes. The names are those of a Status.
type Health struct {
	Time          time.Time    `json:"health_time,omitzero"` // when it was made; if the site did not know, when it came
	Level         Severity     `json:"level"`
	Warnings      []Warning    `json:"warnings"` // the worst first
	Backlog       *SiteBacklog `json:"backlog,omitempty"`
	Buffer        *SiteBuffer  `json:"buffer,omitempty"`
	Clock         *SiteClock   `json:"clock,omitempty"`
	SilentDevices int          `json:"silent_devices"`
	SilentNames   []string     `json:"silent_device_names,omitempty"` // of the first few, already escaped
}

// SiteBacklog is a site's longest.
type SiteBacklog struct {
	Pending   uint64  `json:"pending"`
	OldestAge Seconds `json:"oldest_age_seconds"`
}

// SiteBuffer is part of a Buffer.
type SiteBuffer struct {
	UsedBytes int64   `json:"used_bytes"`
	MaxBytes  int64   `json:"max_bytes"`
	Full      bool    `json:"full"`
	UntilFull Seconds `json:"until_full_seconds,omitempty"`
}

// SiteClock is part of a Clock.
type SiteClock struct {
	Quality string `json:"quality"`
	ErrorMS int64  `json:"error_ms,omitempty"`
	Holding bool   `json:"holding,omitempty"`
}

// Paused reports whether the site makes no watermarks for now, so that health may be all that it sends.
func (h *Health) Paused() bool {
	return h.Buffer != nil && h.Buffer.Full || h.Clock != nil && h.Clock.Holding
}
