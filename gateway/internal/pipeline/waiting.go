package pipeline

import (
	"slices"

	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

// Waiting lists the devices whose messages wait for NTP. The settler has yet to see those.
func (p *Pipeline) Waiting() []store.Sender {
	var holding bool
	if p.Inspect(func() { holding = !p.hold.flowing() }); !holding {
		return nil
	}
	return p.Store.Senders(p.devicesOf)
}

func (p *Pipeline) devicesOf(m *sensor.Message) (names []string) {
	var readings []sensor.Reading
	p.Inspect(func() {
		if source := p.sources.Match(m.Topic); p.suspects.take(m, source.Scripted()) {
			readings = source.Parse(m, p.Keeper.Date(m.Stamp).Time, nil).Readings
		}
		p.suspects.done()
	})
	for _, r := range readings {
		names = append(names, r.Device)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
