// Package config reads and checks the configuration file.
package config

import (
	"net/url"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/payload"
	"github.com/tidemark-iot/tidemark/gateway/internal/settle/window"
	"github.com/tidemark-iot/tidemark/uplink"
)

// Config is a checked configuration with its defaults filled in, its secrets
// read and its paths made absolute.
type Config struct {
	Path    string // empty for the built-in defaults
	ID      string
	DataDir string

	Listen    []Listen
	Subscribe []Subscribe
	Sources   *payload.Sources
	Clock     Clock
	Buffer    Buffer
	Watermark Watermark
	Windows   []window.Spec
	Uplinks   []Uplink

	StatusAddress string // empty when turned off
}

// Size is a number of bytes.
type Size int64

// TLSFiles names the PEM files of one end of a connection.
type TLSFiles struct{ CAFile, CertFile, KeyFile string }

// Listen is one [[listen]] table.
type Listen struct {
	URL            *url.URL // its host always has a port
	TLS            TLSFiles // CAFile is client_ca_file
	PasswordFile   string
	ACLFile        string
	AllowAnonymous bool   // also true on loopback with no authentication set
	Token          string // for a collector's HTTP listener
	MaxMessageSize Size
	MaxConnections int
}

// Subscribe is one [[subscribe]] table.
type Subscribe struct {
	URL                          *url.URL // its host always has a port; credentials are moved out
	Topics                       []string
	ClientID, Username, Password string
	TLS                          TLSFiles
	MaxMessageSize               Size
}

// Clock is the [clock] table.
type Clock struct {
	Servers       []string
	Poll          time.Duration
	MaxError      time.Duration
	Hold          time.Duration
	HoldForever   bool
	SkewTolerance time.Duration
}

// Buffer is the [buffer] table.
type Buffer struct {
	MaxSize    Size
	DropOldest bool
	Retain     time.Duration
}

// Watermark is the [watermark] table.
type Watermark struct {
	MaxOutOfOrder time.Duration
	IdleAfter     time.Duration
	Corrected     bool // go by corrected_time
}

// Uplink is one [[uplink]] table.
type Uplink struct {
	// Delivery lacks what only a running gateway has: TLS, Stdout, Logger and OnConnect.
	Delivery uplink.Config
	TLS      TLSFiles
	Topics   []string     // empty for all
	Types    []event.Type // never empty, and never holds gaps, which ignore it
	Required bool
}
