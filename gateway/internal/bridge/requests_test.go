package bridge

import (
	"bytes"
	"context"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/broker/sinktest"
	"github.com/tidemark-iot/tidemark/internal/mqtt"
	"github.com/tidemark-iot/tidemark/internal/mqtt/packet"
	"github.com/tidemark-iot/tidemark/internal/topic"
	"github.com/tidemark-iot/tidemark/uplink"
)

const barnResend = "tidemark/barn/resend"

// askedSite is the link of a gateway that takes requests.
type askedSite struct {
	*Link
	t        *testing.T
	devices  devices
	requests chan string
	accepted atomic.Int64
	log      bytes.Buffer // to be read while there is no connection
}

func newAskedSite(t *testing.T, downlinks ...Downlink) *askedSite {
	s, sink := &askedSite{t: t, requests: make(chan string, 16)}, sinktest.New()
	s.Link = NewLink(LinkConfig{
		Requests:  Requests{Gateway: "barn", Take: func(request []byte) { s.requests <- string(request) }},
		Downlinks: downlinks, MaxCommandSize: 10, Sites: func() []Site { return []Site{&s.devices} }, Timeout: time.Minute, OnStatus: func(bool) {},
		Sink: sink, Memory: NewMemory(sink, nil), Logger: slog.New(slog.NewTextHandler(&s.log, nil)),
	}, "barn-hq")
	return s
}

// deliver plays an uplink that sends one record. It returns when the connection is lost.
func (s *askedSite) deliver(ctx context.Context, address net.Addr, mqtt5 bool) {
	client, err := brokerOf(Config{URL: &url.URL{Scheme: "mqtt", Host: address.String()}}).Connect(ctx,
		s.Options(mqtt.Options{Login: packet.Login{ClientID: "barn-hq", CleanSession: true, MQTT5: mqtt5}}))
	if err != nil {
		s.t.Error(err)
		return
	}
	defer client.Close()
	ctx, lose := context.WithCancelCause(ctx)
	defer lose(nil)
	if stop, err := s.Start(ctx, client, mqtt.Handler{Lost: lose, Answered: func(n int) { s.accepted.Add(int64(n)) }}); err == nil {
		client.Publish((&packet.Outgoing{Topic: []byte("tidemark/barn/batch"), QoS: 1}).Append(nil, client.Version()))
		client.Flush()
		<-ctx.Done()
		stop()
	}
}

func (s *askedSite) connect(centre script) (p peer, hangUp func()) {
	done := make(chan struct{})
	background(s.t, func(ctx context.Context) { defer close(done); s.deliver(ctx, centre.Addr(), false) })
	conn, err := centre.Accept()
	p = newPeer(s.t, conn, err)
	equal(s.t, "clean session", expect[*packets.ConnectPacket](p).CleanSession, true)
	must(s.t, packets.NewControlPacket(packets.Connack).Write(p))
	return p, func() { must(s.t, p.Close()); <-done }
}

// takeRecord wants the record to be the next packet, and its acknowledgement to count.
func (s *askedSite) takeRecord(p peer) {
	s.t.Helper()
	before, ack := s.accepted.Load(), packets.NewControlPacket(packets.Puback).(*packets.PubackPacket)
	ack.MessageID = expect[*packets.PublishPacket](p).MessageID
	must(s.t, ack.Write(p))
	await(s.t, "the acknowledgement", func() bool { return s.accepted.Load() > before })
}

func (s *askedSite) next() string {
	s.t.Helper()
	await(s.t, "a request", func() bool { return len(s.requests) > 0 })
	return <-s.requests
}

