package clock

import (
	"log/slog"
	"slices"
	"testing"
	"time"
)

// conditions vary a world by seed: the crystal's sign and daily swing, and NTP's error.
func conditions(seed uint64) *world {
	w := newWorld(seed, "a")
	w.ppm = []float64{30, -30}[seed%2]
	w.swing = 2*w.random.Float64() - 1
	w.servers["a"].bound = seconds(0.005 + 0.045*w.random.Float64())
	return w
}

func TestKeeper_OfflineBoot(t *testing.T) {
	var worst, widest time.Duration
	for seed := range 10 * *seeds {
		w := conditions(seed)
		p := w.start(nil, "a")
		var marks []mark
		for range 360 {
			marks = append(marks, w.mark(p.Keeper))
			w.pass(time.Minute)
		}
		if date := p.Date(marks[0].stamp); date != (Date{Time: noon.Add(-72 * time.Hour), Quality: Unverified}) || p.Trusted(p.Stamp()) {
			t.Fatalf("before NTP: %+v", date)
		}
		p = w.start(p.Save(), "a")
		p.poll(t.Context())
		for _, m := range marks {
			worst, widest = max(worst, m.check(t, p.Keeper, Recovered)), max(widest, p.Date(m.stamp).Error)
		}
		w.mark(p.Keeper).check(t, p.Keeper, Synced)
		if s := p.Status(); s.State != Behind || (s.Skew+72*time.Hour).Abs() > s.Now.Error || s.Source != "a" || w.logged("system clock is wrong") != 1 {
			t.Fatalf("status %+v, log %s", s, &w.log)
		}
	}
	t.Logf("%d runs: worst error %v, widest bound %v", 10**seeds, worst, widest)
	if worst > time.Second {
		t.Errorf("worst error %v", worst)
	}
}

func TestKeeper_ThreeDaysWithoutNTP(t *testing.T) {
	var worstWaited, widest, worstAtOnce time.Duration
	for seed := range 10 * *seeds {
		w := conditions(seed)
		p := w.start(nil, "a")
		w.follow(p, []time.Duration{time.Second, time.Hour, 48 * time.Hour}[seed%3])
		var waited []mark
		for range 3 * 24 * 6 {
			w.pass(10 * time.Minute)
			m := w.mark(p.Keeper)
			wrong := m.check(t, p.Keeper, Synced)
			if p.Trusted(m.stamp) {
				worstAtOnce = max(worstAtOnce, wrong)
			} else {
				waited = append(waited, m)
			}
		}
		w.pass(time.Second)
		p = w.start(p.Save(), "a")
		p.poll(t.Context())
		for i, m := range waited {
			want := Recovered
			if i < 12 && p.Date(m.stamp).Quality == Synced { // a better rate can make the old anchor reach further
				want = Synced
			}
			worstWaited, widest = max(worstWaited, m.check(t, p.Keeper, want)), max(widest, p.Date(m.stamp).Error)
		}
		if len(waited) < 390 {
			t.Fatalf("only %d readings waited", len(waited))
		}
	}
	t.Logf("%d runs: worst error %v for those that waited (widest bound %v), %v for the others", 10**seeds, worstWaited, widest, worstAtOnce)
	if worstWaited > 300*time.Millisecond {
		t.Errorf("worst error %v", worstWaited)
	}
}

func TestKeeper_StepsOfTheSystemClockChangeNothing(t *testing.T) {
	for _, verified := range []bool{false, true} {
		w := newWorld(1, "a")
		p := w.start(nil, "a")
		if verified {
			p.poll(t.Context())
		}
		w.pass(time.Minute)
		stamp := p.Stamp()
		want := p.Date(stamp)
		w.wallError += 400 * time.Hour
		restarted := w.start(p.Save(), "a")
		if restarted.Revision() != 0 || restarted.Trusted(restarted.Stamp()) != verified {
			t.Errorf("verified %v: a restart gave revision %d, %+v", verified, restarted.Revision(), restarted.Status())
		}
		w.reboot(time.Hour)
		rebooted := w.start(restarted.Save(), "a")
		if rebooted.Revision() == 0 || rebooted.Trusted(rebooted.Stamp()) {
			t.Errorf("a new boot has revision %d, %+v", rebooted.Revision(), rebooted.Status())
		}
		rebooted.poll(t.Context())
		for _, k := range []*poller{p, restarted, rebooted} {
			if got := k.Date(stamp); got != want {
				t.Errorf("verified %v: %+v became %+v", verified, want, got)
			}
		}
	}
}

