//go:build compat

package compat

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-iot/tidemark/test/internal/rig"
)

// printed returns a log as its own binary prints it. Records are compared as
// text, because a field that today's decoder dropped would go from both sides.
func printed(g *rig.Gateway) []string {
	return slices.Collect(strings.Lines(g.Output("read")))
}

var processingTime = regexp.MustCompile(`,"processing_time":"[^"]+"`)

// asSent takes out the one field that a collector must add to each record.
func asSent(t *testing.T, collected []string) (lines []string) {
	t.Helper()
	for _, line := range collected {
		if !processingTime.MatchString(line) {
			t.Fatalf("no processing_time in %s", line)
		}
		lines = append(lines, processingTime.ReplaceAllString(line, ""))
	}
	return lines
}

// delivered returns what an upstream took. Only a kill excuses a repeat, and only an exact one.
func delivered(upstream *rig.Upstream, killed bool) (lines []string) {
	for _, record := range upstream.Records() {
		if line := string(record.AppendJSON(nil)) + "\n"; !killed || !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines
}

// requireStart checks that got is the start of log, and has at least count
// records. A running gateway may add to its log at any time.
func requireStart(t *testing.T, what string, got, log []string, count int) {
	t.Helper()
	for i, line := range got {
		if i == len(log) {
			t.Fatalf("%s: record %d is not in the log:\n%s", what, i+1, line)
		}
		if line != log[i] {
			t.Fatalf("%s: record %d is\n%sbut the log has\n%s", what, i+1, line, log[i])
		}
	}
	if len(got) < count {
		t.Fatalf("%s: %d records, want at least %d", what, len(got), count)
	}
}
