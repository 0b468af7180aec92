//go:build interop

package bridge

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidemark-iot/tidemark/gateway/internal/broker/sinktest"
)

func startMosquitto(t *testing.T) net.Addr {
	free := newScript(t)
	address := free.Addr().(*net.TCPAddr)
	must(t, free.Close())
	config := filepath.Join(t.TempDir(), "mosquitto.conf")
	must(t, os.WriteFile(config, fmt.Appendf(nil, "listener %d 127.0.0.1\nallow_anonymous true\n", address.Port), 0o600))
	program, err := exec.LookPath("mosquitto")
	if err != nil {
		program = "/usr/sbin/mosquitto"
	}
	server := exec.CommandContext(t.Context(), program, "-c", config)
	must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	await(t, "Mosquitto", func() bool {
		conn, err := net.Dial("tcp", address.String())
		return err == nil && conn.Close() == nil
	})
	return address
}

func TestInterop_MarksMosquittosQueue(t *testing.T) { checkQueuedMarks(t, startMosquitto(t)) }

func TestInterop_WhatWasNotStoredComesAgain(t *testing.T) {
	address, lossy := startMosquitto(t), sinktest.New()
	lossy.Hold()
	s, stop := startSubscriber(t, configFor(address, lossy))
	awaitConnected(t, s)
	d := device(t, address)
	for _, payload := range []string{"stored", "lost", strings.Repeat("x", 2<<20), "last"} {
		d.publish("tele/a", payload, 1, false)
		d.expectAcks(1)
	}
	await(t, "four items", func() bool { return len(lossy.State().Held) == 4 })
	lossy.Commit(1)
	stop()

	sink := sinktest.New()
	startSubscriber(t, configFor(address, sink))
	await(t, "the resends", func() bool { return len(sink.Payloads()) >= 2 })
	equal(t, "resent", sink.Payloads(), []string{"lost", "last"})
}

func TestInterop_ARequestReachesItsGateway(t *testing.T) {
	address, sink := startMosquitto(t), sinktest.New()
	d := device(t, address)
	d.publish(barnResend, "stale", 1, true)
	d.expectAcks(1)
	cfg := configFor(address, sink)
	cfg.Topics = []string{"tidemark/#"}
	collector, _ := startSubscriber(t, cfg)
	awaitConnected(t, collector)
	for i, mqtt5 := range []bool{false, true} {
		site := newAskedSite(t)
		stop := background(t, func(ctx context.Context) { site.deliver(ctx, address, mqtt5) })
		await(t, "the record", func() bool { return site.Status().TakesRequests && len(sink.Payloads()) > i })
		collector.PublishRequest("shed", []byte("another's"))
		collector.PublishRequest("barn", []byte("{}"))
		equal(t, "request", site.next(), "{}")
		stop()
	}
	equal(t, "the collector has the records alone", sink.Payloads(), []string{"", ""})
}
