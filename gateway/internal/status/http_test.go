package status

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

type sourceFunc func() Status

func (f sourceFunc) Status() Status { return f() }

func (sourceFunc) Charts(uplink string) []Chart {
	if uplink != "cloud" {
		return nil
	}
	return []Chart{{Start: noon, Step: 10, Happened: []uint64{3, 3}, Delivered: []uint64{0, 6}}}
}

func (sourceFunc) Find(query string) Found { return Found{Devices: []Device{{Name: "found " + query}}} }

func serving(change func(*Status)) http.Handler {
	return Handler(sourceFunc(func() Status { return withWarnings(change) }))
}

func request(handler http.Handler, method, path string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest(method, path, nil))
	return response
}

func TestHandler(t *testing.T) {
	handler := serving(outage)
	for _, c := range []struct {
		path              string
		code              int
		contentType, body string
	}{
		{"/", 200, "text/html", "<title>Tidemark"},
		{"/status", 200, "application/json", `"level":"warning"`},
		{"/metrics", 200, "text/plain; version=0.0.4", "tidemark_pending_readings 1200\n"},
		{"/healthz", 200, "text/plain", "Data is safe"},
		{"/charts?uplink=cloud", 200, "application/json", `"delivered":[0,6]`},
		{"/charts?uplink=other", 404, "text/plain", "no such uplink"},
		{"/devices?find=a%26b%E2%80%AE", 200, "application/json", `"name":"found a\u0026b\u202e"`},
		{"/fleet.js", 200, "text/javascript", "showFleet"},
		{"/other", 404, "text/plain", "not found"},
	} {
		r := request(handler, http.MethodGet, c.path)
		if r.Code != c.code || !strings.HasPrefix(r.Header().Get("Content-Type"), c.contentType) || !strings.Contains(r.Body.String(), c.body) {
			t.Errorf("%s: %d %v %s", c.path, r.Code, r.Header(), r.Body)
		}
		if !strings.Contains(r.Header().Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s has no policy", c.path)
		}
		if code := request(handler, http.MethodHead, c.path).Code; code != c.code {
			t.Errorf("HEAD %s: %d", c.path, code)
		}
		for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodDelete, http.MethodOptions} {
			if code := request(handler, method, c.path).Code; code != http.StatusMethodNotAllowed {
				t.Errorf("%s %s: %d", method, c.path, code)
			}
		}
	}
}

func TestHandler_ServesAllThatThePageNames(t *testing.T) {
	var text string
	files, _ := fs.Glob(pageFiles, "page/*")
	for _, file := range files {
		text += read(t, "gateway/internal/status/"+file)
	}
	references := regexp.MustCompile(`(?:href="|src="|from "\./)([^"]+)"`).FindAllStringSubmatch(text, -1)
	if len(references) < 5 {
		t.Fatalf("found only %v", references)
	}
	for _, reference := range references {
		if r := request(serving(outage), http.MethodGet, "/"+reference[1]); r.Code != http.StatusOK || r.Body.Len() == 0 {
			t.Errorf("%s: %d", reference[1], r.Code)
		}
	}
}

func TestHandler_Unhealthy(t *testing.T) {
	r := request(serving(func(s *Status) { s.Buffer.Stalled = 45 }), http.MethodGet, "/healthz")
	if r.Code != http.StatusServiceUnavailable || !strings.Contains(r.Body.String(), "stuck") {
		t.Errorf("%d %s", r.Code, r.Body)
	}
}

func TestHandler_Deadlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		release := make(chan struct{})
		handler := Handler(sourceFunc(func() Status {
			calls.Add(1)
			<-release
			return withWarnings(outage)
		}))
		for _, path := range []string{"/healthz", "/status", "/metrics"} {
			if r := request(handler, http.MethodGet, path); r.Code != http.StatusServiceUnavailable || calls.Load() != 1 {
				t.Errorf("%s: %d, after %d calls", path, r.Code, calls.Load())
			}
		}
		close(release)
		if r := request(handler, http.MethodGet, "/healthz"); r.Code != http.StatusOK {
			t.Errorf("after the deadlock: %d", r.Code)
		}
	})
}
