//go:build faults && linux

package faults

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tidemark-iot/tidemark/test/internal/rig"
)

// carried is enough readings for several files.
const carried = 40_000

// newCutOff starts a site that has a backlog, and no link.
func newCutOff(t *testing.T) *site {
	s := &site{Gateway: rig.Start(t, rig.Options{Config: "id = 'Barn: \"7\"?'\n" + uplink("cloud", "http://"+rig.FreeAddr(t), "types = ['all']")}), t: t}
	s.WaitSynced()
	s.publish(0, carried)
	return s
}

func (s *site) carry(stick string) rig.Result { return s.Run("carry", "--uplink", "cloud", stick) }

// wantAllImported carries what is left to another stick, and checks that a collector then has each reading once.
func (s *site) wantAllImported(stick string) {
	s.t.Helper()
	rest, cloud := s.t.TempDir(), rig.StartUpstream(s.t)
	hub := rig.Start(s.t, rig.Options{Collector: true, Config: "id = 'hub'\n" + uplink("out", cloud.URL, "format = 'cbor'")})
	pending := s.Uplink("cloud").Pending
	hub.Output("import", stick)
	if got := hub.Status().Totals.Readings; got+pending < carried {
		s.t.Errorf("%d readings count as delivered, but the stick has only %d", carried-pending, got)
	}
	if pending > 0 {
		s.Output("carry", "--uplink", "cloud", rest)
		hub.Output("import", rest)
	}
	if got := hub.Status().Totals.Readings; got != carried {
		s.t.Fatalf("the collector has %d of %d readings", got, carried)
	}
	cloud.WaitForReadings(carried)
	newAudit(s.t, cloud).wantAll(carried)
}

func wantFailure(t *testing.T, result rig.Result, words string) {
	t.Helper()
	if result.ExitCode != 1 || !strings.Contains(result.Stderr, words) {
		t.Fatalf("got %+v, want a failure with %q", result, words)
	}
}

// leaveRoom fills a stick but for some bytes.
func leaveRoom(t *testing.T, dir string, room int64) {
	filler, err := os.Create(filepath.Join(dir, "holiday.mov"))
	must(t, err)
	defer filler.Close()
	var size int64
	for step := int64(64 << 20); step >= 4096; step /= 2 {
		for unix.Fallocate(int(filler.Fd()), 0, size, step) == nil {
			size += step
		}
	}
	info, err := filler.Stat()
	must(t, err)
	must(t, filler.Truncate(info.Size()-room))
	must(t, filler.Sync())
}

func TestStick_FullOrReadOnly(t *testing.T) {
	t.Parallel()
	saw, s, stick := row(t, "stick, read-only and then full"), newCutOff(t), newCard(t)
	run(t, "mount", "-o", "remount,ro", stick.dir)
	wantFailure(t, s.carry(stick.dir), "is read-only")
	run(t, "mount", "-o", "remount,rw", stick.dir)
	leaveRoom(t, stick.dir, 600<<10)
	wantFailure(t, s.carry(stick.dir), "is full")
	pending := s.Uplink("cloud").Pending
	if pending == 0 || pending == carried {
		t.Errorf("%d of %d readings are pending", pending, carried)
	}
	run(t, "mount", "-o", "remount,ro", stick.dir)
	s.wantAllImported(stick.dir)
	saw("%d readings fitted, and the other %d went on the next stick", carried-pending, pending)
}

// stopMidway starts a carry that is suspended as it names each file, and lets it get to its second.
func (s *site) stopMidway(stick string) *rig.Process {
	s.Signal(syscall.SIGSTOP) // until strace has the command
	command := s.Spawn("carry", "--uplink", "cloud", stick)
	(&site{Gateway: &rig.Gateway{Process: command}, t: s.t}).inject("/^rename", "signal=SIGSTOP")
	s.Signal(syscall.SIGCONT)
	resumeUntil(s.t, command, "a second file", func() bool {
		files, _ := filepath.Glob(filepath.Join(stick, "*", "00000002.*"))
		return len(files) > 0
	})
	return command
}

func resumeUntil(t *testing.T, command *rig.Process, what string, done func() bool) {
	rig.Until(t, what, func() bool {
		if done() {
			return true
		}
		command.Signal(syscall.SIGCONT)
		return false
	})
}

func TestStick_CarryIsCutShort(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, words string
		fault       func(s *site, stick string, pull func(), command *rig.Process)
	}{
		{"pulled out", "if the stick was pulled out", func(_ *site, _ string, pull func(), _ *rig.Process) { pull() }},
		{"interrupted", "interrupted", func(s *site, stick string, _ func(), command *rig.Process) {
			wantFailure(s.t, s.carry(stick), "another `tidemark carry` is running")
			command.Signal(syscall.SIGINT)
		}},
		{"command killed", "", func(_ *site, _ string, _ func(), command *rig.Process) { command.Kill() }},
		{"gateway killed", "the gateway stopped", func(s *site, _ string, _ func(), _ *rig.Process) {
			s.Kill()
			s.Start()
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			saw, s, stick := row(t, "stick, "+c.name), newCutOff(t), newCard(t)
			command, pull := s.stopMidway(stick.dir), sync.OnceFunc(stick.unplug())
			if c.fault(s, stick.dir, pull, command); c.words != "" {
				resumeUntil(t, command, "the carry to end", func() bool { return !command.Running() })
				wantFailure(t, rig.Result{ExitCode: command.Wait(), Stderr: command.Log()}, c.words)
			}
			pull() // it is never unmounted first
			stick.plugIn()
			pending := s.Uplink("cloud").Pending
			if pending == 0 || pending == carried {
				t.Errorf("%d of %d readings are pending", pending, carried)
			}
			s.wantAllImported(stick.dir)
			saw("%d readings were on the stick, and the other %d went on the next", carried-pending, pending)
		})
	}
}

func TestStick_FAT(t *testing.T) {
	t.Parallel()
	saw := row(t, "stick, FAT")
	if _, err := exec.LookPath("mkfs.vfat"); err != nil {
		saw("not run: dosfstools is not installed")
		t.Skip("it needs dosfstools")
	}
	home := t.TempDir()
	image, dir := filepath.Join(home, "image"), filepath.Join(home, "mnt")
	must(t, os.Mkdir(dir, 0o700))
	run(t, "mkfs.vfat", "-F", "32", "-C", image, fmt.Sprint(64<<10))
	mount := func() bool {
		return exec.Command("mount", "-t", "vfat", "-o", "loop", image, dir).Run() == nil || exec.Command("fusefat", "-o", "rw+", image, dir).Run() == nil
	}
	if !mount() {
		saw("not run: neither the kernel nor fusefat can mount it")
		t.Skip("it needs a kernel with vfat, or fusefat")
	}
	t.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) }) // it may not be mounted
	s := newCutOff(t)
	s.Output("carry", "--uplink", "cloud", dir)
	rig.Until(t, "the stick to unmount", func() bool { return unix.Unmount(dir, 0) == nil })
	if !mount() {
		t.Fatal("the stick cannot be mounted again")
	}
	s.wantAllImported(dir)
	saw("all %d readings arrived", carried)
}
