package settle_test

import (
	"flag"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/clock"
)

var seeds = flag.Int("seeds", 1, "how many seeds each kind of device runs with")

// kind is a kind of device. Each seed gives it other periods, errors and dates.
type kind struct {
	name    string
	percent float64 // of its readings that must come out true
	samples func(r simulation) []sample
}

const devicesOfAKind = 3

var periods = []time.Duration{time.Minute, 15 * time.Minute, time.Hour, day}

func eachPeriod(name string, percent float64, clockOf func(r simulation) deviceClock) (kinds []kind) {
	for _, period := range periods {
		kinds = append(kinds, kind{fmt.Sprint(name, " every ", period), percent, func(r simulation) []sample {
			return r.every(period, max(4*time.Hour, 30*period), clockOf(r))
		}})
	}
	return kinds
}

// wrongness is no whole zone, nor one of the periods.
func (r simulation) wrongness() time.Duration { return r.between(3*time.Minute, 13*time.Minute) }

// backlog is live for a while, buffers for hours, and is live again.
func backlog(before, period time.Duration, clockOf func(r simulation, cut, back time.Time) deviceClock) func(simulation) []sample {
	return func(r simulation) []sample {
		cut := t0.Add(before)
		back := cut.Add(r.between(4*time.Hour, 8*time.Hour))
		return r.buffered(r.every(period, back.Sub(t0)+20*period, clockOf(r, cut, back)), cut, back)
	}
}

func rightKinds() []kind {
	kinds := slices.Concat(
		eachPeriod("whole seconds", 100, func(simulation) deviceClock { return deviceClock(right).in(time.Second) }),
		eachPeriod("whole minutes", 100, func(simulation) deviceClock { return deviceClock(right).in(time.Minute) }),
	)
	for _, period := range periods {
		kinds = append(kinds, kind{fmt.Sprint("the start of each ", period), 100, func(r simulation) []sample {
			after := period + r.between(0, period/12)
			return r.delayed(r.onGrid(period, 72), after, after)
		}})
	}
	return append(kinds,
		kind{"joins Wi-Fi at each wake", 100, func(r simulation) []sample {
			return r.delayed(r.every(10*time.Minute, day, deviceClock(right).in(time.Second)), 3*time.Second, 4*time.Second)
		}},
		kind{"a meter that loses one in five", 100, func(r simulation) []sample {
			samples := r.delayed(r.onGrid(15*time.Minute, 300), 15*time.Minute+time.Second, 15*time.Minute+2*time.Second)
			return slices.DeleteFunc(samples, func(sample) bool { return r.IntN(5) == 0 })
		}},
		kind{"congested before an outage", 100, func(r simulation) []sample {
			samples := r.buffered(r.every(time.Minute, 15*time.Hour, right), t0.Add(2*time.Hour), t0.Add(13*time.Hour))
			r.delayed(samples[112:120], 3*time.Minute, 3*time.Minute+5*time.Second)
			return samples
		}},
		kind{"behind a relay", 100, func(r simulation) []sample {
			delay := r.between(2*time.Second, 9*time.Second)
			return r.delayed(r.every(time.Minute, 4*time.Hour, right), delay, delay)
		}},
		kind{"a day's rows each night", 100, func(r simulation) []sample {
			return r.sentAt(r.onGrid(30*time.Minute, 10*48), func(t time.Time) time.Time { return t.Truncate(day).Add(day + 3*time.Hour) })
		}},
		kind{"polled each minute", 100, func(r simulation) []sample {
			period := 10*time.Minute - r.between(2*time.Second, 8*time.Second)
			return r.sentAt(r.every(period, day, right), func(t time.Time) time.Time { return t.Truncate(time.Minute).Add(time.Minute) })
		}},
		kind{"wild jitter", 100, func(r simulation) []sample {
			return r.sentAt(r.every(10*time.Minute, 4*day, right), func(t time.Time) time.Time {
				return t.Add(time.Duration(math.Exp(8+1.5*r.NormFloat64())) * time.Millisecond)
			})
		}},
		kind{"batches", 100, func(r simulation) []sample {
			every := r.between(10*time.Minute, 30*time.Minute).Truncate(time.Minute)
			return r.sentAt(r.every(time.Minute, 8*time.Hour, right), func(t time.Time) time.Time { return t.Truncate(every).Add(every) })
		}},
		kind{"a backlog at first contact", 100, backlog(0, time.Minute, func(simulation, time.Time, time.Time) deviceClock { return right })},
		kind{"a backlog later", 100, backlog(time.Hour, time.Minute, func(simulation, time.Time, time.Time) deviceClock { return right })},
	)
}

