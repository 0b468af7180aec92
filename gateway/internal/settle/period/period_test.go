package period_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/gateway/internal/settle/period"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

const ms = time.Millisecond

// probe counts the alarms that a gateway would raise.
type probe struct {
	period.Learner
	now    time.Time
	alarms int
}

func newProbe() *probe { return &probe{now: time.Date(2026, 3, 2, 10, 0, 0, 0, time.UTC)} }

func (p *probe) sendDated(gap time.Duration, dated func(arrival time.Time) time.Time) {
	silent := p.Limit() > 0 && gap >= p.Limit()
	if p.now = p.now.Add(gap); silent {
		p.alarms++
	}
	p.Observe(p.now, dated(p.now), silent)
}

func timeless(time.Time) time.Time     { return time.Time{} }
func live(arrival time.Time) time.Time { return arrival.Truncate(time.Second) }

func (p *probe) send(n int, gap time.Duration) {
	for range n {
		p.sendDated(gap, timeless)
	}
}

func (p *probe) wantPeriod(t *testing.T, want time.Duration) {
	t.Helper()
	if got := p.Period(); (got - want).Abs() > want/8 {
		t.Errorf("the period is %v, want %v", got, want)
	}
}

func TestRegular_LearntInTenReadings(t *testing.T) {
	for every, limit := range map[time.Duration]time.Duration{
		200 * ms: 15 * time.Second, time.Second: 15 * time.Second, time.Minute: 210 * time.Second, 24 * time.Hour: 84 * time.Hour,
	} {
		for _, dated := range []func(time.Time) time.Time{timeless, live, func(time.Time) time.Time { return time.Unix(5, 0) }} {
			p := newProbe()
			for range 10 {
				if p.Limit() != 0 {
					t.Errorf("every %v: watched too early", every)
				}
				p.sendDated(every, dated)
			}
			if p.Period() != every || p.Limit() != limit {
				t.Errorf("every %v: period %v, limit %v", every, p.Period(), p.Limit())
			}
		}
	}
}

func TestRegular_JitterAndLoss(t *testing.T) {
	for _, c := range []struct {
		jitter, loss     float64
		learntBy, alarms int // readings; in 100,000
	}{{0.02, 0, 10, 0}, {0.1, 0, 30, 0}, {0.2, 0, 150, 0}, {0.05, 0.02, 30, 5}, {0.05, 0.1, 60, 10}, {0.05, 0.3, 150, 30}} {
		alarms := 0
		for seed := range uint64(100) {
			random, p := rand.New(rand.NewPCG(seed, 1)), newProbe()
			start, sent := p.now, 0
			for slot := 1.0; sent < 1000; slot++ {
				if random.Float64() >= c.loss {
					at := start.Add(time.Duration((slot + c.jitter*(2*random.Float64()-1)) * float64(time.Minute)))
					p.sendDated(at.Sub(p.now), live)
					if sent++; sent >= c.learntBy && (p.Period()-time.Minute).Abs() > 8*time.Second {
						t.Fatalf("%+v, seed %d: the period is %v after %d readings", c, seed, p.Period(), sent)
					}
				}
			}
			alarms += p.alarms
		}
		if t.Logf("%+v: %d alarms", c, alarms); alarms > c.alarms {
			t.Error("too many")
		}
	}
}

func TestIrregular_IsNeverWatched(t *testing.T) {
	for name, gap := range map[string]func(*rand.Rand) float64{
		"Poisson": (*rand.Rand).ExpFloat64,
		"uniform": func(r *rand.Rand) float64 { return 0.1 + 2*r.Float64() },
		"door":    func(r *rand.Rand) float64 { return r.ExpFloat64() * []float64{0.02, 1, 30}[r.IntN(3)] },
	} {
		for seed := range uint64(300) {
			random, p := rand.New(rand.NewPCG(seed, 2)), newProbe()
			mean := []time.Duration{2 * time.Second, time.Minute, time.Hour}[seed%3]
			for n := range 1000 {
				if p.sendDated(time.Duration(gap(random)*float64(mean)), live); p.Limit() != 0 {
					t.Fatalf("%s, seed %d: period %v after %d readings", name, seed, p.Period(), n)
				}
			}
		}
	}
}

func TestDoor_EvenIntervalsByAccident(t *testing.T) {
	p := newProbe()
	p.send(7, 30*time.Second)
	for _, minutes := range []int{50, 7, 300, 2, 19, 600, 3, 41, 9, 170} {
		p.send(1, time.Duration(minutes)*time.Minute)
	}
	if p.send(10, 30*time.Second); p.Limit() != 0 || p.alarms != 0 {
		t.Errorf("limit %v, %d alarms", p.Limit(), p.alarms)
	}
}

