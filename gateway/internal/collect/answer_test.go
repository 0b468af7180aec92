package collect

import (
	"bytes"
	"testing"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/broker/sinktest"
	"github.com/tidemark-iot/tidemark/gateway/internal/config"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
)

// readingsOf has one for each gateway.
func readingsOf(gateways ...string) (records []event.Record) {
	for i, gateway := range gateways {
		r := reading("aaaaaaaa", event.Offset(i+1), 0)
		r.Gateway = gateway
		records = append(records, r)
	}
	return records
}

func askAllButShed(cfg *ServerConfig) {
	cfg.Answer = func(gateway string) []byte {
		if gateway == "shed" {
			return nil
		}
		return []byte(`{"for":"` + gateway + `"}`)
	}
}

func TestServer_AnswersTheGatewayOfTheRecords(t *testing.T) {
	t.Parallel()
	s := serve(t, config.Listen{}, askAllButShed)
	for _, c := range []struct {
		gateways []string
		want     string
	}{
		{[]string{"barn", "barn"}, `{"for":"barn"}`}, {[]string{"barn", "mill", "mill"}, ""}, {[]string{"mill"}, `{"for":"mill"}`}, {[]string{"shed"}, ""}, {nil, ""},
	} {
		if got := s.post(bytes.NewReader(lines(readingsOf(c.gateways...)...))); got != "200 [] "+c.want {
			t.Errorf("%v: got %q, want %q", c.gateways, got, c.want)
		}
	}
	s.full.Store(true)
	s.require("503 [2] it is full", lines(readingsOf("barn")...))
}

func TestReceiver_MarksWhatCameFromABroker(t *testing.T) {
	t.Parallel()
	s, body := serve(t, config.Listen{}), lines(readingsOf("barn")...)
	s.sink.Hold()
	must(t, s.Receiver.Put(t.Context(), intake.Item{Message: sensor.Message{Topic: "tidemark/barn/batch", Payload: body, Subscribed: true}}))
	posted := make(chan string)
	go func() { posted <- s.post(bytes.NewReader(body)) }()
	sinktest.Await(t, "both", func() bool { return len(s.sink.State().Held) == 2 })
	if held := s.sink.State().Held; !held[0].Message.Subscribed || held[1].Message.Subscribed {
		t.Errorf("from the broker: %v, over HTTP: %v", held[0].Message.Subscribed, held[1].Message.Subscribed)
	}
	s.sink.Resume()
	<-posted
}
