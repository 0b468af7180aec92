//go:build fleet

package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/tidemark-iot/tidemark/event"
	firmwaresim "github.com/tidemark-iot/tidemark/firmware-sim"
	local "github.com/tidemark-iot/tidemark/test/internal/rig"
)

// The devices of each site, which are named after their topics.
const (
	freezer = "freezer" // a probe with expect_every
	boiler  = "boiler"  // a probe whose period is learnt
	door    = "door"    // reports on change
	logger  = "logger"  // sleeps, and then sends a batch
	alarm   = "alarm"   // takes the fast lane, where there is one
	debug   = "debug"   // is left out by the filter, where there is one

	probePeriod = 2 * time.Second
	batchSize   = 200
)

const fortyConfig = `
id = %q
[[source]]
topic = "freezer"
id_field = "n"
expect_every = "5s"
[[source]]
topic = "#"
id_field = "n"
[watermark]
idle_after = "5s"
[[uplink]]
name = "hq"
url = %q
types = ["all"]
%s
`

// trait is what sets a site apart. Traits and ways are dealt in turn, so each trait meets each way.
type trait int

const (
	plainSite trait = iota
	filtered
	splitting // its logger sends a batch as one message
	windowed
	lingering
	budgeted
	fastLane
	traits
)

var traitSettings = map[trait]string{
	filtered:  "exclude_topics = ['debug']",
	windowed:  "[[window]]\nname = 'mean'\nsize = '5s'\nfield = 'n'",
	lingering: "linger = '3s'",
	budgeted:  "max_bytes_per_month = '5GB'",
}

// way is how a site reaches the collector.
type way int

const (
	overHTTP way = iota
	overMQTT
	overMQTTAsCBOR
	ways
)

// fortySites is the gateways, their collector, and what lies between and behind them.
type fortySites struct {
	t         *testing.T
	sites     []*fortySite
	broker    *local.Mosquitto
	acl       string
	dropped   *local.Client // hears the broker's count of those messages
	tap       *tap
	collector *local.Gateway
	ahead     atomic.Int64 // the collector's time, less the machine's
	out       *local.Upstream
}

func startForty(t *testing.T) *fortySites {
	cache := cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(os.Getenv("HOME"), ".cache"))
	t.Setenv("PATH", os.Getenv("PATH")+":"+filepath.Join(cache, "tidemark/fleet/mosquitto/bin"))
	f := &fortySites{t: t, acl: filepath.Join(t.TempDir(), "acl"), out: local.StartUpstream(t)}
	f.writeACL()
	f.broker = local.StartMosquitto(t, "max_queued_messages 100", "sys_interval 1", "acl_file "+f.acl)
	f.dropped = local.Connect(t, f.broker.Addr, "$SYS/broker/publish/messages/dropped")
	f.tap = startTap(t, f.broker.Addr)
	f.collector = local.New(t, local.Options{
		Collector: true, NTP: local.StartNTP(t, func() time.Time { return time.Now().Add(time.Duration(f.ahead.Load())) }),
		Config: fmt.Sprintf("id = 'hub'\n[[listen]]\ntokens_file = 'sites'\n[[subscribe]]\nurl = 'mqtt://%s'\ntopics = ['tidemark/#']\n"+
			"[[uplink]]\nname = 'out'\nurl = %q\ntypes = ['all']", f.broker.Addr, f.out.URL),
	})
	ntp := local.StartNTP(t, nil)
	for i := range 40 {
		f.sites = append(f.sites, f.newSite(fmt.Sprintf("site-%02d", i), way(i)%ways, trait(i)%traits, ntp))
	}
	f.collector.Start()
	f.collector.WaitSubscribed()
	for _, s := range f.sites {
		s.Start()
		s.startProbes()
	}
	return f
}

