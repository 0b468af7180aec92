package collect

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidemark-iot/tidemark/test/internal/rig"
)

func TestEachSiteHasItsOwnToken(t *testing.T) {
	t.Parallel()
	const config = "id = 'hub'\n[[listen]]\ntokens_file = 'sites'\n"
	collector := rig.New(t, rig.Options{Collector: true, Config: config})
	sites := filepath.Join(collector.Dir, "sites")
	passwd := func(input string, args ...string) {
		t.Helper()
		if result := collector.RunWithInput(input, append([]string{"passwd", sites}, args...)...); result.ExitCode != 0 {
			t.Fatal(result.Stderr)
		}
	}
	if result := collector.Run("check"); result.ExitCode == 0 || !strings.Contains(result.Stderr, "tokens_file") {
		t.Errorf("check passes with no file: %+v", result)
	}
	passwd("\ufeffsecret-barn\r\n", "barn")
	passwd("secret-mill\n", "mill")
	collector.Output("check")
	collector.Configure(config + "allow_anonymous = true")
	if result := collector.Run("check"); result.ExitCode == 0 || !strings.Contains(result.Stderr, "anyone write as any gateway") {
		t.Errorf("check passes with allow_anonymous: %+v", result)
	}
	collector.Configure(config)
	collector.Start()
	if code, _ := post(collector, "", batch(1, 1, counter)); code != http.StatusUnauthorized {
		t.Errorf("with no token, the answer is %d", code)
	}

	site := func(id, token string) string {
		return "id = '" + id + "'\n" + uplinkTo("hq", "http://"+collector.Addr, "token = '"+token+"'", "format = 'cbor'", "types = ['all']")
	}
	barn := rig.Start(t, rig.Options{Config: site("barn", "secret-barn")})
	publish(t, barn.Addr, "m1", 5, counter)
	barn.WaitDrained("hq")

	mill := rig.New(t, rig.Options{Config: site("mill", "secret-barn")})
	if result := mill.Run("check", "--connect"); result.ExitCode == 0 || !strings.Contains(result.Stdout+result.Stderr, "403") {
		t.Errorf("check passes with another site's token: %+v", result)
	}
	mill.Start()
	publish(t, mill.Addr, "m1", 5, counter)
	mill.WaitForWarning("uplink_down", `admits no records of "mill"`)
	collector.WaitForWarning("token_refused", "records of mill with the token of barn")
	requireOnce(t, logOf(t, collector), barn)
	mill.Reload(site("mill", "secret-mill"))
	mill.WaitDrained("hq")

	good, err := os.ReadFile(sites)
	must(t, err)
	must(t, os.WriteFile(sites, []byte("barn:secret-plain\n"), 0o600))
	collector.Reload(config)
	collector.WaitForWarning("reload_failed", "sites:1")
	publish(t, barn.Addr, "m1", 5, counter)
	barn.WaitDrained("hq")

	must(t, os.WriteFile(sites, good, 0o600))
	passwd("", "barn", "--delete")
	collector.Reload(config)
	publish(t, barn.Addr, "m1", 5, counter)
	barn.WaitForWarning("uplink_down", `does not have this token for gateway "barn"`)
	passwd("secret-barn\n", "barn")
	collector.Reload(config)
	barn.WaitDrained("hq")
	requireOnce(t, logOf(t, collector), barn, mill)
	if shown := collector.Log() + collector.Output("status", "--json") + barn.Log() + mill.Log(); strings.Contains(shown, "secret-") {
		t.Errorf("a token is shown:\n%s", shown)
	}
}
