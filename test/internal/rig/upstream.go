package rig

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/tidemark-iot/tidemark/event"
)

// Upstream is an HTTP server that keeps the records it accepts. Its methods
// may be called from any goroutine, but WaitForReadings only from the test's.
type Upstream struct {
	URL, Addr string

	t         testing.TB
	mu        sync.Mutex
	statusFor func([]event.Record) int
	requests  int
	records   []event.Record
	readings  []event.Record
	seen      map[event.ID]bool
}

// StartUpstream starts a server that takes JSON Lines and CBOR batches on any path.
func StartUpstream(t testing.TB) *Upstream {
	u := &Upstream{t: t, seen: map[event.ID]bool{}}
	server := httptest.NewServer(http.HandlerFunc(u.serve))
	t.Cleanup(server.Close)
	u.URL, u.Addr = server.URL, server.Listener.Addr().String()
	return u
}

// Fail answers every request with this HTTP status; zero accepts them again.
func (u *Upstream) Fail(status int) { u.FailIf(func([]event.Record) int { return status }) }

// FailIf asks statusFor for the status of each request, one at a time; zero accepts it.
func (u *Upstream) FailIf(statusFor func(batch []event.Record) (status int)) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.statusFor = statusFor
}

func (u *Upstream) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler) // the link was cut or the sender killed
	}
	batch, err := decode(body, r.Header.Get("Content-Encoding"))
	if err != nil {
		u.t.Errorf("upstream got a body that it cannot read: %v", err)
		w.WriteHeader(http.StatusInternalServerError)
		return
	}
	w.WriteHeader(u.take(batch))
}

func (u *Upstream) take(batch []event.Record) (status int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.requests++
	if u.statusFor != nil {
		if status := u.statusFor(batch); status != 0 {
			return status
		}
	}
	u.records = append(u.records, batch...)
	for _, record := range batch {
		if record.Type == event.TypeReading && !u.seen[record.ID] {
			u.seen[record.ID], u.readings = true, append(u.readings, record)
		}
	}
	return http.StatusNoContent
}

func decode(body []byte, encoding string) (records []event.Record, err error) {
	if body, err = expand(body, encoding); err != nil {
		return nil, err
	}
	if event.IsBatch(body) {
		return event.DecodeBatch(body)
	}
	for line := range bytes.Lines(body) {
		var record event.Record
		if err := record.UnmarshalJSON(bytes.TrimSpace(line)); err != nil {
			return nil, fmt.Errorf("%w in %.200q", err, line)
		}
		records = append(records, record)
	}
	return records, nil
}

func expand(body []byte, encoding string) ([]byte, error) {
	switch {
	case len(body) == 0:
	case encoding == "gzip":
		reader, err := gzip.NewReader(bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		return io.ReadAll(reader)
	case encoding == "zstd":
		return zstd.DecodeTo(nil, body)
	}
	return body, nil
}

// Requests counts the requests so far, failed ones and probes included.
func (u *Upstream) Requests() int {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.requests
}

// Records returns all that was accepted, in order of arrival, repeats included.
func (u *Upstream) Records() []event.Record {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Clip(u.records)
}

// Readings returns the first arrival of each reading's id.
func (u *Upstream) Readings() []event.Record {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Clip(u.readings)
}

// WaitForReadings returns Readings once it has at least count.
func (u *Upstream) WaitForReadings(count int) []event.Record {
	u.t.Helper()
	Until(u.t, fmt.Sprintf("%d readings upstream", count), func() bool { return len(u.Readings()) >= count })
	return u.Readings()
}

// Lines returns Records as JSON Lines, which is what an audit reads.
func (u *Upstream) Lines() io.Reader {
	var lines []byte
	for _, record := range u.Records() {
		lines = append(record.AppendJSON(lines), '\n')
	}
	return bytes.NewReader(lines)
}
