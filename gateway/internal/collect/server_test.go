package collect

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/broker/sinktest"
	"github.com/tidemark-iot/tidemark/gateway/internal/config"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

func gzipped(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(data) // to memory
	w.Close()
	return out.Bytes()
}

func zstded(data []byte) []byte {
	w, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest)) // the options are valid
	return w.EncodeAll(data, nil)
}

type testServer struct {
	*Server
	t      *testing.T
	sink   *sinktest.Sink
	client *http.Client
	full   atomic.Bool
	stop   func()
	log    bytes.Buffer // to be read after stop
}

func serve(t *testing.T, listen config.Listen, adjust ...func(*ServerConfig)) *testServer {
	listen.URL, listen.MaxConnections = &url.URL{Scheme: "http", Host: "127.0.0.1:0"}, 100
	if listen.TLS.CertFile != "" {
		listen.URL.Scheme = "https"
	}
	if listen.MaxMessageSize == 0 {
		listen.MaxMessageSize = 1 << 20
	}
	s := &testServer{t: t, sink: sinktest.New(), client: &http.Client{Transport: &http.Transport{}}}
	log := slog.New(slog.NewTextHandler(&s.log, nil))
	blocked := func() error {
		if s.full.Load() {
			return errors.New("it is full")
		}
		return nil
	}
	cfg := ServerConfig{Listen: []config.Listen{listen}, Receiver: NewReceiver(s.sink, testQuota, log), Blocked: blocked, Now: time.Now, Logger: log}
	for _, change := range adjust {
		change(&cfg)
	}
	var err error
	s.Server, err = Listen(cfg)
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		s.Serve(ctx)
	}()
	s.stop = func() {
		cancel()
		<-done
	}
	t.Cleanup(s.stop)
	return s
}

// post returns the status, any Retry-After and the answer, or else the error.
func (s *testServer) post(body io.Reader, headers ...string) string {
	request, err := http.NewRequest(http.MethodPost, s.URLs()[0]+"/any//path?x", body)
	if err != nil {
		return err.Error()
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	response, err := s.client.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body) // the comparison shows it
	return fmt.Sprintf("%d [%s] %s", response.StatusCode, response.Header.Get("Retry-After"), answer)
}

func (s *testServer) require(want string, body []byte, headers ...string) {
	s.t.Helper()
	if got := s.post(bytes.NewReader(body), headers...); !strings.HasPrefix(got, want) {
		s.t.Errorf("%.40q with %q: got %q, want %q", body, headers, got, want)
	}
}

func (s *testServer) stored() (records int) {
	for _, packed := range s.sink.State().Records {
		must(s.t, packed.Each(func(*store.Entry) { records++ }))
	}
	return records
}

func readings(count int) (records []event.Record) {
	for i := range count {
		records = append(records, reading("s", event.Offset(i+1), i))
	}
	return records
}

func TestServer_TakesEveryEncoding(t *testing.T) {
	s, text := serve(t, config.Listen{}), lines(readings(3)...)
	batch := new(event.BatchEncoder).Append(nil, readings(3))
	s.require("200", text)
	s.require("200", bytes.ReplaceAll(bytes.TrimSpace(text), []byte("\n"), []byte("\r\n\n")))
	s.require("200", batch)
	s.require("200", gzipped(batch), "Content-Encoding: gzip")
	for range 2 * maxDecoders { // so that each is used again
		s.require("200", gzipped(text), "Content-Encoding: GZIP")
		s.require("200", zstded(text), "Content-Encoding: zstd")
	}
	for _, probe := range [][]byte{nil, gzipped(nil), new(event.BatchEncoder).Append(nil, nil)} {
		s.require("200", probe)
	}
	if want := 3 * (4 + 4*maxDecoders); s.stored() != want {
		t.Errorf("%d records, want %d", s.stored(), want)
	}
}

