package bridge

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
	"github.com/tidemark-iot/tidemark/internal/mqtt"
	"github.com/tidemark-iot/tidemark/internal/mqtt/packet"
	"github.com/tidemark-iot/tidemark/internal/topic"
)

const (
	// commandPatience is how long one command may hold up the answers to the uplink's records.
	commandPatience = 3 * time.Second
	// A command that ends the connection to the site's broker so often is given up, or none would follow it.
	commandTries = 3
)

// Downlink is one [[downlink]] table.
type Downlink struct {
	Topics     []string
	QoS        packet.QoS
	Queue      bool
	LocalTopic func(remote string) string
}

func (d Downlink) queues() bool { return d.Queue && d.QoS > 0 }

// Site is a broker that the site's devices connect to.
type Site interface {
	// Command passes a command on. If it waits, waiter learns when it is on disk.
	Command(ctx context.Context, m mqtt.Message, waiter intake.Waiter) (waits bool, err error)
	Ready() bool
	Remote() bool // it is another program
}

// failingCommand is the one that a site's broker last failed on.
type failingCommand struct {
	digest digest
	times  int
}

func (l *Link) sitesReady() bool {
	return !slices.ContainsFunc(l.cfg.Sites(), func(s Site) bool { return !s.Ready() })
}

// goesRound looks only at a command that would come down again if a site's broker were the uplink's.
func (l *Link) goesRound(command mqtt.Message) bool {
	beside := slices.ContainsFunc(l.cfg.Sites(), Site.Remote)
	return beside && topic.MatchAny(l.filters, command.Topic) && l.loops.goesRound(command.Topic, command.Payload, time.Now())
}

func (l *Link) takeCommand(ctx context.Context, s *session, m inbound) (deferred bool, err error) {
	i := slices.IndexFunc(l.cfg.Downlinks, func(d Downlink) bool { return topic.MatchAny(d.Topics, m.Topic) })
	if i < 0 || m.Topic == l.cfg.StatusTopic || topic.IsResend(m.Topic) || m.queued && !l.cfg.Downlinks[i].queues() {
		return false, nil
	}
	command := m.Message
	command.Topic, command.QoS = l.cfg.Downlinks[i].LocalTopic(m.Topic), min(m.QoS, l.cfg.Downlinks[i].QoS)
	switch {
	case m.TooLarge:
		l.drop(m, fmt.Errorf("it is over %d bytes; raise max_message_size in [[listen]] or [[subscribe]]", l.cfg.MaxCommandSize))
		return false, nil
	case packet.CheckTopic([]byte(command.Topic)) != nil || topic.CheckName(command.Topic) != nil:
		l.drop(m, errors.New("no valid local topic is left of it; check strip_prefix and topic"))
		return false, nil
	case m.copy && l.isStale(m.Topic, command):
		return false, nil
	case !m.queued && !m.copy && l.goesRound(command):
		l.cfg.Guard.note(m.Topic)
		return false, nil
	}
	// A command that is under way is finished, or it would come twice after a reload.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), commandPatience)
	defer cancel()
	sum := lastingDigest(m.Topic) ^ lastingDigest(m.Payload)
	if saved, _ := l.memory.session(s.key); m.QoS == 2 && m.Dup && saved.Receipts[m.ID] == sum {
		return true, l.memory.put(ctx, nil, s) // the first copy may still wait for its commit
	}
	waits, err := l.passOn(ctx, command)
	if err != nil {
		return false, l.failed(m, sum, err)
	}
	l.failing = failingCommand{}
	l.update(func(st *LinkStatus) { st.Commands++ })
	changes := l.remember(s, m, command.Topic, sum)
	if m.QoS == 0 {
		_ = l.memory.put(ctx, changes, nil) // without it, a copy is passed on once more
		return false, nil
	}
	if !waits && len(changes) == 0 {
		return false, nil
	}
	return true, l.memory.put(ctx, changes, s)
}

func (l *Link) passOn(ctx context.Context, command mqtt.Message) (waits bool, err error) {
	for _, site := range l.cfg.Sites() {
		stores, err := site.Command(ctx, command, intake.Nobody{})
		if err != nil {
			return false, err
		}
		waits = waits || stores
	}
	return waits, nil
}

// failed returns nil if the command is given up, and else leaves it with the broker upstream.
func (l *Link) failed(m inbound, sum digest, err error) error {
	if l.failing.digest != sum {
		l.failing = failingCommand{digest: sum}
	}
	blame, blamed := errors.AsType[commandError](err)
	if blamed {
		l.failing.times++
	}
	if m.QoS == 0 || !l.persistent || blame.certain || l.failing.times >= commandTries {
		l.drop(m, err)
		return nil
	}
	l.update(func(st *LinkStatus) {
		l.noteError(&st.LastError, fmt.Errorf("commands wait upstream: %w", err), "cannot pass a command on")
	})
	return err
}

func (l *Link) drop(m inbound, why error) {
	name := shownTopic(m.Topic)
	l.update(func(st *LinkStatus) { st.LastDrop = fmt.Sprintf("on %s, as %v", name, why) })
	if n, worthLogging := l.dropped.Add(); worthLogging {
		l.cfg.Logger.Warn("dropped a command", "topic", name, "why", why, "so_far", n)
	}
}

// own returns the site's retained message on a topic that goes both ways.
func (l *Link) own(remote, local string) (store.Retained, bool) {
	if l.cfg.Feed == nil || l.cfg.UpstreamTopic(local) != remote {
		return store.Retained{}, false
	}
	return l.cfg.Feed.own(local)
}

// isStale reports whether the site has what a retained copy holds, or something newer.
func (l *Link) isStale(remote string, command mqtt.Message) bool {
	if own, found := l.own(remote, command.Topic); found {
		return own.Offset >= l.delivered || bytes.Equal(own.Payload, command.Payload)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.wipes == l.memory.countWipes(0) && l.memory.PassedOn(command.Topic, command.Payload)
}

// remember returns the changes that keep a command from being passed on twice, or sent back up.
func (l *Link) remember(s *session, m inbound, local string, sum digest) (changes []intake.Change) {
	if m.Retain {
		var supersedes buffer.Offset
		if own, found := l.own(m.Topic, local); found {
			supersedes = own.Offset + 1
		}
		changes = l.memory.notePassedOn(local, m.Payload, supersedes)
	}
	if m.QoS == 2 && l.persistent {
		changes = append(changes, l.memory.change(s.key, func(r *remoteSession) {
			if len(r.Receipts) >= maxReceipts {
				clear(r.Receipts) // the broker has lost the session that they were of
			}
			r.Receipts[m.ID] = sum
		})...)
	}
	return changes
}

// release forgets a receipt on disk first, or after a crash the next command could be taken for a repeat.
func (l *Link) release(s *session, id packet.ID) {
	ctx, cancel := context.WithTimeout(s.ctx, commandPatience)
	defer cancel()
	saved, _ := l.memory.session(s.key)
	_, held := saved.Receipts[id]
	err := s.awaitRoom(ctx)
	if err == nil && held {
		err = l.memory.put(ctx, l.memory.change(s.key, func(r *remoteSession) { delete(r.Receipts, id) }), s)
	}
	if err != nil {
		s.passOver()
		return
	}
	if held {
		s.pacer.Sent(1)
	}
	s.client.Complete(id, held)
}