func TestDoor_ThatWasRegularIsUnlearnt(t *testing.T) {
	random, p := rand.New(rand.NewPCG(1, 3)), newProbe()
	p.send(20, time.Second)
	p.send(1, time.Hour)
	for range 100 {
		p.send(1, time.Duration(random.ExpFloat64()*float64(20*time.Minute)))
	}
	if p.Limit() != 0 || p.alarms != 1 {
		t.Errorf("limit %v, %d alarms", p.Limit(), p.alarms)
	}
}

func TestBatcher_BurstIsNotItsPeriod(t *testing.T) {
	for _, c := range []struct {
		pace, sampled time.Duration // of its flush; by the readings' times, if they have any
	}{{0, 0}, {20 * ms, 0}, {100 * ms, 0}, {180 * ms, 0}, {20 * ms, time.Second}, {200 * ms, time.Second}, {time.Second, 10 * time.Second}, {300 * ms, -time.Minute}} {
		random, p := rand.New(rand.NewPCG(1, 4)), newProbe()
		for range 50 {
			gap := 10*time.Minute + time.Duration(random.Int64N(int64(time.Minute)))
			oldest := p.now
			for i := range 200 {
				p.sendDated(gap, func(time.Time) time.Time {
					if c.sampled == 0 {
						return time.Time{}
					}
					return oldest.Add(time.Duration(i) * c.sampled)
				})
				gap = c.pace
			}
		}
		if p.alarms != 0 || p.Period() != 0 && p.Period() < 10*time.Minute {
			t.Errorf("%+v: period %v, %d alarms", c, p.Period(), p.alarms)
		}
	}
}

// With no times in them, an even and slow flush looks like a live device.
func TestSleeper_StopsRaisingAlarms(t *testing.T) {
	p := newProbe()
	for range 50 {
		p.send(1, time.Hour)
		p.send(30, time.Second)
	}
	if p.alarms != 2 || p.Limit() != 3*time.Hour {
		t.Errorf("%d alarms, limit %v", p.alarms, p.Limit())
	}
	if p.send(3700, time.Second); p.Limit() != period.MinLimit {
		t.Errorf("once it stays awake, the limit is %v", p.Limit())
	}
}

func TestSeveralTopics_AreOneReport(t *testing.T) {
	p := newProbe()
	for range 15 {
		p.send(1, 57*time.Second)
		p.send(3, time.Second)
	}
	p.wantPeriod(t, time.Minute)
}

func TestStream_IsWatched(t *testing.T) {
	p := newProbe()
	for range 30 * 50 {
		p.sendDated(20*ms, live)
	}
	if p.Limit() != period.MinLimit {
		t.Errorf("limit %v", p.Limit())
	}
	for _, gap := range []time.Duration{20 * ms, 180 * ms} {
		p = newProbe()
		if p.send(int(11*time.Minute/gap), gap); p.Limit() != period.MinLimit {
			t.Errorf("with no times, every %v: limit %v", gap, p.Limit())
		}
	}
}

func TestNewPeriod_SettlesWithOneAlarmAtMost(t *testing.T) {
	periods := []time.Duration{time.Second, 10 * time.Second, time.Minute, 90 * time.Second, 2 * time.Minute, 3 * time.Minute, 210 * time.Second, 5 * time.Minute, time.Hour}
	for _, before := range periods {
		for _, after := range periods {
			p := newProbe()
			p.send(50, before)
			p.send(50, after)
			if p.wantPeriod(t, after); p.alarms > 1 || p.alarms == 1 && after <= 3*before {
				t.Errorf("from %v to %v: %d alarms", before, after, p.alarms)
			}
			if p.send(int(before/after), after); p.Limit() > max(period.MinLimit, 4*after) {
				t.Errorf("from %v to %v: limit %v", before, after, p.Limit())
			}
		}
	}
}

func TestBack_IsWatchedAsBefore(t *testing.T) {
	p := newProbe()
	p.send(100, time.Minute)
	p.send(1, 7*24*time.Hour)
	if p.send(3, time.Minute); p.alarms != 1 || p.Limit() != 210*time.Second {
		t.Errorf("%d alarms, limit %v", p.alarms, p.Limit())
	}
}

func TestWrite_ReadsBack(t *testing.T) {
	random, p := rand.New(rand.NewPCG(1, 5)), newProbe()
	for range 2000 {
		gap := time.Second
		if random.IntN(20) == 0 {
			gap = time.Duration(random.ExpFloat64() * float64(time.Minute))
		}
		p.sendDated(gap, live)
		var w varint.Writer
		var read period.Learner
		p.Write(&w)
		if read.Read(&varint.Reader{Rest: w}); read != p.Learner {
			t.Fatalf("wrote %+v, read %+v", p.Learner, read)
		}
	}
}
