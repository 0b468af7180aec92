package pipeline

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
	firmwaresim "github.com/tidemark-iot/tidemark/firmware-sim"
	"github.com/tidemark-iot/tidemark/gateway/internal/config"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

var t0 = time.Date(2026, 3, 2, 10, 0, 0, 0, time.UTC)

// machine is a Pi on simulated time, whose system clock is three days slow.
type machine struct{ elapsed, reboots, bootedAt atomic.Int64 }

func (m *machine) trueTime() time.Time { return t0.Add(time.Duration(m.elapsed.Load())) }

func (m *machine) Read() clock.Sample {
	elapsed := time.Duration(m.elapsed.Load())
	stamp := clock.Stamp{Boot: clock.Boot(1 + m.reboots.Load()), Elapsed: elapsed - time.Duration(m.bootedAt.Load()) + time.Minute}
	return clock.Sample{Stamp: stamp, Wall: t0.Add(elapsed - 72*time.Hour)}
}

// site turns a pipeline's loop by hand, over real files.
type site struct {
	*Pipeline
	machine
	t         *testing.T
	dir       string
	cfg       *config.Config
	ntp       *firmwaresim.NTPServer
	maxError  time.Duration // zero for the default
	reachable bool
	acked     int
	log       bytes.Buffer
	random    *rand.Rand
	received  map[string][]event.Record
}

func newSite(t *testing.T, configuration string) *site {
	s := &site{t: t, dir: t.TempDir(), random: rand.New(rand.NewPCG(1, 1)), received: map[string][]event.Record{}}
	var err error
	if s.ntp, err = firmwaresim.StartNTP(s.trueTime); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.ntp.Close(); s.Store.Close() })
	s.configure(configuration)
	s.start()
	return s
}

func uplinkNamed(name string, settings ...string) string {
	text := fmt.Sprintf("\n[[uplink]]\nname='%s'\nurl='http://127.0.0.1:1/%s'\n", name, name)
	for _, setting := range settings {
		text += setting + "\n"
	}
	return text
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) configure(text string) {
	var err error
	s.cfg, err = config.Parse("test.toml", []byte(text), config.Gateway)
	s.must(err)
}

func (s *site) start() {
	log := slog.New(slog.NewTextHandler(&s.log, nil))
	options := s.cfg.Storing()
	options.Dir, options.Now, options.Logger = s.dir, s.trueTime, log
	stored, err := store.Open(options)
	s.must(err)
	saved, err := stored.Load(ClockKey)
	s.must(err)
	keeper := clock.NewKeeper(clock.Config{Servers: []string{s.ntp.Addr()}, MaxError: s.maxError, System: &s.machine, Logger: log}, append(saved, buffer.Change{})[0].Value)
	s.Pipeline, err = Open(Config{
		Store: stored, Keeper: keeper, Sources: s.cfg.Sources, Settings: s.cfg.Settling(),
		Hold: Hold{Limit: s.cfg.Clock.Hold, Forever: s.cfg.Clock.HoldForever}, Reachable: func() bool { return s.reachable }, Logger: log,
	})
	s.must(err)
}

// crash keeps only what has been written.
func (s *site) crash() {
	s.must(s.Store.Close())
	s.start()
}

// reboot is a power cut of some length.
func (s *site) reboot(off time.Duration) {
	s.reboots.Add(1)
	s.bootedAt.Store(s.elapsed.Add(int64(off)))
	s.crash()
}

// sync gets one answer from NTP. A keeper runs once, so that is once for each start.
func (s *site) sync() {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	done := make(chan struct{})
	go func() { defer close(done); s.Keeper.Run(ctx) }()
	for poll := time.Tick(time.Millisecond); s.Keeper.Answers() == 0 && ctx.Err() == nil; {
		<-poll
	}
	s.must(ctx.Err())
	cancel()
	<-done
}

func (s *site) Stored(n int) { s.acked += n }

// put queues a reading of about size bytes that do not compress away.
func (s *site) put(topic string, seq, size int, waiter intake.Waiter) {
	noise := make([]byte, size/2)
	for i := range noise {
		noise[i] = byte(s.random.Uint32())
	}
	payload := fmt.Appendf(nil, `{"ts":%d,"seq":%d,"noise":"%x"}`, s.trueTime().UnixMilli(), seq, noise)
	s.must(s.Put(s.t.Context(), intake.Item{Message: sensor.Message{Topic: topic, Payload: payload}, Waiter: waiter}))
}

func (s *site) turn() (rest time.Duration) {
	s.Hurry()
	s.tidied = time.Time{}
	rest, err := s.cycle()
	s.must(err)
	return rest
}

// work turns the loop until it would rest.
func (s *site) work() {
	for s.turn() == 0 {
	}
}

func (s *site) pass(d time.Duration) {
	s.elapsed.Add(int64(d))
	s.work()
}

// deliver confirms up to limit records for an uplink, and leaves the rest of its poll unanswered.
func (s *site) deliver(name string, limit int) {
	feed := s.Store.Feed(name)
	defer feed.Rewind()
	for records := feed.Poll(nil); len(records) > 0 && limit > 0; records = feed.Poll(nil) {
		records = records[:min(limit, len(records))]
		s.received[name], limit = append(s.received[name], records...), limit-len(records)
		feed.Confirm(len(records))
	}
}

func (s *site) drain(name string) {
	for before := -1; before != len(s.received[name]); s.work() {
		before = len(s.received[name])
		s.deliver(name, 1<<30)
		s.work()
		s.deliver(name, 1<<30)
	}
}

// readings returns the first arrival of each, and fails if an id named two contents.
func (s *site) readings(name string) (readings []event.Record) {
	seen := map[event.ID]string{}
	for _, r := range s.received[name] {
		text := string(r.AppendJSON(nil))
		if before, repeat := seen[r.ID]; repeat && before != text {
			s.t.Fatalf("one id, two records:\n%s\n%s", before, text)
		} else if !repeat && r.Type == event.TypeReading {
			readings = append(readings, r)
		}
		seen[r.ID] = text
	}
	return readings
}

func (s *site) missing(name string, reason event.GapReason) (count int) {
	for _, r := range s.received[name] {
		if r.Type == event.TypeGap && r.Gap.Reason == reason {
			count += int(r.Gap.Count)
		}
	}
	return count
}

func (s *site) balance(name string) store.UplinkReport {
	for _, b := range s.Store.Report().Uplinks {
		if b.Name == name {
			return b
		}
	}
	s.t.Fatalf("no uplink %q", name)
	return store.UplinkReport{}
}

func (s *site) putJSON(topic string, at time.Time) {
	s.putText(topic, fmt.Sprintf(`{"ts":%d}`, at.UnixMilli()))
}

func (s *site) putText(topic, payload string) {
	message := sensor.Message{Topic: topic, Payload: []byte(payload)}
	s.must(s.Put(s.t.Context(), intake.Item{Message: message, Waiter: s}))
}

// fillUp offers readings until the buffer is full.
func (s *site) fillUp(size int) (sent int) {
	for ; !s.space.Full; s.pass(time.Second) {
		for range max(1, 10_000/size) {
			s.put("a", sent, size, s)
			sent++
		}
	}
	return sent
}
