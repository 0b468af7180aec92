package bridge

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tidemark-iot/tidemark/internal/mqtt"
	"github.com/tidemark-iot/tidemark/internal/mqtt/packet"
	"github.com/tidemark-iot/tidemark/internal/topic"
)

// Some brokers hang up on a subscription or a publish that they deny, as a bad link may by chance. These are
// the pauses after each such loss in a row. A gateway's grow long, as it may pay for each new connection.
var (
	subscribePauses = []time.Duration{5 * time.Second, time.Hour, 2 * time.Hour, 6 * time.Hour, 24 * time.Hour}
	publishPauses   = []time.Duration{0, 15 * time.Second, time.Minute, 10 * time.Minute, time.Hour}
)

// refusedPause is how long a connection waits to subscribe again after a plain refusal.
const refusedPause = time.Hour

var errHangsUpOnRequests = errors.New("the broker closes the connection after a request to resend; let this client publish on tidemark/+/resend")

// hangUps counts the connections in a row that ended at the same step.
type hangUps struct {
	count int
	until time.Time // the step is left out before then
}

// add reports whether chance is now an unlikely cause.
func (h *hangUps) add(pauses []time.Duration) (repeated bool) {
	h.until = time.Now().Add(pauses[min(h.count, len(pauses)-1)])
	h.count++
	return h.count > 1
}

// Requests is where a gateway takes a collector's requests to resend. The zero value takes none.
type Requests struct {
	Gateway string
	Take    func(request []byte) // it must not block, and may keep the bytes
}

// listenForRequests returns a Handler.Message that takes requests before next sees them. next may be nil.
func (l *Link) listenForRequests(client *mqtt.Client, next func(mqtt.Message)) func(mqtt.Message) {
	own := topic.Resend(l.cfg.Requests.Gateway)
	return func(m mqtt.Message) {
		if m.Topic == own && !m.Retain && !m.TooLarge && len(m.Payload) <= topic.MaxResendRequest {
			l.cfg.Requests.Take(m.Payload)
		}
		switch {
		case next != nil:
			if len(m.Payload) > l.cfg.MaxCommandSize { // the connection's limit may be that of requests
				m.Payload, m.TooLarge = nil, true
			}
			next(m)
		case m.Topic == own:
			client.Ack(m, false)
		}
	}
}

// requestSubscription is the subscription to requests on one connection.
type requestSubscription struct {
	link    *Link
	client  *mqtt.Client
	topic   string
	hangUps *hangUps   // at this broker
	answer  chan error // nil unless a SUBSCRIBE is out
}

// subscribeToRequests never waits. If it can, it subscribes ahead of the first record, which a
// request may answer. The caller runs keep, which lasts until the connection ends.
func (l *Link) subscribeToRequests(client *mqtt.Client, opened <-chan struct{}) (keep func(context.Context)) {
	if l.hangUps[client.Address()] == nil {
		l.hangUps[client.Address()] = new(hangUps)
	}
	r := &requestSubscription{link: l, client: client, topic: topic.Resend(l.cfg.Requests.Gateway), hangUps: l.hangUps[client.Address()]}
	select {
	case <-opened:
		if !time.Now().Before(r.hangUps.until) {
			r.send()
		}
	default:
	}
	return func(ctx context.Context) {
		select {
		case <-opened: // or a hang-up would be blamed on the downlinks
		case <-ctx.Done():
		}
		for pause := time.Until(r.hangUps.until); r.answer != nil || sleep(ctx, pause) == nil; pause = refusedPause {
			if r.answer == nil {
				r.send()
			}
			if refused := r.await(ctx); !refused {
				return
			}
		}
	}
}

func (r *requestSubscription) send() {
	answer := make(chan error, 1)
	if err := r.client.TrySubscribe(packet.Subscription{Filter: r.topic}, func(refusal error) { answer <- refusal }); err != nil {
		answer <- err
	}
	r.answer = answer
}

func (r *requestSubscription) await(ctx context.Context) (refused bool) {
	unanswered := fmt.Errorf("the broker does not answer the subscription to %s, or hangs up on it; allow it in the broker's ACL", r.topic)
	for late := time.After(answerTimeout); ctx.Err() == nil || len(r.answer) > 0; {
		select {
		case refusal := <-r.answer:
			r.answer, *r.hangUps = nil, hangUps{}
			r.link.noteRequests(refusal)
			return refusal != nil
		case <-late:
			r.link.noteRequests(unanswered)
		case <-ctx.Done():
		}
	}
	if r.hangUps.add(subscribePauses) {
		r.link.noteRequests(unanswered)
	}
	return false
}

// noteRequests logs no warning, as many sites have no collector.
func (l *Link) noteRequests(err error) {
	l.update(func(st *LinkStatus) {
		if st.TakesRequests = err == nil; err == nil {
			st.RequestsError = ""
		} else if st.RequestsError != err.Error() {
			st.RequestsError = err.Error()
			l.cfg.Logger.Info("a collector cannot ask for records again; delivery goes on", "why", err)
		}
	})
}

// PublishRequest asks a gateway to resend, at QoS 0. It does not wait, and reports whether the request has left.
func (s *Subscriber) PublishRequest(gateway string, request []byte) (sent bool) {
	name := topic.Resend(gateway)
	if !topic.IsResend(name) || topic.CheckName(name) != nil { // no gateway has such an id, but a record may
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.online == nil || time.Now().Before(s.hangUps.until) {
		return false
	}
	s.online.client.Send(mqtt.Message{Topic: name, Payload: request}, func(r packet.Reason) { sent = !r.Failed() })
	if sent && s.firstRequest.IsZero() {
		s.firstRequest = time.Now()
	}
	return sent
}

// requestsPass reports whether the connection has outlasted a request. The caller holds mu.
func (s *Subscriber) requestsPass() bool {
	return !s.firstRequest.IsZero() && time.Since(s.firstRequest) >= steadyAfter
}

// noteLoss pauses requests if they may be what ended the connection.
func (s *Subscriber) noteLoss() {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.requestsPass():
		s.hangUps, s.status.RequestsError = hangUps{}, ""
	case !s.firstRequest.IsZero() && s.hangUps.add(publishPauses) && s.status.RequestsError == "":
		s.status.RequestsError = errHangsUpOnRequests.Error()
		s.log.Warn("cannot ask gateways for missing records; receiving goes on", "error", errHangsUpOnRequests)
	}
	s.firstRequest = time.Time{}
}
