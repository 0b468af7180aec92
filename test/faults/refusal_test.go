package faults

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/test/internal/rig"
)

func (s *site) refuse(n, code int) {
	s.cloud.FailIf(func(batch []event.Record) int {
		for i := range batch {
			if batch[i].Type == event.TypeReading && numberOf(&batch[i]) == n {
				return code
			}
		}
		return 0
	})
}

func TestRefusal_OneRecord(t *testing.T) {
	t.Parallel()
	refuseOne(t, http.StatusUnprocessableEntity)
}

func refuseOne(t *testing.T, code int) {
	const published, bad = 300, 123
	saw, s := row(t, fmt.Sprint("refused, one record with ", code)), newSite(t, "[buffer]\nretain = '1s'\n")
	s.refuse(bad, code)
	s.Start()
	s.publish(0, published)
	a := newAudit(t, s.cloud).awaitAccount(published)
	if _, came := a.readings[bad]; came || len(a.readings) != published-1 || a.gaps[event.GapRefused] != 1 {
		t.Fatalf("%d readings came; the gaps are %v", len(a.readings), a.gaps)
	}
	s.WaitDrained("cloud")
	s.Restart()
	s.await("the log to expire", func(st status) bool { return st.Buffer.FirstOffset > published })
	for _, args := range [][]string{{"read"}, {"read", "--refused"}} {
		if out := s.Run(args...).Stdout; !strings.Contains(out, string(payloadOf(bad))) || strings.Count(out, `"noise"`) != 1 {
			t.Errorf("%v printed %q", args, out)
		}
	}
	s.cloud.Fail(0)
	if result := s.Run("replay", "--uplink", "cloud", "--from", "start"); result.ExitCode != 0 {
		t.Fatalf("replay gave %+v", result)
	}
	rig.Until(t, "the refused reading", func() bool { return len(a.update().readings) == published })
	if id, before := a.readings[bad], a.readings[bad-1]; id.Stream != before.Stream || id.Offset >= a.readings[bad+1].Offset {
		t.Errorf("it came as %s, and the one before it as %s", id, before)
	}
	saw("set aside with a gap; read and replay reach it after retain")
}

func TestRefusal_Everything(t *testing.T) {
	t.Parallel()
	refuseAllWith(t, http.StatusBadRequest)
}

func refuseAllWith(t *testing.T, code int) {
	s := newSite(t, "")
	s.refuseAll(fmt.Sprint(code), func() { s.cloud.Fail(code) }, s.cloud.Requests, func() { s.cloud.Fail(0) })
}

// refuseAll lets some readings through first, so that the gateway has a known-good record.
func (s *site) refuseAll(cause string, begin func(), attempts func() int, end func()) {
	const early, published = 20, 300
	saw := row(s.t, "refused, everything: "+cause)
	s.Start()
	s.publish(0, early)
	s.WaitDrained("cloud")
	begin()
	before := attempts()
	s.publish(early, published)
	s.await("the status to name the cause", func(st status) bool { return strings.Contains(st.Uplinks[0].LastError, cause) })
	// A refusal starts a search, which takes many requests; anything else, one an attempt.
	enough := 3
	if cause == "400" {
		enough = 8
	}
	rig.Until(s.t, "more attempts", func() bool { return attempts() >= before+enough })
	if u := s.status().Uplinks[0]; u.Pending != published-early || u.Refused > 0 {
		s.t.Errorf("the uplink's status is %+v", u)
	}
	end()
	a := newAudit(s.t, s.cloud).awaitAccount(published)
	if len(a.readings) != published || len(a.gaps) > 0 {
		s.t.Errorf("%d readings came; the gaps are %v", len(a.readings), a.gaps)
	}
	saw("named in status; nothing set aside; all came afterwards")
}
