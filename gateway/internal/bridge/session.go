package bridge

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"

	"github.com/tidemark-iot/tidemark/gateway/internal/broker/pace"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
)

const (
	lastAcks = time.Second
	// unusedFilter is unsubscribed from to ask the broker something harmless.
	unusedFilter = "tidemark/end-of-queue"
	maxOwed      = 4096
)

var errSinkClosed = errors.New("the gateway takes no more messages")

// session is the life of one connection.
type session struct {
	*Subscriber
	link  *link
	pacer *pace.Pacer

	received uint64        // messages above QoS 0; the handler's
	owed     chan owedAck  // in order of arrival
	wake     chan struct{} // there may be something to acknowledge

	storedMu sync.Mutex
	stored   int // items on disk and not yet acknowledged

	next  *owedAck // taken from owed, and waiting for its commit; run's
	acked uint64   // run's
}

type owedAck struct {
	message     mqtt.Message
	needsCommit bool
}

func newSession(s *Subscriber) *session {
	return &session{Subscriber: s, owed: make(chan owedAck, maxOwed), wake: make(chan struct{}, 1)}
}

func (s *session) run(ctx context.Context) (err error) {
	if s.link, err = dial(ctx, s.cfg); err != nil {
		return err
	}
	defer s.link.close()
	s.pacer = pace.New(s.cfg.Sink.Hurry)
	defer s.pacer.Stop()
	// A broker that does not read must not hold up the gateway's stop.
	defer closeLate(ctx, s.link.socket)()
	taking, stopTaking := context.WithCancel(ctx)
	defer stopTaking()

	if err := s.link.connect(ctx, s.cfg, false, func(m mqtt.Message) { s.take(taking, stopTaking, m) }); err != nil {
		return err
	}
	err = s.serve(taking)
	if ctx.Err() != nil {
		s.finish()
	}
	return err
}

// closeLate closes a socket soon after ctx ends, unless the result is called first.
func closeLate(ctx context.Context, socket net.Conn) (cancel func()) {
	done := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-time.After(lastAcks + lastAcks/4):
			_ = socket.Close()
		case <-done:
		}
	})
	return func() {
		stop()
		close(done)
	}
}

// serve acknowledges, and keeps the connection alive, until it is lost.
func (s *session) serve(ctx context.Context) error {
	subscription := s.link.request(s.cfg.Topics)
	subscribed := subscription.Done()
	answer := subscribed // to the question that ends a round of the opening burst
	pings := time.NewTicker(pingInterval)
	defer pings.Stop()
	for {
		select {
		case <-s.wake:
		case <-answer:
			answer = nil
		case <-subscribed:
			if subscribed = nil; subscription.Error() != nil {
				return s.lostOr(subscription.Error())
			}
			s.subscribed(refused(subscription, s.cfg.Topics))
		case <-pings.C:
			s.steady()
			if err := s.link.stream.ping(); err != nil {
				return err
			}
		case err := <-s.link.lost:
			return err
		case <-ctx.Done():
			return errSinkClosed
		}
		s.acknowledge()
		switch open, messages := s.link.stream.burst.progress(); {
		case !open || answer != nil:
		case s.acked >= messages:
			answer = s.link.client.Unsubscribe(unusedFilter).Done()
		default: // live messages would fill a slow round, and the burst would never end
			s.cfg.Sink.Hurry()
		}
	}
}

// lostOr prefers the reason for a lost connection to what Paho then tells a request.
func (s *session) lostOr(err error) error {
	select {
	case cause := <-s.link.lost:
		return cause
	case <-time.After(lastAcks):
		return err
	}
}

// take is Paho's handler. While it blocks, nothing more is read.
func (s *session) take(ctx context.Context, stop context.CancelFunc, m mqtt.Message) {
	if ctx.Err() != nil {
		return
	}
	item := intake.Item{Message: intake.Message{Topic: m.Topic(), Payload: m.Payload(), Retain: m.Retained(), Subscribed: true}}
	keep := m.Topic() != oversizedTopic && m.Topic() != "" && !s.cfg.Ignore(m.Topic())
	if m.Topic() == oversizedTopic {
		s.skipped(strings.ToValidUTF8(string(m.Payload()[:min(len(m.Payload()), 200)]), ""))
		item, keep = intake.Item{Skipped: true}, true
	}
	if m.Qos() > 0 {
		s.received++
		item.Waiter, item.Message.Queued = s, !m.Retained() && s.link.stream.burst.holds(s.received)
	}
	if keep && s.cfg.Sink.Put(ctx, item) != nil {
		stop()
		return
	}
	if m.Qos() > 0 {
		s.owe(ctx, owedAck{m, keep})
	}
}

func (s *session) owe(ctx context.Context, ack owedAck) {
	if ack.needsCommit {
		s.pacer.Sent(1)
	}
	if len(s.owed) == maxOwed {
		s.cfg.Sink.Hurry()
	}
	select {
	case s.owed <- ack:
		s.signal()
	case <-ctx.Done():
	}
}

// Stored implements intake.Waiter.
func (s *session) Stored(n int) {
	s.pacer.Acked(n)
	s.storedMu.Lock()
	s.stored += n
	s.storedMu.Unlock()
	s.signal()
}

func (s *session) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// acknowledge sends, in order, every ack that is due, and reports whether none is left.
func (s *session) acknowledge() bool {
	for {
		if s.next == nil {
			select {
			case ack := <-s.owed:
				s.next = &ack
			default:
				return true
			}
		}
		if s.next.needsCommit && !s.claimStored() {
			return false
		}
		s.next.message.Ack()
		s.next = nil
		s.acked++
	}
}

func (s *session) claimStored() bool {
	s.storedMu.Lock()
	defer s.storedMu.Unlock()
	if s.stored == 0 {
		return false
	}
	s.stored--
	return true
}

// finish spares the next start the repeats of what is already on its way to the disk.
func (s *session) finish() {
	timeout := time.After(lastAcks)
	s.cfg.Sink.Hurry()
	for !s.acknowledge() {
		select {
		case <-s.wake:
		case <-timeout:
			return
		}
	}
}
