package source

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"strings"
	"sync"
	"testing"
	"time"
)

var begun = time.Now()

func elapsed() time.Duration { return time.Since(begun) }

func putTime(field []byte, t time.Time) {
	binary.BigEndian.PutUint32(field, uint32(t.Unix()+2208988800))
	binary.BigEndian.PutUint32(field[4:], uint32(uint64(t.Nanosecond())<<32/1e9))
}

// serve runs a loopback NTP server whose clock showed start when the tests
// began. Each edit of its answer makes one packet.
func serve(t *testing.T, start time.Time, edits ...func(packet []byte)) string {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	t.Cleanup(func() { conn.Close(); serving.Wait() })
	serving.Go(func() {
		for query := make([]byte, packetSize); ; {
			_, from, err := conn.ReadFrom(query)
			if err != nil {
				return
			}
			for _, edit := range edits {
				packet := append([]byte{4<<3 | 4, 2, 6, 0xec}, make([]byte, packetSize-4)...)
				now := start.Add(elapsed())
				putTime(packet[16:], now.Add(-time.Minute))
				copy(packet[24:32], query[40:])
				putTime(packet[32:], now)
				putTime(packet[40:], now)
				edit(packet)
				_, _ = conn.WriteTo(packet, from)
			}
		}
	})
	return conn.LocalAddr().String()
}

func honest([]byte) {}

func year(y int) time.Time { return time.Date(y, 6, 1, 0, 0, 0, 0, time.UTC) }

func ask(t *testing.T, address string) Reply {
	return QueryNTP(t.Context(), Request{Address: address, Timeout: time.Minute}, elapsed)
}

func TestQueryNTP_TakesAnyPlausibleDate(t *testing.T) {
	stray := func(p []byte) { p[24]++; p[1] = 0; copy(p[12:], "DENY") }
	for _, start := range []time.Time{year(2025), year(2041), year(2099)} {
		r := ask(t, serve(t, start, stray, honest))
		if wrong := (r.Anchor.Offset - time.Duration(start.UnixNano())).Abs(); r.Err != nil || wrong > r.Anchor.Error || r.Public || r.Kiss != "" {
			t.Errorf("%v: %+v is %v off", start, r, wrong)
		}
	}
}

func TestQueryNTP_BoundIncludesTheServersOwnError(t *testing.T) {
	r := ask(t, serve(t, year(2026), func(p []byte) { p[5], p[9] = 2, 3 })) // root delay 2 s, dispersion 3 s
	if r.Err != nil || r.Anchor.Error < 4*time.Second {
		t.Errorf("%+v", r)
	}
}

func TestQueryNTP_Refuses(t *testing.T) {
	for _, c := range []struct {
		start      time.Time
		edit       func([]byte)
		want, kiss string
	}{
		{year(1970), honest, "year is 1970", ""},
		{year(2024), honest, "year is 2024", ""},
		{year(2103), honest, "year is 2103", ""},
		{year(2026), func(p []byte) { p[0] |= 3 << 6 }, "not synchronised", ""},
		{year(2026), func(p []byte) { p[1] = 16 }, "invalid", ""},
		{year(2026), func(p []byte) { p[0] = 4<<3 | 3 }, "invalid", ""},
		{year(2026), func(p []byte) { p[9] = 17 }, "invalid", ""},
		{year(2026), func(p []byte) { p[3] = 10 }, "ticks", ""},
		{year(2026), func(p []byte) { putTime(p[32:], year(2025)) }, "contradict", ""},
		{year(2026), func(p []byte) { p[1] = 0; copy(p[12:], "RATE") }, "fewer queries", "RATE"},
		{year(2026), func(p []byte) { p[1] = 0; copy(p[12:], "DENY"); clear(p[32:]) }, "refuses", "DENY"},
	} {
		if r := ask(t, serve(t, c.start, c.edit)); r.Err == nil || !strings.Contains(r.Err.Error(), c.want) || r.Kiss != c.kiss {
			t.Errorf("want %q and kiss %q, got %+v", c.want, c.kiss, r)
		}
	}
}

func TestQueryNTP_Silence(t *testing.T) {
	address := serve(t, year(2026))
	if r := QueryNTP(t.Context(), Request{Address: address, Timeout: 10 * time.Millisecond}, elapsed); !errors.Is(r.Err, ErrSilent) {
		t.Errorf("timeout: %+v", r)
	}
	ctx, cancel := context.WithCancel(t.Context())
	address = serve(t, year(2026), func(p []byte) { p[24]++; cancel() })
	if r := QueryNTP(ctx, Request{Address: address, Timeout: time.Hour}, elapsed); !errors.Is(r.Err, ErrSilent) {
		t.Errorf("cancelled: %+v", r)
	}
}

func TestSplitAddress(t *testing.T) {
	for address, want := range map[string]string{
		"ntp.example": "ntp.example 123", "ntp.example:5": "ntp.example 5", "::1": "::1 123", "[::1]": "::1 123", "[::1]:5": "::1 5",
	} {
		if host, port := splitAddress(address); host+" "+port != want {
			t.Errorf("%s: %s %s", address, host, port)
		}
	}
}

func TestQueryKernel(t *testing.T) {
	var stepped bool
	bound := func() (time.Duration, error) {
		if stepped {
			return 0, errors.New("not synchronised")
		}
		return 40 * time.Millisecond, nil
	}
	up := func() time.Duration { return time.Hour }
	r := QueryKernel(bound, up, func() time.Time { return year(2026) })
	if r.Err != nil || r.Anchor.Offset != time.Duration(year(2026).UnixNano())-time.Hour || r.Anchor.Error < 40*time.Millisecond {
		t.Errorf("in sync: %+v", r)
	}
	if r := QueryKernel(bound, up, func() time.Time { return year(1999) }); r.Err == nil {
		t.Errorf("1999: %+v", r)
	}
	if r := QueryKernel(bound, up, func() time.Time { stepped = true; return year(2030) }); r.Err == nil {
		t.Errorf("stepped during the query: %+v", r)
	}
}

func TestQueryKernel_KeepsTheBoundFromBeforeAnUpdate(t *testing.T) {
	current := 12 * time.Second
	bound := func() (time.Duration, error) { return current, nil }
	wall := func() time.Time { current = 8 * time.Second; return year(2026) }
	if r := QueryKernel(bound, func() time.Duration { return time.Hour }, wall); r.Err != nil || r.Anchor.Error < 12*time.Second {
		t.Errorf("got %+v", r)
	}
}
