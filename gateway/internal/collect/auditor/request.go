package auditor

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/audit"
	"github.com/tidemark-iot/tidemark/internal/throttle"
)

const (
	// The wait for an answer doubles from the first of these, to the second while the site is heard from, and else to the third.
	firstPatience, heardPatience, longestPatience = 2 * time.Second, time.Minute, time.Hour

	// Holes that an answer did not fill are passed over, and tried again ever more rarely.
	longestSweepPause = 6 * time.Hour
	hopelessSweeps    = 5

	manifestGrace = 3 * time.Second // from a watermark to the manifest behind it
	lagGrace      = 2 * time.Minute // for an uplink to reach a watermark that another has brought
	carriedCheck  = time.Hour
	checkTries    = 7

	// A broker that keeps hanging up must not cost each site a message each time.
	checksAtOnce, checkEvery = 4, 30 * time.Minute

	maxListed = 16 // ranges in a request
)

// asking is the state of an uplink's requests. A start begins it afresh.
type asking struct {
	first, serial audit.Serial // of the requests that an answer would settle; first is zero if none is out
	records       uint64       // that the last one asked for
	upTo          event.Offset // the end of the holes that it was about
	weight        uint64       // what it takes of the window
	asked         time.Time
	due           time.Time // when it has failed, or else the earliest for the next
	tries         int       // in a row that brought nothing
	failingSince  time.Time // the first that had no answer

	filled, noticed uint64 // records that have come since, and how many of those have put off due
	progress        bool   // a manifest has changed the holes since
	ended           bool   // the end of the answer has come
	failed          bool   // it has had no answer in time, and the next waits for room
	heard           bool   // anything has come since

	passedOver event.Offset // the holes before this wait until sweepAt
	sweepAt    time.Time
	sweeps     int

	checked time.Time // when the gateway last said how far it is, on request
	checks  throttle.Bucket
	sticks  []audit.Range // that the gateway has yet to learn the arrival of
}

// rest forgets the requests so far, when there is nothing left to ask or all is going well.
func (u *uplink) rest(now time.Time) {
	if u.first, u.tries, u.due, u.failingSince = 0, 0, now, (time.Time{}); !slices.ContainsFunc(u.Holes, isOwed) {
		u.passedOver, u.sweeps = 0, 0
	}
}

func isOwed(h hole) bool { return h.Kind != carried }

func (k *asking) answered(serial audit.Serial) {
	k.ended = k.ended || k.first != 0 && k.first <= serial && serial <= k.serial
}

func (k *asking) noteCarried(stick audit.Range) {
	k.sticks = slices.DeleteFunc(k.sticks, func(r audit.Range) bool { return r.From < stick.Before && stick.From < r.Before })
	k.sticks = append(k.sticks[max(0, len(k.sticks)-maxListed+1):], stick)
}

func (u *uplink) arrivedSticks() []audit.Range {
	return slices.DeleteFunc(slices.Clone(u.sticks), func(r audit.Range) bool { return u.Holes.overlap(r.From, r.Before) })
}

func (k *asking) patience() time.Duration {
	return min(firstPatience<<min(k.tries, 16), longestPatience)
}

// late reports whether the wait is over. A site that lingers gets its time only until it is next heard from.
func (s *site) late(u *uplink, now time.Time) bool {
	if !u.heard && u.first != 0 {
		return !now.Before(u.due.Add(s.Linger))
	}
	return !now.Before(u.due) || u.heard && u.filled == 0 && now.Sub(u.asked) >= heardPatience
}

// review ends the request that is out, if it has been answered or has failed. It reports whether another may go.
func (s *site) review(u *uplink, now time.Time) bool {
	if u.filled > u.noticed && u.first != 0 {
		u.noticed, u.due = u.filled, now.Add(firstPatience)
	}
	late := s.late(u, now)
	if u.first == 0 {
		return late
	}
	whole := u.records > 0 && u.filled >= u.records
	if !whole && !u.ended && (!late || u.failed && u.filled == 0 && !u.progress) {
		return u.failed && u.filled == 0
	}
	if s.ByBroker {
		s.window.learn(u.weight, whole, u.ended || u.filled > 0, now)
	}
	u.weight, s.batches = 0, s.batches && (whole || u.filled == 0) // its format may have changed
	if u.ended || u.tries+1 >= checkTries && !s.unsure() {
		u.checked = now
		u.sticks = slices.DeleteFunc(u.sticks, func(r audit.Range) bool { return !u.Holes.overlap(r.From, r.Before) })
	}
	switch {
	case u.filled > 0 || u.progress:
		if whole && u.passedOver == 0 {
			u.sweeps = 0
		}
	case !u.ended:
		u.tries, u.failed = u.tries+1, true
		return true
	case u.upTo > u.passedOver:
		u.passOver(now)
	case u.upTo == 0 && slices.ContainsFunc(u.Holes, isOwed): // it has shown what to ask for
	case !s.question(u, now).IsZero() && !s.question(u, now).After(now): // the answer has settled nothing
		u.first, u.tries, u.failingSince = 0, u.tries+1, time.Time{}
		u.due = now.Add(u.patience())
		return false
	}
	u.rest(now)
	return true
}

