//go:build compat

package compat

import (
	"testing"

	"github.com/tidemark-iot/tidemark/test/internal/rig"
)

// bothWays runs a test twice, with each binary as the one that writes.
func bothWays(t *testing.T, test func(t *testing.T, writer, reader string)) {
	t.Parallel()
	release, today := rig.ReleaseBinary(t), rig.Binary(t)
	t.Run("release to today", func(t *testing.T) { t.Parallel(); test(t, release, today) })
	t.Run("today to release", func(t *testing.T) { t.Parallel(); test(t, today, release) })
}

// handOver ends the writer, and leaves its folder to the reader, which is not started.
type handOver func(g *rig.Gateway)

// eachHandOver runs a test from the release to today, after a stop and after a kill.
// The release cannot read today's storage format.
func eachHandOver(t *testing.T, test func(t *testing.T, writer string, killed bool, handOver handOver)) {
	t.Parallel()
	release, today := rig.ReleaseBinary(t), rig.Binary(t)
	t.Run("stopped", func(t *testing.T) {
		t.Parallel()
		test(t, release, false, func(g *rig.Gateway) { g.Stop(); g.Use(today) })
	})
	t.Run("killed", func(t *testing.T) {
		t.Parallel()
		test(t, release, true, func(g *rig.Gateway) { g.Kill(); g.Use(today) })
	})
}