func wrongKinds() []kind {
	factory := func(r simulation) time.Time { return time.Date(2010+r.IntN(14), 1, 1, 0, 0, 0, 0, time.UTC) }
	unset := func(simulation, time.Time, time.Time) deviceClock { return unsetSince(t0) }
	rc := func(name string, percent, sign float64, board sleeper) kind {
		return kind{name, percent, func(r simulation) []sample {
			board := board
			board.rate = 1 + sign*(0.01+0.04*r.Float64())
			return r.sleeping(board)
		}}
	}
	summerTime := func(name string, zone, change time.Duration) kind {
		return kind{name, 99, func(r simulation) []sample {
			return r.every(time.Hour, 2*day, offBy(zone).then(t0.Add(day), offBy(zone+change)).in(time.Second))
		}}
	}
	return slices.Concat(
		eachPeriod("ahead", 99, func(r simulation) deviceClock { return offBy(r.wrongness()).in(time.Second) }),
		eachPeriod("behind", 99, func(r simulation) deviceClock { return offBy(-r.wrongness()).in(time.Second) }),
		eachPeriod("western zone", 99, func(r simulation) deviceClock { return offBy(-time.Duration(3+r.IntN(6)) * time.Hour).in(time.Second) }),
		eachPeriod("uptime", 99, func(simulation) deviceClock { return unsetSince(t0).in(time.Second) }),
		[]kind{
			{"backlog, ahead", 99, backlog(0, time.Minute, func(r simulation, _, _ time.Time) deviceClock { return offBy(r.wrongness()) })},
			{"backlog, behind", 99, backlog(0, time.Minute, func(r simulation, _, _ time.Time) deviceClock { return offBy(-r.wrongness()) })},
			{"backlog, eastern zone", 99, backlog(0, time.Minute, func(r simulation, _, _ time.Time) deviceClock {
				return offBy(time.Duration(2+r.IntN(10)) * 30 * time.Minute)
			})},
			{"backlog, unset", 99, backlog(0, time.Minute, unset)},
			{"backlog, unset, every 15 min", 99, backlog(0, 15*time.Minute, unset)},
			{"backlog, set when it is back", 99, backlog(0, time.Minute, func(_ simulation, _, back time.Time) deviceClock {
				return unsetSince(t0).then(back, right)
			})},
			{"backlog, set on the way", 99, backlog(0, time.Minute, func(r simulation, cut, _ time.Time) deviceClock {
				return unsetSince(t0).then(cut.Add(r.between(time.Hour, 3*time.Hour)), right)
			})},
			{"backlog, right until a reboot", 99, backlog(2*time.Hour, time.Minute, func(r simulation, cut, back time.Time) deviceClock {
				boot := cut.Add(r.between(time.Hour, 3*time.Hour))
				return deviceClock(right).then(boot, unsetSince(boot)).then(back, right)
			})},
			{"backlog, uptime with two reboots", 99, backlog(2*time.Hour, time.Minute, func(r simulation, cut, _ time.Time) deviceClock {
				first, second := cut.Add(r.between(time.Hour, 90*time.Minute)), cut.Add(r.between(2*time.Hour, 3*time.Hour))
				return unsetSince(t0.Add(-11*day)).then(first, unsetSince(first)).then(second, unsetSince(second))
			})},
			{"backlog, behind until it is set", 99, backlog(time.Hour, time.Minute, func(r simulation, cut, _ time.Time) deviceClock {
				return offBy(-r.wrongness().Truncate(time.Minute)).then(cut.Add(time.Hour), right)
			})},
			{"backlog, uptime with a watchdog", 99, func(r simulation) []sample {
				half := t0.Add(3 * time.Hour)
				return r.buffered(r.every(time.Minute, 7*time.Hour, unsetSince(t0).then(half, unsetSince(half))), t0, half.Add(3*time.Hour))
			}},
			summerTime("summer time ends", 2*time.Hour, -time.Hour),
			summerTime("summer time starts in the west", -6*time.Hour, time.Hour),
			{"saved time after a power cut", 99, func(r simulation) []sample {
				cut, off := t0.Add(8*time.Hour), r.wrongness()+5*time.Minute
				c := deviceClock(right).then(cut, offBy(-off-r.between(0, 30*time.Second))).then(cut.Add(5*time.Hour), right)
				return slices.DeleteFunc(r.every(5*time.Minute, day, c.in(time.Second)), func(p sample) bool {
					return p.taken.After(cut) && p.taken.Before(cut.Add(off))
				})
			}},
			{"factory date, running on", 99, func(r simulation) []sample {
				return r.every(15*time.Minute, day, startedAt(t0, factory(r)).in(time.Second))
			}},
			{"backlog, factory date in local time", 99, backlog(0, time.Minute, func(r simulation, _, _ time.Time) deviceClock {
				return startedAt(t0, factory(r).Add(time.Duration(r.IntN(20)-10)*time.Hour))
			})},
			{"factory date at each wake", 99, func(r simulation) []sample {
				date := factory(r)
				return r.every(15*time.Minute, day, func(time.Time) time.Time {
					return date.Add(r.between(5*time.Second, 9*time.Second)).Truncate(time.Second)
				})
			}},
			{"build date at each wake", 99, func(r simulation) []sample {
				date := factory(r).Add(r.between(day, 300*day))
				return r.every(15*time.Minute, day, func(time.Time) time.Time {
					return date.Add(r.between(5*time.Second, 9*time.Second)).Truncate(time.Second)
				})
			}},
			{"build date at each wake, three readings", 99, func(r simulation) (samples []sample) {
				date := factory(r).Add(r.between(day, 300*day))
				for _, wake := range r.every(15*time.Minute, day, right) {
					for _, since := range []time.Duration{0, 6 * time.Second, 12 * time.Second} {
						samples = append(samples, sample{taken: wake.taken.Add(since), shown: date.Add(since), arrived: wake.arrived.Add(since)})
					}
				}
				return samples
			}},
			rc("RC clock, fast", 97, 1, sleeper{}),
			rc("RC clock, slow", 97, -1, sleeper{}),
			rc("RC clock, set now and then", 97, -1, sleeper{setEvery: 8 * time.Hour}),
			rc("RC counter", 97, -1, sleeper{origin: time.Unix(1, 0)}),
			rc("RC clock, fast, in batches", 90, 1, sleeper{batch: 5}),
			rc("RC clock, slow, in batches", 90, -1, sleeper{batch: 5}),
		},
	)
}

