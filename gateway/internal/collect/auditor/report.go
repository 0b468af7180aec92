package auditor

import (
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/gateway/internal/status"
)

const maxShownHoles = 5

var reasons = [...]status.AuditState{missing: status.Missing, unlisted: status.Checking, carried: status.Carried}

// Report returns nil for a gateway that is not audited.
func (a *Auditor) Report(gateway string, now time.Time) *status.Audit {
	s := a.sites[gateway]
	if s == nil || s.known().SharedID {
		return nil
	}
	if _, unsettled := a.changed[s]; unsettled { // as after the replay for a stopped collector
		s.recheckAll()
	}
	report := &status.Audit{State: status.Complete, CompleteUntil: s.CompleteUntil, Held: len(s.Held)}
	if now.Sub(s.LostAt) <= lossMemory {
		report.Lost = s.Lost
	}
	checking := len(s.Held) > 0 && !s.Held[0].Free && !s.reached(s.Held[0].Offset) && now.Sub(s.Held[0].Since) >= manifestGrace
	checking = checking || a.queued && s.ByBroker && s.sure.Before(a.connected) && s.reached(0)
	var onStick bool
	for _, u := range s.Uplinks {
		// Two uplinks may lack the same records.
		report.Missing = max(report.Missing, u.Holes.records(func(h hole) bool { return h.Kind != carried }))
		report.Carried += u.Holes.records(ofKind(carried))
		for _, h := range u.Holes {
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
		report.Estimate = report.Estimate || slices.ContainsFunc(u.Holes, ofKind(unlisted))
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
