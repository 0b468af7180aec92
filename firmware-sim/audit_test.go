package firmwaresim

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
)

// line is the record that a faithful gateway makes of a reading.
func line(id int, reading Reading) string {
	body := `"payload":` + string(reading.Payload)
	if !json.Valid(reading.Payload) {
		m, _ := decodeMessage(reading.Payload)
		asJSON, _ := json.Marshal(m)
		body = fmt.Sprintf(`"payload":%s,"payload_base64":%q`, asJSON, base64.StdEncoding.EncodeToString(reading.Payload))
	}
	return fmt.Sprintf(`{"type":"reading","id":"s-%d","topic":%q,"event_time":%q,"corrected_time":%q,%s}`+"\r\n",
		id, reading.Topic, wallAsUTC(reading.DeviceTime).Format(time.RFC3339Nano), reading.Time.Format(time.RFC3339Nano), body)
}

func TestAudit(t *testing.T) {
	for _, device := range []Device{{}, {Format: "cbor", TimeFormat: "unix_ms"}, {Clocks: []Clock{{Zone: time.Hour}}}} {
		truth := takeAll(device, 1, 4)
		truth[1].Sends, truth[3].Acknowledged = 2, false
		a, b, c := line(1, truth[0]), line(2, truth[1]), line(3, truth[2])
		change := func(text, from, to string) string { return strings.Replace(text, from, to, 1) }
		foreign := line(9, takeAll(Device{Name: "other"}, 1, 1)[0])
		for name, test := range map[string]struct {
			upstream string
			want     Report
			ok       bool
		}{
			"faithful":       {a + `{"type":"watermark"}` + "\n\n" + b + c, Report{Delivered: 3}, true},
			"with health":    {a + `{"type":"health","clock":{"quality":"synced"}}` + "\n" + b + c, Report{Delivered: 3}, true},
			"retried":        {a + b + a + change(b, "{", `{"processing_time":"x",`) + c, Report{Delivered: 3, Repeated: 2}, true},
			"resent":         {a + b + c + line(4, truth[1]), Report{Delivered: 3, Resent: 1}, true},
			"other lines":    {a + b + c + foreign + a[:20], Report{Delivered: 3, Foreign: 1, Unreadable: 1}, true},
			"lost":           {a + c, Report{Delivered: 2, Lost: 1}, false},
			"swapped":        {a + c + b, Report{Delivered: 3, OutOfOrder: 1}, false},
			"settled twice":  {a + b + c + line(4, truth[0]), Report{Delivered: 3, Duplicated: 1}, false},
			"other value":    {a + b + change(c, `"temperature":`, `"temperature":1`), Report{Delivered: 3, Altered: 1}, false},
			"other time":     {a + b + change(c, `"event_time":"2026`, `"event_time":"2027`), Report{Delivered: 3, Altered: 1}, false},
			"other topic":    {a + b + change(c, "sensors/", "x/"), Report{Delivered: 3, Altered: 1}, false},
			"changed repeat": {a + b + c + change(c, "{", `{"flags":["late"],`), Report{Delivered: 3, Altered: 1}, false},
		} {
			t.Run(name, func(t *testing.T) {
				got, err := Audit(truth, strings.NewReader(test.upstream))
				must(t, err)
				same(t, got.OK(), test.ok)
				same(t, len(got.Problems) == 0, test.ok)
				test.want.Taken, test.want.Acknowledged, test.want.Problems = 4, 3, got.Problems
				same(t, got, test.want)
			})
		}
	}
}

