package topic

import "strings"

// MaxResendRequest is the most bytes that a collector's request may take, over MQTT or HTTP.
const MaxResendRequest = 8 << 10

const resendPrefix, resendSuffix = "tidemark/", "/resend"

// Resend is where a collector asks a gateway to send records again.
func Resend(gateway string) string {
	return resendPrefix + string(appendSafe(nil, gateway)) + resendSuffix
}

// IsResend reports whether name is some gateway's Resend topic.
func IsResend(name string) bool {
	return strings.HasSuffix(name, resendSuffix) && Match(resendPrefix+"+"+resendSuffix, name)
}