// hourly has a device upload once an hour, just after a reading.
func hourly(r simulation, length time.Duration, c deviceClock) []sample {
	samples := r.every(time.Minute, length, c)
	for batch := range slices.Chunk(samples, 60) {
		r.sentAt(batch, func(time.Time) time.Time { return batch[len(batch)-1].taken.Add(2 * time.Second) })
	}
	return samples
}

func TestClocks_AJumpBetweenBatchesLeavesEarlierOnesAlone(t *testing.T) {
	for _, by := range []time.Duration{7 * time.Minute, time.Hour, 5 * time.Hour} {
		s, jump := newSite(t, byCorrectedTime), t0.Add(day+20*time.Minute)
		s.play(named("d", hourly(seeded(1, 1), 36*time.Hour, deviceClock(right).then(jump, offBy(by)))))
		s.want(36*60, 100, fmt.Sprint("true around a jump of ", by), func(o outcome) bool {
			return o.endsTrue() && (o.taken.After(jump) || o.untouched())
		})
	}
}

func TestClocks_BatchesThatKeepPaceFromYearsBehindAreUnset(t *testing.T) {
	s := newSite(t, byCorrectedTime)
	s.play(named("d", hourly(seeded(1, 1), 8*time.Hour, offBy(-2000*day))))
	s.want(8*60, 100, "true in the end", outcome.endsTrue)
	s.wantWindowsToMatch()
}

