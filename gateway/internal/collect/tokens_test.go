package collect

import (
	"bytes"
	"context"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/config"
	"github.com/tidemark-iot/tidemark/gateway/internal/status"
)

// tokenLine has the quickest hash that the file takes.
func tokenLine(gateway, token string) string {
	sum := sha512.Sum512([]byte(token + "salt"))
	return gateway + ":$6$c2FsdA==$" + base64.StdEncoding.EncodeToString(sum[:]) + "\n"
}

// withTokens gives each gateway the token "key-" and its id.
func withTokens(t *testing.T, gateways ...string) config.Listen {
	listen := config.Listen{TokensFile: filepath.Join(t.TempDir(), "sites")}
	var text []byte
	for _, gateway := range gateways {
		text = append(text, tokenLine(gateway, "key-"+gateway)...)
	}
	must(t, os.WriteFile(listen.TokensFile, text, 0o600))
	return listen
}

func bearer(token string) string { return "Authorization: Bearer " + token }

func bodyOf(gateways ...string) []byte { return lines(readingsOf(gateways...)...) }

func TestTokens_AdmitOnlyTheirOwnGateway(t *testing.T) {
	t.Parallel()
	asBatch := func(records ...event.Record) []byte { return new(event.BatchEncoder).Append(nil, records) }
	for name, encode := range map[string]func(...event.Record) []byte{
		"json": lines, "cbor": asBatch,
		"gzip":      func(r ...event.Record) []byte { return gzipped(lines(r...)) },
		"zstd cbor": func(r ...event.Record) []byte { return zstded(asBatch(r...)) },
	} {
		s := serve(t, withTokens(t, "barn", "mill"), askAllButShed)
		s.require(`401 [] the collector's tokens_file does not have this token for gateway "mill"`, encode(readingsOf("mill")...), bearer("key-barn"))
		s.require(`200 [] {"for":"barn"}`, encode(readingsOf("barn", "barn")...), bearer("key-barn"))
		s.require(`403 [] the token is that of gateway "barn", and admits no records of "mill"`, encode(readingsOf("mill")...), bearer("key-barn"))
		s.require("403", encode(readingsOf("dock")...), bearer("key-barn"))
		s.require("401", encode(readingsOf("barn")...), bearer("guess"))
		s.require("401", encode(readingsOf("barn")...), bearer(""))
		s.require("401", encode(readingsOf("barn")...))
		s.require("200", encode(readingsOf("mill")...), bearer("key-mill"))
		stats := s.Stats()
		want := []status.Publisher{{Topic: "mill"}, {ClientID: "barn", Topic: "mill"}, {ClientID: "barn", Topic: "dock"}, {Topic: "barn"}}
		if s.stop(); s.stored() != 3 || stats.Denied != 4 || stats.FailedLogins != 4 || !slices.Equal(stats.Denials, want) {
			t.Errorf("%s: %d records stored; %+v", name, s.stored(), stats)
		}
		if log := s.log.String(); strings.Contains(log, "key-") || !strings.Contains(log, "admits no records of") {
			t.Errorf("%s: the log is\n%s", name, log)
		}
	}
}

func TestTokens_OneForeignRecordRefusesTheWholeBody(t *testing.T) {
	t.Parallel()
	s := serve(t, withTokens(t, "barn", "mill"))
	const future = `{"type":"future","id":"s-1","offset":1,`
	many := bodyOf(slices.Repeat([]string{"barn"}, 2000)...) // several chunks
	for _, last := range []string{
		string(bodyOf("mill")), string(bodyOf("")), string(bodyOf("Barn")), string(lines(watermark("mill", "s", 1, 0, false))),
		future + `"gateway":"mill"}`,
	} {
		s.require("403", slices.Concat(many, []byte(last)), bearer("key-barn"))
		s.require("403", []byte(last), bearer("key-barn"))
	}
	s.require("200", []byte(future+`"gateway":"barn","own":{"gateway":"mill"}}`), bearer("key-barn"))
	if s.stored() != 1 {
		t.Errorf("%d records stored", s.stored())
	}
}

func TestTokens_TwoSitesWithOneToken(t *testing.T) {
	t.Parallel()
	listen := withTokens(t)
	must(t, os.WriteFile(listen.TokensFile, []byte(tokenLine("barn", "same")+tokenLine("mill", "same")+tokenLine("dock", "other")), 0o600))
	s := serve(t, listen, askAllButShed)
	for _, gateway := range []string{"barn", "mill", "barn", "mill"} {
		s.require(`200 [] {"for":"`+gateway, bodyOf(gateway), bearer("same"))
	}
	s.require("403", bodyOf("barn", "mill"), bearer("same"))
	s.require("403", bodyOf("dock"), bearer("same"))
	if s.stop(); strings.Count(s.log.String(), "have the same token") != 1 {
		t.Errorf("the log is\n%s", s.log.String())
	}
}

