package status

import "strings"

// Severity says how soon someone has to act.
type Severity string

// The severities. OK is only a Status's level.
const (
	OK       Severity = "ok"
	Notice   Severity = "notice"   // nothing is at stake, or another warning has the same cause
	Warn     Severity = "warning"  // data is safe for now
	Critical Severity = "critical" // data is being lost, or is about to be
)

func (s Severity) rank() int {
	switch s {
	case Critical:
		return 2
	case Warn:
		return 1
	}
	return 0
}

// Code names a kind of warning for good. Each has a section in docs/troubleshooting.md.
type Code string

const (
	notRunning        Code = "not_running"
	writeError        Code = "write_error"
	stalled           Code = "stalled"
	diskFull          Code = "disk_full"
	bufferFull        Code = "buffer_full"
	readingsEvicted   Code = "readings_evicted"
	bufferFilling     Code = "buffer_filling"
	diskSmall         Code = "disk_small"
	subscriptionDown  Code = "subscription_down"
	noUplink          Code = "no_uplink"
	uplinkDown        Code = "uplink_down"
	uplinkUnanswered  Code = "uplink_unanswered"
	uplinkDraining    Code = "uplink_draining"
	uplinkBehind      Code = "uplink_behind"
	budgetTooSmall    Code = "budget_too_small"
	recordsDamaged    Code = "records_damaged"
	damagedFiles      Code = "damaged_files"
	qos0Dropped       Code = "qos0_dropped"
	readingsRefused   Code = "readings_refused"
	messagesDenied    Code = "messages_denied"
	messagesTooLarge  Code = "messages_too_large"
	loginsFailing     Code = "logins_failing"
	handshakesFailing Code = "handshakes_failing"
	sharedClientID    Code = "shared_client_id"
	loop              Code = "loop"
	uplinkOnFallback  Code = "uplink_on_fallback"
	statusRefused     Code = "status_topic_refused"
	downlinkFailing   Code = "downlink_failing"
	commandsDropped   Code = "commands_dropped"
	reloadFailed      Code = "reload_failed"
	restartNeeded     Code = "restart_needed"
	waitingForNTP     Code = "waiting_for_ntp"
	clockUnverified   Code = "clock_unverified"
	clockImprecise    Code = "clock_imprecise"
	ntpSilent         Code = "ntp_silent"
	systemClock       Code = "system_clock"
	deviceClock       Code = "device_clock"
	windowsMisdated   Code = "windows_misdated"
	devicePayload     Code = "device_payload"
	aliasUnknown      Code = "alias_unknown"
	devicesUntracked  Code = "devices_untracked"
	windowsFull       Code = "windows_full"
	messageCrashes    Code = "message_crashes"
	sharedGatewayID   Code = "shared_gateway_id"
	gatewaySilent     Code = "gateway_silent"
	gatewayGaps       Code = "gateway_gaps"
	gatewaysUntracked Code = "gateways_untracked"
)

// Warning is one thing that is wrong. Names and errors in its text are already escaped.
type Warning struct {
	Code     Code     `json:"code"`
	Severity Severity `json:"severity"`
	Uplink   string   `json:"uplink,omitempty"` // if it is about one
	Cause    string   `json:"cause"`
	Fix      string   `json:"fix"`
	Plain    bool     `json:"plain_text,omitempty"` // a name or error in it has backticks, so none of them marks code

	// The summary is made of the worst warning's headline and action.
	headline, action string
}

// restoreBackticks gives names their own spelling back.
func (w *Warning) restoreBackticks() {
	for _, text := range []*string{&w.Cause, &w.Fix, &w.headline, &w.action} {
		w.Plain = w.Plain || strings.Contains(*text, markedBacktick)
		*text = unmark(*text)
	}
}
