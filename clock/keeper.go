package clock

import (
	"cmp"
	"hash/fnv"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-iot/tidemark/clock/internal/machine"
	"github.com/tidemark-iot/tidemark/clock/internal/source"
	"github.com/tidemark-iot/tidemark/clock/internal/timeline"
)

const (
	// roundingError covers the stamp itself and rounding to a millisecond.
	roundingError = machine.StampError + time.Millisecond/2

	// An estimate from trusted clocks is saved again when it has moved this far, but not more often than this.
	estimateMove  = time.Second
	estimateEvery = 10 * time.Second
)

// boot is all that is known about one boot. Offsets are Unix time less Elapsed.
type boot struct {
	id       Boot
	wall     time.Duration // the system clock's offset when first seen; later steps do not move it
	estimate time.Duration // the trusted clocks' offset; 0 if there is none
	trusted  timeline.TrustedClocks
	line     timeline.Line
}

// Keeper keeps the gateway's time. Its methods are safe for concurrent use.
type Keeper struct {
	cfg     Config
	stamp   func() Stamp
	wall    func() time.Time
	sources *source.Set // for Run's goroutine only
	wake    chan struct{}

	answers  atomic.Uint64
	revision atomic.Uint64

	mu            sync.Mutex // guards the rest
	boots         []*boot    // the current one first, then ever older ones
	revisedAt     time.Duration
	savedEstimate time.Duration
	lastAnswer    source.Answer
	servers       []ServerStatus
}

// NewKeeper returns a Keeper that goes on from saved, which is nil or came
// from Save. If saved is unreadable it logs that and starts afresh.
func NewKeeper(cfg Config, saved []byte) *Keeper {
	cfg.Poll = cmp.Or(max(cfg.Poll, 0), defaultPoll)
	cfg.MaxError = cmp.Or(max(cfg.MaxError, 0), defaultMaxError)
	cfg.SkewTolerance = cmp.Or(max(cfg.SkewTolerance, 0), defaultTolerance)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	if cfg.OnChange == nil {
		cfg.OnChange = func() {}
	}
	k := &Keeper{cfg: cfg, wake: make(chan struct{}, 1)}
	k.stamp, k.wall = clocksOf(cfg.System)
	k.sources = newSources(cfg, k.stamp, k.wall)
	if len(saved) > 0 {
		var err error
		if k.boots, err = decodeBoots(saved); err != nil {
			cfg.Logger.Warn("the saved clock state is unreadable; messages of earlier boots will be dated unverified", "error", err)
		}
	}
	k.enterBoot()
	return k
}

func clocksOf(system System) (stamp func() Stamp, wall func() time.Time) {
	if system != nil {
		return func() Stamp { return system.Read().Stamp }, func() time.Time { return system.Read().Wall }
	}
	id, uptime := Boot(machine.Boot()), machine.NewUptime()
	return func() Stamp { return Stamp{id, uptime.Elapsed()} }, time.Now
}

// enterBoot puts the current boot first, remembered or new.
func (k *Keeper) enterBoot() {
	now := k.stamp()
	k.revisedAt = now.Elapsed
	current := k.find(now.Boot)
	k.boots = slices.DeleteFunc(k.boots, func(b *boot) bool { return b == current })
	if current != nil {
		// A machine restored from a snapshot repeats a boot id, with anchors still to come.
		if last, ok := current.line.Last(); ok && last.Elapsed > now.Elapsed+time.Second {
			current = nil
		}
	}
	if current == nil {
		current = &boot{id: now.Boot, wall: time.Duration(k.wall().UnixNano()) - now.Elapsed}
		if len(k.boots) > 0 {
			current.line.Rate = k.boots[0].line.Rate // it is still the same crystal
		}
		k.revision.Add(1)
	}
	k.boots = forget(slices.Insert(k.boots, 0, current))
	k.savedEstimate = current.estimate
	k.lastAnswer.Anchor, _ = current.line.Last()
}

func (k *Keeper) find(id Boot) *boot {
	for _, b := range k.boots {
		if b.id == id {
			return b
		}
	}
	return nil
}

// Stamp returns the present moment. Stamps never go back within a boot.
func (k *Keeper) Stamp() Stamp { return k.stamp() }

