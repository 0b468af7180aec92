package broker

import "time"

const (
	watchInterval = 250 * time.Millisecond
	// connectTimeout covers the TLS handshake, CONNECT and the password check.
	connectTimeout = 10 * time.Second
	// maxPingInterval is well within the 10 s for which Paho waits for a PINGRESP.
	maxPingInterval = 3 * time.Second
)

// watch keeps time for all connections, which spares each packet a deadline.
func (b *Broker) watch() {
	now := b.now()
	b.eachConn(func(c *conn) { c.check(now) })
	b.smallPackets.evictSlow(now)
	b.largePackets.evictSlow(now)
	if _, unsaved := b.store.Usage(); unsaved > b.unsavedSeen {
		b.unsavedSeen = unsaved
		b.warn.note(warnUnsaved)
	}
	b.warn.summarise(time.Now())
}

func (c *conn) check(now moment) {
	if !c.online.Load() {
		if now-c.opened > connectTimeout {
			c.stop(errNoConnect)
		}
		return
	}
	// Silence counts against a client only while we listen.
	if since := moment(c.readingSince.Load()); since != 0 {
		if c.keepAlive > 0 && now-since > c.keepAlive*3/2 {
			c.stop(errKeepAlive)
		}
		return
	}
	// Its pings are stuck behind what we cannot take yet, so answer them unseen.
	// The write also shows whether it is still there.
	interval := maxPingInterval
	if c.keepAlive > 0 {
		interval = min(interval, c.keepAlive/3)
	}
	if now-max(moment(c.lastHeard.Load()), c.lastPing) > interval {
		c.lastPing = now
		if !c.send(pingResponse) {
			c.stop(errUnreachable)
		}
	}
}