func (f *fortySites) newSite(id string, w way, tr trait, ntp *firmwaresim.NTPServer) *fortySite {
	s := &fortySite{t: f.t, id: id, way: w, trait: tr, woke: time.Now(), dead: map[string]bool{}}
	token := "token-of-" + id
	if w == overHTTP || tr == fastLane {
		if result := f.collector.RunWithInput(token+"\n", "passwd", "sites", id); result.ExitCode != 0 {
			f.t.Fatal(result.Stderr)
		}
	}
	scheme, target, settings := "mqtt://", f.tap.addr, ""
	if w == overHTTP {
		scheme, target, settings = "http://", f.collector.Addr, fmt.Sprintf("token = %q\n", token)
	}
	if w == overMQTTAsCBOR || w == overHTTP && len(f.sites)%2 == 0 {
		settings += "format = 'cbor'\n"
	}
	if settings += traitSettings[tr]; tr == fastLane {
		settings += fmt.Sprintf("[[uplink]]\nname = 'alarms'\nurl = 'http://%s'\ntoken = %q\ntopics = ['alarm']\nstart = 'now'", f.collector.Addr, token)
	}
	s.link = local.StartLink(f.t, target, 0, 0)
	s.Gateway = local.New(f.t, local.Options{NTP: ntp, Config: fmt.Sprintf(fortyConfig, id, scheme+s.link.Addr(), settings)})
	return s
}

// pick returns a site that has no part in the story yet.
func (f *fortySites) pick(w way, tr trait) *fortySite {
	s := f.sites[slices.IndexFunc(f.sites, func(s *fortySite) bool { return s.way == w && s.trait == tr && !s.picked })]
	s.picked = true
	return s
}

func (f *fortySites) except(some ...*fortySite) []*fortySite {
	return slices.DeleteFunc(slices.Clone(f.sites), func(s *fortySite) bool { return slices.Contains(some, s) })
}

func (f *fortySites) writeACL(denied ...*fortySite) {
	var text string
	for _, s := range denied {
		text += "topic deny tidemark/" + s.id + "/resend\n"
	}
	must(f.t, os.WriteFile(f.acl, []byte(text+"topic readwrite tidemark/#\ntopic read $SYS/#\n"), 0o600))
}

// denyRequests has the broker pass on the collector's requests to all but these sites.
func (f *fortySites) denyRequests(sites ...*fortySite) {
	const reloaded = "Reloading config"
	before := strings.Count(f.broker.Log(), reloaded)
	f.writeACL(sites...)
	f.broker.Signal(syscall.SIGHUP)
	local.Until(f.t, "the broker's reload", func() bool { return strings.Count(f.broker.Log(), reloaded) > before })
}

// fortySite is a gateway with its link and its devices.
type fortySite struct {
	*local.Gateway
	t      *testing.T
	id     string
	way    way
	trait  trait
	link   *firmwaresim.Link
	picked bool
	woke   time.Time // the logger, last

	mu        sync.Mutex // held from a publish to its acknowledgement
	publisher *local.Publisher
	topics    []string // of each acknowledged reading, by its n
	dead      map[string]bool
}

func (s *fortySite) startProbes() {
	var running sync.WaitGroup
	running.Go(func() {
		for ticks := time.Tick(probePeriod); s.t.Context().Err() == nil; {
			select {
			case <-ticks:
				s.send(freezer, time.Now())
				s.send(boiler, time.Now())
			case <-s.t.Context().Done():
			}
		}
	})
	s.t.Cleanup(func() {
		if running.Wait(); s.publisher != nil {
			s.publisher.Close()
		}
	})
}

func (s *fortySite) setDead(device string, dead bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dead[device] = dead
}

// send publishes a reading for each time, again and again until the gateway has acknowledged them.
func (s *fortySite) send(topic string, times ...time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.dead[topic] {
		return
	}
	var payloads []string
	for i, at := range times {
		payloads = append(payloads, fmt.Sprintf(`{"ts":%d,"n":%d}`, at.UnixMilli(), len(s.topics)+i))
	}
	if s.trait == splitting && topic == logger {
		payloads = []string{"[" + strings.Join(payloads, ",") + "]"}
	}
	ctx, cancel := context.WithTimeout(s.t.Context(), local.Patience)
	defer cancel()
	for err := s.publish(topic, payloads); err != nil; err = s.publish(topic, payloads) {
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			if s.t.Context().Err() == nil {
				s.t.Errorf("%s does not acknowledge: %v", s.id, err)
			}
			return
		}
	}
	s.topics = append(s.topics, slices.Repeat([]string{topic}, len(times))...)
}

