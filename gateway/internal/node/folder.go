package node

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"time"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/gateway/internal/config"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline"
	"github.com/tidemark-iot/tidemark/gateway/internal/status"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

// folder is a store with its clock: all that a stopped gateway has too.
type folder struct {
	cfg      *config.Config
	store    *store.Store
	keeper   *clock.Keeper
	accounts *accounts
	health   healthSignals
}

// ErrNoBuffer is wrapped by the error for a folder in which no gateway has run.
var ErrNoBuffer = errors.New("the gateway is not running, and there is no buffer")

func openStore(options store.Options) (*store.Store, error) {
	opened, err := store.Open(options)
	if options.ReadOnly && errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w in %s; give --config with the gateway's configuration file", ErrNoBuffer, options.Dir)
	}
	return opened, err
}

func openFolder(cfg *config.Config, readOnly bool, clockConfig clock.Config, log *slog.Logger) (_ *folder, err error) {
	f := &folder{cfg: cfg, health: healthSignals{due: make(chan struct{}, 1)}}
	options := cfg.Storing()
	options.ReadOnly, options.Now, options.Logger = readOnly, f.now, log
	if f.store, err = openStore(options); err != nil {
		return nil, err
	}
	cfg.BufferLimit = config.Size(f.store.Limit())
	saved, err := f.store.Load(pipeline.ClockKey)
	if err = cmp.Or(err, f.openAccounts()); err != nil {
		f.store.Close()
		return nil, err
	}
	clockConfig.Servers, clockConfig.Poll, clockConfig.Logger = cfg.Clock.Servers, cfg.Clock.Poll, log
	clockConfig.MaxError, clockConfig.SkewTolerance = cfg.Clock.MaxError, cfg.Clock.SkewTolerance
	f.keeper = clock.NewKeeper(clockConfig, append(saved, buffer.Change{})[0].Value)
	return f, nil
}

// now is the time that a reading would get.
func (f *folder) now() time.Time { return f.keeper.Date(f.keeper.Stamp()).Time }

// bestTime is now, except that with nothing better it follows the system clock,
// so that setting the clock by hand mends certificate checks.
func (f *folder) bestTime() time.Time {
	if date := f.keeper.Date(f.keeper.Stamp()); date.Quality != clock.Unverified {
		return date.Time
	}
	return time.Now()
}

// status fills in what the store knows, of these uplinks.
func (f *folder) status(uplinks []config.Uplink) status.Status {
	now, report := f.now(), f.store.Report()
	var inboxOldest time.Time
	if report.OldestHeld != nil {
		inboxOldest = f.keeper.Date(*report.OldestHeld).Time
	}
	totals, inbox := report.Totals, report.Totals.Inbox
	st := status.Status{
		Gateway: f.cfg.ID, Time: now, Uplinks: []status.Uplink{},
		Totals: status.Totals{
			Messages: totals.Messages, Readings: totals.Readings, Repeats: totals.Repeats,
			Full: totals.Full, Damaged: totals.Damaged, TooLate: totals.TooLate,
		},
		Buffer: status.Buffer{
			UsedBytes: report.Used, MaxBytes: report.Quota, WhenFull: "block", DiskBound: report.DiskBound, Inbox: inbox,
			FirstOffset: uint64(report.First), NextOffset: uint64(report.Next), DamagedFiles: report.DamagedFiles,
			Full: report.Full, UntilFull: status.In(report.UntilFull),
		},
	}
	if f.cfg.Buffer.DropOldest {
		st.Buffer.WhenFull = "drop_oldest"
	}
	for _, b := range report.Uplinks {
		backlog := status.Backlog{
			Delivered: b.Delivered, Pending: b.Pending() + inbox, Accepted: b.Accepted + inbox,
			Evicted: b.Evicted, Refused: b.Refused, Damaged: b.Damaged, Evicting: b.Evicting,
		}
		if oldest := cmp.Or(b.Oldest, inboxOldest); !oldest.IsZero() {
			backlog.OldestAge = status.In(max(0, now.Sub(oldest)))
		}
		if b.Name == "" {
			st.Unrouted = &backlog
		} else {
			shown := status.Uplink{Name: b.Name, Backlog: backlog, LastRefusal: b.LastRefusal, DrainedIn: status.In(b.DrainedIn)}
			if u, found := uplinkNamed(uplinks, b.Name); found {
				shown.Required, shown.Data = u.Required, f.accounts.status(u, backlog)
			}
			st.Uplinks = append(st.Uplinks, shown)
		}
	}
	return st
}
