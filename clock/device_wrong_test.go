package clock

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func quantile(sorted []time.Duration, q float64) time.Duration {
	return sorted[int(q*float64(len(sorted)-1))].Round(time.Millisecond)
}

func TestDevice_WrongClocks(t *testing.T) {
	const half, zone = 30 * time.Minute, 5*time.Hour + 45*time.Minute
	epoch, y2k := time.Unix(0, 0), time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	steady := scenario{length: time.Hour, send: live, link: mobile}
	long := scenario{length: 12 * time.Hour, send: live, link: mobile}
	longer := scenario{length: 34 * time.Hour, send: live, link: mobile} // a clock counts as behind from 10 s
	buffering := scenario{length: 7 * time.Hour, send: outage(20*time.Minute, 6*time.Hour, instant), link: mobile}
	jittery := scenario{length: 2 * time.Hour, send: live, link: logNormal}
	reversed := scenario{length: 2 * time.Hour, send: newestFirst(20*time.Minute, time.Hour), link: mobile}
	interrupted := scenario{length: time.Hour, send: live, link: mobile, off: [2]time.Duration{30 * time.Second, 5 * time.Minute}}
	const ms, exact = time.Millisecond, time.Duration(0)
	for _, c := range []struct {
		name   string
		on     scenario
		clock  face
		from   time.Duration // readings taken from then on must be right
		within time.Duration
		told   []State
	}{
		{"5 s ahead", steady, offBy(5 * time.Second), 90 * time.Second, 200 * ms, []State{Ahead}},
		{"40 s behind", steady, offBy(-40 * time.Second), 3 * time.Minute, 200 * ms, []State{Behind}},
		{"40 s behind, jitter", jittery, offBy(-40 * time.Second), 10 * time.Minute, 800 * ms, []State{Behind}},
		{"40 s behind, 6 h buffer", buffering, offBy(-40 * time.Second), 3 * time.Minute, 200 * ms, []State{Behind}},
		{"zone +5:45", steady, offBy(zone), 30 * time.Second, exact, []State{Timezone}},
		{"zone -3:30", steady, offBy(-7 * half), 3 * time.Minute, exact, []State{Timezone}},
		{"summer time starts", steady, changing(offBy(time.Hour), half, offBy(2*time.Hour)), half + 30*time.Second, exact, []State{Timezone, Timezone}},
		{"summer time ends", steady, changing(offBy(0), half, offBy(-time.Hour)), half + 3*time.Minute, exact, []State{Timezone}},
		{"synced from 40 s behind", steady, changing(offBy(-40*time.Second), half, offBy(0)), half + 30*time.Second, exact, []State{Behind, OK}},
		{"synced from 5 s ahead", steady, changing(offBy(5*time.Second), half, offBy(0)), half + 3*time.Minute, exact, []State{Ahead, OK}},
		{"reset to 1970", steady, changing(offBy(0), half, countingFrom(epoch.Add(-half))), half + time.Minute, 200 * ms, []State{Unset}},
		{"set after 1970", steady, changing(countingFrom(epoch), half, offBy(0)), half, exact, []State{Unset, OK}},
		{"reset to 2000 twice", steady, changing(countingFrom(y2k), half, countingFrom(y2k.Add(-half))), half + time.Minute, 200 * ms, []State{Unset}},
		{"counting from 1601", steady, countingFrom(time.Date(1601, 1, 1, 0, 0, 0, 0, time.UTC)), time.Minute, 200 * ms, []State{Unset}},
		{"uptime wraps", steady, uptime(counterWrap - half), time.Minute, 200 * ms, []State{Unset}},
		{"uptime wraps in a 6 h buffer", buffering, uptime(counterWrap - 3*time.Hour), time.Minute, 200 * ms, []State{Unset}},
		{"uptime, flushed newest first", reversed, uptime(time.Hour), time.Minute, 200 * ms, []State{Unset}},
		{"reboot that looks like a delay", interrupted, changing(uptime(0), 5*time.Minute, uptime(-4*time.Minute)), 7 * time.Minute, 200 * ms, []State{Unset}},
		{"reboot after 30 days", steady, changing(uptime(30*24*time.Hour), half, uptime(-half)), half + time.Minute, 200 * ms, []State{Unset}},
		{"seconds since boot pass 49.7 days", steady, countingFrom(epoch.Add(counterWrap - half)), time.Minute, 200 * ms, []State{Unset}},
		{"+100 ppm", long, drifting(100), 8 * time.Hour, 200 * ms, []State{Drifting}},
		{"-100 ppm", longer, drifting(-100), 30 * time.Hour, 200 * ms, []State{Drifting}},
	} {
		t.Run(c.name, func(t *testing.T) {
			var errs []time.Duration
			for seed := range *seeds {
				var d Device
				var told []State
				for _, r := range c.on.trace(seed, 10*time.Second) {
					o := r.seenWith(c.clock, ms)
					v := d.Observe(o)
					if v.Changed {
						told = append(told, v.State)
					}
					if r.taken >= c.from {
						errs = append(errs, v.Corrected.Sub(noon.Add(r.taken).Truncate(ms)).Abs())
					}
				}
				if !slices.Equal(told, c.told) {
					t.Errorf("seed %d: announced %v, want %v", seed, told, c.told)
				}
			}
			slices.Sort(errs)
			t.Logf("error p50 %v, p99 %v, max %v", quantile(errs, 0.5), quantile(errs, 0.99), quantile(errs, 1))
			if worst := errs[len(errs)-1]; worst > c.within {
				t.Errorf("worst error %v, want at most %v", worst, c.within)
			}
		})
	}
}

