//go:build bench && linux

package bench

import (
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/tidemark-iot/tidemark/test/internal/rig"
)

const (
	rounds    = 3
	cpuRounds = 9 // for rates that the CPU bounds, which vary widely on a virtual machine
)

// contender is a subject, and what its figures' names start with.
type contender struct {
	prefix   string
	start    starter
	readings int
}

// inTurn measures each contender once a round, so that a passing disturbance hits all alike.
func inTurn(t *testing.T, rounds int, contenders []contender, measure func(*testing.T, contender)) {
	for range rounds {
		for _, c := range contenders {
			t.Run(strings.TrimSpace(c.prefix+"run"), func(t *testing.T) { measure(t, c) })
		}
	}
}

func microsEach(cpu time.Duration, readings int) float64 {
	return float64(cpu.Microseconds()) / float64(readings)
}

func TestAcks(t *testing.T) {
	inTurn(t, cpuRounds, []contender{{"", tidemark("cbor"), 400_000}, {"release ", release, 400_000}, {"tuned ", tuned, 400_000}, {"safest ", safest, 20_000}}, func(t *testing.T, c contender) {
		s := c.start(t, rig.FreeAddr(t), t.TempDir())
		f := connect(t, s.addr, devices, inFlight)
		cpu := s.cpu()
		record(t, c.prefix+"acks/s", float64(c.readings)/f.flood(c.readings).Seconds())
		record(t, c.prefix+"CPU µs an ack", microsEach(s.cpu()-cpu, c.readings))
	})
}

func TestEndToEnd(t *testing.T) {
	inTurn(t, cpuRounds, []contender{{"", tidemark("cbor"), 400_000}, {"release ", release, 400_000}, {"tuned ", tuned, 400_000}}, func(t *testing.T, c contender) {
		address := rig.FreeAddr(t)
		up := startSink(t, address)
		s := c.start(t, address, t.TempDir())
		rig.Until(t, "the uplink", func() bool { return up.logins.Load() > 0 })
		f := connect(t, s.addr, devices, inFlight)
		cpu, start := s.cpu(), time.Now()
		f.flood(c.readings)
		s.waitDelivered(up, c.readings)
		record(t, c.prefix+"end to end CPU µs a reading", microsEach(s.cpu()-cpu, c.readings))
		_, last := up.expect(c.readings)
		record(t, c.prefix+"end to end readings/s", float64(c.readings)/last.Sub(start).Seconds())
	})
}

// Mosquitto 2.0.11 does not keep to max_inflight_messages here: each ack releases
// that many more, so it sends its whole queue in the second round trip.
func TestDrainOverAFarLink(t *testing.T) {
	contenders := []contender{{"cbor ", tidemark("cbor"), 200_000}, {"raw ", tidemark("raw"), 40_000}, {"tuned ", tuned, 40_000}}
	inTurn(t, rounds, contenders, func(t *testing.T, c contender) {
		address := rig.FreeAddr(t)
		up := startSink(t, address)
		link := rig.StartLink(t, address, 150*time.Millisecond, 0)
		link.Cut()
		s := c.start(t, link.Addr(), t.TempDir())
		connect(t, s.addr, devices, inFlight).flood(c.readings)
		must(t, link.Restore())
		s.waitDelivered(up, c.readings)
		first, last := up.expect(c.readings)
		record(t, c.prefix+"far drain readings/s", float64(c.readings)/last.Sub(first).Seconds())
		record(t, c.prefix+"link bytes a reading", float64(up.bytes.Load())/float64(c.readings))
	})
}

func TestSlowCard(t *testing.T) {
	start := tidemark("cbor", slowCard...)
	for range rounds {
		t.Run("one", func(t *testing.T) {
			s := start(t, rig.FreeAddr(t), t.TempDir())
			record(t, "slow card, one device, acks/s", connect(t, s.addr, 1, 1).steadyRate(3*time.Second, 6*time.Second))
		})
		t.Run("bare", func(t *testing.T) {
			bare := exec.Command(slowCard[0], append(slowCard[1:], os.Args[0])...)
			bare.Env = append(os.Environ(), bareLoopVariable+"="+t.TempDir())
			rate, err := bare.Output()
			must(t, err)
			record(t, "bare bbolt commits/s", number(t, string(rate)))
		})
		t.Run("hundred", func(t *testing.T) {
			s := start(t, rig.FreeAddr(t), t.TempDir())
			record(t, "slow card, 100 devices, acks/s", connect(t, s.addr, devices, inFlight).steadyRate(time.Second, 4*time.Second))
		})
	}
}

// bareLoopVariable makes the test binary run bareLoop in the folder that it names.
const bareLoopVariable = "BENCH_BARE_LOOP"

// bareLoop prints how many one-record commits bbolt alone makes in a second.
func bareLoop(dir string) (exitCode int) {
	db, err := bolt.Open(filepath.Join(dir, "bare.db"), 0o600, nil)
	const warmUp, commits = 50, 250
	var start time.Time
	for i, s := 0, newSensor(0); i < warmUp+commits && err == nil; i++ {
		if i == warmUp {
			start = time.Now()
		}
		err = db.Update(func(tx *bolt.Tx) error {
			bucket, err := tx.CreateBucketIfNotExists([]byte("log"))
			if err != nil {
				return err
			}
			return bucket.Put(binary.BigEndian.AppendUint64(nil, uint64(i)), s.next())
		})
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	fmt.Print(commits / time.Since(start).Seconds())
	return 0
}
