// Package status shows how a gateway stands: as JSON, text, metrics and a page.
package status

import (
	"time"

	"github.com/tidemark-iot/tidemark/internal/dataplan"
)

// Seconds is a length of time in JSON.
type Seconds float64

// In converts a Duration, to the millisecond.
func In(d time.Duration) Seconds { return Seconds(d.Milliseconds()) / 1000 }

// Duration converts back.
func (s Seconds) Duration() time.Duration { return time.Duration(float64(s) * float64(time.Second)) }

// Status is a gateway at one moment. Its JSON names are part of the interface.
type Status struct {
	Gateway string    `json:"gateway"`
	Version string    `json:"version"`
	Running bool      `json:"running"` // if false, only what the buffer holds is filled in
	Time    time.Time `json:"time"`    // the gateway's best
	Uptime  Seconds   `json:"uptime_seconds"`
	Summary string    `json:"summary"` // is data safe, and if not, what to do

	Level    Severity  `json:"level"`    // of the worst warning; OK with only notices
	Warnings []Warning `json:"warnings"` // the worst first

	Uplinks  []Uplink `json:"uplinks"`
	Unrouted *Backlog `json:"unrouted,omitempty"` // what waits while there is no uplink
	Totals   Totals   `json:"totals"`
	Buffer   Buffer   `json:"buffer"`
	Clock    Clock    `json:"clock"`

	Listeners     []string       `json:"listeners"`
	Broker        Broker         `json:"broker"`
	Subscriptions []Subscription `json:"subscriptions"`
	Loop          Loop           `json:"loop,omitzero"`
	Unread        Unread         `json:"unread,omitzero"`
	Reload        Reload         `json:"reload,omitzero"`

	Fleet *Fleet `json:"fleet,omitempty"` // for a collector only

	Watermark time.Time `json:"watermark,omitzero"`
	Windows   int64     `json:"windows_kept"`
	NoWindow  uint64    `json:"windows_not_opened"` // since the start, for lack of room

	Devices        []Device `json:"devices"` // at most MaxDevices, those with something wrong first
	DevicesTracked int      `json:"devices_tracked"`
	WrongClocks    int      `json:"devices_with_wrong_clocks"`
	SilentDevices  int      `json:"silent_devices"`
	Untracked      uint64   `json:"untracked_readings"` // from devices that there was no room to track

	Waiting        []WaitingDevice `json:"waiting_devices,omitempty"` // at most MaxDevices, by name
	DevicesWaiting int             `json:"devices_waiting,omitempty"`

	UnknownAliases []UnknownAlias `json:"unknown_aliases,omitempty"` // one for each topic

	WindowsByEventTime bool `json:"-"` // there are windows, and a wrong clock misleads them

	rises map[counter]rise // set by a Memory
}

// UnknownAlias is a Sparkplug alias that no birth has given a name.
type UnknownAlias struct {
	Topic string `json:"topic"`
	Alias uint64 `json:"alias"`
}

// MaxDevices bounds Status.Devices.
const MaxDevices = 1000

// Backlog accounts for readings: Accepted is the sum of the other counts. Each
// message in the inbox counts as one reading, and a replay is accepted anew.
type Backlog struct {
	Accepted  uint64  `json:"accepted"`
	Delivered uint64  `json:"delivered"`
	Pending   uint64  `json:"pending"`
	Evicted   uint64  `json:"evicted"`
	Refused   uint64  `json:"refused"`
	Damaged   uint64  `json:"damaged"`
	OldestAge Seconds `json:"oldest_age_seconds"` // of the pending ones; zero with none
	Evicting  bool    `json:"evicting,omitempty"` // the oldest of them make way for new ones
}

// Uplink is one uplink and its backlog.
type Uplink struct {
	Name      string `json:"name"`
	Connected bool   `json:"connected"`
	Backlog
	Required  bool   `json:"required"`
	LastError string `json:"last_error,omitempty"`
	BytesSent uint64 `json:"bytes_sent"` // since the start
	Data      Data   `json:"data"`

	Unanswered Seconds `json:"no_answer_seconds,omitempty"`     // while the far end seems to hang
	DrainedIn  Seconds `json:"until_drained_seconds,omitempty"` // while it is catching up

	Fallback         string    `json:"fallback,omitempty"`     // the host in use in place of url's
	LastRefusal      string    `json:"last_refusal,omitempty"` // why a record was last set aside
	StatusTopicError string    `json:"status_topic_error,omitempty"`
	RequestsError    string    `json:"requests_error,omitempty"` // why a collector cannot ask for records again
	Downlink         *Downlink `json:"downlink,omitempty"`       // if any uses its connection
}

// Data is an uplink's use of its link, as a carrier counts it.
type Data struct {
	Month          string         `json:"month"` // in UTC, as in "2026-03"
	UsedBytes      dataplan.Bytes `json:"used_bytes"`
	ProjectedBytes dataplan.Bytes `json:"projected_bytes"` // by the month's end; zero in the first minute
	BytesPerMonth  dataplan.Bytes `json:"bytes_per_month"` // in 30 days at the present rate; likewise

	MaxBytes    dataplan.Budget `json:"max_bytes,omitempty"`
	Linger      Seconds         `json:"linger_seconds"`         // the user's, or what the budget last called for
	Exhausted   bool            `json:"exhausted,omitempty"`    // records wait until more of the budget is earned
	NeededBytes dataplan.Budget `json:"needed_bytes,omitempty"` // a budget that would fit, if this one does not
	Advice      string          `json:"advice,omitempty"`

	CouldUseCBOR bool `json:"-"`
}

