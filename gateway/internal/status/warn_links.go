package status

import (
	"cmp"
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
	covered := s.alarmed(bufferFull, diskFull, bufferFilling) || s.evicting()
	if len(s.Uplinks) == 0 {
		s.warn(Warning{
			Code: noUplink, Severity: noticeIf(covered, Warn),
			Cause:    "There is no uplink, so readings wait in the buffer for one.",
			Fix:      "Add an `[[uplink]]` to the configuration and restart. It gets all that has waited.",
			headline: safeBut + "there is no uplink", action: "add an `[[uplink]]`",
		})
	}
	for _, u := range s.Uplinks {
		uplink := "uplink " + name(u.Name)
		switch age := u.OldestAge.Duration(); {
		case !u.Connected:
			s.warn(Warning{
				Code: uplinkDown, Severity: noticeIf(covered || (u.LastError == "" && s.starting()), Warn), Uplink: u.Name,
				Cause:    sentence(uplink + " is not delivering: " + lastError(u.LastError)),
				Fix:      "An outage mends by itself. If a setting is to blame, correct it, try it with `tidemark check --connect`, and restart.",
				headline: safe + uplink + " is not delivering",
			})
		case age >= behindAfter && u.Pending > s.Buffer.Inbox:
			s.warn(Warning{
				Code: uplinkBehind, Severity: Notice, Uplink: u.Name,
				Cause: sentence(uplink + " is up, and " + roughly(age) + " behind"),
				Fix:   "After an outage it catches up by itself. If it keeps falling behind, use `format = \"cbor\"` or raise its rate limits.",
			})
		}
		if r, rose := s.rises[counter{readingsRefused, u.Name}]; rose {
			what := uplink + " refused " + Count(r.count, "reading")
			s.warn(Warning{
				Code: readingsRefused, Severity: Warn, Uplink: u.Name,
				Cause:    sentence(what+", "+r.when()) + " Such records are set aside, and the rest flow.",
				Fix:      "See them with `tidemark read --refused`, mend the far end, and send them again with `tidemark replay`.",
				headline: safeNow + what, action: "see `tidemark read --refused`",
			})
		}
	}
}

// warnOfTurnedAway covers what never reached the buffer.
func (s *Status) warnOfTurnedAway() {
	if r, rose := s.roseWithin(messagesDenied, lately); rose {
		what := "the ACL denied " + Count(r.count, "message")
		s.warn(Warning{
			Code: messagesDenied, Severity: Warn, Cause: sentence(what + ", " + r.when()),
			Fix:      "The log names the client and the topic. If it is wanted, allow it in `acl_file` and reload.",
			headline: safeStored + what, action: "check `acl_file`",
		})
	}
	if r, rose := s.roseWithin(messagesTooLarge, lately); rose {
		what := "the gateway turned away " + Count(r.count, "oversized message")
		s.warn(Warning{
			Code: messagesTooLarge, Severity: Warn, Cause: sentence(what + ", " + r.when()),
			Fix:      "The log names the sender. Raise `max_message_size` to take such messages.",
			headline: safeStored + what, action: "raise `max_message_size`",
		})
	}
	if r, rose := s.roseWithin(loginsFailing, lately); rose {
		s.warn(Warning{
			Code: loginsFailing, Severity: Notice, Cause: sentence(Count(r.count, "login") + " failed, " + r.when()),
			Fix: "The log names the client. If it is your device, set its password with `tidemark passwd` and reload.",
		})
	}
}
