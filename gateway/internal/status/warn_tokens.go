package status

import (
	"slices"
	"strings"
)

const tokenRefused Code = "token_refused"

// warnsOfTokens keeps a wrong token from being told twice, as it is a failed login too.
func (s *Status) warnsOfTokens() bool {
	return slices.ContainsFunc(s.Warnings, func(w Warning) bool { return w.Code == tokenRefused })
}

// warnOfTokens is for a collector. In its denials, the client is the gateway whose
// token was sent, if that is known, and the topic is the gateway of the records.
func (s *Status) warnOfTokens(r rise) {
	what, who := "the collector refused "+Count(r.count, "request")+" with a wrong token", []string{}
	for _, d := range slices.Backward(s.Broker.Denials) {
		words := "records of " + name(d.Topic)
		if d.ClientID != "" {
			words += " with the token of " + name(d.ClientID)
		}
		who = append(who, words)
	}
	s.warn(Warning{
		Code: tokenRefused, Severity: Warn, Cause: sentence(what+", "+r.when()) + lastReason(strings.Join(who[:min(len(who), maxNamed)], "; ")),
		Fix: "If it is your gateway, it keeps its records: check its `id`, set its token with `tidemark passwd`, and reload. " +
			"If a site's token is in other hands, delete it and reload. The log has the sender's address.",
		headline: safeStored + what, action: "check `tokens_file`",
	})
}