func TestTokens_AReloadAppliesToOpenConnections(t *testing.T) {
	t.Parallel()
	s, listen := serve(t, config.Listen{AllowAnonymous: true}), withTokens(t, "barn", "mill")
	reload := func(text string) error {
		must(t, os.WriteFile(listen.TokensFile, []byte(text), 0o600))
		return s.reload([]config.Listen{listen})
	}
	s.require("200", bodyOf("barn"))
	listen.Token = "fleet"
	must(t, s.reload([]config.Listen{listen}))
	s.require("401", bodyOf("barn"))
	s.require("200", bodyOf("barn", "dock"), bearer("fleet"))
	s.require("200", bodyOf("mill"), bearer("key-mill"))

	listen.Token = ""
	if reload("torn") == nil || s.reload([]config.Listen{{}}) == nil {
		t.Error("a bad file, or none, was taken")
	}
	s.require("200", bodyOf("dock"), bearer("fleet"))
	s.require("200", bodyOf("barn"), bearer("key-barn"))
	must(t, reload(tokenLine("mill", "new")+tokenLine("dock", "key-dock")))
	s.require("401", bodyOf("barn"), bearer("key-barn"))
	s.require("401", bodyOf("mill"), bearer("key-mill"))
	s.require("401", bodyOf("dock"), bearer("fleet"))
	s.require("200", bodyOf("mill"), bearer("new"))
	s.require("200", bodyOf("dock"), bearer("key-dock"))
	must(t, reload("# none\n"))
	s.require("401", bodyOf("dock"), bearer("key-dock"))
}

func TestTokens_ARequestThatNamesNoGateway(t *testing.T) {
	t.Parallel()
	gateways := make([]string, 10_000)
	for i := range gateways {
		gateways[i] = fmt.Sprint("site", i)
	}
	few, many, tooLarge := serve(t, withTokens(t, gateways[:maxTried]...)), serve(t, withTokens(t, gateways...)), bytes.Repeat([]byte("\n"), 1<<20+1)
	for i, c := range []struct {
		body      []byte
		few, many string
	}{{nil, "200", "400 [] the token cannot be checked"}, {[]byte("torn"), "400 [] line 1", "400 [] line 1"}, {gzipped(tooLarge), "413", "413"}} {
		few.require("401", c.body, bearer("guess"))
		few.require(c.few, c.body, bearer("key-"+gateways[i]))
		many.require(c.many, c.body, bearer("key-"+gateways[i]))
		many.require("401", c.body, bearer("guess"), gatewayHeader+": "+gateways[i])
		many.require(c.few, c.body, bearer("key-"+gateways[i]), gatewayHeader+": "+gateways[i])
	}
	many.require("403", nil, bearer("key-site0"), gatewayHeader+": site1")
}

func TestTokens_AProvenTokenWaitsForNoStranger(t *testing.T) {
	t.Parallel()
	s, large := serve(t, withTokens(t, "barn")), bodyOf(slices.Repeat([]string{"barn"}, 200)...)
	must(t, s.strangers.memory.usual.Acquire(t.Context(), bodyBudget)) // as slow senders of wrong tokens would
	s.require("200", bodyOf("barn"), bearer("key-barn"))
	for range cap(s.turns.workers) {
		s.turns.workers <- struct{}{}
	}
	s.require("200", large, bearer("key-barn"))
}

func TestTurns_AFloodDelaysOthersByOneTurn(t *testing.T) {
	for name, c := range map[string]struct {
		flood func(i int) (address, gateway string)
		from  string
	}{
		"many ids":      {func(i int) (string, string) { return fmt.Sprint("192.0.2.1:", i), fmt.Sprint("site", i) }, "192.0.2.2:1"},
		"the same id":   {func(i int) (string, string) { return fmt.Sprintf("[2001:db8::%x]:1", i), "barn" }, "[2001:db8:1::1]:1"},
		"the same host": {func(i int) (string, string) { return fmt.Sprint("192.0.2.1:", i), "mill" }, "192.0.2.1:1"},
	} {
		// Senders share a queue by chance, once in hundreds of seeds.
		if !slices.ContainsFunc(make([]int, 5), func(int) bool { return turnsBefore(t, c.flood, c.from) <= 1 }) {
			t.Errorf("%s: the sender waits for the flood", name)
		}
	}
}

// turnsBefore counts the turns that a waiting flood gets before "barn" does.
func turnsBefore(t *testing.T, flood func(int) (address, gateway string), from string) int {
	var order []bool
	synctest.Test(t, func(*testing.T) {
		turns, senders := newTurns(), sync.WaitGroup{}
		turns.workers = make(chan struct{}, 1)
		turns.workers <- struct{}{}
		send := func(address, gateway string, right bool) {
			senders.Go(func() { _ = turns.do(context.Background(), address, gateway, func() { order = append(order, right) }) })
			synctest.Wait()
		}
		for i := range 20 {
			address, gateway := flood(i)
			send(address, gateway, false)
		}
		send(from, "barn", true)
		<-turns.workers
		senders.Wait()
	})
	return slices.Index(order, true)
}