func TestDevice_SkewSignAndSaturation(t *testing.T) {
	var ahead, ancient Device
	if v := ahead.Observe(Observation{Arrival: noon, Time: noon.Add(5 * time.Second)}); v != (Verdict{noon, Ahead, 5 * time.Second, true}) {
		t.Errorf("5 s ahead: %+v", v)
	}
	v := ancient.Observe(Observation{Arrival: noon, Time: time.Date(1601, 1, 1, 0, 0, 0, 0, time.UTC), Unset: true})
	if v.Skew > -290*365*24*time.Hour || !v.Corrected.Equal(noon) {
		t.Errorf("1601: %+v", v)
	}
}

func TestDevice_ToleranceIsConfigurable(t *testing.T) {
	for tolerance, want := range map[time.Duration]State{500 * time.Millisecond: Ahead, 0: OK} {
		var d Device
		if v := d.Observe(Observation{Arrival: noon, Time: noon.Add(time.Second), Tolerance: tolerance}); v.State != want {
			t.Errorf("1 s ahead with tolerance %v: %+v", tolerance, v)
		}
	}
}

func TestDevice_SendTimeDatesAFlushAtFirstContact(t *testing.T) {
	flush := scenario{length: 7 * time.Hour, send: outage(0, 6*time.Hour, instant), link: func(*rand.Rand, time.Duration) time.Duration { return 50 * time.Millisecond }}
	for name, clock := range map[string]face{
		"behind": offBy(-40 * time.Second), "ahead": offBy(40 * time.Second), "zone": offBy(-2 * time.Hour),
		"uptime": uptime(0), "uptime that wrapped": uptime(counterWrap - time.Hour),
	} {
		var d Device
		for _, r := range flush.trace(1, time.Minute) {
			o := r.seenWith(clock, time.Millisecond)
			o.Sent = clock(r.sent)
			if v := d.Observe(o); v.Corrected.Sub(noon.Add(r.taken)).Abs() > 60*time.Millisecond {
				t.Fatalf("%s: taken at %v, dated %v", name, noon.Add(r.taken), v.Corrected)
			}
		}
	}
}

func TestDevice_CounterThatStartsAgainForEachReading(t *testing.T) {
	for name, counter := range map[string]func(i int64) int64{
		"deep sleep": func(i int64) int64 { return 2500 + i*137%400 },
		"stuck at 0": func(int64) int64 { return 0 },
		"stuck":      func(int64) int64 { return 9_000_000 },
	} {
		var d Device
		for i := range int64(100) {
			now := noon.Add(time.Duration(i) * 5 * time.Minute)
			v := d.Observe(Observation{Arrival: now, Time: time.UnixMilli(counter(i)), Unset: true})
			if !v.Corrected.Equal(now) || v.Changed != (i == 0) {
				t.Fatalf("%s: reading %d at %v: %+v", name, i, now, v)
			}
		}
	}
}

func behindByAMinute() *Device {
	var d Device
	for at := -10 * time.Minute; at < 0; at += 10 * time.Second {
		d.Observe(Observation{Arrival: noon.Add(at), Time: noon.Add(at - time.Minute)})
	}
	return &d
}