// Downlink counts an uplink's commands since that started.
type Downlink struct {
	Subscribed bool   `json:"subscribed"`
	LastError  string `json:"last_error,omitempty"`
	Commands   uint64 `json:"commands"` // passed on
	Dropped    uint64 `json:"dropped_commands"`
	LastDrop   string `json:"last_drop,omitempty"` // its topic, and why
}

// Unread counts the messages since the start that were forwarded uninterpreted, as they had crashed the gateway twice.
type Unread struct {
	Messages uint64 `json:"messages"`
	Topic    string `json:"topic"` // of the last
}

// Loop counts the gateway's own messages that came back to it since the start, and were dropped.
type Loop struct {
	Messages uint64 `json:"messages"`
	Topic    string `json:"topic"` // of the last
}

// Reload is what came of the last one.
type Reload struct {
	Error        string   `json:"error,omitempty"`
	NeedsRestart []string `json:"needs_restart,omitempty"` // keys
}

// Totals count from the buffer's creation, before any uplink.
type Totals struct {
	Messages uint64 `json:"messages"` // taken in
	Readings uint64 `json:"readings"` // put in the log
	Repeats  uint64 `json:"repeats"`  // readings dropped as repeats
	Full     uint64 `json:"full"`     // QoS 0 messages dropped while the buffer was full
	Damaged  uint64 `json:"damaged"`  // messages lost from the inbox
	TooLate  uint64 `json:"too_late"` // readings delivered, but left out of a window
}

// Buffer is the state of the storage.
type Buffer struct {
	UsedBytes    int64   `json:"used_bytes"` // delivered history included
	MaxBytes     int64   `json:"max_bytes"`
	WhenFull     string  `json:"when_full"`
	Full         bool    `json:"full"`
	Evicting     bool    `json:"evicting"`                     // a backlog fills it, and loses its oldest readings
	History      Seconds `json:"history_seconds,omitempty"`    // how far back that backlog then reaches
	DiskBound    bool    `json:"disk_bound"`                   // the disk fills before the quota does
	UntilFull    Seconds `json:"until_full_seconds,omitempty"` // absent unless the backlog is growing
	Inbox        uint64  `json:"inbox"`                        // messages that wait to be dated
	FirstOffset  uint64  `json:"first_offset"`
	NextOffset   uint64  `json:"next_offset"`
	DamagedFiles int     `json:"damaged_files"`
	WriteError   string  `json:"write_error,omitempty"`
	Stalled      Seconds `json:"stalled_seconds"` // since the pipeline last turned
}

// Clock is the gateway's own clock.
type Clock struct {
	Quality  string    `json:"quality"` // as in a reading's clock field
	ErrorMS  int64     `json:"error_ms,omitempty"`
	Holding  bool      `json:"holding"` // messages wait for NTP
	State    string    `json:"system_state"`
	SkewMS   int64     `json:"system_skew_ms"`
	Source   string    `json:"source,omitempty"`
	LastSync time.Time `json:"last_sync,omitzero"`
	Servers  []Server  `json:"servers"`

	MaxError time.Duration `json:"-"` // as configured
}

// Server is one source of time.
type Server struct {
	Address string `json:"address"`
	Problem string `json:"problem,omitempty"`
}

// Broker counts what the listeners have seen since the start.
type Broker struct {
	Connections  int    `json:"connections"`
	Sessions     int    `json:"sessions"`
	Retained     int    `json:"retained"`
	Refused      uint64 `json:"refused_connections"`
	FailedLogins uint64 `json:"failed_logins"`
	Malformed    uint64 `json:"malformed_packets"`
	Oversized    uint64 `json:"oversized_packets"`
	Denied       uint64 `json:"denied_messages"`
	Undelivered  uint64 `json:"dropped_for_local_subscribers"`
	Unretained   uint64 `json:"not_retained"`

	Resends          uint64 `json:"resends"`          // of QoS 1 messages that were stored already
	DroppedCommands  uint64 `json:"dropped_commands"` // once for each session that had no room
	FailedHandshakes uint64 `json:"failed_handshakes"`

	HandshakeError string      `json:"handshake_error,omitempty"` // the last
	Denials        []Publisher `json:"denials,omitempty"`         // the last few, the newest last
	LastOversized  Publisher   `json:"last_oversized,omitzero"`
	SharedIDs      []SharedID  `json:"shared_client_ids,omitempty"`
}

// Publisher is a client and the topic that it published on. Both may be any text.
type Publisher struct {
	ClientID string `json:"client_id"`
	Topic    string `json:"topic"`
}

// SharedID is a client id whose clients keep throwing each other off.
type SharedID struct {
	ClientID  string   `json:"client_id"`
	Addresses []string `json:"addresses"`
	Takeovers int      `json:"takeovers"`
	Ago       Seconds  `json:"ago_seconds"` // since the last
}

// Subscription is one [[subscribe]] table.
type Subscription struct {
	URL       string `json:"url"`
	Connected bool   `json:"connected"`
	LastError string `json:"last_error,omitempty"`
	Oversized uint64 `json:"oversized_messages"`

	RequestsError string `json:"requests_error,omitempty"` // why a collector cannot ask for records again
}

// Chart is an uplink's readings per step of time, since the gateway started.
type Chart struct {
	Start     time.Time `json:"start"`
	Step      Seconds   `json:"step_seconds"`
	Happened  []uint64  `json:"happened"` // by corrected event time
	Delivered []uint64  `json:"delivered"`
}

// Source is a running gateway.
type Source interface {
	Status() Status
	// Charts covers half an hour, six hours and three days. It is nil for an unknown uplink.
	Charts(uplink string) []Chart
	// Find searches all devices for a part of a name.
	Find(query string) Found
}
