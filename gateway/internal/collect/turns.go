package collect

import (
	"context"
	"hash/maphash"
	"net/netip"
	"runtime"
)

// queues is how many of each kind there are. Senders that share one by chance only wait a little longer.
const queues = 1024

// turns shares out the slow work for tokens that are not yet proven. Addresses take turns, and so do the gateway
// ids that one address claims. So a flood of wrong tokens delays another sender by one turn, not by its length.
type turns struct {
	seed               maphash.Seed
	byClaim, byAddress [queues]chan struct{}
	workers            chan struct{}
}

func newTurns() *turns {
	t := &turns{seed: maphash.MakeSeed(), workers: make(chan struct{}, max(runtime.GOMAXPROCS(0)/2, 1))}
	for i := range queues {
		t.byClaim[i], t.byAddress[i] = make(chan struct{}, 1), make(chan struct{}, 1)
	}
	return t
}

// do runs work in its turn, or fails with errBusy. A channel serves its senders in order.
func (t *turns) do(ctx context.Context, remote, gateway string, work func()) error {
	address := networkOf(remote)
	for _, queue := range [...]chan struct{}{
		t.byClaim[maphash.Comparable(t.seed, [2]string{address, gateway})%queues], t.byAddress[maphash.String(t.seed, address)%queues], t.workers,
	} {
		select {
		case queue <- struct{}{}:
			defer func() { <-queue }()
		case <-ctx.Done():
			return errBusy
		}
	}
	work()
	return nil
}

// networkOf leaves out what a sender is free to choose: the port, and the host's half of an IPv6 address.
func networkOf(remote string) string {
	peer, _ := netip.ParseAddrPort(remote) // net/http has made it
	address := peer.Addr().Unmap()
	network, _ := address.Prefix(min(address.BitLen(), 64))
	return network.String()
}
