// Package intake is where messages wait, in memory, for the next commit.
package intake

import "context"

// Message is one MQTT message as it arrived.
type Message struct {
	Topic    string
	Payload  []byte // the sink keeps it; the caller must not change it afterwards
	ClientID string
	Retain   bool // the retain bit

	Subscribed bool // it came from another broker, where Retain marks a stored copy
	Queued     bool // part of the opening burst of a resumed session
}

// Change sets one durable key, or deletes it if Value is nil.
type Change struct {
	Key   string
	Value []byte
}

// Waiter learns when its items are on disk.
type Waiter interface {
	// Stored says that this waiter's next n items, in the order of Put, are
	// synced. It is called by the committer, so it must never block.
	Stored(n int)
}

// Item is what one commit stores atomically.
type Item struct {
	Message Message  // none if its topic is empty
	Changes []Change // session state that must commit with the message
	// Skipped stands for a message that was too large to take, and gets it a gap record.
	Skipped bool
	Waiter  Waiter // nil when nobody is owed an acknowledgement
}

// Sink takes items for storage. An item that was put is stored, however long a
// full or failing disk delays that, unless the process ends first.
type Sink interface {
	// Put stamps the item's arrival and queues it. It blocks while the queue's
	// memory is used up, and fails only when ctx ends or the gateway stops. While
	// the buffer is full, an item with no Waiter never blocks: its message is
	// counted and dropped.
	Put(ctx context.Context, item Item) error
	// Hurry asks for a commit now, because a sender cannot go on without its
	// acknowledgements. Otherwise commits are up to 700 ms apart, to spare the card.
	Hurry()
}