// passOver lets later holes have their turn, after an answer that brought nothing.
func (u *uplink) passOver(now time.Time) {
	if u.passedOver == 0 {
		u.sweeps++
	}
	u.passedOver, u.sweepAt = u.upTo, now.Add(min(firstPatience<<min(u.sweeps, 16), longestSweepPause))
	passed := func(h hole) bool { return isOwed(h) && h.Before <= u.passedOver }
	if len(u.Holes) > maxHoles/4 && slices.ContainsFunc(u.Holes, passed) { // they must leave room for the later ones
		u.Holes.add(u.Holes.cut(0, u.passedOver, passed).joined())
	}
}

// question returns the earliest time at which there is something to ask an uplink, or zero for none.
func (s *site) question(u *uplink, now time.Time) (at time.Time) {
	if u.Dormant {
		return at
	}
	from := func(t time.Time) {
		if at.IsZero() || t.Before(at) {
			at = t
		}
	}
	for _, h := range u.Holes {
		switch {
		case h.Kind == carried: // a replay may have taken the place of the stick
			from(latest(h.Since, u.asked).Add(carriedCheck))
		case h.Before > u.passedOver:
			from(h.Since)
		default:
			from(u.sweepAt)
		}
	}
	if u.Name == "" || u.Unheard >= overdueAfter+s.Linger || len(u.arrivedSticks()) > 0 {
		from(u.Heard)
	}
	if u.beyond.Before > 0 {
		if from(u.beyond.Since.Add(manifestGrace)); u.beyond.Since.Sub(u.Heard) > heardPatience { // none is on its way
			from(u.beyond.Since)
		}
	}
	if s.Passed != nil && u.Next < s.Passed.Offset {
		from(latest(s.Passed.Since, u.Heard).Add(lagGrace))
	}
	if u.checked.Before(s.doubted) && (u.first != 0 || u.checks.Wait(now) == 0) {
		from(s.doubted)
	}
	return at
}

func (s *site) reached(offset event.Offset) bool {
	return slices.ContainsFunc(s.Uplinks, func(u *uplink) bool { return !u.Dormant && u.Next >= offset })
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// request asks for the oldest holes, and for no more than so many records.
func (s *site) request(u *uplink, room uint64, now time.Time) []byte {
	if u.serial == 0 || u.serial > 1<<31 {
		u.first, u.serial = 0, 1+rand.N[audit.Serial](1<<30) // a gateway ignores one that it has had
	}
	if u.serial++; u.first == 0 {
		u.first, u.failingSince = u.serial, now
		if len(u.Holes) == 0 && u.checked.Before(s.doubted) {
			u.checks.Burst, u.checks.Every = checksAtOnce, checkEvery
			u.checks.Spend(now)
		}
	}
	r := audit.Request{Audit: u.ID, Serial: u.serial, Have: u.arrivedSticks()}
	u.addHoles(&r, room, now)
	u.weight, u.asked, u.due = max(u.records/s.perMessage(), requestWeight), now, now.Add(u.patience())
	u.filled, u.noticed, u.progress, u.ended, u.heard, u.failed = 0, 0, false, false, false, false
	return r.Encode()
}

// addHoles asks for records if any are known to be missing, and else for lists.
func (u *uplink) addHoles(r *audit.Request, room uint64, now time.Time) {
	if !now.Before(u.sweepAt) && !slices.ContainsFunc(u.Holes, func(h hole) bool { return isOwed(h) && h.Before > u.passedOver }) {
		u.passedOver = 0
	}
	u.records, u.upTo = 0, 0
	for _, h := range u.Holes {
		if h, found := h.part(u.passedOver, h.Before); found && h.Kind == missing && u.records < room && len(r.Resend) < audit.MaxRanges {
			left := room - u.records
			h.Count = int(min(uint64(h.Count), left))
			h.Before = min(h.Before, h.From+event.Offset(left/uint64(h.Count)))
			part := audit.Range{From: h.From, Before: h.Before, Stream: h.Stream}
			if u.records, u.upTo = u.records+h.Records(), max(u.upTo, h.Before); h.Split {
				part.Index, part.Count = h.Index, h.Count
			}
			r.Resend = append(r.Resend, part)
		}
	}
	for _, h := range u.Holes {
		if len(r.Resend) > 0 || len(r.List) == maxListed {
			break
		}
		if rest, found := h.part(u.passedOver, h.Before); found && h.Kind == unlisted {
			r.List, u.upTo = append(r.List, audit.Range{From: rest.From, Before: h.Before}), max(u.upTo, h.Before)
		} else if h.Kind == carried && now.Sub(latest(h.Since, u.asked)) >= carriedCheck {
			r.List = append(r.List, audit.Range{From: h.From, Before: h.Before})
		}
	}
}
