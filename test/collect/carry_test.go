package collect

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/test/internal/rig"
)

// cutOff starts a gateway whose uplink "hq" is down, and gives it a backlog.
func cutOff(t *testing.T, config string, readings int) *rig.Gateway {
	g := rig.Start(t, rig.Options{Config: config + uplinkTo("hq", "http://"+rig.FreeAddr(t), "types = ['all']")})
	g.WaitSynced()
	publish(t, g.Addr, "m1", readings, counter)
	return g
}

func carry(t *testing.T, g *rig.Gateway, stick, want string) {
	t.Helper()
	if said := g.Output("carry", "--uplink", "hq", stick); !strings.Contains(said, want) {
		t.Fatalf("carry said %q, want %q", said, want)
	}
}

func requireFailure(t *testing.T, result rig.Result, words ...string) {
	t.Helper()
	for _, want := range words {
		if result.ExitCode == 0 || !strings.Contains(result.Stderr, want) {
			t.Fatalf("got %+v, want a failure with %q", result, want)
		}
	}
}

func carriedFiles(t *testing.T, stick string) []string {
	files, err := filepath.Glob(filepath.Join(stick, "*", "*.tmk"))
	must(t, err)
	return files
}

func TestCarry_TwoSitesOnOneStick(t *testing.T) {
	t.Parallel()
	stick := t.TempDir()
	running, stopped := cutOff(t, "id = 'Barn: \"7\"?'\n", 20_000), cutOff(t, "id = 'shed'\n", 300)
	stopped.Stop()
	carry(t, running, stick, "carried 20000 readings")
	carry(t, stopped, stick, "carried 300 readings")
	publish(t, running.Addr, "m2", 5, counter)
	carry(t, running, stick, "carried 5 readings")
	carry(t, stopped, stick, "nothing to carry")
	if stopped.Start(); running.Uplink("hq").Pending+stopped.Uplink("hq").Pending > 0 {
		t.Error("carried readings are still pending")
	}
	decoded := 0
	for _, file := range carriedFiles(t, stick) {
		decoded += len(rig.OnlyReadings(rig.ParseRecords(t, running.Output("decode", file))))
	}
	if decoded != 20_305 {
		t.Errorf("decode shows %d readings", decoded)
	}

	upstream := rig.StartUpstream(t)
	hub := rig.New(t, rig.Options{Collector: true, Config: "id = 'hub'\n" + uplinkTo("out", upstream.URL)})
	if said := hub.Output("import", stick); !strings.Contains(said, "20305 new readings") { // it has never run
		t.Errorf("import said %q", said)
	}
	hub.Start()
	before := statusOf(t, hub).Fleet.Gateways
	if said := hub.Output("import", stick); !strings.Contains(said, "imported 0 new readings") || !strings.Contains(said, "already had 20305") {
		t.Errorf("a second import said %q", said)
	}
	hub.Kill()
	hub.Start()
	for i, s := range statusOf(t, hub).Fleet.Gateways {
		if !s.LastContact.Equal(before[i].LastContact) {
			t.Errorf("the import moved the last contact of %s from %v to %v", s.Gateway, before[i].LastContact, s.LastContact)
		}
	}
	requireOnce(t, logOf(t, hub), running, stopped)
	awaitAudit(t, hub, 0, "complete")
	upstream.WaitForReadings(20_305)
}

func TestCarry_AReplayMakesUpForADamagedFile(t *testing.T) {
	t.Parallel()
	stick, g := t.TempDir(), cutOff(t, "", 20_000)
	hub, _ := startCollector(t, "")
	carry(t, g, stick, "in 3 files")
	damaged := carriedFiles(t, stick)[1]
	must(t, os.Truncate(damaged, 100))
	result := hub.Run("import", stick)
	requireFailure(t, result, damaged+" is damaged", "`tidemark replay")
	if got := statusOf(t, hub).Totals.Readings; got < 10_000 || got >= 20_000 {
		t.Errorf("the good files gave %d readings", got)
	}
	awaitAudit(t, hub, 1, "--uplink hq --from 8193")
	_, advice, _ := strings.Cut(result.Stderr, "`tidemark ")
	advice, _, _ = strings.Cut(advice, "`")
	g.Output(strings.Fields(advice)...)
	second := t.TempDir()
	carry(t, g, second, "carried")
	hub.Output("import", second)
	awaitAudit(t, hub, 0, "complete")
	requireOnce(t, logOf(t, hub), g)
}

