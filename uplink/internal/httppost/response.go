package httppost

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/tidemark-iot/tidemark/internal/topic"
	"github.com/tidemark-iot/tidemark/uplink/internal/link"
)

const (
	maxBody  = 16 << 10 // of an answer
	maxList  = 1 << 20  // of an answer that may list each line of the request
	maxQuote = 200      // of an answer, in an error
)

// classify returns nil if the response confirms the request.
func (b *Backend) classify(response *http.Response) error {
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBody))
	code, page := response.StatusCode, isPage(response.Header, body)
	if code/100 == 2 {
		if page {
			return link.Errorf(link.Unavailable, "%s answered HTTP %d with an HTML page, which confirms nothing; "+
				"look for a captive portal, and check the path in url", address(b.URL), code)
		}
		if err != nil {
			return b.explain(err) // it may have been a page
		}
		if b.Requested != nil && mayBeRequest(body) {
			b.Requested(body)
		}
		return nil
	}
	kind, fix := diagnose(code)
	if code == http.StatusUnauthorized {
		fix = cmp.Or(b.Body.LoginFix, fix)
	}
	quote := ""
	if text := b.quote(string(body)); text != "" && !page && code/100 != 3 {
		quote = " (" + text + ")"
	}
	failure := link.Errorf(kind, "%s answered HTTP %d %s%s; %s", address(b.URL), code, http.StatusText(code), quote, fix)
	switch {
	case response.Header.Get("Retry-After") != "": // it is only busy
		failure.Kind, failure.RetryAfter = link.Unavailable, retryAfter(response.Header, b.Dialer.Now())
	case b.Body.Blame != nil && (kind == link.Rejected || kind == link.Faulted):
		rest, _ := io.ReadAll(io.LimitReader(response.Body, maxList)) // a part of the list is of use too
		if failure.Blame = b.Body.Blame(code, append(body, rest...), b.Dialer.Now()); failure.Blame != nil {
			failure.Kind = link.Rejected
		}
	}
	return failure
}

// mayBeRequest goes by the body alone, as a proxy may rewrite the headers.
func mayBeRequest(body []byte) bool {
	return len(body) <= topic.MaxResendRequest && bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")) && json.Valid(body)
}

// isPage goes by the body, as many frameworks label a plain "ok" as HTML.
func isPage(header http.Header, body []byte) bool {
	labelled := strings.Contains(strings.ToLower(header.Get("Content-Type")), "html")
	return labelled && (bytes.ContainsRune(body, '<') || header.Get("Content-Encoding") != "") ||
		strings.HasPrefix(http.DetectContentType(body), "text/html")
}

func diagnose(code int) (kind link.Kind, fix string) {
	switch code {
	case http.StatusBadRequest, http.StatusUnprocessableEntity: // InfluxDB's partial writes too
		return link.Rejected, "if it refuses every record, check format"
	case http.StatusRequestEntityTooLarge:
		return link.TooLarge, "raise the server's limit, or set max_message_size"
	case http.StatusRequestTimeout:
		return link.Stalled, "the link is too slow for the server's own timeout"
	case http.StatusUnauthorized, http.StatusForbidden:
		return link.Unavailable, "check token, username and password, and their rights"
	case http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusGone:
		return link.Unavailable, "check the path in url"
	case http.StatusUnsupportedMediaType:
		return link.Unavailable, "check format and compression"
	case http.StatusTooManyRequests:
		return link.Unavailable, "set linger or max_messages_per_second to stay within its limits"
	case http.StatusNetworkAuthenticationRequired:
		return link.Unavailable, "a captive portal wants a login"
	case http.StatusNotImplemented, http.StatusHTTPVersionNotSupported, http.StatusInsufficientStorage:
		return link.Unavailable, "see the server's log"
	}
	switch code / 100 {
	case 3:
		return link.Unavailable, "a redirect is never followed; set url to the final address, or look for a captive portal"
	case 5:
		return link.Faulted, "see the server's log"
	}
	return link.Unavailable, "see the server's log"
}

// retryAfter reads a date against the server's own clock, as the gateway's may be wrong.
func retryAfter(header http.Header, now time.Time) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 64); err == nil {
		return time.Duration(min(seconds, math.MaxInt32)) * time.Second
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	if date, err := http.ParseTime(header.Get("Date")); err == nil {
		now = date
	}
	return max(until.Sub(now), 0)
}

func (b *Backend) explain(err error) error {
	failure := *b.Dialer.Explain(address(b.URL), err)
	if strings.Contains(failure.Text, "malformed") { // these quote what the server sent
		return link.Errorf(link.Unavailable, "%s does not answer in HTTP; check the scheme and the port in url", address(b.URL))
	}
	return &failure
}

// quote makes a server's words short, printable and free of secrets.
func (b *Backend) quote(text string) string {
	for _, secret := range b.Secrets {
		text = strings.ReplaceAll(text, secret, "***")
	}
	words := strings.FieldsFunc(strings.ToValidUTF8(text, " "), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	text = strings.Join(words, " ")
	if len(text) > maxQuote {
		text = strings.ToValidUTF8(text[:maxQuote], "") + "..."
	}
	return text
}
