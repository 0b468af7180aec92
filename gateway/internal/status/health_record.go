package status

import (
	"cmp"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"time"
)

// What a health may hold, at the site and at the collector. The texts are in bytes.
const (
	maxSiteWarnings = 8
	maxSiteCause    = 500
	maxSiteFix      = 300
	maxSiteText     = 2000 // no warning is added beyond this
	maxSilentNames  = 10
	maxSilentText   = 400      // likewise
	maxHealthFields = 64 << 10 // as a record, of any release
)

// HealthRecord is a health record's own fields.
type HealthRecord struct {
	Made time.Time `json:"time,omitzero"` // the gateway's best
	// Run rises with each start of the gateway, whatever its clock does, and Seq within a run.
	Run    uint64  `json:"run"`
	Seq    uint64  `json:"seq"`
	Linger Seconds `json:"linger_seconds,omitempty"` // only where no watermark says it
	Health
}

// Verified reports whether the time that it was made comes from NTP.
func (r *HealthRecord) Verified() bool {
	return !r.Made.IsZero() && r.Clock != nil && (r.Clock.Quality == "synced" || r.Clock.Quality == "recovered")
}

// HealthFor sums the status up for the far end of an uplink. redact is applied to each cause.
func (s *Status) HealthFor(uplink string, redact func(string) string) Health {
	backlog := s.longest()
	h := Health{
		Level: OK, SilentDevices: s.SilentDevices,
		Backlog: &SiteBacklog{Pending: backlog.Pending, OldestAge: In(backlog.OldestAge.Duration().Truncate(time.Second))},
		Buffer: &SiteBuffer{
			UsedBytes: s.Buffer.UsedBytes, MaxBytes: s.Buffer.MaxBytes, Full: s.Buffer.Full, UntilFull: In(s.Buffer.UntilFull.Duration().Truncate(time.Second)),
		},
		Clock: &SiteClock{Quality: s.Clock.Quality, ErrorMS: s.Clock.ErrorMS, Holding: s.Clock.Holding},
	}
	for _, w := range s.Warnings {
		switch {
		case w.Uplink == uplink && (w.Code == uplinkDown || w.Code == uplinkUnanswered): // that is over by the time it is read
			continue
		case w.Code == siteWarning, w.Code == siteHealthOld: // the next collector gets those sites' own health
			continue
		case w.Code == reloadFailed: // its error may quote the file
			w.Cause = "The last reload failed, and changed nothing."
		}
		w.Cause = redact(w.Cause)
		h.Warnings = append(h.Warnings, w)
	}
	for i := range s.Devices {
		if d := &s.Devices[i]; d.Silent {
			h.SilentNames = append(h.SilentNames, d.Name)
		}
	}
	slices.Sort(h.SilentNames)
	for i, device := range h.SilentNames {
		h.SilentNames[i] = label(device)
	}
	h.bound()
	return h
}

// ParseHealth reads the fields of a record from outside. What it returns is bounded, and safe to print.
func ParseHealth(fields []byte) (r HealthRecord, err error) {
	if len(fields) > maxHealthFields {
		return r, errors.New("it is too large")
	}
	if err := json.Unmarshal(fields, &r); err != nil {
		return r, err
	}
	if r.Level == "" {
		return r, errors.New("it has no level")
	}
	r.Linger = r.Linger.upTo(retiredAfter)
	r.bound()
	return r, nil
}

var codePattern = regexp.MustCompile(`^[a-z0-9_]{1,40}$`)

// bound cuts a health to its limits, and spells out hidden characters.
func (h *Health) bound() {
	all := h.Warnings
	for i := range all {
		all[i].Severity = all[i].Severity.orWarn(Notice)
	}
	slices.SortStableFunc(all, func(a, b Warning) int { return b.Severity.rank() - a.Severity.rank() })
	h.Level, h.Warnings = h.Level.orWarn(OK), []Warning{}
	if len(all) > 0 && all[0].Severity.rank() > h.Level.rank() {
		h.Level = all[0].Severity
	}
	text := 0
	for _, w := range all[:min(len(all), maxSiteWarnings)] {
		if !codePattern.MatchString(string(w.Code)) {
			w.Code = unnamed
		}
		w.Uplink, w.Cause, w.Fix = printable(w.Uplink, maxName), printable(w.Cause, maxSiteCause), printable(w.Fix, maxSiteFix)
		if text += len(w.Uplink) + len(w.Cause) + len(w.Fix); text <= maxSiteText {
			h.Warnings = append(h.Warnings, w)
		}
	}
	names := h.SilentNames
	h.SilentNames, h.SilentDevices, text = nil, max(h.SilentDevices, len(names)), 0
	for _, device := range names[:min(len(names), maxSilentNames)] {
		device = printable(device, 2*maxName) // which leaves a label whole
		if text += len(device); text <= maxSilentText {
			h.SilentNames = append(h.SilentNames, device)
		}
	}
	const century = 100 * 365 * day
	if b := h.Backlog; b != nil {
		b.OldestAge = b.OldestAge.upTo(century)
	}
	if b := h.Buffer; b != nil {
		b.UntilFull = b.UntilFull.upTo(century)
	}
	if c := h.Clock; c != nil {
		c.Quality = printable(cmp.Or(c.Quality, string(Unknown)), maxName)
	}
}

// These stand in for a code that is not a word, and for texts that did not come.
const (
	unnamed    = "other"
	noCause    = "The site has not said why."
	askTheSite = "Run `tidemark status` there."
)

// orWarn takes a severity of some later release for a warning.
func (s Severity) orWarn(mildest Severity) Severity {
	if s == mildest || s == Critical {
		return s
	}
	return Warn
}

func (s Seconds) upTo(limit time.Duration) Seconds { return max(0, min(s, In(limit))) }

// OmitNoticeTexts is for a health whose notices the far end has been told.
func (h *Health) OmitNoticeTexts() {
	for i := range h.Warnings {
		if w := &h.Warnings[i]; w.Severity == Notice {
			*w = Warning{Code: w.Code, Severity: Notice, Uplink: w.Uplink}
		}
	}
}

// RestoreTexts takes those that were omitted from the health before.
func (h *Health) RestoreTexts(before *Health) {
	for i, w := range h.Warnings {
		if w.Cause != "" {
			continue
		}
		if j := slices.IndexFunc(before.Warnings, func(b Warning) bool { return b.Code == w.Code && b.Severity == w.Severity && b.Uplink == w.Uplink }); j >= 0 {
			h.Warnings[i] = before.Warnings[j]
		} else {
			h.Warnings[i].Cause, h.Warnings[i].Fix = noCause, askTheSite
		}
	}
	h.bound()
}