func (s *fortySite) publish(topic string, payloads []string) (err error) {
	if s.publisher == nil {
		if s.publisher, err = local.Dial(s.Addr, local.PublisherOptions{}); err != nil {
			return err
		}
	}
	for _, payload := range payloads {
		err = cmp.Or(err, s.publisher.Publish(topic, []byte(payload)))
	}
	if err = cmp.Or(err, s.publisher.Flush()); err != nil {
		s.publisher.Close()
		s.publisher = nil
	}
	return err
}

// stir has the devices that keep no period report.
func (s *fortySite) stir() {
	times, slept := make([]time.Time, batchSize), time.Since(s.woke)
	for i := range times {
		times[i] = s.woke.Add(slept * time.Duration(i+1) / batchSize)
	}
	s.woke = times[batchSize-1]
	s.send(door, time.Now())
	s.send(logger, times[:batchSize/2]...)
	s.send(debug, time.Now())
	s.send(alarm, time.Now())
	s.send(logger, times[batchSize/2:]...)
	s.send(door, time.Now())
}

// owed returns the numbers of the readings that were acknowledged so far and are for the collector.
func (s *fortySite) owed() (numbers []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for n, topic := range s.topics {
		if topic != debug || s.trait != filtered {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

// cutWhenDrained cuts the link with no reading in flight, and returns the number of the first that it holds up.
func (s *fortySite) cutWhenDrained() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	local.Until(s.t, s.id+" to drain", func() bool {
		status := s.Status()
		return status.Totals.Readings == uint64(len(s.topics)) && status.Uplinks[0].Pending == 0
	})
	s.link.Cut()
	return len(s.topics)
}

type watchedDevice struct {
	Name   string
	Period float64 `json:"expect_every_seconds"`
}

// watched returns the devices that the gateway expects to hear from.
func (s *fortySite) watched() (names []string) {
	var status struct{ Devices []watchedDevice }
	getStatus(s.t, s.Gateway, &status)
	for _, d := range status.Devices {
		if d.Period > 0 {
			names = append(names, d.Name)
		}
	}
	slices.Sort(names)
	return names
}

func getStatus[T any](t *testing.T, g *local.Gateway, into *T) {
	page, err := g.Get("/status")
	must(t, err)
	must(t, json.Unmarshal(page, into))
}

// readingKey names a reading by what its device knows of it.
type readingKey struct {
	site string
	n    int
}

func keyOf(r event.Record) readingKey {
	payload := struct{ N int }{-1}
	_ = json.Unmarshal(r.Reading.Payload, &payload) // no reading is owed with the number -1
	return readingKey{r.Gateway, payload.N}
}

// tap stands before the broker, and counts how often each reading is published. A
// subscriber could not, since the broker would drop its messages too.
type tap struct {
	addr string
	mu   sync.Mutex
	sent map[readingKey]int
}

func startTap(t *testing.T, broker string) *tap {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	p := &tap{addr: listener.Addr().String(), sent: map[readingKey]int{}}
	var running sync.WaitGroup
	t.Cleanup(func() { listener.Close(); running.Wait() })
	running.Go(func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", broker)
			if err != nil {
				near.Close()
				continue
			}
			running.Go(func() { _, _ = io.Copy(near, far); near.Close() })
			running.Go(func() { p.count(io.TeeReader(near, far)); far.Close() })
		}
	})
	return p
}

func (p *tap) count(from io.Reader) {
	for packet, err := packets.ReadPacket(from); err == nil; packet, err = packets.ReadPacket(from) {
		message, ok := packet.(*packets.PublishPacket)
		if !ok {
			continue
		}
		records := make([]event.Record, 1)
		if event.IsBatch(message.Payload) {
			records, err = event.DecodeBatch(message.Payload)
		} else {
			err = records[0].UnmarshalJSON(message.Payload)
		}
		if err != nil {
			return
		}
		p.mu.Lock()
		for _, r := range local.OnlyReadings(records) {
			p.sent[keyOf(r)]++
		}
		p.mu.Unlock()
	}
}

func (p *tap) counts() map[readingKey]int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.sent)
}
