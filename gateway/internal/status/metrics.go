package status

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// exposition builds Prometheus's text format, version 0.0.4.
type exposition struct {
	text []byte

	name, header string          // of the open family; the header is written with its first sample
	seen         map[string]bool // its label sets
}

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// family opens a metric, which is a counter if its name says so.
func (e *exposition) family(name, help string) *exposition {
	kind := "gauge"
	if strings.HasSuffix(name, "_total") {
		kind = "counter"
	}
	e.name, e.seen = "tidemark_"+name, map[string]bool{}
	e.header = "# HELP " + e.name + " " + help + "\n# TYPE " + e.name + " " + kind + "\n"
	return e
}

// add takes labels as names and values in turn. It skips a repeated set,
// since that would fail the whole scrape.
func (e *exposition) add(value float64, labels ...string) {
	var pairs []string
	for i := 0; i < len(labels); i += 2 {
		pairs = append(pairs, labels[i]+`="`+labelEscaper.Replace(label(labels[i+1]))+`"`)
	}
	set := ""
	if len(pairs) > 0 {
		set = "{" + strings.Join(pairs, ",") + "}"
	}
	if !e.seen[set] {
		e.text = fmt.Appendf(e.text, "%s%s%s %s\n", e.header, e.name, set, strconv.FormatFloat(value, 'f', -1, 64))
		e.header, e.seen[set] = "", true
	}
}

func (e *exposition) addTime(t time.Time) {
	if !t.IsZero() {
		e.add(float64(t.UnixMilli()) / 1000)
	}
}

func oneIf(yes bool) float64 {
	if yes {
		return 1
	}
	return 0
}

func (s *Status) metrics() []byte {
	var e exposition
	e.family("info", "The gateway's id and version.").add(1, "gateway", s.Gateway, "version", s.Version)
	e.family("uptime_seconds", "Time since the process started.").add(float64(s.Uptime))
	e.family("healthy", "1 while /healthz answers 200.").add(oneIf(s.Healthy()))
	e.family("level", "The worst warning: 0 none, 1 warning, 2 critical.").add(float64(s.Level.rank()))
	e.family("warning", "1 for each warning that stands.")
	for _, w := range s.Warnings {
		e.add(1, "code", string(w.Code), "severity", string(w.Severity))
	}
	s.bufferMetrics(&e)
	s.uplinkMetrics(&e)
	s.dataMetrics(&e)
	s.downlinkMetrics(&e)
	s.clockMetrics(&e)
	s.deviceMetrics(&e)
	s.inputMetrics(&e)
	if s.Fleet != nil {
		s.fleetMetrics(&e)
	}
	return e.text
}

func (s *Status) bufferMetrics(e *exposition) {
	b, t := s.Buffer, s.Totals
	e.family("messages_total", "Messages taken in.").add(float64(t.Messages))
	e.family("readings_total", "Readings put in the log.").add(float64(t.Readings))
	e.family("repeats_total", "Readings dropped as repeats.").add(float64(t.Repeats))
	e.family("too_late_total", "Readings delivered, but left out of a window.").add(float64(t.TooLate))
	e.family("lost_messages_total", "Messages lost before they reached the log.")
	e.add(float64(t.Full), "reason", "full")
	e.add(float64(t.Damaged), "reason", "damaged")
	e.family("pending_readings", "Readings in the longest backlog.").add(float64(s.longest().Pending))
	e.family("inbox_messages", "Messages that wait to be dated.").add(float64(b.Inbox))
	e.family("buffer_used_bytes", "Size of the buffer, delivered history included.").add(float64(b.UsedBytes))
	e.family("buffer_max_bytes", "The buffer's quota.").add(float64(b.MaxBytes))
	e.family("buffer_full", "1 while nothing is acknowledged for lack of room.").add(oneIf(b.Full))
	e.family("buffer_evicting", "1 while a backlog fills the buffer, and loses its oldest readings.").add(oneIf(b.Evicting))
	e.family("buffer_damaged_files", "Damaged files that are kept aside.").add(float64(b.DamagedFiles))
	if b.UntilFull > 0 {
		e.family("buffer_until_full_seconds", "Time until the buffer is full, while the backlog grows.").add(float64(b.UntilFull))
	}
	e.family("watermark_timestamp_seconds", "The watermark.").addTime(s.Watermark)
	e.family("windows", "Windows that are open or remembered.").add(float64(s.Windows))
}

