package status

import (
	"slices"
	"time"
)

const (
	stallLimit = 30 * time.Second
	// For this long after a start, what is not connected yet is no alarm.
	startGrace = 30 * time.Second
)

// The ways in which a summary begins.
const (
	safe       = "Data is safe: "
	safeBut    = "Data is safe, but "
	safeNow    = "Data is safe for now, but "
	safeHere   = "Data is safe here, but "
	safeStored = "Stored data is safe, but "
	wasLost    = "Data was lost: "
	atRisk     = "Data is at risk: "
	beingLost  = "Data is being lost: "
)

// FindWarnings fills in the warnings, the level and the summary from the rest.
// Only Memory.FindWarnings also warns of losses, since it knows when they happened.
func (s *Status) FindWarnings() {
	s.Warnings = []Warning{}
	s.findTrends()
	if s.Running {
		// Each step knows the alarms before it, and among equals the earlier leads the summary.
		s.warnOfStorage()
		s.warnOfSubscriptions()
		s.warnOfLosses()
		s.warnOfUplinks()
		s.warnOfBridges()
		s.warnOfTurnedAway()
		s.warnOfReload()
		s.warnOfClock()
		s.warnOfFleet()
		s.warnOfDevices()
	} else {
		s.warn(Warning{
			Code: notRunning, Severity: Critical,
			Cause:    "The gateway is not running, so nothing is received or delivered. What it stored is kept.",
			Fix:      "Start it with `sudo systemctl start tidemark` or `tidemark run`; `journalctl -u tidemark` says why it stopped.",
			headline: atRisk + "the gateway is not running", action: "start it",
		})
	}
	slices.SortStableFunc(s.Warnings, func(a, b Warning) int { return b.Severity.rank() - a.Severity.rank() })
	s.summarise()
}

// Healthy reports whether the pipeline makes progress, or is rightly idle or
// full. It is false only where a restart might help.
func (s *Status) Healthy() bool {
	return s.Running && !s.isStalled() && !s.cannotWrite()
}

func (s *Status) isStalled() bool { return s.Buffer.Stalled.Duration() >= stallLimit }

func (s *Status) cannotWrite() bool { return s.Buffer.WriteError != "" && !s.Buffer.Full }

func (s *Status) starting() bool { return s.Uptime.Duration() < startGrace }

func (s *Status) warn(w Warning) {
	w.restoreBackticks()
	s.Warnings = append(s.Warnings, w)
}

// alarmed reports whether one of these codes stands as more than a notice.
func (s *Status) alarmed(codes ...Code) bool {
	return slices.ContainsFunc(s.Warnings, func(w Warning) bool { return w.Severity != Notice && slices.Contains(codes, w.Code) })
}

// noticeIf lowers a severity, so that one cause raises one alarm.
func noticeIf(covered bool, otherwise Severity) Severity {
	if covered {
		return Notice
	}
	return otherwise
}

// longest returns the backlog with the most readings waiting.
func (s *Status) longest() Backlog {
	var longest Backlog
	if s.Unrouted != nil {
		longest = *s.Unrouted
	}
	for _, u := range s.Uplinks {
		if u.Pending > longest.Pending {
			longest = u.Backlog
		}
	}
	return longest
}

func (s *Status) summarise() {
	waiting := Count(s.longest().Pending, "reading") + " waiting"
	if len(s.Warnings) == 0 || s.Warnings[0].Severity == Notice {
		s.Level, s.Summary = OK, safe+s.allWell()+", with "+waiting+"."
		if u := s.slowestDrain(); u != nil {
			s.Summary = unmark(safe + u.draining() + ", with " + waiting + " and " + u.left() + ".")
		}
		return
	}
	worst := s.Warnings[0]
	s.Level, s.Summary = worst.Severity, worst.headline+", with "+waiting
	if worst.Code == uplinkDown || worst.Code == uplinkUnanswered || worst.Code == noUplink || worst.Code == budgetTooSmall {
		s.Summary += " on disk and " + s.room()
	}
	if worst.action != "" {
		s.Summary += "; " + worst.action
	}
	s.Summary += "."
}

func (s *Status) allWell() string {
	switch {
	case slices.ContainsFunc(s.Uplinks, func(u Uplink) bool { return !u.Connected }), s.Clock.Holding:
		return "the gateway is starting"
	case slices.ContainsFunc(s.Uplinks, func(u Uplink) bool { return u.Data.Exhausted && u.Pending > 0 }):
		return "a backlog leaves as the budget allows"
	case slices.ContainsFunc(s.Warnings, func(w Warning) bool { return w.Code == uplinkBehind }):
		return "a backlog is being delivered"
	case len(s.Uplinks) == 1:
		return "the uplink is up"
	}
	return "every uplink is up"
}

func (s *Status) room() string {
	if s.Buffer.Evicting {
		return "no room for more"
	}
	if left := s.Buffer.UntilFull.Duration(); left > 0 && left < 365*day {
		return "room for about " + roughly(left)
	}
	return "room for more"
}
