package settle

import "strings"

const maxProblem = 300 // bytes

// problem is why a device's payloads cannot be read in full.
type problem struct {
	why   string // empty once its topic has had a payload that could
	topic string // kept after that, so that the log tells of a device once
}

// note takes a message's problem, or none. It reports whether that is the device's first.
func (p *problem) note(topic, why string) (first bool) {
	switch {
	case why == "" && topic == p.topic:
		p.why = ""
	case why != "" && p.why == "":
		first = p.topic == ""
		p.why, p.topic = strings.Clone(why[:min(len(why), maxProblem)]), strings.Clone(topic)
	}
	return first
}
