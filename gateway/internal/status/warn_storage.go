package status

import (
	"fmt"
	"slices"
	"time"
)

const (
	fillingWarning  = day
	fillingCritical = time.Hour
	// A backlog younger than this, with every uplink up, is a burst and no trend.
	burst = time.Minute
	// Drops count as going on for this long after the last.
	stillDropping = 10 * time.Minute
)

func (s *Status) warnOfStorage() {
	switch {
	case s.cannotWrite():
		s.warn(Warning{
			Code: writeError, Severity: Critical,
			Cause:    "Nothing can be stored, so nothing is acknowledged: " + message(s.Buffer.WriteError) + ".",
			Fix:      "Check the disk with `dmesg` and `df`. A card that has turned read-only needs replacing.",
			headline: atRisk + "the disk cannot be written", action: "check the disk",
		})
	case s.isStalled():
		s.warn(Warning{
			Code: stalled, Severity: Critical,
			Cause:    "The gateway has made no progress for " + roughly(s.Buffer.Stalled.Duration()) + ", so nothing is acknowledged.",
			Fix:      "Restart it, which systemd does by itself, and look in `dmesg` for a hanging disk.",
			headline: atRisk + "the gateway is stuck", action: "restart it",
		})
	}
	if s.Buffer.Full {
		s.warnFull()
	}
	s.warnOfEvictions()
	if !s.Buffer.Full && !s.Buffer.Evicting {
		s.warnOfFilling()
	}
	if s.Buffer.DiskBound && !s.Buffer.Full {
		s.warn(Warning{
			Code: diskSmall, Severity: Notice,
			Cause: "The disk will be full before the buffer reaches its " + size(s.Buffer.MaxBytes) + ".",
			Fix:   "Free some space, or lower `max_size` so that the rest of the system keeps some.",
		})
	}
}

func (s *Status) warnFull() {
	code, what := bufferFull, "the buffer is full"
	if s.Buffer.DiskBound {
		code, what = diskFull, "the disk is full"
	}
	headline := atRisk + what + " and nothing new is acknowledged"
	if _, dropping := s.roseWithin(qos0Dropped, stillDropping); dropping {
		headline = beingLost + what + " and QoS 0 messages are dropped"
	}
	s.warn(Warning{
		Code: code, Severity: Critical,
		Cause: sentence(what) + " What it holds is kept, but devices get no acknowledgement and QoS 0 messages are dropped.",
		Fix:   sentence(s.makeRoom()), headline: headline, action: s.makeRoom(),
	})
}

// makeRoom says what keeps the buffer from filling.
func (s *Status) makeRoom() string {
	grow := " or raise `max_size`"
	if s.Buffer.DiskBound {
		grow = " or free disk space"
	}
	if len(s.Uplinks) == 0 {
		return "add an `[[uplink]]`" + grow
	}
	down := slices.IndexFunc(s.Uplinks, func(u Uplink) bool { return !u.Connected && u.Required })
	if down < 0 {
		down = slices.IndexFunc(s.Uplinks, func(u Uplink) bool { return !u.Connected })
	}
	switch {
	case down >= 0:
		return "restore uplink " + name(s.Uplinks[down].Name) + grow
	case s.Clock.Holding:
		return "restore NTP" + grow
	case s.Buffer.DiskBound:
		return "free disk space"
	}
	return "speed up the slowest uplink" + grow
}

// blocks reports whether a full buffer would stop acknowledging, rather than evict.
func (s *Status) blocks() bool {
	return s.Buffer.WhenFull != "drop_oldest" && (len(s.Uplinks) == 0 || s.requiredBehind())
}

func (s *Status) requiredBehind() bool {
	return slices.ContainsFunc(s.Uplinks, func(u Uplink) bool { return u.Required && u.behind() })
}

func (u Uplink) behind() bool { return !u.Connected || u.OldestAge.Duration() >= burst }

func (s *Status) warnOfFilling() {
	left := s.Buffer.UntilFull.Duration()
	if left <= 0 || left >= fillingWarning || (len(s.Uplinks) > 0 && !slices.ContainsFunc(s.Uplinks, Uplink.behind)) {
		return
	}
	what, then := "the buffer will be full in about "+roughly(left), "the oldest waiting readings are evicted"
	if s.blocks() {
		then = "devices get no acknowledgement"
	}
	w := Warning{
		Code: bufferFilling, Severity: Warn, Cause: sentence(what) + " Then " + then + ".",
		Fix: sentence(s.makeRoom()), headline: safeNow + what, action: s.makeRoom(),
	}
	if left < fillingCritical && (len(s.Uplinks) == 0 || s.requiredBehind()) {
		w.Severity, w.headline = Critical, atRisk+what
	}
	s.warn(w)
}

