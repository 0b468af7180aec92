package buffer

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// onDisk counts a file with two names once.
func onDisk(t *testing.T, dir string) (size int64) {
	files, err := os.ReadDir(dir)
	must(t, err)
	for _, file := range files {
		info, err := file.Info()
		must(t, err)
		twin, err := os.Stat(filepath.Join(dir, file.Name()+asideSuffix))
		if err != nil || !os.SameFile(info, twin) {
			size += info.Size()
		}
	}
	return size
}

func TestUsage_KeepsToTheQuotaAndGivesRoomBack(t *testing.T) {
	for _, c := range []struct {
		quota     int64
		perCommit int
	}{{256 << 10, 4}, {256 << 10, 100}, {1 << 20, 40}, {4 << 20, 1000}, {16 << 20, 10_000}} {
		t.Run(fmt.Sprint(c.quota>>10, " KiB by ", c.perCommit), func(t *testing.T) {
			t.Parallel()
			b := open(t, t.TempDir(), c.quota)
			must(t, b.Checkpoint([]Change{{Key: "key", Value: []byte("1")}}))
			var stored int64
			for b.Usage().Room > 0 {
				entries := nextEntries(b, Log, c.perCommit)
				must(t, b.Commit(Batch{Log: entries}))
				for _, e := range entries {
					stored += int64(len(e.Data))
				}
				if used, size := b.Usage().Used, onDisk(t, b.dir); used != size || size > c.quota {
					t.Fatalf("Used is %d and the files take %d", used, size)
				}
			}
			if t.Logf("the quota held %d bytes", stored); stored < c.quota/6 {
				t.Errorf("the quota held only %d bytes", stored)
			}
			for before, found := b.NextTrim(); found; before, found = b.NextTrim() {
				oldest := b.segments[0].path
				must(t, b.Trim(before))
				if _, err := os.Stat(oldest); err == nil {
					t.Fatalf("a trim to %d left %s", before, oldest)
				}
			}
			if u := b.Usage(); u.Room < c.quota/3 {
				t.Errorf("after trimming everything: %+v", u)
			}
		})
	}
}

func TestNextTrim_FindsEmptySegmentsBehindABacklog(t *testing.T) {
	b := open(t, t.TempDir(), 256<<10)
	must(t, b.Commit(Batch{Log: nextEntries(b, Log, 10)}))
	journal := []Change{{Key: "key", Value: bytes.Repeat([]byte("x"), 11_000)}}
	for range 10 {
		must(t, b.Close())
		b = open(t, b.dir, 256<<10)
		must(t, b.Commit(Batch{Changes: journal}))
		for before, _ := b.NextTrim(); before == 1; before, _ = b.NextTrim() {
			must(t, b.Trim(before))
		}
	}
	before, _ := b.NextTrim()
	if intact, _ := readAll(t, b, Log); intact != 10 || len(b.segments) != 2 || before != 11 {
		t.Errorf("after ten restarts there are %d entries in %d segments, and the next trim is to %d", intact, len(b.segments), before)
	}
}

func TestUsage_CountsADamagedFileUntilItIsDropped(t *testing.T) {
	s := newSample(t)
	b, _ := s.survive(t, s.files.With(s.segments[0], s.files[s.segments[0]][:100_000]))
	if b.DropDamaged() {
		t.Error("a file that is still in the chain was dropped")
	}
	_, log := b.Bounds(Log)
	_, inbox := b.Bounds(Inbox)
	for _, step := range []func() error{
		func() error { return b.Commit(Batch{InboxFloor: inbox.Offset}) },
		func() error { return b.Trim(log.Offset) },
	} {
		must(t, step())
		if u := b.Usage(); u.Used != onDisk(t, b.dir) || u.DamagedFiles != 1 {
			t.Errorf("%+v, and the files take %d", u, onDisk(t, b.dir))
		}
	}
	before := b.Usage().Used
	if !b.DropDamaged() || b.Usage().Used != before-100_000 || b.Usage().Used != onDisk(t, b.dir) {
		t.Errorf("Used went from %d to %d", before, b.Usage().Used)
	}
}