// Date returns the best that is known now about when s was.
func (k *Keeper) Date(s Stamp) Date {
	k.mu.Lock()
	defer k.mu.Unlock()
	b := k.find(s.Boot)
	if b == nil {
		// All that is known of a forgotten boot is that it ended before the oldest remembered one.
		return Date{Time: k.date(k.boots[len(k.boots)-1], 0).Time, Quality: Unverified}
	}
	return k.date(b, s.Elapsed)
}

func (k *Keeper) date(b *boot, elapsed time.Duration) Date {
	switch {
	case len(b.line.Anchors) > 0:
		fix := b.line.At(elapsed, k.cfg.MaxError-roundingError)
		bound := (fix.Error + roundingError + time.Millisecond - 1).Truncate(time.Millisecond)
		if fix.Recovered {
			return Date{utc(fix.Offset + elapsed), Recovered, bound}
		}
		return Date{utc(fix.Offset + elapsed), Synced, bound}
	case b.estimate != 0:
		return Date{Time: utc(b.estimate + elapsed), Quality: Estimated}
	}
	return Date{Time: utc(b.wall + elapsed), Quality: Unverified}
}

func utc(unix time.Duration) time.Time {
	return time.Unix(0, int64(unix.Round(time.Millisecond))).UTC()
}

// Trusted reports whether the Date of s has a bound, and it is within MaxError.
func (k *Keeper) Trusted(s Stamp) bool { return k.trusts(k.Date(s)) }

func (k *Keeper) trusts(d Date) bool { return d.Error > 0 && d.Error <= k.cfg.MaxError }

// Answers counts the answers accepted since NewKeeper.
func (k *Keeper) Answers() uint64 { return k.answers.Load() }

// Revision rises when Save has something new that is worth a write. It is above 0 in a new boot.
func (k *Keeper) Revision() uint64 { return k.revision.Load() }

// revise needs the lock. The caller owes a call of OnChange.
func (k *Keeper) revise(now time.Duration) {
	k.revisedAt, k.savedEstimate = now, k.boots[0].estimate
	k.revision.Add(1)
}

// Witness reports that a device with a trusted clock showed deviceTime in a
// message that arrived at s. It matters only in a boot that NTP has not dated.
func (k *Keeper) Witness(s Stamp, device string, deviceTime time.Time) {
	if deviceTime.Before(setSince) || deviceTime.After(source.Latest) {
		return
	}
	if k.observeTrusted(s, device, time.Duration(deviceTime.UnixNano())-s.Elapsed) {
		k.cfg.OnChange()
	}
}

func (k *Keeper) observeTrusted(s Stamp, device string, offset time.Duration) (revised bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	b := k.find(s.Boot)
	// An earlier boot keeps its estimate but not its trusted clocks, and one device must not replace the median.
	if b == nil || len(b.line.Anchors) > 0 || b.estimate != 0 && len(b.trusted) == 0 {
		return false
	}
	name := fnv.New64a()
	name.Write([]byte(device))
	first := b.estimate == 0
	b.trusted.Observe(name.Sum64(), s.Elapsed, offset)
	b.estimate = b.trusted.Median()
	if first {
		k.revise(k.stamp().Elapsed)
		return true
	}
	return k.reviseEstimate(s.Elapsed)
}

// reviseEstimate needs the lock.
func (k *Keeper) reviseEstimate(now time.Duration) bool {
	due := (k.boots[0].estimate-k.savedEstimate).Abs() > estimateMove && now-k.revisedAt >= estimateEvery
	if due {
		k.revise(now)
	}
	return due
}

// Status describes the clock at this moment.
func (k *Keeper) Status() Status {
	status := Status{Now: k.Date(k.stamp()), State: OK}
	wall := k.wall()
	status.Skew = wall.Sub(status.Now.Time).Round(time.Millisecond)
	switch allowed := k.cfg.SkewTolerance + status.Now.Error; {
	case status.Now.Error == 0:
	case wall.Before(setSince):
		status.State = Unset
	case status.Skew > allowed:
		status.State = Ahead
	case status.Skew < -allowed:
		status.State = Behind
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	status.Source, status.Servers = k.lastAnswer.Address, slices.Clone(k.servers)
	if last := k.lastAnswer; last.Offset != 0 {
		status.LastSync = utc(last.Offset + last.Elapsed)
	}
	return status
}
