package settle

import (
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

// tickets is a rising list, at a byte or two each.
type tickets struct {
	first, last store.Ticket // first is 0 if it is empty
	steps       varint.Writer
}

func (t *tickets) add(ticket store.Ticket) {
	if t.first == 0 {
		t.first = ticket
	} else {
		t.steps.Uint(uint64(ticket - t.last))
	}
	t.last = ticket
}

func (t *tickets) dropFirst() {
	if len(t.steps) == 0 {
		*t = tickets{}
		return
	}
	rest := varint.Reader{Rest: t.steps}
	t.first += store.Ticket(rest.Uint())
	t.steps = rest.Rest
}

func mergeTickets(a, b tickets) (merged tickets) {
	for a.first != 0 || b.first != 0 {
		if a.first == 0 || b.first != 0 && b.first < a.first {
			a, b = b, a
		}
		merged.add(a.first)
		a.dropFirst()
	}
	return merged
}

// byTicket is a heap of queues, by their first ready message.
type byTicket []*queue

func (h byTicket) Len() int           { return len(h) }
func (h byTicket) Less(i, j int) bool { return h[i].ready.first < h[j].ready.first }
func (h byTicket) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *byTicket) Push(x any)        { *h = append(*h, x.(*queue)) }
func (h *byTicket) Pop() any {
	last := len(*h) - 1
	q := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return q
}
