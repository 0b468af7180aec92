package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"time"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/gateway/internal/config"
	"github.com/tidemark-iot/tidemark/gateway/internal/history"
	"github.com/tidemark-iot/tidemark/gateway/internal/ledger"
	"github.com/tidemark-iot/tidemark/gateway/internal/node/control"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline"
	"github.com/tidemark-iot/tidemark/gateway/internal/status"
)

// store is a buffer with its ledger and its clock: all that a stopped gateway has too.
type store struct {
	cfg    *config.Config
	buf    *buffer.Buffer
	keeper *clock.Keeper
	ledger *ledger.Ledger
}

func openBuffer(cfg *config.Config, readOnly bool, log *slog.Logger) (*buffer.Buffer, error) {
	buf, err := buffer.Open(cfg.DataDir, buffer.Options{MaxSize: int64(cfg.Buffer.MaxSize), ReadOnly: readOnly, Logger: log})
	if readOnly && errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w in %s; give --config with the gateway's configuration file", ErrNoBuffer, cfg.DataDir)
	}
	return buf, err
}

// ErrNoBuffer is wrapped by the error for a folder in which no gateway has run.
var ErrNoBuffer = errors.New("the gateway is not running, and there is no buffer")

func openStore(cfg *config.Config, readOnly bool, clockConfig clock.Config, log *slog.Logger) (_ *store, err error) {
	s := &store{cfg: cfg}
	if s.buf, err = openBuffer(cfg, readOnly, log); err != nil {
		return nil, err
	}
	saved, err := s.buf.Load(pipeline.ClockKey)
	if err == nil {
		clockConfig.Servers, clockConfig.Poll, clockConfig.Logger = cfg.Clock.Servers, cfg.Clock.Poll, log
		clockConfig.MaxError, clockConfig.SkewTolerance = cfg.Clock.MaxError, cfg.Clock.SkewTolerance
		s.keeper = clock.NewKeeper(clockConfig, append(saved, buffer.Change{})[0].Value)
		s.ledger, err = ledger.Open(s.buf, s.ledgerConfig(log))
	}
	if err != nil {
		s.buf.Close()
		return nil, err
	}
	return s, nil
}

func (s *store) ledgerConfig(log *slog.Logger) ledger.Config {
	settings := s.cfg.Buffer
	cfg := ledger.Config{
		DropOldest: settings.DropOldest, Retain: settings.Retain, MaxRefused: min(int64(settings.MaxSize)/8, 64<<20),
		Now: s.now, Logger: log,
	}
	for _, u := range s.cfg.Uplinks {
		cfg.Routes = append(cfg.Routes, ledger.Route{
			Name: u.Delivery.Name, Topics: u.Topics, Types: u.Types, Evictable: settings.DropOldest || !u.Required,
		})
	}
	return cfg
}

// now is the time that a reading would get.
func (s *store) now() time.Time { return s.keeper.Date(s.keeper.Stamp()).Time }

// bestTime is now, except that with nothing better it follows the system clock,
// so that setting the clock by hand mends certificate checks.
func (s *store) bestTime() time.Time {
	if date := s.keeper.Date(s.keeper.Stamp()); date.Quality != clock.Unverified {
		return date.Time
	}
	return time.Now()
}

// status fills in what the buffer knows.
func (s *store) status() status.Status {
	now, usage := s.now(), s.buf.Usage()
	var inboxOldest time.Time
	if arrival, ok := pipeline.OldestInInbox(s.buf); ok {
		inboxOldest = s.keeper.Date(arrival.Stamp).Time
	}
	totals, balances := s.ledger.Balances()
	inbox := totals.Inbox
	floor, end := s.buf.Bounds(buffer.Log)
	st := status.Status{
		Gateway: s.cfg.ID, Time: now, Uplinks: []status.Uplink{},
		Totals: status.Totals{
			Messages: totals.Messages, Readings: totals.Readings, Repeats: totals.Repeats,
			Full: totals.Full, Damaged: totals.Damaged, TooLate: totals.TooLate,
		},
		Buffer: status.Buffer{
			UsedBytes: usage.Used, MaxBytes: usage.Quota, WhenFull: "block", DiskBound: usage.DiskBound, Inbox: inbox,
			FirstOffset: uint64(floor), NextOffset: uint64(end.Offset), DamagedFiles: usage.DamagedFiles,
		},
	}
	if s.cfg.Buffer.DropOldest {
		st.Buffer.WhenFull = "drop_oldest"
	}
	for i, b := range balances {
		backlog := status.Backlog{
			Delivered: b.Delivered, Pending: b.Pending() + inbox, Accepted: b.Accepted + inbox,
			Evicted: b.Evicted, Refused: b.Refused, Damaged: b.Damaged,
		}
		if oldest := firstSet(b.Oldest, inboxOldest); !oldest.IsZero() {
			backlog.OldestAge = status.In(max(0, now.Sub(oldest)))
		}
		if len(s.cfg.Uplinks) == 0 {
			st.Unrouted = &backlog
		} else {
			st.Uplinks = append(st.Uplinks, status.Uplink{Name: b.Name, Backlog: backlog, Required: s.cfg.Uplinks[i].Required})
		}
	}
	return st
}

func firstSet(a, b time.Time) time.Time {
	if a.IsZero() {
		return b
	}
	return a
}

// read prints what the buffer holds now, and returns the offset after it.
func read(ctx context.Context, buf *buffer.Buffer, request control.ReadRequest, out history.Printer) (buffer.Offset, error) {
	from, err := request.From.Resolve(ctx, buf)
	if err != nil {
		return 0, err
	}
	if request.Refused {
		return from, history.PrintRefused(buf, from, history.Everything, out)
	}
	next, err := history.Print(buf, from, out)
	if at, end := buf.Bounds(buffer.Inbox); at < end.Offset && err == nil {
		out.Remark(fmt.Sprintf("%d more messages wait in the inbox to be dated, and are not records yet", end.Offset-at))
	}
	return next, err
}
