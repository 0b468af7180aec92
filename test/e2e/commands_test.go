package e2e

import (
	"fmt"
	"net/http"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/tidemark-iot/tidemark/test/internal/rig"
)

func TestCheckConnect_NamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	good, locked, broker, closed := rig.StartUpstream(t), rig.StartUpstream(t), rig.Start(t, rig.Options{}), rig.FreeAddr(t)
	locked.Fail(http.StatusUnauthorized)
	working := uplink("web", good.URL) + uplink("broker", "mqtt://"+broker.Addr)
	g := rig.New(t, rig.Options{Config: working})
	well := g.Run("check", "--connect")
	wantWords(t, well.Stdout, "ok    clock "+g.NTP.Addr(), "ok    uplink web", "ok    uplink broker")
	if well.ExitCode != 0 || well.Stderr != "" {
		t.Errorf("got %+v; it must pass, and log nothing", well)
	}

	g.NTP.SetOn(false)
	g.Configure(working + uplink("locked", locked.URL) + uplink("closed", "mqtt://"+closed) +
		fmt.Sprintf("[[subscribe]]\nurl = 'mqtt://%s'\ntopics = ['tele/#']", closed))
	g.Output("check")
	if locked.Requests() > 0 {
		t.Error("check connected without --connect")
	}
	result := g.Run("check", "--connect")
	wantWords(t, result.Stdout, "FAIL  clock "+g.NTP.Addr(), "ok    uplink web", "FAIL  uplink locked", "401", "FAIL  uplink closed", "refused", "FAIL  subscribe")
	if result.ExitCode != exitFailure || len(good.Records()) > 0 || broker.Status().Totals.Messages > 0 {
		t.Errorf("got %+v; it must fail, and send no record", result)
	}
}

func TestDecode_PrintsWhatABatchHolds(t *testing.T) {
	t.Parallel()
	broker := rig.Start(t, rig.Options{})
	client := rig.Connect(t, broker.Addr, "tidemark/test/batch")
	g, upstream := startWithUpstream(t, uplink("batches", "mqtt://"+broker.Addr, "format = 'cbor'", "types = ['reading']"))
	publish(t, g, "a", numbered(0, 1)...)
	batch, want := client.WaitForMessages(1)[0].Payload, lines(upstream.WaitForReadings(1))
	for _, got := range []string{g.RunWithInput(batch, "decode").Stdout, g.Output("decode", writeFile(t, batch))} {
		if got != want {
			t.Errorf("got  %swant %s", got, want)
		}
	}
	for _, bad := range []string{"", want, batch[:len(batch)-1]} {
		wantRefusal(t, g.RunWithInput(bad, "decode"), exitFailure, "batch")
	}
}

func TestVersionHelpAndCompletion(t *testing.T) {
	t.Parallel()
	g := rig.New(t, rig.Options{})
	wantWords(t, g.Output("version"), "tidemark ", runtime.GOOS+"/"+runtime.GOARCH)
	help := g.Output("--help")
	for command := range strings.FieldsSeq("run demo check try analyze status read replay verify collect decode passwd version completion") {
		wantWords(t, help, "\n  "+command+" ")
	}
	for _, shell := range []string{"bash", "zsh", "fish"} {
		wantWords(t, g.Output("completion", shell), "tidemark", "__complete")
	}
}

func TestDemo_ShowsTheOutageAndBothClocks(t *testing.T) {
	t.Parallel()
	scratch, err := os.MkdirTemp("", "demo")
	must(t, err)
	defer os.RemoveAll(scratch)
	out := rig.New(t, rig.Options{Env: []string{"TMPDIR=" + scratch}}).Output("demo")
	wantWords(t, out, "3 days 5 h behind", "boiler is 2 h ahead", "its 30 buffered readings are dated", "Audit passed: 1200 readings taken, 1200 delivered, 0 lost")

	var dip, spike bool
	var happened int
	for line := range strings.Lines(strings.ReplaceAll(out, "#", "")) {
		var second string
		var arrived, count int
		if _, err := fmt.Sscan(line, &second, &arrived, &count); err == nil {
			dip, spike, happened = dip || arrived == 0, spike || dip && arrived >= 200, happened+count
			// If the machine stalls, the one corrected sensor's ten readings can move.
			if second != "later" && (count < 90 || count > 150) {
				t.Errorf("%d readings happened in second %s", count, second)
			}
		}
	}
	if !dip || !spike || happened != 1200 {
		t.Errorf("want a dip, then a spike, and 1200 readings by event time:\n%s", out)
	}
	if left, _ := os.ReadDir(scratch); len(left) > 0 {
		t.Errorf("the demo left %v", left)
	}
}