func TestServer_StoresNothingOfABadBody(t *testing.T) {
	s, text, blank := serve(t, config.Listen{}), lines(readings(3000)...), bytes.Repeat([]byte(" "), 1<<20+1)
	huge := reading("s", 1, 1)
	huge.Reading.Payload, huge.Reading.Message = nil, bytes.Repeat([]byte("x"), testQuota/8)
	s.require("400 [] line 3001: not a record", append(text, "{}"...))
	s.require("400 [] cannot decompress", gzipped(text)[:500])
	s.require("400 [] cannot decompress", zstded(text)[:500])
	s.require("400 [] bad batch", new(event.BatchEncoder).Append(nil, readings(3))[:20])
	s.require("415", text[:0], "Content-Encoding: br")
	s.require("413 [] too large: it expands", gzipped(blank))
	s.require("413 [] too large: it expands", zstded(blank))
	s.require("413 [] line 1: too large: a record", lines(huge))
	if got := s.post(io.MultiReader(bytes.NewReader(blank))); !strings.HasPrefix(got, "413") { // of unknown length
		t.Error(got)
	}
	for request, want := range map[string]int{
		"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 1048577\r\nExpect: 100-continue\r\n\r\n":      http.StatusRequestEntityTooLarge,
		"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 9000\r\n\r\n" + string(lines(readings(1)...)): http.StatusRequestTimeout,
		"GET / HTTP/1.1\r\nHost: x\r\n\r\n": http.StatusMethodNotAllowed,
	} {
		if got := s.raw(request); got != want {
			t.Errorf("%q: got %d, want %d", request, got, want)
		}
	}
	if stats := s.Stats(); s.stored() != 0 || stats.Malformed != 5 || stats.Oversized != 5 {
		t.Errorf("%d records stored; %+v", s.stored(), stats)
	}
	if !s.memory.usual.TryAcquire(bodyBudget) {
		t.Error("memory was not given back")
	}
}

// raw sends a request and nothing more.
func (s *testServer) raw(request string) (status int) {
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.URLs()[0], "http://"))
	must(s.t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, request)
	must(s.t, errors.Join(err, conn.(*net.TCPConn).CloseWrite()))
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must(s.t, err)
	defer response.Body.Close()
	return response.StatusCode
}

func TestServer_TakesMoreAtOnceThanItHasMemoryFor(t *testing.T) {
	const senders = 3 * largeBodies
	s := serve(t, config.Listen{MaxMessageSize: 16 << 20})
	must(t, s.memory.usual.Acquire(t.Context(), bodyBudget-2*usualBody))
	body, answers := append(bytes.Repeat([]byte(" "), usualBody), lines(readings(2)...)...), make(chan string)
	for range senders {
		go func() { answers <- s.post(bytes.NewReader(body)) }()
	}
	for range senders {
		if got := <-answers; !strings.HasPrefix(got, "200") {
			t.Error(got)
		}
	}
	if s.stored() != 2*senders || !s.memory.large.TryAcquire(largeBodies) {
		t.Errorf("%d records stored, or memory was not given back", s.stored())
	}
}

func TestServer_SilentSendersHoldUpNoOther(t *testing.T) {
	const silent = 2 * bodyBudget / usualBody
	s := serve(t, config.Listen{MaxMessageSize: 16 << 20})
	for range silent {
		conn, err := net.Dial("tcp", strings.TrimPrefix(s.URLs()[0], "http://"))
		must(t, err)
		defer conn.Close()
		_, err = io.WriteString(conn, "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 16000000\r\nExpect: 100-continue\r\n\r\n")
		must(t, err)
		_, err = conn.Read(make([]byte, 64)) // its body is now being waited for
		must(t, err)
	}
	s.require("200", lines(readings(3000)...))
}

func TestServer_TakesABodyOfExactlyTheLimit(t *testing.T) {
	for _, limit := range []int{100, smallBody, smallBody + 1, usualBody, usualBody + 1} {
		s := serve(t, config.Listen{MaxMessageSize: config.Size(limit)})
		blank := bytes.Repeat([]byte(" "), limit+1)
		s.require("200", blank[:limit])
		fits, over := s.post(io.MultiReader(bytes.NewReader(blank[:limit]))), s.post(io.MultiReader(bytes.NewReader(blank)))
		if !strings.HasPrefix(fits, "200") || !strings.HasPrefix(over, "413") || !s.memory.usual.TryAcquire(bodyBudget) {
			t.Errorf("limit %d, with no length: %q and %q", limit, fits, over)
		}
	}
}

// hold posts a body that the sink does not commit.
func (s *testServer) hold(body []byte) <-chan string {
	s.sink.Hold()
	answer := make(chan string, 1)
	go func() { answer <- s.post(bytes.NewReader(body)) }()
	sinktest.Await(s.t, "a call to hurry", func() bool { return s.sink.State().Hurries > 0 })
	return answer
}

func TestServer_ConfirmsOnlyWhenAllIsStored(t *testing.T) {
	s := serve(t, config.Listen{})
	answer := s.hold(lines(readings(3000)...))
	held := s.sink.State().Held
	if len(held) < 2 || held[0].Waiter == nil {
		t.Fatalf("want several chunks that a full buffer cannot drop; got %d", len(held))
	}
	s.sink.Commit(len(held) - 1)
	select {
	case got := <-answer:
		t.Fatalf("answered early: %s", got)
	case <-time.After(100 * time.Millisecond):
	}
	if s.sink.Commit(1); !strings.HasPrefix(<-answer, "200") || s.stored() != 3000 {
		t.Errorf("not confirmed, with %d records stored", s.stored())
	}
}