func TestDevice_PassiveAppliesAndLearnsNothing(t *testing.T) {
	d := behindByAMinute()
	before := *d
	v := d.Observe(Observation{Arrival: noon, Time: noon.Add(-time.Hour + time.Millisecond), Passive: true})
	if want := noon.Add(-59*time.Minute + time.Millisecond); !v.Corrected.Equal(want) || v.Changed {
		t.Errorf("got %+v, want %v", v, want)
	}
	if v := d.Observe(Observation{Arrival: noon, Time: time.Unix(5, 0), Unset: true, Passive: true}); !v.Corrected.Equal(noon) {
		t.Errorf("unset: %+v", v)
	}
	if *d != before {
		t.Error("the state changed")
	}
}

func TestDevice_OneGlitchKeepsWhatWasLearnt(t *testing.T) {
	for _, glitch := range []time.Time{time.Unix(0, 0), noon.AddDate(10, 0, 0)} {
		d := behindByAMinute()
		if v := d.Observe(Observation{Arrival: noon, Time: glitch, Unset: glitch.Year() < 2001}); !v.Corrected.Equal(noon) || v.Changed {
			t.Errorf("%v: %+v", glitch, v)
		}
		if v := d.Observe(Observation{Arrival: noon.Add(time.Minute), Time: noon}); !v.Corrected.Equal(noon.Add(time.Minute)) || v.Changed {
			t.Errorf("after %v: %+v", glitch, v)
		}
	}
}

func TestDevice_AFlappingClockIsAnnouncedRarely(t *testing.T) {
	var d Device
	changes := 0
	for i := range 8640 { // a day
		now := noon.Add(time.Duration(i) * 10 * time.Second)
		if d.Observe(Observation{Arrival: now, Time: now.Add(time.Duration(i/5%2) * time.Hour)}).Changed {
			changes++
		}
	}
	if changes == 0 || changes > 10 {
		t.Errorf("%d changes in a day", changes)
	}
}

// Whatever a device sends: a correction is never after arrival, and a restart changes nothing.
func TestDevice_RandomTimes(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	faces := []face{offBy(0), offBy(time.Hour), offBy(-time.Minute), drifting(300), drifting(-300), uptime(0),
		countingFrom(time.Time{}), countingFrom(time.Unix(1<<40, 0)), func(time.Duration) time.Time { return noon }}
	var steady, restarted Device
	var at time.Duration
	var saved []byte
	clock := faces[0]
	for range 30000 {
		if r.IntN(200) == 0 {
			clock = faces[r.IntN(len(faces))]
		}
		at += seconds(120 * r.Float64())
		o := reading{taken: at, arrived: at + logNormal(r, 0)}.seenWith(clock, time.Microsecond)
		if o.Passive = r.IntN(50) == 0; r.IntN(50) == 0 {
			o.Sent = faces[r.IntN(len(faces))](at)
		}
		v := steady.Observe(o)
		if !v.Corrected.Equal(o.Time) && v.Corrected.After(o.Arrival) {
			t.Fatalf("%+v gave %+v", o, v)
		}
		restarted.Observe(o)
		saved, _ = restarted.AppendBinary(append(saved[:0], "key"...))
		restarted = Device{}
		if err := restarted.UnmarshalBinary(saved[3:]); err != nil || restarted != steady {
			t.Fatalf("restored %+v (%v), want %+v", restarted, err, steady)
		}
	}
}

func TestDevice_DamagedStateIsRefused(t *testing.T) {
	d := behindByAMinute()
	before := *d
	saved, _ := d.AppendBinary(nil)
	for i := range saved {
		flipped := slices.Clone(saved)
		flipped[i] ^= 4
		if d.UnmarshalBinary(flipped) == nil || d.UnmarshalBinary(saved[:i]) == nil || *d != before {
			t.Fatalf("damage at byte %d went unnoticed", i)
		}
	}
}

func TestDevice_ObserveDoesNotAllocate(t *testing.T) {
	d := behindByAMinute()
	if n := testing.AllocsPerRun(100, func() { d.Observe(Observation{Arrival: noon, Time: noon.Add(-time.Minute)}) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkObserve(b *testing.B) {
	d, o := behindByAMinute(), Observation{Arrival: noon, Time: noon.Add(-time.Minute)}
	for b.Loop() {
		o.Arrival, o.Time = o.Arrival.Add(time.Second), o.Time.Add(time.Second)
		d.Observe(o)
	}
}
