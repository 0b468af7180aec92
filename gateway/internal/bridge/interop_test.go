//go:build interop

package bridge

import (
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