func (s *Status) uplinkMetrics(e *exposition) {
	each := func(name, help string, value func(Uplink) float64) {
		e.family("uplink_"+name, help)
		for _, u := range s.Uplinks {
			e.add(value(u), "uplink", u.Name)
		}
	}
	each("connected", "1 while the uplink is delivering.", func(u Uplink) float64 { return oneIf(u.Connected) })
	each("accepted_readings", "Delivered, pending and dropped readings together.", func(u Uplink) float64 { return float64(u.Accepted) })
	each("delivered_readings_total", "Readings that the far end confirmed.", func(u Uplink) float64 { return float64(u.Delivered) })
	each("pending_readings", "Readings that wait.", func(u Uplink) float64 { return float64(u.Pending) })
	each("oldest_age_seconds", "Age of the oldest reading that waits.", func(u Uplink) float64 { return float64(u.OldestAge) })
	each("no_answer_seconds", "How long a far end that seems to hang has owed an answer; else 0.", func(u Uplink) float64 { return float64(u.Unanswered) })
	each("until_drained_seconds", "Time until a draining backlog is gone; else 0.", func(u Uplink) float64 { return float64(u.DrainedIn) })
	each("sent_bytes_total", "Bytes sent since the start.", func(u Uplink) float64 { return float64(u.BytesSent) })
	e.family("uplink_dropped_readings_total", "Readings that were not delivered.")
	for _, u := range s.Uplinks {
		e.add(float64(u.Evicted), "uplink", u.Name, "reason", "evicted")
		e.add(float64(u.Refused), "uplink", u.Name, "reason", "refused")
		e.add(float64(u.Damaged), "uplink", u.Name, "reason", "damaged")
	}
}

func (s *Status) downlinkMetrics(e *exposition) {
	each := func(name, help string, value func(*Downlink) float64) {
		e.family("downlink_"+name, help)
		for _, u := range s.Uplinks {
			if u.Downlink != nil {
				e.add(value(u.Downlink), "uplink", u.Name)
			}
		}
	}
	each("subscribed", "1 while commands can come.", func(d *Downlink) float64 { return oneIf(d.Subscribed) })
	each("commands_total", "Commands passed on.", func(d *Downlink) float64 { return float64(d.Commands) })
	each("dropped_commands_total", "Commands that could not be passed on.", func(d *Downlink) float64 { return float64(d.Dropped) })
}

func (s *Status) clockMetrics(e *exposition) {
	c := s.Clock
	verified := c.Quality == "synced" || c.Quality == "recovered"
	e.family("clock_verified", "1 while the time comes from NTP.").add(oneIf(verified))
	e.family("clock_holding", "1 while messages wait for NTP.").add(oneIf(c.Holding))
	if verified {
		e.family("clock_error_seconds", "Bound on the error of the gateway's time.").add(float64(c.ErrorMS) / 1000)
		e.family("clock_system_skew_seconds", "The system clock less true time.").add(float64(c.SkewMS) / 1000)
	}
	e.family("clock_last_sync_timestamp_seconds", "The last accepted NTP answer.").addTime(c.LastSync)
}

func (s *Status) inputMetrics(e *exposition) {
	b := s.Broker
	e.family("mqtt_connections", "Clients that are connected.").add(float64(b.Connections))
	e.family("mqtt_sessions", "MQTT sessions.").add(float64(b.Sessions))
	e.family("mqtt_retained_messages", "Retained messages.").add(float64(b.Retained))
	e.family("mqtt_problems_total", "What the listeners refused or dropped since the start.")
	e.add(float64(b.Refused), "kind", "refused_connections")
	e.add(float64(b.FailedLogins), "kind", "failed_logins")
	e.add(float64(b.Malformed), "kind", "malformed_packets")
	e.add(float64(b.Oversized), "kind", "oversized_packets")
	e.add(float64(b.Denied), "kind", "denied_messages")
	e.add(float64(b.Undelivered), "kind", "dropped_for_local_subscribers")
	e.add(float64(b.Unretained), "kind", "not_retained")
	e.add(float64(b.DroppedCommands), "kind", "dropped_commands")
	e.add(float64(b.FailedHandshakes), "kind", "failed_handshakes")
	e.family("loop_messages_total", "The gateway's own messages that came back, and were dropped.").add(float64(s.Loop.Messages))
	e.family("subscription_connected", "1 while a [[subscribe]] table, counted from 1, is connected.")
	for i, sub := range s.Subscriptions {
		e.add(oneIf(sub.Connected), "subscription", strconv.Itoa(i+1))
	}
	e.family("subscription_oversized_messages_total", "Messages skipped for their size.")
	for i, sub := range s.Subscriptions {
		e.add(float64(sub.Oversized), "subscription", strconv.Itoa(i+1))
	}
}
