package settle_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/gateway/internal/settle"
)

func expecting(every string) string {
	return fmt.Sprintf("[[source]]\ntopic = 'p/#'\ndevice = '{topic.1}'\nexpect_every = %q\n", every)
}

func listeningSite(t *testing.T, configuration string) *site {
	s := newSite(t, configuration)
	s.Watch(s.date(), s)
	return s
}

// listen lets time pass in seconds, with a look for silent devices in each.
func (s *site) listen(d time.Duration) {
	for range d / time.Second {
		for s.wait(time.Second, time.Second); s.Watch(s.date(), s); {
		}
	}
}

func (s *site) reports(n int, every time.Duration, topics ...string) {
	for range n {
		s.listen(every)
		for _, topic := range topics {
			s.publish(topic, "21.5")
		}
	}
}

// presence lists each record's device, state and last_seen, and when it was made.
func (s *site) presence() (lines []string) {
	for _, r := range s.ofType("presence") {
		var p struct {
			Device, State string
			LastSeen      time.Time `json:"last_seen"`
		}
		if err := json.Unmarshal(r.AppendJSON(nil), &p); err != nil {
			s.t.Fatal(err)
		}
		lines = append(lines, fmt.Sprint(p.Device, " ", p.State, " ", p.LastSeen.Sub(t0), " at ", s.entryAt(int(r.ID.Offset)-1).At.Sub(t0)))
	}
	return lines
}

func (s *site) silent() (names []string) {
	for _, d := range s.Report().Devices {
		if d.Silent {
			names = append(names, d.Name)
		}
	}
	return names
}

