// Package auditor is a collector's side of the audit. It compares each gateway's manifests
// with the ids that have come, asks for what is missing, and holds back the gateway's
// watermarks until that has come or has become a gap.
//
// Manifests and held watermarks are in the log, where no uplink sees them, so a start
// rebuilds all of this as it does the ids. An Auditor is for the writer, or under its lock.
package auditor

import (
	"log/slog"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/audit"
	"github.com/tidemark-iot/tidemark/gateway/internal/collect/seen"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
	"github.com/tidemark-iot/tidemark/internal/throttle"
)

const sitePrefix = "c/m" // + the gateway's id

var encoding, _ = cbor.EncOptions{Time: cbor.TimeRFC3339Nano, OmitEmpty: cbor.OmitEmptyGoValue}.EncMode() // the options are valid

// Known is what the collector knows of a gateway besides its audit.
type Known struct {
	Tracked  bool
	Streams  []Stream // the latest few
	SharedID bool
}

// Stream is the offsets that have come from one start of a gateway.
type Stream struct {
	Name            string
	Lowest, Highest event.Offset
}

func (k Known) lowest() event.Offset {
	lowest := event.Offset(math.MaxUint64)
	for _, stream := range k.Streams {
		lowest = min(lowest, stream.Lowest)
	}
	return lowest
}

// reached reports whether any stream but one has got to an offset.
func (k Known) reached(offset event.Offset, but string) bool {
	return slices.ContainsFunc(k.Streams, func(s Stream) bool { return s.Name != but && s.Highest >= offset })
}

// Config is what an Auditor works with.
type Config struct {
	Log    *store.Store
	Known  func(gateway string) Known
	Logger *slog.Logger
}

// Auditor audits the gateways that send manifests.
type Auditor struct {
	Config
	seen  *seen.Set
	sites map[string]*site

	lastGateway string // most records are of the same one as the last
	last        *site

	changed    map[*site]struct{} // those to settle
	open       map[*site]struct{} // those that may have something to ask
	window     window
	connected  time.Time // to a broker, most recently
	queue      brokerQueue
	replaying  bool
	unreadable throttle.Counter
}

// Load reads the audits of the last checkpoint.
func Load(cfg Config, ids *seen.Set) *Auditor {
	a := &Auditor{Config: cfg, seen: ids, sites: map[string]*site{}, changed: map[*site]struct{}{}, open: map[*site]struct{}{}, window: newWindow(), replaying: true}
	a.loadQueue()
	cfg.Log.Table().Scan(sitePrefix, "", func(gateway string, value []byte) bool {
		s := &site{Auditor: a, gateway: gateway}
		if cbor.Unmarshal(value, s) == nil { // else its next manifest starts it anew
			a.sites[gateway], a.changed[s] = s, struct{}{}
		}
		return true
	})
	return a
}

// Save puts the audits in the table.
func (a *Auditor) Save() {
	for gateway, s := range a.sites {
		if s.dirty {
			value, err := encoding.Marshal(s)
			a.Log.Table().Fail(err)
			a.Log.Table().Set(sitePrefix+gateway, value)
			s.dirty = false
		}
	}
}

func (a *Auditor) site(gateway string) *site {
	if gateway != a.lastGateway {
		a.lastGateway, a.last = gateway, a.sites[gateway]
	}
	return a.last
}

// Repeated takes a record that had come before, which may be what an uplink's audit waits for.
func (a *Auditor) Repeated(e *store.Entry) {
	if s := a.site(e.Gateway); s != nil && e.Type != audit.TypeManifest && e.Type != audit.TypeHealth {
		s.arrived(e)
	}
}

func (s *site) arrived(e *store.Entry) {
	unsettled := len(s.Held) > 0 || s.Passed != nil
	for _, u := range s.Uplinks {
		if unsettled, u.heard = unsettled || len(u.Holes) > 0, true; !e.Copy.Split {
			u.arrived(e.Copy.Offset)
		}
	}
	if s.dirty = true; unsettled {
		s.changed[s] = struct{}{}
	}
}

// Received takes a new record whose id has been noted, and withholds it if it must not go on.
func (a *Auditor) Received(e *store.Entry, way Way) {
	if e.Type == audit.TypeManifest {
		e.Withhold()
		a.manifest(e)
	}
	s := a.site(e.Gateway)
	if a.noteQueue(way, e.Copy.Processed); s == nil {
		return
	}
	s.cameBy(way, e.Copy.Processed)
	switch {
	case e.Type == audit.TypeManifest || e.Type == audit.TypeHealth || Announces(e):
	case e.Type == event.TypeWatermark:
		if !way.Stick && s.unexpected(e.Copy.Offset) {
			s.doubted, a.open[s] = e.Copy.Processed, struct{}{}
		}
		s.watermarkCame(e)
		if len(s.Held) > 0 || len(s.Owed) > 0 || !s.passes(e.Copy.Offset) {
			e.Withhold()
		}
		s.watermarkLogged(e)
	default:
		s.arrived(e)
	}
}

// unexpected reports whether each uplink had passed an offset with nothing missing. The gateway may have another card.
func (s *site) unexpected(offset event.Offset) bool {
	return !slices.ContainsFunc(s.Uplinks, func(u *uplink) bool { return u.Next <= offset || len(u.Holes) > 0 })
}