// Whatever devices send, and whenever the gateway crashes or loses NTP, each reading is settled once.
func TestProperty_AnyMixOfClocksIsSettledOnce(t *testing.T) {
	kinds := slices.Concat(rightKinds(), wrongKinds())
	for seed := range 12 * *seeds {
		r, s := seeded(seed, 0), newSite(t, byCorrectedTime+"[[source]]\ntopic='#'\ndevice='{payload.name}'")
		var samples []sample
		for i := range 6 { // two kinds share each name, and RC clocks come last in the list
			some := kinds[max(r.IntN(len(kinds)), len(kinds)-1-6*i)].samples(r)
			samples = byArrival(samples, named(fmt.Sprint("d", min(i, 4)), some[:min(len(some), 150)]))
		}
		samples = slices.DeleteFunc(samples, func(p sample) bool { return p.arrived.After(t0.Add(5 * day)) })
		for _, p := range samples {
			s.wait(p.arrived.Sub(s.now), time.Hour)
			payload := fmt.Sprintf(`{"name":%q,%s`, p.device, p.payload()[1:])
			switch r.IntN(100) {
			case 0:
				s.crash()
			case 1:
				s.checkpoint()
			case 2:
				s.quality = clock.Unverified
				s.crash()
			case 3, 4, 5, 6:
				s.quality = clock.Synced
			case 7, 8, 9, 10:
				payload = strings.Replace(payload, `"ts"`, `"note"`, 1)
			}
			s.offer(fmt.Sprint("topic/", r.IntN(2)), payload)
		}
		s.quality = clock.Synced
		s.play(nil)
		s.want(len(samples), 100, "dated by their arrival at the latest", func(o outcome) bool { return !o.final.After(o.IngestTime.Add(nearEnough)) })
		if s.wantWindowsToMatch(); t.Failed() {
			t.Fatalf("seed %d", seed)
		}
	}
}

// eachKind runs a few devices of each kind together, once straight through and once with crashes.
func eachKind(t *testing.T, kinds []kind, what string, holds func(outcome) bool) {
	for n, k := range kinds {
		t.Run(k.name, func(t *testing.T) {
			t.Parallel()
			for seed := range *seeds {
				var samples []sample
				for i := range devicesOfAKind {
					samples = byArrival(samples, named(fmt.Sprint("d", i), k.samples(seeded(seed, n*devicesOfAKind+i))))
				}
				for _, crashes := range []int{0, 6} {
					s, r := newSite(t, byCorrectedTime), seeded(seed, n)
					for _, p := range samples {
						s.receive(p)
						if r.IntN(len(samples)) < 2*crashes {
							s.checkpoint()
						}
						if r.IntN(len(samples)) < crashes {
							s.crash()
						}
					}
					s.play(nil)
					s.want(len(samples), k.percent, what, holds)
					if s.wantWindowsToMatch(); t.Failed() {
						t.Fatalf("seed %d, about %d crashes", seed, crashes)
					}
				}
			}
		})
	}
}

func TestClocks_ARightOneIsNeverChanged(t *testing.T) {
	eachKind(t, rightKinds(), "left alone", outcome.untouched)
}

func TestClocks_AWrongOneEndsTrue(t *testing.T) {
	eachKind(t, wrongKinds(), "true in the end", outcome.endsTrue)
}
