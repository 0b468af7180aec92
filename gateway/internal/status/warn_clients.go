package status

import (
	"slices"
	"strings"
)

const maxNamed = 3 // in one warning

func (p Publisher) words() string {
	if p.Topic == "" {
		return "client " + name(p.ClientID)
	}
	return "client " + name(p.ClientID) + " on " + name(p.Topic)
}

// warnOfTurnedAway covers what never reached the buffer.
func (s *Status) warnOfTurnedAway() {
	b := s.Broker
	if r, rose := s.roseWithin(messagesDenied, lately); rose && s.Fleet != nil {
		s.warnOfTokens(r)
	} else if rose {
		what, who := "the ACL denied "+Count(r.count, "message"), []string{}
		for _, d := range slices.Backward(b.Denials) {
			who = append(who, d.words())
		}
		s.warn(Warning{
			Code: messagesDenied, Severity: Warn, Cause: sentence(what+", "+r.when()) + lastReason(strings.Join(who[:min(len(who), maxNamed)], "; ")),
			Fix:      "If it is wanted, allow it in `acl_file` and reload. If not, `on_denied = \"drop\"` keeps the client connected.",
			headline: safeStored + what, action: "check `acl_file`",
		})
	}
	if r, rose := s.roseWithin(messagesTooLarge, lately); rose {
		what, who := "the gateway turned away "+Count(r.count, "oversized message"), ""
		if b.LastOversized != (Publisher{}) {
			who = b.LastOversized.words()
		}
		s.warn(Warning{
			Code: messagesTooLarge, Severity: Warn, Cause: sentence(what+", "+r.when()) + lastReason(who),
			Fix:      "The log names the sender. Raise `max_message_size` to take such messages.",
			headline: safeStored + what, action: "raise `max_message_size`",
		})
	}
	for _, id := range b.SharedIDs[:min(len(b.SharedIDs), maxNamed)] {
		what := "several clients use the id " + name(id.ClientID) + ", and throw each other off"
		s.warn(Warning{
			Code: sharedClientID, Severity: Warn,
			Cause:    sentence(what + ": " + Count(id.Takeovers, "time") + ", from " + message(strings.Join(id.Addresses, " and ")) + ", " + rise{ago: id.Ago.Duration()}.when()),
			Fix:      "Give each device a client id of its own, such as one made from its MAC address.",
			headline: safeStored + what, action: "give each its own",
		})
	}
	if r, rose := s.stillRising(loginsFailing); rose && !s.warnsOfTokens() {
		s.warn(Warning{
			Code: loginsFailing, Severity: Notice, Cause: sentence(Count(r.count, "login") + " failed, " + r.when()),
			Fix: "The log names the client. If it is your device, set its password with `tidemark passwd` and reload.",
		})
	}
	if r, rose := s.stillRising(handshakesFailing); rose {
		s.warn(Warning{
			Code: handshakesFailing, Severity: Notice, Cause: sentence(Count(r.count, "TLS handshake")+" failed, "+r.when()) + lastReason(b.HandshakeError),
			Fix: "The log names the client's address. If it is your device, mend the cause and reload.",
		})
	}
}
