package payload

import (
	"fmt"
	"strings"
	"time"

	"github.com/tidemark-iot/tidemark/gateway/internal/payload/script"
	"github.com/tidemark-iot/tidemark/gateway/internal/payload/timetext"
	"github.com/tidemark-iot/tidemark/internal/jsontext"
	"github.com/tidemark-iot/tidemark/internal/topic"
)

// Sources picks the source for a topic.
type Sources struct {
	list     []*Source
	fallback *Source
}

// Source reads the messages of one topic filter. Nothing in it changes after
// Compile, so it is safe for concurrent use.
type Source struct {
	Topic        string // its filter; empty for the default source
	Ignore       bool
	TrustClock   bool
	TimeSettings uint64 // a hash, stable across runs, of all that affects device times

	format     payloadFormat
	delimiter  rune // 0 if not set
	split      jsontext.Path
	assigner   assigner
	timeField  *field
	timeColumn int
	script     *script.Script
	timeFormat timetext.Format
	zone       *time.Location // nil if not set
	device     template
	sent, id   *field
	settings   Settings
}

// Match returns the first source whose filter covers a topic, or else one that
// detects everything. It is safe for concurrent use.
func (s *Sources) Match(name string) *Source {
	if s == nil {
		return defaultSource()
	}
	for _, source := range s.list {
		if topic.Match(source.Topic, name) {
			return source
		}
	}
	return s.fallback
}

// Read finds the readings of a message, and stores them in scratch if they fit.
// It never fails: what it cannot read becomes a flagged reading.
func (s *Source) Read(m Message, scratch []Reading) Result { return s.read(m, scratch, nil) }

// Explain is Read with lines that say how each decision was made.
func (s *Source) Explain(m Message) (Result, []string) {
	notes := &explanation{}
	notes.source(s)
	result := s.read(m, nil, notes)
	if result.Problem != "" {
		notes.lines = append(notes.lines, "problem: "+result.Problem)
	}
	return result, notes.lines
}

func (s *Source) read(m Message, scratch []Reading, notes *explanation) (result Result) {
	var r reader
	r.Source, r.message, r.notes, r.result.Readings = s, m, notes, scratch[:0]
	defer func() {
		if failure := recover(); failure != nil {
			result = r.crashed(failure)
		}
	}()
	r.read()
	return r.result
}

// ParseTime reads a time in any spelling that is detected, epochs included. A time
// with no zone is in zone, and near chooses within a repeated or missing hour.
func ParseTime(text string, zone *time.Location, near time.Time) (time.Time, error) {
	if zone == time.UTC {
		zone = nil
	}
	var detect timetext.Format
	parsed, err := detect.Parse([]byte(text), timetext.Context{Zone: zone, Near: near})
	if err != nil {
		cause, _, _ := strings.Cut(err.Error(), ";") // the usual fix is a source's setting, which does not apply here
		return time.Time{}, fmt.Errorf("cannot read the time %.60q: %s; write it as in 2026-03-02T10:03:00Z, or as an epoch", text, cause)
	}
	return parsed.Time, nil
}