func TestKeeper_StateStaysSmallAndTrue(t *testing.T) {
	w := conditions(1)
	var saved []byte
	var marks []mark
	var p *poller
	for range 2 * maxBoots {
		w.reboot(time.Minute)
		p = w.start(saved, "a")
		for range 4 {
			w.follow(p, 5*time.Hour)
			marks = append(marks, w.mark(p.Keeper))
		}
		saved = p.Save()
	}
	t.Logf("%d bytes", len(saved))
	if len(saved) > 8000 || p.Revision() > 50 {
		t.Errorf("%d bytes, and %d revisions in 20 hours", len(saved), p.Revision())
	}
	remembered := marks[len(marks)-4*maxBoots:]
	for _, m := range remembered {
		if date := p.Date(m.stamp); date.Time.Sub(m.truth).Abs() > date.Error {
			t.Fatalf("%v is dated %+v", m.truth, date)
		}
	}
	if date := p.Date(marks[0].stamp); date.Quality != Unverified || date.Error != 0 || date.Time.After(remembered[0].truth) {
		t.Errorf("a forgotten boot is dated %+v", date)
	}
}

func TestKeeper_LearnsOfABadCrystal(t *testing.T) {
	w := newWorld(1, "a")
	w.ppm = 200
	p := w.start(nil, "a")
	w.follow(p, 12*time.Hour)
	w.reboot(time.Minute)
	p = w.start(p.Save(), "a")
	m := w.mark(p.Keeper)
	w.pass(6 * time.Hour)
	p.poll(t.Context())
	if wrong := m.check(t, p.Keeper, Recovered); wrong > 50*time.Millisecond || w.logged("changed its time") > 0 {
		t.Errorf("%v off; log: %s", wrong, &w.log)
	}
}

func TestKeeper_UnreadableState(t *testing.T) {
	w := newWorld(1, "a")
	p := w.start(nil, "a")
	p.poll(t.Context())
	saved := p.Save()
	for i := 1; i < len(saved); i++ {
		flipped := slices.Clone(saved)
		flipped[i] ^= 1
		for _, damaged := range [][]byte{flipped, saved[:i]} {
			w.log.Reset()
			if p := w.start(damaged, "a"); p.Status().Now.Quality != Unverified || p.Revision() == 0 || w.logged("unreadable") != 1 {
				t.Fatalf("damage at byte %d: %+v", i, p.Status())
			}
		}
	}
}

func TestKeeper_AnchorsFromTheFutureOfThisBootAreDropped(t *testing.T) {
	w := newWorld(1, "a")
	p := w.start(nil, "a")
	w.follow(p, time.Hour)
	w.bootedAt = w.passed // a snapshot is restored: the same boot id, and less time since boot
	if status := w.start(p.Save(), "a").Status(); status.Now.Quality != Unverified {
		t.Errorf("%+v", status)
	}
}

func TestKeeper_TrustedClocksEstimateABoot(t *testing.T) {
	w := newWorld(1, "a")
	p := w.start(nil, "a")
	first := w.mark(p.Keeper)
	estimated := func(k *Keeper) {
		t.Helper()
		if date := k.Date(first.stamp); date.Quality != Estimated || date.Error != 0 || k.Trusted(first.stamp) || date.Time.Sub(first.truth).Abs() > 200*time.Millisecond {
			t.Fatalf("%v is dated %+v", first.truth, date)
		}
	}
	for range 600 {
		w.pass(time.Second)
		for name, off := range map[string]time.Duration{"x": 0, "y": 0, "fast": 30 * time.Second, "unset": -50 * 365 * 24 * time.Hour} {
			p.Witness(p.Stamp(), name, w.truth().Add(off-mobile(w.random, 0)))
		}
	}
	estimated(p.Keeper)
	if p.Revision() > 4 {
		t.Errorf("%d revisions", p.Revision())
	}
	p = w.start(p.Save(), "a")
	p.Witness(p.Stamp(), "x", w.truth().AddDate(10, 0, 0)) // a glitch
	for _, name := range []string{"x", "y"} {
		p.Witness(p.Stamp(), name, w.truth().Add(-6*time.Hour)) // a flush
	}
	estimated(p.Keeper)
	saved := p.Save()
	p.poll(t.Context())
	first.check(t, p.Keeper, Recovered)
	w.reboot(time.Hour)
	estimated(w.start(saved, "a").Keeper)
}

func realKeeper() *Keeper {
	return NewKeeper(Config{Servers: []string{"127.0.0.1:1"}, Logger: slog.New(slog.DiscardHandler)}, nil)
}

func TestKeeper_RealClocks(t *testing.T) {
	k := realKeeper()
	last := k.Stamp()
	for range 10000 {
		next := k.Stamp()
		if next.Boot != last.Boot || next.Elapsed < last.Elapsed {
			t.Fatalf("%v came after %v", next, last)
		}
		last = next
	}
	if status := realKeeper().Status(); status.Now.Quality != Unverified || status.Skew.Abs() > time.Minute || realKeeper().Stamp().Boot != last.Boot {
		t.Errorf("%+v", status)
	}
}

func BenchmarkStamp(b *testing.B) {
	k := realKeeper()
	for b.Loop() {
		k.Stamp()
	}
}

func BenchmarkDate(b *testing.B) {
	w := newWorld(1, "a")
	p := w.start(nil, "a")
	w.follow(p, 24*time.Hour)
	stamp := p.Stamp()
	for b.Loop() {
		p.Date(stamp)
	}
}
