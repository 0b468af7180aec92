package gateway

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/config"
	"github.com/tidemark-iot/tidemark/gateway/internal/entry"
	"github.com/tidemark-iot/tidemark/gateway/internal/kv"
	"github.com/tidemark-iot/tidemark/gateway/internal/payload"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
	"github.com/tidemark-iot/tidemark/gateway/internal/settle"
)

// TryOptions describe one message.
type TryOptions struct {
	Config   string
	Topic    string
	ClientID string
	Payload  []byte
	At       time.Time // its arrival, by a true clock
	Remarks  io.Writer // takes how the message was read; may be nil
}

// Try prints the reading records that a message would become. It stores nothing.
func Try(options TryOptions, out io.Writer) error {
	if options.Topic == "" || strings.ContainsAny(options.Topic, "+#\x00") {
		return usageError{fmt.Errorf("%q is not a topic that a device can publish on; give one without wildcards, such as tele/boiler/SENSOR", options.Topic)}
	}
	cfg, err := load(options.Config, config.Either)
	if err != nil {
		return err
	}
	remarks := options.Remarks
	if remarks == nil {
		remarks = io.Discard
	}
	date := clock.Date{Time: options.At.UTC().Truncate(time.Millisecond), Quality: clock.Synced}
	source := cfg.Sources.Match(options.Topic)
	_, explanation := source.Explain(payload.Message{Topic: options.Topic, ClientID: options.ClientID, Payload: options.Payload, Arrival: date.Time})
	for _, line := range explanation {
		fmt.Fprintln(remarks, line)
	}
	if source.Ignore {
		fmt.Fprintln(remarks, "no record: this source has ignore = true")
		return nil
	}
	trial := trialOutput{gateway: cfg.ID, remarks: remarks}
	settler := settle.New(cfg, kv.New(nil))
	settler.Resume()
	settler.Settle(&intake.Message{Topic: options.Topic, ClientID: options.ClientID, Payload: options.Payload}, date, &trial)
	_, err = out.Write(trial.lines)
	return err
}

// trialOutput keeps the readings only.
type trialOutput struct {
	gateway string
	remarks io.Writer
	lines   []byte
}

func (t *trialOutput) Append(e *entry.Entry) event.Offset {
	const offset = 1
	if e.Type == event.TypeReading {
		e.Stream, e.Gateway = "try", t.gateway
		for _, record := range e.AppendRecords(nil, offset) {
			t.lines = append(record.AppendJSON(t.lines), '\n')
		}
	}
	return offset
}

func (t *trialOutput) Repeats(n int) { fmt.Fprintf(t.remarks, "%d readings dropped as repeats\n", n) }

// Problem has nothing to add to the explanation.
func (*trialOutput) Problem(_, _ string) {}
