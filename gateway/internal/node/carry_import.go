package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tidemark-iot/tidemark/gateway/internal/collect"
	"github.com/tidemark-iot/tidemark/gateway/internal/config"
	"github.com/tidemark-iot/tidemark/gateway/internal/node/control"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

// Import takes the bytes of a carried file.
const Import control.Command[[]byte, collect.Imported] = "import"

// importPatience is how long the uplinks of a full collector get to make room.
const importPatience = 10 * time.Second

// NotACollector is the error for an import into a gateway.
func NotACollector(dir string) error {
	return fmt.Errorf("the buffer in %s is a gateway's; import on the collector, and give --config with its configuration file", dir)
}

func (r running) importFile(ctx context.Context, data []byte) (collect.Imported, error) {
	if r.node.collector == nil {
		return collect.Imported{}, NotACollector(r.node.cfg.DataDir)
	}
	return r.node.collector.Import(ctx, data, importPatience)
}

// Import opens the buffer of a collector that is not running, or makes it, and calls do with what takes a file.
func (s Stopped) Import(do func(take func(context.Context, []byte) (collect.Imported, error)) error) error {
	err := s.withLog(func(log *store.Store) error {
		if log.HasRun() && !collect.Owns(log) {
			return NotACollector(s.Config.DataDir)
		}
		return nil
	})
	if err != nil && !errors.Is(err, ErrNoBuffer) {
		return err
	}
	return s.with(false, func(f *folder) error {
		return f.withWriter(config.Collector, func(n *Node) error {
			return do(func(ctx context.Context, data []byte) (collect.Imported, error) {
				result, err := n.collector.Import(ctx, data, 0)
				if err != nil && f.store.Report().Full {
					err = errors.New("the collector's buffer is full; start the collector, so that its uplinks make room, or raise max_size")
				}
				return result, err
			})
		})
	})
}
