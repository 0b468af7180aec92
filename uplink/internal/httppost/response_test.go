package httppost

import (
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/uplink/internal/link"
)

func TestClassify_RetryAfter(t *testing.T) {
	now := time.Date(2026, 3, 2, 10, 0, 0, 0, time.UTC)
	backend := New(&link.Dialer{Now: func() time.Time { return now }}, &url.URL{Scheme: "http", Host: "h"}, Body{}, Credentials{})
	for _, c := range []struct {
		value, date string
		want        time.Duration
	}{
		{"120", "", 2 * time.Minute},
		{"Mon, 02 Mar 2026 10:00:30 GMT", "", 30 * time.Second},
		{"Mon, 09 Mar 2026 10:00:30 GMT", "Mon, 09 Mar 2026 10:00:00 GMT", 30 * time.Second},
		{"Sun, 01 Mar 2026 10:00:00 GMT", "", 0},
		{"-5", "", 0},
		{"soon", "", 0},
	} {
		header := http.Header{"Retry-After": {c.value}, "Date": {c.date}}
		err := backend.classify(&http.Response{StatusCode: http.StatusTooManyRequests, Header: header, Body: io.NopCloser(strings.NewReader(""))})
		if got := link.AsError(err); got.RetryAfter != c.want || got.Kind != link.Unavailable {
			t.Errorf("%q: got %+v, want %v", c.value, got, c.want)
		}
	}
}
