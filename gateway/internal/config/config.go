// Package config reads and checks the configuration file.
package config

import (
	"net/url"
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/payload"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/gateway/internal/settle"
	"github.com/tidemark-iot/tidemark/gateway/internal/settle/window"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
	"github.com/tidemark-iot/tidemark/internal/dataplan"
	"github.com/tidemark-iot/tidemark/internal/mqtt/packet"
	"github.com/tidemark-iot/tidemark/internal/topic"
	"github.com/tidemark-iot/tidemark/uplink"
)

// Config is a checked configuration with its defaults filled in, its secrets
// read and its paths made absolute.
type Config struct {
	Path    string // empty for the built-in defaults
	ID      string
	DataDir string

	Listen      []Listen
	Subscribe   []Subscribe
	Sources     *payload.Sources
	Clock       Clock
	Buffer      Buffer
	BufferLimit Size // max_size, or the size of a smaller disk; zero until the folder is open
	Watermark   settle.Watermark
	Windows     []window.Spec
	Uplinks     []Uplink

	StatusAddress string // empty when turned off
	ShowValues    bool

	Remarks []Remark
	Advice  []Error // for check alone: it is about a change to the file, and a running site may be past that

	environment map[string]string // its file, as it was at the start
}

// Remark is something in the file that cannot be meant, yet keeps no gateway from running.
type Remark struct {
	Error
	Fails bool // what it is about can never work
}

// Settling picks out what package settle needs.
func (c *Config) Settling() settle.Settings {
	return settle.Settings{
		SkewTolerance: c.Clock.SkewTolerance, StrictSkew: c.Clock.StrictSkew,
		Watermark: c.Watermark, Windows: c.Windows, Capacity: int64(c.Buffer.MaxSize), LastValues: c.ShowValues,
		Timing: func(topic string) sensor.Timing { return c.Sources.Match(topic).Timing },
	}
}

// DeviceOf names the device of a message's first reading, as far as these show it.
func (c *Config) DeviceOf(topic string, payload []byte) string {
	return c.Sources.Match(topic).Parse(&sensor.Message{Topic: topic, Payload: payload}, time.Time{}, nil).Readings[0].Device
}

// Storing picks out what package store needs.
func (c *Config) Storing() store.Options {
	options := store.Options{Dir: c.DataDir, MaxSize: int64(c.Buffer.MaxSize), Gateway: c.ID, DropOldest: c.Buffer.DropOldest, Retain: c.Buffer.Retain}
	for _, u := range c.Uplinks {
		options.Routes = append(options.Routes, store.Route{
			Name: u.Delivery.Name, Topics: u.Topics, Types: u.Types, Evictable: c.Buffer.DropOldest || !u.Required,
			Raw: u.Delivery.Format == uplink.Raw, StartNow: u.StartNow, Linger: u.longestLinger(), Batches: u.batchesAtOnce(),
			Audited: u.mayReachCollector(),
		})
	}
	return options
}

// mayReachCollector reports whether a collector could be at the far end, and would take any type.
func (u Uplink) mayReachCollector() bool {
	format, scheme := u.Delivery.Format, u.Delivery.URL.Scheme
	return slices.Contains(u.Types, store.AllTypes) && format != uplink.Raw && format != uplink.Influx &&
		(u.OverMQTT() || scheme == "http" || scheme == "https")
}

// Size is a number of bytes.
type Size int64

// TLSFiles names the PEM files of one end of a connection.
type TLSFiles struct{ CAFile, CertFile, KeyFile string }

// ClientTLS is how to check a server, and what to show it.
type ClientTLS struct {
	TLSFiles
	AcceptCommonName bool
}

// Listen is one [[listen]] table.
type Listen struct {
	URL            *url.URL // its host always has a port
	TLS            TLSFiles // CAFile is client_ca_file
	PasswordFile   string
	ACLFile        string
	AllowAnonymous bool   // also true on loopback with no authentication set
	Token          string // for a collector's HTTP listener
	TokensFile     string // the same, with a token for each gateway
	MaxMessageSize Size
	MaxConnections int
	DropDenied     bool
	LegacyCiphers  bool
}

// Subscribe is one [[subscribe]] table.
type Subscribe struct {
	URL                          *url.URL // its host always has a port; credentials are moved out
	Topics                       []string
	ClientID, Username, Password string
	TLS                          ClientTLS
	MaxMessageSize               Size
	MQTT5                        bool
	Commands                     bool // downlinks publish to this broker
}

// Clock is the [clock] table.
type Clock struct {
	Servers       []string
	Poll          time.Duration
	MaxError      time.Duration
	Hold          time.Duration
	HoldForever   bool
	SkewTolerance time.Duration
	StrictSkew    bool // the file sets skew_tolerance
}

// Buffer is the [buffer] table.
type Buffer struct {
	MaxSize    Size
	DropOldest bool
	Retain     time.Duration
}

// Uplink is one [[uplink]] table.
type Uplink struct {
	// Delivery lacks what only a running gateway has: TLS, Stdout, Logger and OnConnect.
	Delivery uplink.Config
	TLS      ClientTLS
	Topics   topic.Selection
	Types    []event.Type // never empty, and never holds gaps, which ignore it
	Required bool

	StartNow                      bool
	ResendRetained                bool
	StatusTopic, LocalStatusTopic string
	Downlinks                     []Downlink

	Budget dataplan.Budget // zero for none
	Urgent []string        // topic filters
}

// Downlink is one [[downlink]] table.
type Downlink struct {
	Topics      []string
	StripPrefix string
	Topic       topic.Template // holds no placeholder but {topic}
	Queue       bool
	QoS         packet.QoS
}