// A site with no link has no NTP either, so its backlog is in the inbox.
func TestCarry_TakesWhatWaitsForNTP(t *testing.T) {
	t.Parallel()
	stick, link := t.TempDir(), uplinkTo("hq", "http://"+rig.FreeAddr(t))
	g := rig.New(t, rig.Options{Config: link})
	g.NTP.SetOn(false)
	g.Start()
	publish(t, g.Addr, "m1", 3000, counter)
	carry(t, g, stick, "carried 3000 readings")
	publish(t, g.Addr, "m1", 40, counter)
	if inbox := g.Status().Buffer.Inbox; inbox != 40 {
		t.Errorf("%d of 40 later messages wait for NTP", inbox)
	}
	g.Stop()
	g.Configure("[clock]\nhold = 'forever'\n" + link)
	if result := g.Run("carry", "--uplink", "hq", stick); !strings.Contains(result.Stderr, `40 messages waiting for NTP, as hold = "forever"`) {
		t.Errorf("got %+v", result)
	}
	g.Configure(link)
	carry(t, g, stick, "carried 40 readings")
	hub, _ := startCollector(t, "")
	hub.Output("import", stick)
	requireOnce(t, logOf(t, hub), g)
}

func TestCarry_AMessageOfMoreReadingsThanAFileHolds(t *testing.T) {
	t.Parallel()
	const readings = event.MaxBatchRecords + 100
	stick, g := t.TempDir(), cutOff(t, "[[source]]\ntopic = 'log'\nformat = 'csv'\n", 0)
	publish(t, g.Addr, "log", 1, func(int) string {
		rows := []byte("ts,v\n")
		for i, now := 0, time.Now().UnixMilli(); i < readings; i++ {
			rows = fmt.Appendf(rows, "%d,%d\n", now-readings+int64(i), i)
		}
		return string(rows)
	})
	rig.Until(t, "the message to be settled", func() bool { return g.Status().Totals.Readings == readings })
	carry(t, g, stick, fmt.Sprint("carried ", readings, " readings"))
	hub, _ := startCollector(t, "")
	hub.Output("import", stick)
	awaitAudit(t, hub, 0, "complete")
	requireOnce(t, logOf(t, hub), g)
}

func TestImport_RefusesAGateway(t *testing.T) {
	t.Parallel()
	stick, g := t.TempDir(), cutOff(t, "", 10)
	carry(t, g, stick, "carried 10 readings")
	requireFailure(t, g.Run("import", stick), "is a gateway's")
	g.Stop()
	requireFailure(t, g.Run("import", stick), "is a gateway's")
	g.Configure(fmt.Sprintf("[[subscribe]]\nurl = 'mqtt://%s'\ntopics = ['#']\n", rig.FreeAddr(t))) // which could be a collector's
	requireFailure(t, g.Run("import", stick), "is a gateway's")
}

func TestImport_IntoAFullCollectorGoesOnLater(t *testing.T) {
	t.Parallel()
	stick, g := t.TempDir(), cutOff(t, "", 0)
	publish(t, g.Addr, "m1", 4000, func(i int) string {
		noise := make([]byte, 256)
		_, _ = rand.NewChaCha8([32]byte{byte(i), byte(i >> 8)}).Read(noise)
		return fmt.Sprintf(`{"noise":"%x"}`, noise)
	})
	carry(t, g, stick, "carried 4000 readings")
	upstream := rig.StartUpstream(t)
	upstream.Fail(http.StatusServiceUnavailable)
	hub := rig.New(t, rig.Options{Collector: true, Config: "id = 'hub'\n[buffer]\nmax_size = '1MiB'\n" + uplinkTo("out", upstream.URL)})
	requireFailure(t, hub.Run("import", stick), "buffer is full", "keep the stick")
	evicting := rig.New(t, rig.Options{Collector: true, Config: "[buffer]\nmax_size = '1MiB'\nwhen_full = 'drop_oldest'\n"})
	requireFailure(t, evicting.Run("import", stick), "was full, and evicted")
	upstream.Fail(0)
	hub.Start()
	hub.Output("import", stick)
	requireOnce(t, upstream.WaitForReadings(4000), g)
}