func TestServer_AsksForARetryWhenFull(t *testing.T) {
	s := serve(t, config.Listen{})
	answer := s.hold(lines(readings(1)...))
	s.full.Store(true)
	if got := <-answer; got != "503 [2] it is full\n" {
		t.Error(got)
	}
	s.require("503 [2] it is full", lines(readings(1)...))
	s.sink.Resume()
	s.full.Store(false)
	s.require("200", lines(readings(1)...))
}

func TestServer_StopsThoughARequestWaits(t *testing.T) {
	s := serve(t, config.Listen{})
	answer := s.hold(lines(readings(1)...))
	if s.stop(); strings.HasPrefix(<-answer, "2") || s.Stats().Connections != 0 {
		t.Errorf("confirmed, or left open: %+v", s.Stats())
	}
}

func TestServer_ChecksTheToken(t *testing.T) {
	s, body := serve(t, config.Listen{Token: "old"}), lines(readings(1)...)
	for _, header := range []string{"", "old", "Bearer", "Bearer ol", "Bearer older", "Basic old"} {
		s.require("401", body, "Authorization: "+header)
	}
	s.require("200", body, "Authorization: bearer old")
	fresh := s.listeners[0].Listen
	if fresh.Token = ""; s.reload([]config.Listen{fresh}) == nil {
		t.Error("a reload took the token away")
	}
	fresh.Token = "new"
	must(t, s.reload([]config.Listen{fresh}))
	s.require("401", body, "Authorization: Bearer old")
	s.require("200", body, "Authorization: Bearer new")
	if s.stored() != 2 || s.Stats().FailedLogins != 7 {
		t.Errorf("%d records stored; %+v", s.stored(), s.Stats())
	}
	open := serve(t, config.Listen{Token: "old", AllowAnonymous: true})
	open.require("200", body)
	open.require("401", body, "Authorization: Bearer new")
}

func TestServer_ChecksClientCertificates(t *testing.T) {
	first, second := sinktest.NewAuthority(t), sinktest.NewAuthority(t)
	own := first.Issue("collector")
	s := serve(t, config.Listen{TLS: config.TLSFiles{CAFile: first.CertFile, CertFile: own.CertFile, KeyFile: own.KeyFile}})
	client := func(pairs ...tls.Certificate) *http.Client {
		return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: first.Pool, Certificates: pairs}}}
	}
	known, next := client(first.Issue("barn").Pair), client(second.Issue("barn").Pair)
	admits := func(c *http.Client) bool {
		s.client = c
		return strings.HasPrefix(s.post(nil), "200")
	}
	if admits(client()) || admits(next) || !admits(known) {
		t.Fatal("the wrong clients got in")
	}
	sinktest.Await(t, "the failures to be counted", func() bool { return s.Stats().FailedLogins == 2 })
	must(t, os.WriteFile(first.CertFile, []byte("torn"), 0o600))
	if s.reload(nil) == nil || !admits(known) {
		t.Fatal("a bad file was taken")
	}
	must(t, os.Rename(second.CertFile, first.CertFile))
	must(t, s.reload(nil))
	admits(known) // the last request of its connection
	if admits(known) || !admits(next) {
		t.Error("the new authority is not in force")
	}
}

func TestServer_TakesOldCiphersOnlyIfAsked(t *testing.T) {
	authority := sinktest.NewAuthority(t)
	own := authority.Issue("collector")
	for _, legacy := range []bool{false, true} {
		s := serve(t, config.Listen{TLS: config.TLSFiles{CertFile: own.CertFile, KeyFile: own.KeyFile}, LegacyCiphers: legacy})
		must(t, s.reload(nil))
		s.client.Transport = &http.Transport{TLSClientConfig: &tls.Config{
			RootCAs: authority.Pool, MaxVersion: tls.VersionTLS12, CipherSuites: []uint16{tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256},
		}}
		answer := s.post(nil)
		s.stop()
		if log := s.log.String(); strings.HasPrefix(answer, "200") != legacy || strings.Contains(log, "legacy_ciphers = true") == legacy {
			t.Errorf("legacy_ciphers = %t: %s\n%s", legacy, answer, log)
		}
	}
}

func (s *testServer) reload(fresh []config.Listen) error {
	apply, err := s.PrepareReload(fresh)
	if err == nil {
		apply()
	}
	return err
}
