package broker

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"

	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/internal/mqtt/packet"
	"github.com/tidemark-iot/tidemark/internal/topic"
)

func TestTree_AgreesWithTopicMatch(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	name := func(levels ...string) string {
		parts := make([]string, 1+random.IntN(4))
		for i := range parts {
			parts[i] = levels[random.IntN(len(levels))]
		}
		return strings.Join(parts, "/")
	}
	var index tree
	filters := map[*session]string{}
	for len(filters) < 200 {
		if filter, s := name("a", "b", "", "$c", "+", "#"), new(session); topic.CheckFilter(filter) == nil {
			filters[s] = filter
			index.add(s, packet.Subscription{Filter: filter})
		}
	}
	for range 500 {
		published, found := name("a", "b", "", "$c"), map[*session]bool{}
		for _, target := range index.match(published, nil, nil) {
			found[target.session] = true
		}
		for s, filter := range filters {
			equal(t, filter+" covers "+published, found[s], topic.Match(filter, published))
		}
	}
	for s, filter := range filters {
		index.remove(s, filter)
	}
	equal(t, "nodes left", len(index.root.children), 0)
}

func TestSubscribe_DeliversOnReceiptOnceWithProperties(t *testing.T) {
	t.Parallel()
	r := start(t)
	display, device := r.connect("display"), r.connect("device")
	display.subscribeWith(v5.SubOptions{Topic: "a/+", QoS: 0}, new(300))
	display.subscribe("a/#", 2)
	device.subscribeWith(v5.SubOptions{Topic: "#", NoLocal: true}, nil)
	r.sink.Hold()
	defer r.sink.Resume()

	p := pub("a/b", "x", 1, 1)
	p.Properties = &v5.Properties{
		PayloadFormat: new(byte(1)), MessageExpiry: new(uint32(1000)), ContentType: "text/plain", ResponseTopic: "reply",
		CorrelationData: []byte{0, 1}, User: []v5.User{{Key: "k", Value: "1"}, {Key: "k", Value: "2"}},
	}
	device.send(p)
	got := display.receive("x")
	equal(t, "QoS", got.QoS, 1)
	if left := *got.Properties.MessageExpiry; left > 1000 || left < 900 {
		t.Errorf("expiry %d", left)
	}
	p.Properties.SubscriptionIdentifier, p.Properties.MessageExpiry = new(300), got.Properties.MessageExpiry
	equal(t, "properties", got.Properties, p.Properties)
	display.quiet()
	device.quiet()

	display.send(&v5.Unsubscribe{PacketID: 2, Topics: []string{"a/+", "a/#", "other"}, Properties: &v5.Properties{}})
	equal(t, "UNSUBACK", expect[*v5.Unsuback](display).Reasons, []byte{0, 0, 0x11})
	device.send(pub("a/b", "y", 0, 0))
	device.quiet()
	display.quiet()
}

func TestSubscribe_KeepsToTheClientsLimits(t *testing.T) {
	t.Parallel()
	r := start(t)
	display := r.connect("display", func(c *v5.Connect) {
		c.Properties.ReceiveMaximum, c.Properties.MaximumPacketSize = new(uint16(1)), new(uint32(100))
	})
	display.subscribe("t", 1)
	device := r.connect("device")
	for _, payload := range []string{strings.Repeat("x", 100), "1", "2"} {
		device.publish(pub("t", payload, 1, 1))
	}
	first := display.receive("1")
	display.quiet()
	display.send(&v5.Puback{PacketID: first.PacketID})
	display.receive("2")
}