func (s *Status) warnOfEvictions() {
	for _, u := range s.backlogs() {
		r, rose := s.rises[counter{readingsEvicted, u.Name}]
		if !rose && !u.Evicting {
			continue
		}
		whose := ""
		if u.Name != "" {
			whose = " for uplink " + name(u.Name)
		}
		what := "the full buffer evicted " + Count(r.count, "reading") + whose
		w := Warning{
			Code: readingsEvicted, Severity: Warn, Uplink: u.Name, Cause: sentence(what + ", " + r.when()),
			Fix:      "Raise `max_size` to last through the next outage. A `gap` record tells the far end what is missing.",
			headline: wasLost + what, action: "raise `max_size`",
		}
		if u.Evicting {
			what = "the full buffer is evicting the oldest readings" + whose + ", and " + holds(u.OldestAge)
			w.Cause = sentence(what) + " It has evicted " + Count(u.Evicted, "reading") + " in all."
			w.Fix, w.action, w.headline = sentence(s.makeRoom()), s.makeRoom(), beingLost+what
			if u.Required {
				w.Severity = Critical
			}
		}
		if s.alarmed(diskFull, bufferFull) {
			w.Severity = Notice
		}
		s.warn(w)
	}
}

func holds(history Seconds) string { return "holds the last " + roughly(history.Duration()) }

func (s *Status) warnOfLosses() {
	s.warnOfDamage()
	if r, rose := s.roseWithin(windowsFull, day); rose {
		what := "there was no room to open a window for " + Count(r.count, "reading")
		s.warn(Warning{
			Code: windowsFull, Severity: Warn, Cause: sentence(what+", "+r.when()) + " The readings themselves are delivered.",
			Fix:      "Raise `max_size` or free disk space, or make fewer windows: a longer `size` or `slide`, or a narrower `topic`.",
			headline: safeBut + "some windows count too few readings", action: "raise `max_size`",
		})
	}
	if r, rose := s.roseWithin(messageCrashes, day); rose {
		s.warn(Warning{
			Code: messageCrashes, Severity: Warn,
			Cause:    sentence("a message on " + name(s.Unread.Topic) + " has crashed the gateway twice, and was forwarded uninterpreted " + r.when()),
			Fix:      "Look in the log for the cause, and in `dmesg` for a lack of memory. Please report it, with the message.",
			headline: safeBut + "a message has crashed the gateway", action: "see the log",
		})
	}
	if r, rose := s.roseWithin(qos0Dropped, day); rose {
		what := "the full buffer dropped " + Count(r.count, "QoS 0 message")
		s.warn(Warning{
			Code: qos0Dropped, Severity: noticeIf(s.Buffer.Full, Warn), Cause: sentence(what + ", " + r.when()),
			Fix:      "Raise `max_size`, or have devices publish at QoS 1 and keep what is not acknowledged.",
			headline: wasLost + what, action: "raise `max_size`",
		})
	}
}

func (s *Status) warnOfDamage() {
	// Every uplink misses the same damaged readings, so the worst one counts.
	lost := s.rises[counter{code: recordsDamaged}]
	inbox := lost.count
	for _, u := range s.Uplinks {
		if r := s.rises[counter{recordsDamaged, u.Name}]; inbox+r.count > lost.count {
			lost = rise{count: inbox + r.count, ago: r.ago}
		}
	}
	const fix = "Run `tidemark verify`, and check the power supply. If it happens again, replace the card."
	if lost.count > 0 {
		what := "damage on the disk destroyed " + Count(lost.count, "reading")
		s.warn(Warning{
			Code: recordsDamaged, Severity: Warn, Cause: sentence(what + ", " + lost.when()), Fix: fix,
			headline: wasLost + what, action: "check the card",
		})
	}
	if n := s.Buffer.DamagedFiles; n > 0 {
		_, found := s.roseWithin(damagedFiles, day)
		old := !found && s.Uptime.Duration() >= day // most are found while starting
		s.warn(Warning{
			Code: damagedFiles, Severity: noticeIf(old || lost.count > 0, Warn),
			Cause:    fmt.Sprintf("The buffer keeps %s aside. All that was readable is in use.", Count(n, "damaged file")),
			Fix:      fix + " To clear this, delete the `.damaged` files and restart.",
			headline: safeNow + "the buffer has found " + Count(n, "damaged file"), action: "check the card",
		})
	}
}