func TestLink_TakesOnlyItsOwnLiveRequests(t *testing.T) {
	t.Parallel()
	site := newAskedSite(t)
	equal(t, "counts as having commands", site.Options(mqtt.Options{}).Commands, false)
	p, _ := site.connect(newScript(t))
	subscribe := expect[*packets.SubscribePacket](p)
	equal(t, "filters", subscribe.Topics, []string{barnResend})
	equal(t, "QoS", subscribe.Qoss, []byte{0})
	site.takeRecord(p) // with the subscription unanswered

	largest := strings.Repeat("x", topic.MaxResendRequest)
	p.publish(barnResend, "retained", 0, true)
	p.publish("tidemark/shed/resend", "another's", 0, false)
	p.publish(barnResend, largest+"x", 0, false)
	p.publish(barnResend, strings.Repeat(largest, 20), 0, false)
	p.publish(barnResend, largest, 7, false)
	p.expectAcks(7)
	equal(t, "the first that is taken", site.next(), largest)
}

func TestLink_PassesNoRequestToDevices(t *testing.T) {
	t.Parallel()
	site := newAskedSite(t, Downlink{Topics: []string{"tidemark/#"}, QoS: 1, LocalTopic: func(t string) string { return t }})
	p, _ := site.connect(newScript(t))
	p.open(1)
	p.grant(0)
	expect[*packets.PublishPacket](p)
	p.publish(barnResend, `{"over":"the size of a command"}`, 1, false)
	p.publish("tidemark/shed/resend", "{}", 2, false)
	p.publish("tidemark/barn/pump", "far too large", 3, false)
	p.publish("tidemark/barn/pump", "on", 4, false)
	p.expectAcks(1, 2, 3, 4)
	equal(t, "request", site.next(), `{"over":"the size of a command"}`)
	equal(t, "heard", site.devices.all(), "tidemark/barn/pump on")
	equal(t, "dropped", site.Status().Dropped, 1)
}

func TestLink_DeliversThoughRequestsAreRefused(t *testing.T) {
	t.Parallel()
	site, centre := newAskedSite(t), newScript(t)
	for _, code := range []byte{0x80, 0x80, 0} {
		p, hangUp := site.connect(centre)
		p.grant(code)
		site.takeRecord(p)
		await(t, "the status", func() bool {
			s := site.Status()
			return s.TakesRequests == (code == 0) && strings.Contains(s.RequestsError, "refused the subscription to "+barnResend) == (code != 0)
		})
		hangUp()
	}
	equal(t, "LastError", site.Status().LastError, "")
	equal(t, "lines in the log", strings.Count(site.log.String(), "\n"), 1)
	equal(t, "warnings", strings.Contains(site.log.String(), "WARN"), false)
}

func TestLink_LeavesOutASubscriptionThatEndsTheConnection(t *testing.T) {
	t.Parallel()
	site, centre := newAskedSite(t), newScript(t)
	for try := range 3 {
		p, hangUp := site.connect(centre)
		expect[*packets.SubscribePacket](p)
		hangUp()
		equal(t, "blames the broker", site.Status().RequestsError != "", try > 0)
		pause := site.hangUps[centre.Addr().String()]
		equal(t, "pauses for an hour or more", time.Until(pause.until) > 55*time.Minute, try > 0)

		pause.until = time.Now().Add(time.Hour) // however slow the machine
		p, hangUp = site.connect(centre)
		site.takeRecord(p)
		hangUp()
		pause.until = time.Time{}
	}
	equal(t, "lines in the log", strings.Count(site.log.String(), "\n"), 1)

	site.hangUps[centre.Addr().String()].until = time.Now().Add(50 * time.Millisecond)
	p, _ := site.connect(centre)
	for subscribed := false; !subscribed; { // the pause ends during this connection
		next, err := packets.ReadPacket(p)
		must(t, err)
		_, subscribed = next.(*packets.SubscribePacket)
	}
}

func TestSubscriber_SkipsRequests(t *testing.T) {
	t.Parallel()
	centre, sink := newScript(t), sinktest.New()
	cfg := configFor(centre.Addr(), sink)
	cfg.Topics, cfg.MaxMessageSize = []string{"tidemark/#"}, 4
	s, _ := startSubscriber(t, cfg)
	p := centre.accept(1)
	p.publish(barnResend, "{}", 1, false)
	p.publish(barnResend, "too large", 2, true)
	p.publish("tidemark/barn/reading/resend", "kept", 3, false)
	p.expectAcks(1, 2, 3)
	equal(t, "stored", sink.Payloads(), []string{"kept"})
	equal(t, "oversized", s.Status().Oversized, 0)
}

