package payload

import (
	"errors"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/payload/format"
	"github.com/tidemark-iot/tidemark/gateway/internal/payload/script"
	"github.com/tidemark-iot/tidemark/gateway/internal/payload/timetext"
	"github.com/tidemark-iot/tidemark/internal/jsontext"
)

func (r *reader) runScript(items []format.Item) {
	whole := &scope{Item: format.Item{JSON: joinItems(items)}}
	results, err := r.script.Run(script.Input{
		Topic: r.message.Topic, Raw: r.message.Payload, Decoded: whole.JSON, Arrival: r.arrival, Print: r.notes.printer(),
	})
	for i := 0; i < len(results) && err == nil; i++ {
		err = r.emitScripted(&results[i], whole)
	}
	if err != nil {
		r.result.Readings, r.result.Problem = r.result.Readings[:0], "the script failed: "+err.Error()
		r.notes.restart()
		_ = r.emit(whole) // one reading is within the limit
		r.result.Readings[0].Flags = event.FlagBadTime
	}
}

// joinItems returns the decoded message as one value: an array if it has several rows or lines.
func joinItems(items []format.Item) []byte {
	switch len(items) {
	case 0:
		return nil
	case 1:
		return items[0].JSON
	}
	joined := []byte{'['}
	for _, item := range items {
		if joined = append(jsontext.AppendComma(joined), item.JSON...); item.JSON == nil {
			joined = append(joined, "null"...)
		}
	}
	return append(joined, ']')
}

func (r *reader) emitScripted(result *script.Reading, whole *scope) error {
	item := format.Item{JSON: result.Payload, Timing: format.Stamped, Stamp: result.Time}
	if result.Age != nil {
		const oldest = 100 * 366 * 24 * 3600
		seconds, nanos, ok := timetext.Split(result.Age)
		if !ok || max(seconds, -seconds) > oldest || result.Time != nil {
			return errors.New("age must be a number of seconds, given instead of time")
		}
		item.Timing, item.Offset = format.Relative, -time.Duration(seconds)*time.Second-time.Duration(nanos)
	}
	r.current = scope{Item: item, parent: whole}
	if err := r.emit(&r.current); err != nil {
		return err
	}
	reading := &r.result.Readings[len(r.result.Readings)-1]
	if result.Payload != nil {
		r.result.Verbatim = true
	} else if len(r.result.Readings) == 1 { // once only, or the output would grow with the square of the message
		reading.Payload = whole.JSON
	}
	if name := jsontext.Text(result.Device); len(name) > 0 {
		reading.Device = clip(string(name), maxDevice)
	}
	if result.ID != nil {
		reading.ID = clip(string(jsontext.Text(result.ID)), maxID)
	}
	r.setSent(reading, result.Sent)
	return nil
}
