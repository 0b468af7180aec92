// Package carry takes an uplink's backlog to a collector in files, such as on a USB stick.
//
// In the gateway, a Source makes the files. The carry command stores each in a Folder, and only
// then does the Source count it as delivered. The import command finds them again with Find.
package carry

import (
	"context"
	"fmt"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/audit"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

// Contents says what a file holds.
type Contents struct {
	Gateway  string       `json:"gateway"`
	Uplink   string       `json:"uplink"`
	From     event.Offset `json:"from_offset"` // a replay from here sends all of it again
	Readings uint64       `json:"readings"`
}

// Step is a file to store, or only news of how far the carry has come.
type Step struct {
	Contents
	Data      []byte // empty for news
	Delivered uint64 // readings that this carry has counted as such, before this step
	Pending   uint64 // readings that wait in the log
	Inbox     uint64 // messages that are not yet there
	Settling  bool   // those are being settled
}

// Result is how a carry ended.
type Result struct {
	Delivered   uint64
	Inbox       uint64 // messages that were held back
	HoldForever bool   // by that setting
	Direct      bool   // the uplink's far end cannot be a collector
}

// Source is a gateway's end of a carry.
type Source struct {
	Store *store.Store
	Now   func() clock.Date
	// Between runs a function as the store's writer.
	Between func(context.Context, func() error) error
	// Settle, if set, moves to the log the messages that wait for NTP.
	Settle func(ctx context.Context, progress func() error) error
}

// Carry makes files of an uplink's backlog. A file counts as delivered once send has returned nil for it.
func (s Source) Carry(ctx context.Context, uplink string, send func(Step) error) (result Result, err error) {
	carrier, err := s.Store.Carrier(uplink)
	if err != nil {
		return result, err
	}
	t := &trip{Source: s, carrier: carrier, send: send}
	t.contents = Contents{Gateway: carrier.Log().Gateway(), Uplink: uplink}
	t.packer.emit = t.sendFile
	// The log goes first, since that may make the room for settling. The second
	// round also takes the gaps that the first has found, and what came meanwhile.
	if err = t.drain(ctx); err != nil {
		return result, err
	}
	if _, _, inbox := carrier.Backlog(); inbox > 0 && s.Settle != nil {
		if err = s.Settle(ctx, func() error { return t.sendStep(Step{Settling: true}) }); err != nil {
			return result, err
		}
	}
	err = t.drain(ctx)
	_, _, inbox := carrier.Backlog()
	return Result{Delivered: t.delivered, Inbox: inbox}, err
}

// trip is one run of Carry.
type trip struct {
	Source
	carrier   *store.Carrier
	send      func(Step) error
	packer    packer
	contents  Contents
	files     int
	delivered uint64
}

// drain carries the backlog up to where the log ends now.
func (t *trip) drain(ctx context.Context) error {
	end, _, _ := t.carrier.Backlog()
	for {
		if err := t.sendStep(Step{}); err != nil {
			return err
		}
		if more, err := t.carryLoad(ctx, end); !more || err != nil {
			return err
		}
	}
}

// carryLoad makes one file, or several for a long message, and then moves the cursor.
func (t *trip) carryLoad(ctx context.Context, end event.Offset) (more bool, _ error) {
	before, empty := t.files, true
	load, err := t.carrier.Read(ctx, end, func(from event.Offset, records []event.Record) (enough bool, err error) {
		t.contents.From, empty = from, false
		err = t.packer.add(records)
		return t.packer.nearlyFull() || t.files > before, err
	})
	// An empty stretch is left for the next carry, whose manifests then cover it.
	if load == nil || err != nil || empty && !load.Damaged() {
		return false, err
	}
	from, to := load.Offsets()
	manifests, err := audit.Manifests(t.carrier.Log(), from, to)
	if err != nil {
		return false, fmt.Errorf("list the records for the audit: %w", err)
	}
	t.contents.From = from
	if err := t.packer.finish(manifests); err != nil {
		return false, err
	}
	return true, t.Between(ctx, func() error {
		readings, err := load.Commit(t.Now())
		t.delivered += readings
		return err
	})
}

func (t *trip) sendFile(data []byte, readings uint64) error {
	t.files, t.contents.Readings = t.files+1, readings
	return t.sendStep(Step{Contents: t.contents, Data: data})
}

func (t *trip) sendStep(step Step) error {
	_, step.Pending, step.Inbox = t.carrier.Backlog()
	step.Delivered = t.delivered
	return t.send(step)
}