func TestSubscriber_PausesRequestsThatEndTheConnection(t *testing.T) {
	t.Parallel()
	centre, sink, connected := newScript(t), sinktest.New(), make(chan struct{}, 8)
	cfg := configFor(centre.Addr(), sink)
	cfg.OnConnect = func() { connected <- struct{}{} }
	s, _ := startSubscriber(t, cfg)
	equal(t, "sent with no connection", s.PublishRequest("barn", []byte("{}")), false)
	for range 2 {
		p := centre.accept(1)
		<-connected
		equal(t, "sent to ids that no gateway has", s.PublishRequest("a/b", nil) || s.PublishRequest(strings.Repeat("x", 1<<16), nil), false)
		equal(t, "sent", s.PublishRequest("barn", []byte("{}")), true)
		m := expect[*packets.PublishPacket](p)
		equal(t, "request", []any{m.TopicName, string(m.Payload), m.Qos, m.Retain}, []any{barnResend, "{}", byte(0), false})
		must(t, p.Close())
	}
	p := centre.accept(1)
	<-connected
	equal(t, "sent in the pause", s.PublishRequest("barn", []byte("{}")), false)
	equal(t, "status", s.Status(), Status{Connected: true, RequestsError: errHangsUpOnRequests.Error()})
	p.publish("tele/a", "1", 1, false)
	p.expectAcks(1)
	equal(t, "more calls of OnConnect", len(connected), 0)
}

// oneRecord is the feed of an uplink whose connection a Link shares.
type oneRecord struct {
	link               *Link
	polled             bool
	confirmed, refused atomic.Bool
}

func (f *oneRecord) Bridge() mqtt.Bridge { return f.link }
func (f *oneRecord) Confirm(int)         { f.confirmed.Store(true) }
func (f *oneRecord) Rewind()             { f.polled = f.confirmed.Load() }

func (f *oneRecord) Poll(dst []event.Record) []event.Record {
	if f.polled {
		return dst
	}
	f.polled = true
	return append(dst, event.Record{Type: event.TypeReading, Gateway: "barn", ID: event.ID{Stream: "s", Offset: 1}, Reading: event.Reading{Topic: "m1", Payload: []byte("1")}})
}

func (f *oneRecord) Wait(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func (f *oneRecord) Refuse(context.Context, string) error {
	f.refused.Store(true)
	return nil
}

func TestLink_AnUplinkGetsPastABrokerThatHangsUpOnTheSubscription(t *testing.T) {
	t.Parallel()
	site, centre := newAskedSite(t), newScript(t)
	u, err := uplink.New(uplink.Config{Name: "hq", Gateway: "barn", URL: &url.URL{Scheme: "mqtt", Host: centre.Addr().String()}})
	must(t, err)
	feed := &oneRecord{link: site.Link}
	background(t, func(ctx context.Context) { u.Run(ctx, feed) })
	for hangUps := 0; ; hangUps++ {
		conn, err := centre.Accept()
		p := newPeer(t, conn, err)
		expect[*packets.ConnectPacket](p)
		must(t, packets.NewControlPacket(packets.Connack).Write(p))
		first, err := packets.ReadPacket(p)
		must(t, err)
		if _, record := first.(*packets.PublishPacket); record {
			ack := packets.NewControlPacket(packets.Puback).(*packets.PubackPacket)
			ack.MessageID = first.Details().MessageID
			must(t, ack.Write(p))
			equal(t, "once or twice", hangUps == 1 || hangUps == 2, true)
			break
		}
		must(t, p.Close())
	}
	await(t, "the confirmation", feed.confirmed.Load)
	equal(t, "set aside", feed.refused.Load(), false)
}