func TestRetained_SurviveAKillAndAreDeleted(t *testing.T) {
	t.Parallel()
	r := start(t, func(c *Config, _ *Endpoint) { c.Ignore = func(topic string) bool { return topic == "r/ignored" } })
	c := r.connect("c")
	c.send(retain(pub("r/unacked", "0", 0, 0)))
	await(t, "the saved message", func() bool { return len(r.sink.State().Keys) == 1 })
	for _, p := range []*v5.Publish{pub("r/a", "old", 1, 1), pub("r/a", "new", 1, 1), pub("r/b", "x", 1, 1), pub("r/b", "", 1, 1), pub("r/ignored", "i", 1, 1)} {
		c.publish(retain(p))
	}
	r.awaitPayloads("0", "old", "new", "x", "")

	c = r.afterKill().connect("c")
	c.subscribe("r/+", 1)
	for _, payload := range []string{"new", "i", "0"} {
		equal(t, "retain flag", c.receive(payload).Retain, true)
	}
	c.subscribeWith(v5.SubOptions{Topic: "r/+", RetainHandling: v5.RetainSendOnSubscribeIfNew}, nil)
	c.subscribeWith(v5.SubOptions{Topic: "r/a", RetainHandling: v5.RetainDoNotSend}, nil)
	c.quiet()
	c.send(retain(pub("r/a", "live", 0, 0)))
	equal(t, "retain flag of a live message", c.receive("live").Retain, false)
}

func TestRestart_ExpiryCountsTheTimeAway(t *testing.T) {
	t.Parallel()
	r := start(t)
	c := r.connect("c", persistent)
	for name, seconds := range map[string]uint32{"short": 600, "long": 20_000} {
		p := retain(pub(name, name, 1, 1))
		p.Properties.MessageExpiry = &seconds
		c.publish(p)
	}
	r = r.restart(func(c *Config, _ *Endpoint) { c.Now = func() time.Time { return time.Now().Add(2 * time.Hour) } })
	c = r.connect("c", persistent)
	equal(t, "session present", c.connack.SessionPresent, false)
	c.subscribe("#", 0)
	if left := *c.receive("long").Properties.MessageExpiry; left > 20_000-7190 {
		t.Errorf("expiry %d", left)
	}
	c.quiet()
	await(t, "the expired message to be deleted", func() bool { return len(r.sink.State().Keys) == 2 })
}

func TestSession_ResumesAfterARestartWhereItLeftOff(t *testing.T) {
	t.Parallel()
	r := start(t)
	display, device := r.connect("display", persistent), r.connect("device")
	display.subscribe("t", 2)
	device.send(pub("t", "received", 2, 1))
	expect[*v5.Pubrec](device)
	device.publish(pub("t", "sent", 1, 2))
	received, sent := display.receive("received"), display.receive("sent")
	display.send(&v5.Pubrec{PacketID: received.PacketID})
	expect[*v5.Pubrel](display)
	display.goodbye()
	device.send(pub("t", "not queued", 0, 0))
	device.publish(pub("t", "queued", 1, 3))

	r = r.restart()
	r.connect("device").publish(pub("t", "after", 1, 1))
	display = r.connect("display", persistent)
	equal(t, "session present", display.connack.SessionPresent, true)
	equal(t, "PUBREL", expect[*v5.Pubrel](display).PacketID, received.PacketID)
	again := display.receive("sent")
	equal(t, "resent under its identifier", again.Duplicate && again.PacketID == sent.PacketID, true)
	display.send(&v5.Pubcomp{PacketID: received.PacketID}, &v5.Puback{PacketID: sent.PacketID})
	display.send(&v5.Puback{PacketID: display.receive("queued").PacketID})
	display.send(&v5.Puback{PacketID: display.receive("after").PacketID})
	await(t, "an empty queue", func() bool { return r.Stats().QueuedBytes == 0 })

	equal(t, "session present after a clean start", r.connect("display").connack.SessionPresent, false)
	r.stop()
	equal(t, "keys left", r.sink.State().Keys, nil)
}

func TestSession_SubscriptionsSurviveAKill(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.connect("display", persistent).subscribe("commands", 1)
	await(t, "the saved subscription", func() bool {
		keys := r.sink.State().Keys
		return len(keys) == 1 && strings.Contains(string(keys[0].Value), "commands")
	})
	r = r.afterKill()
	r.connect("device").publish(pub("commands", "x", 1, 1))
	r.connect("display", persistent).receive("x")
}

