package collect

import (
	"bytes"
	"context"
	"os"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/audit"
	"github.com/tidemark-iot/tidemark/gateway/internal/collect/auditor"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
	"github.com/tidemark-iot/tidemark/gateway/internal/status"
)

func (s *auditedSite) copyCard() string {
	must(s.t, s.log.Close())
	dir := s.t.TempDir()
	must(s.t, os.CopyFS(dir, os.DirFS(s.options.Dir)))
	s.start()
	return dir
}

func (s *auditedSite) stick() (records []event.Record) {
	carrier, err := s.log.Carrier("hq")
	must(s.t, err)
	end, _, _ := carrier.Backlog()
	var text []byte
	load, err := carrier.Read(s.t.Context(), end, func(_ event.Offset, page []event.Record) (bool, error) {
		text = append(text, lines(page...)...)
		return false, nil
	})
	must(s.t, err)
	from, to := load.Offsets()
	manifests, err := audit.Manifests(carrier.Log(), from, to)
	must(s.t, err)
	_, err = load.Commit(clock.Date{Time: time.Now()})
	must(s.t, err)
	for line := range bytes.Lines(text) {
		var r event.Record
		must(s.t, r.UnmarshalJSON(line))
		records = append(records, r)
	}
	return append(records, manifests...)
}

func (s *auditedSite) offline(hours int) {
	for range hours {
		s.publish("plant", 10, 1)
		s.mark()
		s.sleep(time.Hour)
	}
}

func (s *auditedSite) take(stick []event.Record) {
	_, err := NewReceiver(onStick{immediate{s.collector}}, testQuota, s.collector.Logger).take(s.t.Context(), lines(stick...), origin{limit: testQuota}, nil)
	must(s.t, err)
}

func TestAudit_ANewCardFreesTheOldOnesWatermarks(t *testing.T) {
	withSite(t, nil, func(s *auditedSite) {
		s.drops, s.deaf = func(r *event.Record) bool { return r.ID.Offset == 4000 }, true
		s.publish("plant", 5000, 1)
		s.idle(5 * time.Minute)
		s.want(status.Missing)
		s.heal()
		s.options.Dir = s.t.TempDir()
		s.restart()
		s.idle(10 * time.Minute)
		if a := s.want(status.Lost); a.Held > 0 {
			t.Errorf("got %+v", a)
		}
	})
}

func TestAudit_ARestoredCardIsCheckedAfresh(t *testing.T) {
	withSite(t, nil, func(s *auditedSite) {
		s.minutes(3)
		backup := s.copyCard()
		s.publish("plant", 3000, 1)
		s.minutes(3)
		s.options.Dir = backup
		s.restart()
		s.dropAll()
		s.publish("plant", 500, 1)
		s.minutes(3)
		s.heal()
		s.collector.auditor.Connected(s.collector.now)
		if s.minutes(3); s.absent() > 0 {
			t.Errorf("%d are absent, with %+v", s.absent(), s.audit())
		}
	})
}

func TestAudit_ARestoredCardHasLostItsHoles(t *testing.T) {
	withSite(t, nil, func(s *auditedSite) {
		s.minutes(3)
		backup := s.copyCard()
		s.drops, s.deaf = func(r *event.Record) bool { return r.Type == event.TypeReading }, true
		s.publish("plant", 50, 2)
		s.minutes(3)
		s.options.Dir = backup
		s.restart()
		s.heal()
		s.publish("plant", 100, 2) // taken in before the link is up
		s.minutes(20)
		s.want(status.Lost)
	})
}

func TestAudit_TakesSticksInAnyOrder(t *testing.T) {
	withSite(t, nil, func(s *auditedSite) {
		s.minutes(30)
		s.offline(24)
		first := s.stick()
		s.offline(24)
		s.take(s.stick())
		s.take(first)
		s.wantComplete()
	})
}

func TestAudit_AnOldStickDoesNotEndANewCardsAudit(t *testing.T) {
	withSite(t, nil, func(s *auditedSite) {
		s.minutes(3)
		s.offline(2)
		old := s.stick()
		s.options.Dir = s.t.TempDir()
		s.restart()
		s.minutes(3)
		s.deaf = true
		s.drops = func(r *event.Record) bool { return r.Type == event.TypeReading }
		s.publish("plant", 40, 2)
		s.minutes(1)
		s.take(old)
		s.heal()
		s.minutes(70)
		s.want(status.Complete)
	})
}

func TestAudit_GoesOnAskingAfterAnImport(t *testing.T) {
	withSite(t, nil, func(s *auditedSite) {
		s.minutes(3)
		s.publish("plant", 5, 1)
		stick := s.stick()
		s.minutes(10)
		s.take(stick)
		s.dropAll()
		s.minutes(1)
		s.heal()
		minutes := 0
		for ; s.absent() > 0 && minutes < 90; minutes++ {
			s.minutes(1)
		}
		if minutes > 2 {
			t.Errorf("the repair took %d minutes", minutes)
		}
	})
}

// onStick is immediate, for an import.
type onStick struct{ immediate }

func (s onStick) Put(_ context.Context, item intake.Item) error {
	item.Message.Stamp = s.Keeper.Stamp()
	s.appendFrom(auditor.Way{Stick: true}, &item)
	s.auditor.Settle(s.now, s.appendOwn)
	return s.Store.Commit()
}

func TestAudit_KeepsWhatIsCarriedUntilItHasArrived(t *testing.T) {
	withSite(t, func(s *auditedSite) { s.options.Retain = time.Minute }, func(s *auditedSite) {
		s.offline(3)
		stick := s.stick()
		s.minutes(10)
		s.expire()
		if a := s.want(status.Carried); a.Carried != 30 || a.Held != 10 || len(s.requests) > 0 || s.feed.Bounds().From != 1 {
			t.Fatalf("got %+v, and the requests %+v; the log has %+v", a, s.requests, s.feed.Bounds())
		}
		s.take(stick)
		s.minutes(1)
		s.expire()
		if s.wantComplete(); s.feed.Bounds().From < 34 {
			t.Errorf("the log still has %+v", s.feed.Bounds())
		}
	})
}
