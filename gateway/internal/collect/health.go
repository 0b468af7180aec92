package collect

import (
	"cmp"
	"strings"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/tidemark-iot/tidemark/gateway/internal/status"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

// healthOrder is a health's place among those of its gateway.
type healthOrder struct {
	Run, Seq uint64
	Stream   string
	Before   string // the stream that this one took over from
}

// hear keeps a health if it is the site's newest. One that cannot be read is only passed on.
func (s *site) hear(e *store.Entry) {
	r, err := status.ParseHealth(e.Unknown)
	if err != nil || len(e.Stream) > maxIDLength {
		return
	}
	now := e.Copy.Processed
	order := healthOrder{Run: r.Run, Seq: cmp.Or(r.Seq, uint64(e.Copy.Offset)), Stream: strings.Clone(e.Stream), Before: s.health.Before}
	// A broker may have kept it for hours, so its age goes by its own time if that can be believed.
	dated := r.Verified() && r.Made.Before(now.Add(clockSlack))
	if r.Time = now; dated && r.Made.Before(now) {
		r.Time = r.Made
	}
	if !s.outdatedBy(order, r.Time, dated) {
		return
	}
	if order.Stream != s.health.Stream {
		order.Before = s.health.Stream
	}
	r.RestoreTexts(&s.Health)
	s.Health, s.Heard, s.health, s.healthDirty = r.Health, now, order, true
	if s.Watermark.IsZero() {
		s.Linger = r.Linger
	}
}

// outdatedBy goes by the gateway's own count. That starts again only on a new card, or one from a
// backup, whose health then wins by a verified time, or else once the old card's is overdue.
func (s *site) outdatedBy(next healthOrder, at time.Time, dated bool) bool {
	held := s.health
	switch {
	case s.Heard.IsZero(), cmp.Or(cmp.Compare(next.Run, held.Run), cmp.Compare(next.Seq, held.Seq)) > 0:
		return true
	case next.Stream == held.Stream:
		return false
	case dated:
		return at.After(s.Time)
	}
	return next.Stream != held.Before && s.Overdue(at)
}

// storedHealth has a key of its own, as it changes far less often than the site's counts.
type storedHealth struct {
	Order  healthOrder
	Heard  time.Time
	Health status.Health
}

// The options are constant and valid.
var healthEncoding, _ = cbor.EncOptions{Time: cbor.TimeRFC3339Nano}.EncMode()

func (s *site) encodeHealth() []byte {
	value, _ := healthEncoding.Marshal(storedHealth{s.health, s.Heard, s.Health}) // each of its types can be encoded
	return value
}

// readHealth leaves the site without one if it is damaged, until the next comes.
func (s *site) readHealth(value []byte) {
	var stored storedHealth
	if cbor.Unmarshal(value, &stored) == nil {
		s.health, s.Heard, s.Health = stored.Order, stored.Heard, stored.Health
	}
}
