package status

import (
	"fmt"
	"io"
	"time"
)

// WaitingDevice is a device whose messages wait for NTP to date them. Its name may be any text.
type WaitingDevice struct {
	Name     string    `json:"name"`
	Messages uint64    `json:"messages"`
	LastSeen time.Time `json:"last_seen"`
}

// Found is the devices whose names match a search, each list bounded by MaxDevices.
type Found struct {
	Devices []Device        `json:"devices"`
	Waiting []WaitingDevice `json:"waiting_devices,omitempty"`
}

func (s *Status) writeWaiting(out io.Writer) {
	if len(s.Waiting) == 0 {
		return
	}
	fmt.Fprintln(out, "\nLAST SEEN\tWAITING FOR NTP\tDEVICE")
	for _, d := range s.Waiting[:min(len(s.Waiting), maxRows)] {
		fmt.Fprintf(out, "%s\t%d\t%s\n", s.ago(d.LastSeen), d.Messages, name(d.Name))
	}
	writeRest(out, s.DevicesWaiting)
}
