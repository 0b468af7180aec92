package status

import (
	"cmp"
	"strings"
	"time"
)

const (
	behindAfter = 10 * time.Minute
	// Trouble that cost no stored data is forgotten sooner than a loss.
	lately = time.Hour
)

func (s *Status) warnOfSubscriptions() {
	for _, sub := range s.Subscriptions {
		if sub.Connected {
			continue
		}
		what := "the subscription to " + name(sub.URL) + " is down"
		s.warn(Warning{
			Code: subscriptionDown, Severity: noticeIf(s.starting() || s.alarmed(bufferFull, diskFull, writeError, stalled), Critical),
			Cause:    sentence(what+": "+lastError(sub.LastError)) + " Only what that broker queues will arrive later.",
			Fix:      "Check that broker and the `[[subscribe]]` settings. The gateway tries again by itself.",
			headline: atRisk + what, action: "check that broker",
		})
	}
}

func lastError(text string) string { return cmp.Or(message(text), "still connecting") }

func (s *Status) warnOfUplinks() {
	// These already tell the reader to restore the uplink.
	covered := s.alarmed(bufferFull, diskFull, bufferFilling) || s.Buffer.Evicting
	if len(s.Uplinks) == 0 {
		s.warn(Warning{
			Code: noUplink, Severity: noticeIf(covered, Warn),
			Cause:    "There is no uplink, so readings wait in the buffer for one.",
			Fix:      "Add an `[[uplink]]` to the configuration and reload. It gets all that has waited.",
			headline: safeBut + "there is no uplink", action: "add an `[[uplink]]`",
		})
	}
	for _, u := range s.Uplinks {
		uplink := "uplink " + name(u.Name)
		switch age := u.OldestAge.Duration(); {
		case u.Unanswered > 0:
			what := uplink + " has had no answer for " + roughly(u.Unanswered.Duration())
			s.warn(Warning{
				Code: uplinkUnanswered, Severity: noticeIf(covered, Warn), Uplink: u.Name,
				Cause:    sentence(what) + " The link is silent, or the far end hangs.",
				Fix:      "The gateway connects anew after `timeout`, and sends again. If it keeps happening, check the link and the far end.",
				headline: safe + what,
			})
		case !u.Connected:
			s.warn(Warning{
				Code: uplinkDown, Severity: noticeIf(covered || (u.LastError == "" && s.starting()), Warn), Uplink: u.Name,
				Cause:    sentence(uplink + " is not delivering: " + lastError(u.LastError)),
				Fix:      "An outage mends by itself. If a setting is to blame, correct it, try it with `tidemark check --connect`, and reload.",
				headline: safe + uplink + " is not delivering",
			})
		case u.DrainedIn > 0:
			s.warn(Warning{
				Code: uplinkDraining, Severity: Notice, Uplink: u.Name, Cause: sentence(u.draining() + ", with " + u.left()),
				Fix: "It catches up by itself, with the oldest readings first.",
			})
		case !u.waitsOnPurpose() && u.Pending > s.Buffer.Inbox:
			s.warn(Warning{
				Code: uplinkBehind, Severity: Notice, Uplink: u.Name,
				Cause: sentence(uplink + " is up, and " + roughly(age) + " behind"),
				Fix:   "After an outage it catches up by itself. If it keeps falling behind, use `format = \"cbor\"` or raise its rate limits.",
			})
		}
		s.warnOfBudget(&u)
		if r, rose := s.rises[counter{readingsRefused, u.Name}]; rose {
			what := uplink + " refused " + Count(r.count, "reading")
			s.warn(Warning{
				Code: readingsRefused, Severity: Warn, Uplink: u.Name,
				Cause:    sentence(what+", "+r.when()) + " Such records are set aside, and the rest flow." + lastReason(u.LastRefusal),
				Fix:      "See them with `tidemark read --refused`, mend the far end, and send them again with `tidemark replay`.",
				headline: safeNow + what, action: "see `tidemark read --refused`",
			})
		}
	}
}

func lastReason(text string) string {
	if text == "" {
		return ""
	}
	return " The last time: " + message(text) + "."
}

// warnOfBridges covers what shares an MQTT uplink's connection.
func (s *Status) warnOfBridges() {
	lastDrop := ""
	for _, u := range s.Uplinks {
		uplink := "uplink " + name(u.Name)
		if u.Connected && u.Fallback != "" {
			s.warn(Warning{
				Code: uplinkOnFallback, Severity: Notice, Uplink: u.Name, Cause: sentence(uplink + " is on its fallback " + name(u.Fallback)),
				Fix: "It goes back by itself when its `url` answers. `tidemark check --connect` says why that does not.",
			})
		}
		if u.Connected && u.StatusTopicError != "" {
			what := "the far end of " + uplink + " refuses `status_topic`"
			s.warn(Warning{
				Code: statusRefused, Severity: Warn, Uplink: u.Name, Cause: sentence(what + ": " + message(u.StatusTopicError)),
				Fix: "Allow the topic there, or choose another.", headline: safeBut + what, action: "allow that topic",
			})
		}
		if d := u.Downlink; d != nil {
			if lastDrop = cmp.Or(d.LastDrop, lastDrop); u.Connected && d.LastError != "" {
				what := "commands do not all come down " + uplink
				s.warn(Warning{
					Code: downlinkFailing, Severity: Warn, Uplink: u.Name, Cause: sentence(what + ": " + message(d.LastError)),
					Fix: "Check the `[[downlink]]` settings, the ACL upstream, and the site's broker if there is one.", headline: safeBut + what, action: "check `[[downlink]]`",
				})
			}
		}
	}
	if r, rose := s.rises[counter{code: commandsDropped}]; rose {
		what := Count(r.count, "command") + " did not reach a device"
		s.warn(Warning{
			Code: commandsDropped, Severity: Warn, Cause: sentence(what+", "+r.when()) + lastReason(lastDrop),
			Fix: "The log names the topic and the cause. A session that is away holds 1,000 messages. Send them again.", headline: safeBut + what, action: "see the log",
		})
	}
	if r, rose := s.roseWithin(loop, lately); rose {
		what := "there is a loop: " + Count(r.count, "message") + " that an uplink sent came back"
		s.warn(Warning{
			Code: loop, Severity: Warn, Cause: sentence(what+", "+r.when()+" on "+name(s.Loop.Topic)) + " They are dropped.",
			Fix:      "Narrow `topics` in `[[subscribe]]` or in the bridge that brings them, or give the uplink `exclude_topics` or another `topic`.",
			headline: safeBut + what, action: "narrow the topics",
		})
	}
}

func (s *Status) warnOfReload() {
	if s.Reload.Error != "" {
		s.warn(Warning{
			Code: reloadFailed, Severity: Warn, Cause: "The last reload failed, and changed nothing: " + message(s.Reload.Error) + ".",
			Fix:      "Mend the file, try it with `tidemark check`, and reload. The gateway would not start with it.",
			headline: safeBut + "the last reload failed", action: "mend the configuration",
		})
	}
	if keys := s.Reload.NeedsRestart; len(keys) > 0 {
		s.warn(Warning{
			Code: restartNeeded, Severity: Notice, Cause: "These keys have changed, and need a restart: " + strings.Join(keys, ", ") + ".",
			Fix: "Run `sudo systemctl restart tidemark` when it suits.",
		})
	}
}