func TestAudit_Corrections(t *testing.T) {
	truth := takeAll(Device{}, 1, 2)
	wrong := func(i int, by time.Duration) string {
		reading := truth[i]
		reading.Time = reading.Time.Add(by)
		return line(i, reading)
	}
	fix := func(offset, i int, by time.Duration) string {
		return fmt.Sprintf(`{"type":"correction","id":"s-%d","offset":%[1]d,"readings":[{"id":"s-%d","corrected_time":%q,"clock":"recovered"}]}`+"\n",
			offset, i, truth[i%2].Time.Add(by).Format(time.RFC3339Nano))
	}
	readings := wrong(0, -time.Hour) + wrong(1, time.Second)
	for name, test := range map[string]struct {
		upstream   string
		final      time.Duration
		unreadable int
	}{
		"none":                   {readings, time.Hour, 0},
		"of one":                 {readings + fix(5, 0, 0), time.Second, 0},
		"of both":                {readings + fix(5, 0, 0) + fix(6, 1, 0), 0, 0},
		"for the worse":          {readings + fix(5, 1, 2*time.Hour), 2 * time.Hour, 0},
		"twice":                  {readings + fix(5, 0, 0) + fix(6, 0, time.Minute), time.Minute, 0},
		"the older one repeated": {readings + fix(5, 0, time.Minute) + fix(6, 0, 0) + fix(5, 0, time.Minute), time.Second, 0},
		"the reading repeated":   {readings + fix(5, 0, 0) + readings, time.Second, 0},
		"before its reading":     {fix(5, 0, 0) + readings, time.Second, 0},
		"of another run":         {readings + fix(5, 3, 9*time.Hour), time.Hour, 0},
		"broken":                 {readings + `{"type":"correction","readings":7}`, time.Hour, 1},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := Audit(truth, strings.NewReader(test.upstream))
			must(t, err)
			same(t, got.OK(), true)
			same(t, got.MaxFirstTimeError, time.Hour)
			same(t, got.MaxTimeError, test.final)
			same(t, got.Unreadable, test.unreadable)
		})
	}
}

func TestAudit_Arrays(t *testing.T) {
	truth := takeAll(Device{UploadEvery: 2, Format: "json_array"}, 1, 2)
	element := func(i int) string { return strings.Replace(line(7, truth[i]), "s-7", fmt.Sprint("s-7.", i), 1) }
	whole := fmt.Sprintf(`{"payload_text":%q,`, fmt.Sprintf("[%s,%s]", truth[0].Payload, truth[1].Payload))
	fix := fmt.Sprintf(`{"type":"correction","offset":8,"readings":[{"id":"s-7.1","corrected_time":%q}]}`,
		truth[1].Time.Add(time.Second).Format(time.RFC3339Nano))
	for name, test := range map[string]struct {
		upstream string
		want     Report
	}{
		"split":                  {element(0) + element(1), Report{Delivered: 2}},
		"with the whole message": {strings.Replace(element(0), "{", whole, 1) + element(1), Report{Delivered: 2}},
		"an element lost":        {element(0), Report{Delivered: 1, Lost: 1}},
		"an element corrected":   {element(0) + element(1) + fix, Report{Delivered: 2, MaxTimeError: time.Second}},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := Audit(truth, strings.NewReader(test.upstream))
			must(t, err)
			test.want.Taken, test.want.Acknowledged, test.want.Problems = 2, 2, got.Problems
			same(t, got, test.want)
		})
	}
}

func TestAudit_ArrivalMayStandInForAnUnsetClockOnly(t *testing.T) {
	for _, test := range []struct {
		unset   bool
		flag    string
		altered int
	}{{true, "clock_unset", 0}, {true, "late", 1}, {false, "clock_unset", 1}} {
		truth := takeAll(Device{Clocks: []Clock{{Unset: test.unset}}}, 1, 1)
		arrived := truth[0]
		arrived.DeviceTime = start.Add(time.Hour)
		fields := fmt.Sprintf(`{"flags":[%q],"ingest_time":%q,`, test.flag, arrived.DeviceTime.Format(time.RFC3339))
		got, err := Audit(truth, strings.NewReader(strings.Replace(line(1, arrived), "{", fields, 1)))
		must(t, err)
		same(t, got.Altered, test.altered)
	}
}