func TestSession_OfflineQueueIsBounded(t *testing.T) {
	t.Parallel()
	r := start(t)
	display, device := r.connect("display", persistent), r.connect("device")
	display.subscribe("t", 1)
	display.goodbye()
	for i := range maxOfflineMessages + 5 {
		device.send(pub("t", fmt.Sprint(i), 1, uint16(i+1)))
	}
	await(t, "the drops", func() bool { return r.Stats().Undelivered == 5 })
	display = r.connect("display", persistent)
	for i := range maxOfflineMessages {
		display.send(&v5.Puback{PacketID: display.receive(fmt.Sprint(i)).PacketID})
	}
	display.quiet()
}

func TestSaved_StaysWithinItsBudget(t *testing.T) {
	t.Parallel()
	const budget = 4000
	r := start(t, func(c *Config, _ *Endpoint) { c.MaxSavedBytes = budget })
	r.connect("display", persistent).subscribe("#", 1)
	c := r.connect("c")
	for i := range 100 {
		c.publish(retain(pub(fmt.Sprint("t/", i), strings.Repeat("x", 100), 1, 1)))
	}
	equal(t, "retained in memory", r.Stats().Retained, 100)
	r.stop()
	size := 0
	for _, key := range r.sink.State().Keys {
		size += len(key.Key) + len(key.Value)
	}
	if size > budget || size < budget/2 || size != r.Stats().SavedBytes || r.Stats().Unsaved == 0 {
		t.Errorf("%d bytes saved; %+v", size, r.Stats())
	}
}

func TestSaved_UnreadableKeysAreDropped(t *testing.T) {
	t.Parallel()
	junk := []byte{0xFF, 1}
	r := start(t, withKeys([]intake.Change{{Key: "b/r/t", Value: junk}, {Key: "b/s/c", Value: junk}, {Key: "b/m/c", Value: junk}, {Key: "b/q/z", Value: junk}}))
	await(t, "the keys to go", func() bool { return len(r.sink.State().Keys) == 0 })
	equal(t, "sessions", r.Stats().Sessions, 0)
}

func TestWill_IsAReadingUnlessTheClientSaysGoodbye(t *testing.T) {
	t.Parallel()
	r := start(t)
	display := r.connect("display")
	display.subscribe("status", 0)
	r.connect("polite", will("status", "polite")).goodbye()

	must(t, r.connect("crashed", will("status", "crashed"), func(c *v5.Connect) { c.WillRetain = true }).Close())
	display.receive("crashed")
	r.awaitPayloads("crashed")
	equal(t, "message", r.sink.State().Messages[0], sensor.Message{Topic: "status", Payload: []byte("crashed"), ClientID: "crashed", Retain: true, Will: true})

	r.connect("asked", will("status", "asked")).send(&v5.Disconnect{ReasonCode: 4})
	display.receive("asked")

	r.connect("silent", will("status", "silent"), keepAlive(1)).expectFarewell(0x8D)
	display.receive("silent")

	old := r.connect("twin", will("status", "taken over"))
	r.connect("twin").send(pub("status", "online", 0, 0))
	old.expectFarewell(0x8E)
	display.receive("taken over")
	display.receive("online")
}

func TestWill_DelayIsCancelledByAReturn(t *testing.T) {
	t.Parallel()
	r := start(t)
	delay := func(seconds uint32) setting {
		return func(c *v5.Connect) { c.WillProperties.WillDelayInterval = &seconds }
	}
	must(t, r.connect("back", persistent, will("status", "back"), delay(600)).Close())
	r.connect("back", persistent).goodbye()
	must(t, r.connect("gone", persistent, will("status", "gone"), delay(1)).Close())
	r.awaitPayloads("gone")
	r.stop()
	r.awaitPayloads("gone")
}

func TestTakeover_ReadsWhatTheOldConnectionLeft(t *testing.T) {
	t.Parallel()
	r := start(t)
	old, next := r.connect("c", will("status", "gone")), r.dial()
	var burst []v5.Packet
	for range 2000 {
		burst = append(burst, pub("t", "x", 0, 0))
	}
	old.send(append(burst, &v5.Disconnect{})...)
	next.login("c")
	equal(t, "stored", strings.Join(r.sink.Payloads(), ""), strings.Repeat("x", 2000))
}
