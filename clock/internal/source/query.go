// Package source asks NTP servers and the kernel for the time, and decides whom to believe.
package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/beevik/ntp"

	"github.com/tidemark-iot/tidemark/clock/internal/machine"
	"github.com/tidemark-iot/tidemark/clock/internal/timeline"
)

// No true answer lies outside these dates. The system clock is no guide: it may be years wrong.
var (
	Earliest = time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)
	Latest   = time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)
)

const (
	dnsTimeout = 4 * time.Second
	packetSize = 48
)

// Request is one query.
type Request struct {
	Address string
	Attempt int // picks among the addresses of a name
	Timeout time.Duration
}

// Reply is the outcome of a Request.
type Reply struct {
	Anchor timeline.Anchor
	Err    error  // says the cause and the fix
	Kiss   string // the kiss-of-death code, if any
	Public bool   // the query went to an address outside the site
}

// QueryNTP asks one server. All local times come from elapsed, so a step of
// the system clock during the query changes nothing.
func QueryNTP(ctx context.Context, req Request, elapsed func() time.Duration) Reply {
	conn, err := dial(ctx, req)
	if err != nil {
		return Reply{Err: err}
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	filter := &replyFilter{Conn: conn}
	response, err := ntp.QueryWithOptions(conn.RemoteAddr().String(), ntp.QueryOptions{
		Timeout:       req.Timeout,
		Dialer:        func(_, _ string) (net.Conn, error) { return filter, nil },
		GetSystemTime: func() time.Time { return time.Unix(0, int64(elapsed())) },
	})
	reply := Reply{Kiss: filter.kiss, Public: isPublic(conn.RemoteAddr().(*net.UDPAddr).AddrPort().Addr())}
	switch {
	case reply.Kiss == "RATE":
		reply.Err = errors.New("asks for fewer queries (kiss-of-death RATE); backing off")
	case reply.Kiss != "":
		reply.Err = fmt.Errorf("refuses this gateway (kiss-of-death %s); use another server", reply.Kiss)
	case err != nil:
		reply.Err = explain(err)
	default:
		reply.Anchor, reply.Err = anchorOf(response)
	}
	return reply
}

func isPublic(a netip.Addr) bool { return a.Unmap().IsGlobalUnicast() && !a.Unmap().IsPrivate() }

func splitAddress(address string) (host, port string) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return strings.Trim(address, "[]"), "123"
	}
	return host, port
}

func dial(ctx context.Context, req Request) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dnsTimeout)
	defer cancel()
	host, port := splitAddress(req.Address)
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil || len(addrs) == 0 {
		return nil, errors.New("its name does not resolve; check the name and DNS, or give an IP address")
	}
	// IPv4 first: many sites have IPv6 addresses and no route for them.
	slices.SortStableFunc(addrs, func(a, b netip.Addr) int { return a.Unmap().BitLen() - b.Unmap().BitLen() })
	var dialer net.Dialer
	conn, err := dialer.DialContext(ctx, "udp", net.JoinHostPort(addrs[req.Attempt%len(addrs)].Unmap().String(), port))
	if err != nil {
		return nil, explain(err)
	}
	return conn, nil
}

// ErrSilent is the problem of a server that did not answer in time.
var ErrSilent = errors.New("no answer; check the address, and that the firewall lets NTP (UDP) through")

// explain leaves out local port numbers, so that a repeated failure reads the same.
func explain(err error) error {
	var netErr *net.OpError
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, net.ErrClosed):
		return ErrSilent
	case errors.Is(err, syscall.ECONNREFUSED):
		return errors.New("connection refused: no NTP server listens there; check the address and port")
	case errors.As(err, &netErr):
		return fmt.Errorf("cannot be reached (%w); check the address and the network", netErr.Err)
	}
	return fmt.Errorf("sent an invalid answer (%w); use another server", err)
}

func anchorOf(r *ntp.Response) (timeline.Anchor, error) {
	if err := r.Validate(); err != nil {
		if r.Stratum == 0 || r.Leap == ntp.LeapNotInSync {
			return timeline.Anchor{}, errors.New("is not synchronised itself; wait for it, or use another server")
		}
		return timeline.Anchor{}, explain(err)
	}
	if err := plausible(r.Time); err != nil {
		return timeline.Anchor{}, err
	}
	t := r.Timestamps
	bound := r.RootDistance + machine.StampError
	if r.Precision != time.Second { // what a field left at zero decodes to
		bound += r.Precision
	}
	if r.Precision < 0 || r.Precision > time.Second {
		return timeline.Anchor{}, explain(errors.New("its clock ticks less than once a second"))
	}
	// A server cannot have held the query for longer than it was away.
	excess := t.ServerXmit.Sub(t.ServerRecv) - t.ClientRecv.Sub(t.ClientXmit)
	if excess > time.Second {
		return timeline.Anchor{}, explain(errors.New("its timestamps contradict each other"))
	}
	return timeline.Anchor{Elapsed: time.Duration(t.ClientRecv.UnixNano()), Offset: r.ClockOffset, Error: bound + max(0, excess)}, nil
}

func plausible(t time.Time) error {
	if t.Before(Earliest) || t.After(Latest) {
		return fmt.Errorf("says that the year is %d; set its clock, or use another server", t.UTC().Year())
	}
	return nil
}

// QueryKernel takes the system clock as the answer, if bound says that it is synchronized.
func QueryKernel(bound func() (time.Duration, error), elapsed func() time.Duration, wall func() time.Time) Reply {
	// A daemon may step the clock at any moment, so it is read between two good
	// states, and gets the wider of their bounds.
	earlier, err := bound()
	if err != nil {
		return Reply{Err: err}
	}
	before, now, after := elapsed(), wall(), elapsed()
	later, err := bound()
	if err == nil {
		err = plausible(now)
	}
	if err != nil {
		return Reply{Err: err}
	}
	return Reply{Anchor: timeline.Anchor{
		Elapsed: after,
		Offset:  time.Duration(now.UnixNano()) - after,
		Error:   max(earlier, later) + after - before + machine.StampError,
	}}
}

// replyFilter skips packets that do not answer the query, any one of which
// would fail it, and notes a kiss code, which the library drops when the
// packet has no timestamps.
type replyFilter struct {
	net.Conn
	nonce [8]byte
	kiss  string
}

func (f *replyFilter) Write(query []byte) (int, error) {
	copy(f.nonce[:], query[40:])
	return f.Conn.Write(query)
}

func (f *replyFilter) Read(packet []byte) (int, error) {
	for {
		n, err := f.Conn.Read(packet)
		if err != nil {
			return n, err
		}
		if n < packetSize || !bytes.Equal(packet[24:32], f.nonce[:]) {
			continue
		}
		stratum, code := packet[1], string(packet[12:16])
		if stratum == 0 && (code == "RATE" || code == "DENY" || code == "RSTR") {
			f.kiss = code
		}
		return n, nil
	}
}
