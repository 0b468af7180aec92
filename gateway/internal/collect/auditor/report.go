package auditor

import (
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/gateway/internal/status"
)

const maxShownHoles = 5

var reasons = [...]status.AuditState{missing: status.Missing, unlisted: status.Checking, carried: status.Carried}

// overdue reports whether a held watermark has waited too long for the manifest behind it. While
// an uplink that often sends them is busy, that may take a while.
func (s *site) overdue(u *uplink, now time.Time) bool {
	const busyGrace = 30 * time.Second
	waited := now.Sub(u.beyond.Since)
	busy := u.beyond.Since.Sub(u.Heard) <= heardPatience && now.Sub(s.contact) < manifestGrace
	return u.beyond.Before > 0 && (waited >= busyGrace || waited >= manifestGrace && !busy)
}

// Report returns nil for a gateway that is not audited. It does not read the table, which only the writer may.
func (a *Auditor) Report(gateway string, now time.Time) *status.Audit {
	s := a.sites[gateway]
	if s == nil || s.known().SharedID {
		return nil
	}
	report := &status.Audit{State: status.Complete, CompleteUntil: s.CompleteUntil, Held: len(s.Held)}
	if now.Sub(s.LostAt) <= lossMemory {
		report.Lost = s.Lost
	}
	checking := s.unsure() && s.reached(0)
	var onStick bool
	for _, u := range s.Uplinks {
		holes := u.Holes
		if s.overdue(u, now) {
			holes = append(slices.Clip(holes), u.beyond)
		}
		// Two uplinks may lack the same records.
		report.Missing = max(report.Missing, holes.records(isOwed))
		report.Carried += holes.records(ofKind(carried))
		for _, h := range holes {
			checking, onStick = checking || h.Kind == unlisted, onStick || h.Kind == carried
			if age := status.In(now.Sub(h.Since)); age > report.Age {
				report.Age = age
			}
			if len(report.Holes) < maxShownHoles {
				report.Holes = append(report.Holes, status.Hole{
					Uplink: u.Name, FirstOffset: uint64(h.From), LastOffset: uint64(h.Before - 1), Records: h.records(), State: reasons[h.Kind],
				})
			}
		}
		if !u.failingSince.IsZero() && u.tries > 0 {
			report.Unanswered = max(report.Unanswered, status.In(now.Sub(u.failingSince)))
		}
		report.DroppedAgain = report.DroppedAgain || u.sweeps >= hopelessSweeps
		report.Estimate = report.Estimate || slices.ContainsFunc(holes, ofKind(unlisted))
	}
	switch {
	case report.Missing > 0:
		report.State = status.Missing
	case checking:
		report.State = status.Checking
	case onStick:
		report.State = status.Carried
	case report.Lost > 0:
		report.State = status.Lost
	case !slices.ContainsFunc(s.Uplinks, func(u *uplink) bool { return !u.Dormant }):
		return nil
	}
	report.Explain()
	return report
}
