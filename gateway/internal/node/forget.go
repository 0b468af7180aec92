package node

import (
	"context"
	"errors"

	"github.com/tidemark-iot/tidemark/gateway/internal/collect"
	"github.com/tidemark-iot/tidemark/gateway/internal/node/control"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

// Forget drops what a gateway knows of the devices with these names.
const Forget control.Command[[]string, struct{}] = "forget"

var errCollectorHasNoDevices = errors.New("a collector tracks no devices; run `tidemark forget` on the gateway of the device's site")

func (r running) forget(ctx context.Context, devices []string) (struct{}, error) {
	p := r.node.pipeline
	if p == nil {
		return struct{}{}, errCollectorHasNoDevices
	}
	return struct{}{}, p.Between(ctx, func() error { return p.Forget(devices) })
}

// Forget rebuilds the state as a start would, and saves it without the devices.
func (s Stopped) Forget(devices []string) error {
	if err := s.withLog(func(*store.Store) error { return nil }); err != nil { // so that a wrong folder is not created
		return err
	}
	return s.with(false, func(f *folder) error {
		if collect.Owns(f.store) { // a gateway's checkpoint would skip ids that the collector has yet to save
			return errCollectorHasNoDevices
		}
		p, err := pipeline.Open(pipeline.Config{Store: f.store, Keeper: f.keeper, Sources: f.cfg.Sources, Settings: f.cfg.Settling(), Logger: quiet})
		if err != nil {
			return err
		}
		defer p.Close()
		return p.Forget(devices)
	})
}
