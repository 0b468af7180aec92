package node

import (
	"strings"

	"github.com/tidemark-iot/tidemark/gateway/internal/status"
)

// Find implements status.Source.
func (n *Node) Find(query string) status.Found {
	waiting, _ := n.findWaiting(query)
	return status.Found{Devices: n.FindDevices(query), Waiting: waiting}
}

// findWaiting is FindDevices for those that wait for NTP. The count includes what the list has no room for.
func (n *Node) findWaiting(query string) (list []status.WaitingDevice, count int) {
	if n.pipeline == nil {
		return nil, 0
	}
	query = strings.ToLower(strings.TrimSpace(query))
	for _, d := range n.pipeline.Waiting() {
		if !strings.Contains(strings.ToLower(d.Name), query) {
			continue
		}
		if count++; count <= status.MaxDevices {
			list = append(list, status.WaitingDevice{Name: d.Name, Messages: d.Messages, LastSeen: n.keeper.Date(d.Last).Time})
		}
	}
	return list, count
}
