package node

import (
	"context"
	"time"

	"github.com/tidemark-iot/tidemark/gateway/internal/collect"
	"github.com/tidemark-iot/tidemark/gateway/internal/status"
)

// firstAnswerLimit is all that a collector ever waits for NTP. Its clock gives
// only processing_time, which is not worth holding up a fleet.
const firstAnswerLimit = time.Second

func (n *Node) openCollector() (err error) {
	quota := n.store.Limit()
	if n.collector, err = collect.Open(n.store, n.keeper, quota, n.Logger); err != nil {
		return err
	}
	n.writer = n.collector.Writer
	n.inputs.receiver = collect.NewReceiver(n.writer, quota, n.Logger)
	if len(n.cfg.Windows) > 0 {
		n.Logger.Warn("a collector makes no windows; move [[window]] to the gateways")
	}
	return nil
}

func (n *Node) openServer() (err error) {
	n.inputs.server, err = collect.Listen(collect.ServerConfig{
		Listen: n.cfg.Listen, Receiver: n.inputs.receiver, Blocked: n.collector.Blocked, Answer: n.collector.Answer, Now: n.bestTime, Logger: n.Logger,
	})
	return err
}

func (n *Node) awaitFirstAnswer(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, firstAnswerLimit)
	defer cancel()
	ticker := time.NewTicker(5 * time.Millisecond)
	defer ticker.Stop()
	for ctx.Err() == nil && !n.keeper.Trusted(n.keeper.Stamp()) {
		<-ticker.C
	}
}

// Fleet is what a stopped collector knew of its gateways.
func (s Stopped) Fleet() (st status.Status, err error) {
	err = s.with(true, func(f *folder) error {
		collector, err := collect.Open(f.store, f.keeper, f.store.Limit(), quiet)
		if err == nil {
			st.Time = f.now()
			st.Fleet = collector.Fleet(st.Time)
		}
		return err
	})
	return st, err
}