// Replay is Received for an entry that is in the log.
func (a *Auditor) Replay(e *store.Entry) {
	s := a.site(e.Gateway)
	if s != nil {
		s.heardAt(e.Copy.Processed)
	}
	switch {
	case e.Type == audit.TypeManifest:
		a.manifest(e)
	case s == nil || e.Type == audit.TypeHealth:
	case Announces(e):
		s.announced(e)
		s.dirty = true
	case e.Type != event.TypeWatermark:
		s.arrived(e)
	case e.Withheld():
		s.watermarkCame(e)
		s.watermarkLogged(e)
	case !s.passed(e):
		s.watermarkCame(e)
	}
}

// Replayed follows the last Replay.
func (a *Auditor) Replayed() {
	a.replaying = false
	for s := range a.changed {
		s.recheckAll()
	}
}

// Announces reports whether an entry is a collector's gap for a gateway's lost records.
func Announces(e *store.Entry) bool { return e.Gap != nil && e.Gap.Reason == audit.GapLost }

func (s *site) watermarkCame(e *store.Entry) {
	s.arrived(e)
	s.Linger = min(e.Watermark.Linger, carriedLimit)
	for _, u := range s.Uplinks {
		if s.age(u, e.Copy.Processed); u.Unheard >= overdueAfter+s.Linger && !u.Dormant {
			s.changed[s] = struct{}{}
		}
	}
	s.LastWatermark = e.Copy.Processed
}

func (s *site) watermarkLogged(e *store.Entry) {
	if e.Withheld() {
		s.hold(e)
		s.changed[s] = struct{}{}
	} else if s.passed(e); s.Passed != nil {
		s.changed[s] = struct{}{}
	}
}

func (a *Auditor) manifest(e *store.Entry) {
	m, err := audit.ParseManifest(e.Unknown)
	if err != nil {
		if n, worthLogging := a.unreadable.Add(); worthLogging {
			a.Logger.Warn("a manifest cannot be read, and is passed over; upgrade the collector", "gateway", e.Gateway, "why", err, "so_far", n)
		}
		return
	}
	s := a.site(e.Gateway)
	if s == nil {
		if !a.Known(e.Gateway).Tracked {
			return
		}
		s = &site{Auditor: a, gateway: strings.Clone(e.Gateway), ByBroker: true} // a request that nobody hears does no harm
		a.sites[s.gateway], a.last = s, s
	}
	u := s.uplink(m)
	s.apply(u, m, e.Stream, e.Copy.Processed)
	s.dirty, a.changed[s], u.heard = true, struct{}{}, true
}

// Settle hands log the gaps that are owed and the watermarks that may now go on. It follows each batch of records.
func (a *Auditor) Settle(now time.Time, log func(*store.Entry)) {
	for s := range a.changed {
		s.settle(now, log)
		delete(a.changed, s)
		a.open[s] = struct{}{}
	}
}

func (s *site) recheckAll() {
	for _, u := range s.Uplinks {
		if len(u.Holes) > 0 {
			s.recheck(u)
		}
	}
	first := slices.IndexFunc(s.Held, func(w watermark) bool { return !w.Free && !s.reached(w.Offset) })
	for _, u := range s.Uplinks {
		if u.beyond = (hole{}); first >= 0 && !u.Dormant {
			u.beyond = s.unlisted(u.Next, s.Held[len(s.Held)-1].Offset, s.Held[first].Since)
		}
	}
	if s.Passed != nil && s.provedBefore(s.Passed.Offset) {
		s.noteComplete(*s.Passed)
	}
}

func (s *site) settle(now time.Time, log func(*store.Entry)) {
	s.recheckAll()
	for len(s.Owed) > 0 {
		gap := s.Owed[0]
		e := &store.Entry{
			Type: event.TypeGap, Gateway: s.gateway, Stream: s.Log.Stream(), At: now, Gap: &gap,
			Copy: &store.Copy{Offset: s.Log.NextOffset(), Processed: now},
		}
		s.Logger.Error("records were lost on the way, and their gateway no longer has them", "gateway", s.gateway, "uplink", gap.Uplink, "count", gap.Count)
		log(e)
		s.announced(e)
	}
	for len(s.Held) > 0 && (s.Held[0].Free || s.passes(s.Held[0].Offset)) {
		w := s.Held[0]
		e := &store.Entry{
			Type: event.TypeWatermark, Gateway: s.gateway, Stream: w.Stream, At: now, Watermark: &w.Watermark,
			Copy: &store.Copy{Offset: w.Offset, Processed: w.Since},
		}
		log(e)
		s.passed(e)
	}
	s.dirty = true
}

// Retire ends the audits of gateways that are no longer tracked. What they lacked becomes a gap.
func (a *Auditor) Retire(now time.Time, log func(*store.Entry)) {
	for gateway, s := range a.sites {
		if a.Known(gateway).Tracked {
			continue
		}
		for _, u := range s.Uplinks {
			s.lose(u, u.Holes)
		}
		s.Uplinks = nil
		s.settle(now, log)
		delete(a.sites, gateway)
		delete(a.changed, s)
		delete(a.open, s)
		a.Log.Table().Delete(sitePrefix + gateway)
	}
	a.lastGateway, a.last = "", nil
}
