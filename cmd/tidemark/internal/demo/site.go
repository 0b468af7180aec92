package demo

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	firmwaresim "github.com/tidemark-iot/tidemark/firmware-sim"
	"github.com/tidemark-iot/tidemark/gateway"
)

const configuration = `id = "demo"
data_dir = "data"

[[listen]]
url = "mqtt://127.0.0.1:0"

[clock]
servers = [%q]

[[uplink]]
name = "cloud"
url = "http://%s"
types = ["all"]

[status]
address = ""
`

// site is a gateway and the servers around it.
type site struct {
	clock    trueClock
	ntp      *firmwaresim.NTPServer
	upstream *upstream
	link     *firmwaresim.Link // to upstream

	broker  string          // the gateway's listener
	running context.Context // ends with the gateway
	failure error           // the gateway's, once running has ended
	closers []func()
}

func openSite(log *slog.Logger) (*site, error) {
	s := new(site)
	err := s.startServers()
	if err == nil {
		err = s.startGateway(log)
	}
	if err != nil {
		return nil, cmp.Or(s.close(), err)
	}
	s.clock.begin()
	return s, nil
}

func (s *site) onClose(closer func()) { s.closers = append(s.closers, closer) }

// close stops everything, and returns the gateway's failure if it had one.
func (s *site) close() error {
	for _, closer := range slices.Backward(s.closers) {
		closer()
	}
	return s.failure
}

func (s *site) startServers() (err error) {
	if s.ntp, err = firmwaresim.StartNTP(s.clock.answer); err != nil {
		return err
	}
	s.onClose(s.ntp.Close)
	s.ntp.SetOn(false)
	if s.upstream, err = startUpstream(s.clock.now); err != nil {
		return err
	}
	s.onClose(s.upstream.close)
	if s.link, err = firmwaresim.StartLink(s.upstream.addr); err != nil {
		return err
	}
	s.onClose(s.link.Close)
	return nil
}

func (s *site) startGateway(log *slog.Logger) error {
	dir, err := os.MkdirTemp("", "tidemark-demo-")
	if err != nil {
		return fmt.Errorf("make a temporary folder: %w; set TMPDIR to a folder that you can write to", err)
	}
	s.onClose(func() { os.RemoveAll(dir) })
	file := filepath.Join(dir, "tidemark.toml")
	if err := os.WriteFile(file, fmt.Appendf(nil, configuration, s.ntp.Addr(), s.link.Addr()), 0o600); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	running, ended := context.WithCancel(context.Background())
	s.running = running
	s.onClose(func() {
		stop()
		<-running.Done()
	})
	ready := make(chan string, 1)
	go func() {
		defer ended()
		s.failure = gateway.Run(ctx, gateway.Options{Config: file, Logger: log, Ready: func(listeners []string) { ready <- listeners[0] }})
	}()
	select {
	case s.broker = <-ready:
		return nil
	case <-running.Done():
		return s.failure
	}
}
