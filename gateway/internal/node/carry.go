package node

import (
	"context"
	"errors"
	"sync"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/gateway/internal/carry"
	"github.com/tidemark-iot/tidemark/gateway/internal/collect"
	"github.com/tidemark-iot/tidemark/gateway/internal/config"
	"github.com/tidemark-iot/tidemark/gateway/internal/node/control"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
	"github.com/tidemark-iot/tidemark/uplink"
)

// Carry takes the name of an uplink.
const Carry control.Stream[string, carry.Step, carry.Result] = "carry"

// carryHandler allows one carry at a time, as two would each get a part of the backlog.
func (r running) carryHandler() control.Handler {
	var busy sync.Mutex
	return Carry.Handle(func(ctx context.Context, name string, send func(carry.Step) error) (carry.Result, error) {
		if !busy.TryLock() {
			return carry.Result{}, errors.New("another `tidemark carry` is running; wait until it has ended")
		}
		defer busy.Unlock()
		n := r.node
		source := carry.Source{Between: n.writer.Between}
		if n.pipeline != nil && n.pipeline.Report(0).Holding {
			source.Settle = n.pipeline.ReleaseHeld
		}
		return n.carry(ctx, n.setup.Load().cfg, source, name, send)
	})
}

// Carry is for a gateway that is not running. It keeps one from starting meanwhile.
func (s Stopped) Carry(ctx context.Context, name string, send func(carry.Step) error) (result carry.Result, err error) {
	if err := s.withLog(func(*store.Store) error { return nil }); err != nil { // so that a wrong folder is not created
		return result, err
	}
	err = s.with(false, func(f *folder) (err error) {
		source := carry.Source{Between: func(_ context.Context, do func() error) error { return do() }}
		if !collect.Owns(f.store) {
			// The writer runs no longer than it must, since to it the devices would seem to have gone silent.
			source.Settle = func(ctx context.Context, progress func() error) error {
				return f.withWriter(config.Gateway, func(n *Node) error { return n.pipeline.ReleaseHeld(ctx, progress) })
			}
		}
		result, err = f.carry(ctx, s.Config, source, name, send)
		return err
	})
	return result, err
}

func (f *folder) carry(ctx context.Context, cfg *config.Config, source carry.Source, name string, send func(carry.Step) error) (carry.Result, error) {
	source.Store, source.Now = f.store, func() clock.Date { return f.keeper.Date(f.keeper.Stamp()) }
	result, err := source.Carry(ctx, name, send)
	if u, found := uplinkNamed(cfg.Uplinks, name); found {
		result.HoldForever, result.Direct = cfg.Clock.HoldForever, !mayReachCollector(u)
	}
	return result, err
}

func mayReachCollector(u config.Uplink) bool {
	scheme, format := u.Delivery.URL.Scheme, u.Delivery.Format
	return (u.OverMQTT() || scheme == "http" || scheme == "https") && (format == uplink.JSON || format == uplink.CBOR)
}

// withWriter runs the writer alone: with no port, no uplink and no question to NTP.
func (f *folder) withWriter(role config.Role, do func(*Node) error) error {
	n := &Node{folder: f, Options: Options{Logger: quiet, Role: role}}
	n.setup.Store(&setup{cfg: f.cfg})
	if err := n.openWriter(); err != nil {
		return err
	}
	if n.pipeline != nil {
		defer n.pipeline.Close()
	}
	var failure error
	storing := newGroup()
	storing.start(func(ctx context.Context) { failure = n.writer.Run(ctx) })
	err := do(n)
	stopAll(storing)
	return errors.Join(err, failure)
}
