package broker

import (
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
	"github.com/tidemark-iot/tidemark/internal/mqtt/packet"
)

// Wills larger than freeWillSize share maxWillBytes.
const (
	freeWillSize = 512
	maxWillBytes = 2 << 20
)

// clientWill is a will and whose it is.
type clientWill struct {
	*packet.Will
	who *identity
}

func willCost(w *packet.Will) int {
	if w == nil {
		return 0
	}
	return max(len(w.Topic)+len(w.Payload)+len(w.Properties)-freeWillSize, 0)
}

func (b *Broker) holdWill(w *packet.Will, maxPayload int) error {
	if w != nil && len(w.Payload) > maxPayload {
		return packet.Errorf(packet.TooLarge, "a will of %d bytes is over the limit of %d", len(w.Payload), maxPayload)
	}
	if cost := willCost(w); cost > 0 && !b.wills.take(cost, maxWillBytes) {
		return packet.Errorf(packet.QuotaExceeded, "there is no room for another will of over %d bytes", freeWillSize)
	}
	return nil
}

func (b *Broker) dropWill(w *packet.Will) { b.wills.give(willCost(w)) }

// publishWills treats wills as QoS 0 readings: nobody is left to acknowledge.
func (b *Broker) publishWills(due []clientWill) {
	items := make([]intake.Item, len(due))
	for i, t := range due {
		p := packet.Publish{Payload: t.Payload, Properties: t.Properties, QoS: t.QoS, Retain: t.Retain}
		items[i] = b.distribute(&p, b.learnTopic(t.Topic), sender{who: t.who})
		items[i].Message.Will = true
		b.count.wills.Add(1)
	}
	for i, item := range items {
		if err := b.putUnacknowledged(b.storing, item); err != nil {
			b.warn.note(warnWillLost, "client_id", due[i].who.shownID())
		}
		b.dropWill(due[i].Will)
	}
}

// publishDelayedWills ends their wait at shutdown, as wills are not saved.
func (b *Broker) publishDelayedWills() {
	var due []clientWill
	b.sessions.mu.Lock()
	for _, s := range b.sessions.byID {
		due = s.takeWill(due)
	}
	b.sessions.mu.Unlock()
	b.publishWills(due)
}