func TestPresence_SilentAfterThreePeriods(t *testing.T) {
	s := listeningSite(t, expecting("1s"))
	s.reports(1, time.Second, `p/a"`)
	s.listen(time.Minute)
	wantLines(t, s.silent(), `a"`)
	s.reports(5, time.Second, `p/a"`)
	wantLines(t, s.presence(), `a" silent 1s at 4s`, `a" reporting 1m2s at 1m2s`)
	wantLines(t, s.silent())
	if got, want := string(s.ofType("presence")[0].Unknown), `{"device":"a\"","state":"silent","last_seen":"2026-03-02T10:00:01.000Z"}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestPresence_LearntAndKeptAcrossStarts(t *testing.T) {
	for _, checkpoints := range []bool{false, true} {
		s := listeningSite(t, "")
		restart := func(downtime time.Duration) {
			if checkpoints {
				s.checkpoint()
			}
			s.now = s.now.Add(downtime)
			s.crash()
			s.Watch(s.date(), s)
		}
		s.reports(10, time.Minute, "early", "during", "alive")
		s.reports(10, time.Minute, "during", "alive")
		restart(10 * time.Hour)
		wantLines(t, s.silent(), "early")
		s.reports(10, time.Minute, "alive")
		restart(0)
		s.reports(1, time.Minute, "early")
		restart(0)
		wantLines(t, s.silent(), "during")
		wantLines(t, s.presence(), "early silent 10m0s at 13m30s", "during silent 20m0s at 10h23m30s", "early reporting 10h31m0s at 10h31m0s")
	}
}

func TestPresence_DevicesGetTimeToReconnect(t *testing.T) {
	for downtime, want := range map[time.Duration]string{0: "11s", 30 * time.Second: "1m1s", time.Hour: "1h2m1s"} {
		s := listeningSite(t, expecting("1s"))
		s.reports(1, time.Second, "p/a")
		s.now = s.now.Add(downtime)
		s.crash()
		s.Watch(s.date(), s)
		s.listen(3 * time.Minute)
		wantLines(t, s.presence(), "a silent 1s at "+want)
	}
}

func TestPresence_NoSignOfLife(t *testing.T) {
	for name, m := range map[string]sensor.Message{
		"a will":          {Topic: "p/a", Payload: []byte("0"), Will: true},
		"a retained copy": {Topic: "p/a", Payload: []byte("22"), Retain: true, Subscribed: true, Copy: true},
		"a deletion":      {Topic: "p/a", Retain: true},
		"offline":         {Topic: "p/a/status", Payload: []byte("Offline")},
		"offline in JSON": {Topic: "p/a/status", Payload: []byte(`{"state": "offline"}`)},
		"Tasmota's LWT":   {Topic: "p/a/LWT", Payload: []byte("Online")},
		"a death":         {Topic: "p/a/spBv1.0/g/NDEATH/n", Payload: []byte{8, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			s := listeningSite(t, expecting("10s"))
			s.deliver(m)
			s.listen(time.Minute)
			s.publish("p/a", "1")
			for range 3 {
				s.listen(20 * time.Second)
				s.deliver(m)
			}
			s.crash()
			wantLines(t, s.presence(), "a silent 1m0s at 1m30s")
			if seen := s.Report().Devices[0].LastSeen; !seen.Equal(t0.Add(time.Minute)) {
				t.Errorf("last seen at %v", seen)
			}
		})
	}
}

func TestPresence_ABrokerThatIsDownExcusesOnlyItsDevices(t *testing.T) {
	s := listeningSite(t, expecting("10s"))
	s.publish("p/direct", "1")
	for _, topic := range []string{"p/behind", "p/elsewhere/x", "p/moved"} {
		s.deliver(sensor.Message{Topic: topic, Payload: []byte("1"), Subscribed: true})
	}
	s.listen(5 * time.Second)
	s.BrokersDown([]string{"p/+"})
	s.listen(55 * time.Second)
	s.deliver(sensor.Message{Topic: "p/moved", Payload: []byte("2"), Subscribed: true})
	s.deliver(sensor.Message{Topic: "p/new", Payload: []byte("1"), Subscribed: true})
	s.listen(9 * time.Minute)
	s.BrokersDown(nil)
	s.listen(5 * time.Minute)
	wantLines(t, s.presence(), "direct silent 0s at 30s", "elsewhere silent 0s at 30s", "moved silent 1m0s at 1m30s", "behind silent 0s at 12m0s",
		"new silent 1m0s at 12m0s")
}

func TestPresence_AFlushThatWaitsIsASignOfLife(t *testing.T) {
	s := listeningSite(t, expecting("1s"))
	s.publish("p/a", "1")
	for i := range 30 {
		s.offer("p/a", fmt.Sprintf(`{"ts":%d}`, t0.Add(time.Duration(i-100)*time.Minute).Unix()))
		s.listen(time.Second)
	}
	if got := len(s.ofType(event.TypeReading)); got != 1 {
		t.Fatalf("%d readings did not wait", got)
	}
	wantLines(t, s.presence())
}

func TestPresence_Reload(t *testing.T) {
	s := listeningSite(t, "[[source]]\ntopic = 'p/#'\ndevice = '{topic.1}'")
	reload := func(every string) {
		s.configure(expecting(every))
		s.Reconfigure(s.cfg.Settling())
		s.prepare()
		s.listen(time.Second)
	}
	s.publish("p/a", "1")
	s.listen(time.Minute)
	reload("10s")
	wantLines(t, s.silent(), "a")
	reload("never")
	wantLines(t, s.silent())
	s.reports(20, time.Second, "p/a")
	s.listen(time.Minute)
	wantLines(t, s.presence(), "a silent 0s at 1m1s", "a reporting 1m3s at 1m3s")
}

func TestPresence_APeriodOnOneTopicHoldsForTheDevice(t *testing.T) {
	s := listeningSite(t, expecting("10s")+"[[source]]\ntopic = 'events/#'\ndevice = '{topic.1}'\nexpect_every = 'never'")
	s.reports(1, time.Second, "p/a", "events/a")
	s.checkpoint()
	s.crash()
	s.reports(1, time.Second, "events/a")
	s.listen(time.Minute)
	wantLines(t, s.presence(), "a silent 2s at 32s")
}

func TestPresence_AllDevicesAtOnce(t *testing.T) {
	s := listeningSite(t, expecting("1s"))
	for i := range settle.MaxDevices {
		s.publish(fmt.Sprint("p/", i), "1")
	}
	s.listen(3 * time.Second)
	s.checkpoint()
	s.crash()
	s.listen(time.Minute)
	if records, silent := len(s.ofType("presence")), len(s.silent()); records != settle.MaxDevices || silent != records {
		t.Errorf("%d records, %d silent", records, silent)
	}
}

func TestForget_KeepsIdsAndWindows(t *testing.T) {
	s := listeningSite(t, expecting("1s")+"id_field = 'id'\n[[window]]\nname = 'w'\nsize = '1m'")
	first := fmt.Sprintf(`{"id":1,"ts":%d}`, t0.Unix())
	s.publish("p/a", first)
	s.listen(5 * time.Second)
	s.checkpoint()
	s.Forget("a")
	s.checkpoint()
	if s.crash(); s.Tracks("a") || len(s.publish("p/a", first)) != 0 {
		t.Fatal("the device is still known, or its repeat went through")
	}
	s.publish("p/a", fmt.Sprintf(`{"id":2,"ts":%d}`, s.now.Unix()))
	s.Watch(s.date(), s)
	s.listen(10 * time.Minute)
	if results := s.results(); len(results) != 1 || !slices.Equal(s.presence(), []string{"a silent 0s at 3s", "a silent 5s at 8s"}) || s.ofType(event.TypeWindow)[0].Window.Count != 2 {
		t.Errorf("windows %q, presence %q", results, s.presence())
	}
}

func TestPresence_ADeviceThatHasReconnectedGetsNoMoreTime(t *testing.T) {
	s := newSite(t, expecting("1s"))
	s.publish("p/a", "1")
	s.Watch(s.date(), s)
	s.listen(time.Minute)
	wantLines(t, s.presence(), "a silent 0s at 3s")
}
