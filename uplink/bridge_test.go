package uplink

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-iot/tidemark/internal/topic"
)

type askedFeed struct {
	*memoryFeed
	requests []string // to be read once the uplink has stopped
}

func (f *askedFeed) Requested(request []byte) { f.requests = append(f.requests, string(request)) }

func TestHTTP_HandsRequestsToTheFeed(t *testing.T) {
	t.Parallel()
	largest := `{"a":"` + strings.Repeat("x", topic.MaxResendRequest-8) + `"}`
	answers := []string{"", "ok", "[1]", `{"cut":`, "{}{}", largest + " ", strings.Repeat(largest, 3), largest, "{}\n"}
	for format, want := range map[Format][]string{JSON: {largest, "{}\n"}, CBOR: {largest, "{}\n"}, Influx: nil} {
		next := make(chan string, 1)
		e := &endpoint{inbox: inbox{refuses: everything}, refusal: func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, <-next) }}
		feed := &askedFeed{memoryFeed: newFeed()}
		u := start(t, Config{URL: parseURL(t, "http://"+e.serve(t, listen(t))+"/write?db=x"), Format: format}, feed)
		for i, answer := range answers {
			before := u.meter.Used()
			next <- answer
			feed.add(reading(i + 1))
			feed.drained(t)
			if used := u.meter.Used() - before; answer == largest && used < topic.MaxResendRequest {
				t.Errorf("%s: the meter counted %v for the largest request", format, used)
			}
		}
		if u.stop(); !slices.Equal(feed.requests, want) {
			t.Errorf("%s: the feed got %.20q", format, feed.requests)
		}
	}
}
