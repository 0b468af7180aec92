// Package sensor is what comes from devices: a message as it is received, and
// the readings that are parsed from it.
package sensor

import (
	"time"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
)

// Message is one MQTT message as it arrived.
type Message struct {
	Topic    string
	Payload  []byte // whoever takes the message keeps it, so it is never changed
	ClientID string
	Username string // of its sender's login; it can be a secret
	Retain   bool   // the retain bit
	Will     bool   // the gateway's own broker published it for a client that is gone

	Subscribed bool // it came from another broker, by a subscription or that broker's bridge
	Copy       bool // that broker's stored copy of a retained message, not a live one. Only if Subscribed is a repeat dropped
	Queued     bool // part of the opening burst of a resumed session

	// The pipeline sets these.
	Resumed bool        // it is the first after a time in which the gateway could take none
	Stamp   clock.Stamp // its arrival
}

// Parsed is all that a message holds.
type Parsed struct {
	Readings []Reading // at least one
	Verbatim bool      // the readings' payloads do not hold all of the message's bytes
	Problem  string    // why something could not be read, for the log; empty if all could
	Timing   Timing
}

// Timing is what a source's settings say of its devices' times.
type Timing struct {
	Settings uint64 // a hash, stable across runs, of all that affects how times are read
	Trusted  bool   // trust_clock
	Expect   Expectation
}

// Expectation is expect_every: the period of a device's reports, or one of the values below.
type Expectation time.Duration

// The expectations that are no period.
const (
	Learnt Expectation = 0
	Never  Expectation = -1
)

// Reading is one measurement found in a message.
type Reading struct {
	Device string
	// Time is the event time: the message's arrival when nothing usable was found.
	Time time.Time
	// Corrected is the best time known. Settling sets it.
	Corrected time.Time
	// Flags gets at most one of no_time, bad_time, clock_unset and ambiguous_time
	// from parsing, and the others from settling.
	Flags event.Flags
	// Clock is what the device's own clock said, also when unset; an uptime
	// counts from the Unix epoch. It is zero if the device gave no absolute time.
	Clock time.Time
	// Sent is sent_field on the same scale as Clock, or zero.
	Sent time.Time
	// ID is id_field as text, or empty.
	ID string
	// SharedID means that ID is an envelope's, so others in the message have it too.
	SharedID bool
	// Local means that the time was written without a zone, so the source's timezone applies.
	Local bool
	// Previous is how many entries back in the log the device's last reading or correction
	// is. Settling sets it on a device's first reading in a message; 0 means none.
	Previous event.Offset
	// Payload is compact UTF-8 JSON, or nil for opaque bytes. It may share
	// memory with the message, and is never reused for a later one.
	Payload []byte
}
