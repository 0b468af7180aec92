package status

import (
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"io"
	"net/http"
	"path"
	"time"
)

//go:embed page
var pageFiles embed.FS

// A file server would cost more than the page weighs.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml",
}

const (
	// Trusted types make the browser refuse any text that a script would turn into markup.
	policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

	answerLimit = 8 * time.Second // below Prometheus's default timeout

	plainText = "text/plain; charset=utf-8"
)

// Handler serves the read-only status port.
func Handler(source Source) http.Handler {
	p := &port{source: source, turn: make(chan struct{}, 1)}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", serveFile)
	mux.HandleFunc("GET /{file}", serveFile)
	mux.Handle("GET /status", p.withStatus(serveJSON))
	mux.Handle("GET /metrics", p.withStatus(serveMetrics))
	mux.Handle("GET /healthz", p.withStatus(serveHealth))
	mux.HandleFunc("GET /charts", p.serveCharts)
	mux.HandleFunc("GET /devices", p.serveDevices)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			w.Header().Set("Allow", "GET, HEAD")
			http.Error(w, "the status port is read-only", http.StatusMethodNotAllowed)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

// A failed write below means that the client has gone, so it is ignored.

func serveFile(w http.ResponseWriter, r *http.Request) {
	file := cmp.Or(r.PathValue("file"), "index.html")
	content, err := pageFiles.ReadFile("page/" + file)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", contentTypes[path.Ext(file)])
	_, _ = w.Write(content)
}

func serveJSON(w http.ResponseWriter, s *Status) {
	w.Header().Set("Content-Type", "application/json")
	if err := s.WriteJSON(w); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

func serveMetrics(w http.ResponseWriter, s *Status) {
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = w.Write(s.metrics())
}

func serveHealth(w http.ResponseWriter, s *Status) {
	w.Header().Set("Content-Type", plainText)
	if !s.Healthy() {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_, _ = io.WriteString(w, s.Summary+"\n")
}

type port struct {
	source Source
	turn   chan struct{} // held while the source is being asked
}

// ask runs question, and answers 503 if the gateway is too stuck for that. Such a
// call cannot be stopped, but there is only ever one, however many clients come.
func (p *port) ask(w http.ResponseWriter, r *http.Request, question func()) (answered bool) {
	ctx, cancel := context.WithTimeout(r.Context(), answerLimit)
	defer cancel()
	select {
	case p.turn <- struct{}{}:
		done := make(chan struct{})
		go func() {
			question()
			<-p.turn
			close(done)
		}()
		select {
		case <-done:
			return true
		case <-ctx.Done():
		}
	case <-ctx.Done():
	}
	http.Error(w, atRisk+"the gateway is stuck; restart it.", http.StatusServiceUnavailable)
	return false
}

func (p *port) withStatus(serve func(http.ResponseWriter, *Status)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var s Status
		if p.ask(w, r, func() { s = p.source.Status() }) {
			serve(w, &s)
		}
	}
}

func (p *port) serveCharts(w http.ResponseWriter, r *http.Request) {
	var charts []Chart
	uplink := r.URL.Query().Get("uplink")
	if !p.ask(w, r, func() { charts = p.source.Charts(uplink) }) {
		return
	}
	if charts == nil {
		http.Error(w, "no such uplink; ask for /charts?uplink=NAME", http.StatusNotFound)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(charts)
}

func (p *port) serveDevices(w http.ResponseWriter, r *http.Request) {
	var found Found
	query := r.URL.Query().Get("find")
	if p.ask(w, r, func() { found = p.source.Find(query) }) {
		w.Header().Set("Content-Type", "application/json")
		_ = writeJSON(w, found)
	}
}
