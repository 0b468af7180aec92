package clock

import (
	"flag"
	"testing"
	"time"
)

var seeds = flag.Uint64("seeds", 2, "runs of each simulation; the figures in the manual use 30")

func requireUntouched(t *testing.T, d *Device, o Observation) {
	t.Helper()
	if v := d.Observe(o); !v.Corrected.Equal(o.Time) || v.State != OK || v.Changed {
		t.Fatalf("a right clock was taken for wrong: %+v gave %+v", o, v)
	}
}

func TestDevice_RightClocksAreNeverCorrected(t *testing.T) {
	runs, readings := 0, 0
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			for seed := range *seeds {
				for _, period := range []time.Duration{time.Second, 10 * time.Second, time.Minute} {
					trace := s.trace(seed, period)
					for _, resolution := range []time.Duration{time.Millisecond, time.Second} {
						var plain, telling Device
						for _, r := range trace {
							o := r.seenWith(offBy(0), resolution)
							if v := plain.Observe(o); !v.Corrected.Equal(o.Time) || v.State != OK || v.Changed {
								t.Fatalf("seed %d, every %v, in %v: %+v gave %+v", seed, period, resolution, o, v)
							}
							o.Sent = noon.Add(r.sent).Truncate(resolution)
							if v := telling.Observe(o); !v.Corrected.Equal(o.Time) || v.State != OK || v.Changed {
								t.Fatalf("seed %d, every %v, in %v: %+v gave %+v", seed, period, resolution, o, v)
							}
						}
						runs, readings = runs+2, readings+2*len(trace)
					}
				}
			}
		})
	}
	t.Logf("%d scenarios, %d runs, %d readings", len(scenarios), runs, readings)
}

// warm returns a device whose right clock has been seen for the ten minutes before noon.
func warm(t *testing.T) *Device {
	var d Device
	for at := -10 * time.Minute; at < 0; at += 10 * time.Second {
		requireUntouched(t, &d, Observation{Arrival: noon.Add(at + 30*time.Millisecond), Time: noon.Add(at + time.Millisecond)})
	}
	return &d
}

func coldAndWarm(t *testing.T, test func(t *testing.T, d *Device)) {
	t.Run("first contact", func(t *testing.T) { test(t, new(Device)) })
	t.Run("known device", func(t *testing.T) { test(t, warm(t)) })
}

func TestDevice_OldRecordingInABurst(t *testing.T) {
	coldAndWarm(t, func(t *testing.T, d *Device) {
		recorded, now := noon.AddDate(-11, 0, 0), noon
		for range 10 { // published again and again, for 20 minutes in all
			for i := range 2400 {
				now = now.Add(50 * time.Millisecond)
				requireUntouched(t, d, Observation{Arrival: now, Time: recorded.Add(time.Duration(i) * 500 * time.Millisecond)})
			}
		}
	})
}

func TestDevice_StaleTimeForEver(t *testing.T) {
	for _, period := range []time.Duration{time.Second, 10 * time.Second, time.Hour} {
		coldAndWarm(t, func(t *testing.T, d *Device) {
			for i := range 10000 {
				requireUntouched(t, d, Observation{Arrival: noon.Add(time.Duration(i) * period), Time: noon.Add(-time.Minute)})
			}
		})
	}
}

func TestDevice_StaleFutureTimeIsOvertaken(t *testing.T) {
	var d Device
	stale := noon.Add(time.Minute)
	for at := time.Duration(0); at < time.Hour; at += 10 * time.Second {
		o := Observation{Arrival: noon.Add(at), Time: stale}
		if at > time.Minute+10*time.Second {
			requireUntouched(t, &d, o)
		} else if v := d.Observe(o); v.Corrected.After(o.Arrival) {
			t.Fatalf("%+v gave %+v", o, v)
		}
	}
}

func TestDevice_OneFutureTimePoisonsNothing(t *testing.T) {
	for _, lead := range []time.Duration{5 * time.Second, time.Hour, 10 * 365 * 24 * time.Hour} {
		coldAndWarm(t, func(t *testing.T, d *Device) {
			changes := 0
			for i := range 200 {
				now := noon.Add(time.Duration(i) * 10 * time.Second)
				o, want := Observation{Arrival: now, Time: now.Add(-20 * time.Millisecond)}, now.Add(-20*time.Millisecond)
				if i == 0 || i == 4 || i == 100 {
					o.Time, want = now.Add(lead), now
				}
				v := d.Observe(o)
				if !v.Corrected.Equal(want) {
					t.Fatalf("%v ahead: reading %d became %v, want %v", lead, i, v.Corrected, want)
				}
				if v.Changed {
					changes++
				}
			}
			if changes > 2 || d.Verdict().State != OK {
				t.Fatalf("%v ahead: %d changes, ending %+v", lead, changes, d.Verdict())
			}
		})
	}
}

func TestDevice_DriftWithinToleranceIsLeftAlone(t *testing.T) {
	for _, ppm := range []float64{-40, 40} {
		var d Device
		for _, r := range (scenario{length: 12 * time.Hour, send: live, link: mobile}).trace(1, time.Minute) {
			requireUntouched(t, &d, r.seenWith(drifting(ppm), time.Millisecond))
		}
	}
}

func TestDevice_SlowBacklogAfterAMonthOfSilence(t *testing.T) {
	d, back := warm(t), noon.AddDate(0, 1, 0)
	for _, r := range (scenario{length: 2 * time.Hour, send: outage(0, 5*time.Minute, 1.1), link: mobile}).trace(1, 10*time.Second) {
		requireUntouched(t, d, Observation{Arrival: back.Add(r.arrived), Time: back.Add(r.taken)})
	}
}
