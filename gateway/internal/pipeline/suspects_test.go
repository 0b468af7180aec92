package pipeline

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
)

const poison = `{"v":1}`

func (s *site) panicsAt(payload string) {
	s.t.Helper()
	defer func() {
		if recover() == nil {
			s.t.Fatal("there was no panic")
		}
	}()
	s.out.Store = nil // settling any message now panics
	s.putText("a", payload)
	s.turn()
}

func TestSuspects_AMessageThatPanicsTwiceGoesUnread(t *testing.T) {
	for _, crashes := range [][]string{{poison}, {poison, "21.5"}, {poison, poison}} {
		s := newSite(t, uplinkNamed("up"))
		s.sync()
		s.pass(time.Minute)
		for _, payload := range crashes {
			s.panicsAt(payload)
			s.crash()
			s.work()
		}
		s.putText("a", poison)
		s.putText("b", poison)
		s.pass(time.Minute)
		s.pass(time.Minute)
		s.drain("up")
		got, twice := s.readings("up"), len(crashes) == 2 && crashes[1] == poison
		if len(got) != 2 || (got[0].Reading.Flags&event.FlagBadTime != 0) != twice || string(got[0].Reading.Message) != poison || got[1].Reading.Payload == nil {
			t.Fatalf("after crashes at %q: %v", crashes, got)
		}
		if unread := s.Report(0).Unread; (unread == Unread{1, "a"}) != twice || strings.Contains(s.log.String(), "crashed the gateway") != twice {
			t.Errorf("after crashes at %q: %+v", crashes, unread)
		}
	}
}

func TestSuspects_APowerCutIsNobodysFault(t *testing.T) {
	s := newSite(t, uplinkNamed("up"))
	large := &sensor.Message{Topic: "a", Payload: make([]byte, riskyPayload)}
	for _, end := range []func(){func() { s.reboot(time.Minute) }, func() { s.reboot(time.Minute) }, s.crash, s.crash} {
		if !s.suspects.take(large, false) {
			t.Fatal("it was blamed too soon")
		}
		end()
	}
	if s.suspects.take(large, false) {
		t.Error("two kills did not count")
	}
}

func TestSuspects_AReplayIsWaryOnlyAfterACrashInOne(t *testing.T) {
	dir, small := t.TempDir(), &sensor.Message{Topic: "a", Payload: []byte(poison)}
	for i, run := range []struct{ wary, starts bool }{{false, true}, {false, true}, {false, false}, {true, true}, {false, true}} {
		s := openSuspects(dir, 1, slog.New(slog.DiscardHandler))
		if s.take(small, false); s.noted != run.wary {
			t.Errorf("run %d: noted is %v", i, s.noted)
		}
		if s.done(); run.starts {
			s.started()
			if s.take(small, false); s.noted != (i > 0) {
				t.Errorf("run %d, once started: noted is %v", i, s.noted)
			}
			s.done()
		}
		s.file.Close()
	}
}
