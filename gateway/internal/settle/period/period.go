// Package period learns how often a device reports, from the arrivals of its
// messages. It has no clock, and its state has a constant size.
package period

import (
	"cmp"
	"time"

	"github.com/tidemark-iot/tidemark/internal/varint"
)

// Messages that come close together are one report.
const (
	burstGap = 150 * time.Millisecond
	// A few more may follow in the first quarter of a period, as on a device's other topics.
	maxFollowers = 4
	// A burst that lasts this long is a stream, and counts as a report each second.
	// With no times in its readings, it could be a backlog for much longer.
	streamAfter, timelessStreamAfter = 10 * time.Second, 10 * time.Minute
	streamPeriod                     = time.Second
	// A backlog on a slow link comes at the gateway's own pace, of one round of acks in 180 ms.
	ackPace = 190 * time.Millisecond
)

// Each interval between reports adds to the score of a candidate period, or takes from it.
const (
	closeFit = 3  // within 10%
	looseFit = 1  // within 30%
	skipped  = -1 // two to four periods: reports were lost
	miss     = -8
	// Eight close fits. Random arrivals get there about once in a million tries.
	provenScore = 24
	// Each candidate that fails raises the score to reach by two, up to this.
	maxDoubt = 24

	networkJitter = 20 * time.Millisecond
)

const (
	// MinLimit keeps a short break in Wi-Fi from making a fast device silent.
	MinLimit = 15 * time.Second
	// Reports in a row that may be missed: the more, the more often single ones are.
	minMissed, maxMissed = 3, 10
	falseAlarmRate       = 1e-5
	lossHistory          = 250 // intervals

	fitsToTrust     = 3  // in a row, after a silence
	missesToUnlearn = 16 // intervals after a silence, with no such run
)

// Learner is what is known of one device. The zero value knows nothing.
// Its moments are lengths of time since the Unix epoch.
type Learner struct {
	last    time.Duration // the latest message
	report  time.Duration // the first message of the latest report
	burst   time.Duration // that of the latest burst
	burstAt time.Duration // its time by the device's clock; 0 without one

	candidate time.Duration
	trial     time.Duration // when its score began to count
	trialAt   time.Duration // by the device's clock

	period time.Duration
	steady time.Duration // since when no interval has been over the usual limit
	pause  time.Duration // an interval that the device has shown it may take again

	score, doubt, followers int8
	samples                 uint8 // in candidate
	fits, misses            uint8 // of the period, since the pause
	intervals, losses       uint8
	slept                   bool // its last silence was longer than the time before it
	sleeps                  bool // the pause stands until it has been steady for that long
}

// Period is zero until the device has proved regular.
func (l *Learner) Period() time.Duration { return l.period }

// Limit is the time without a message after which the device is silent, or zero if it has no period.
func (l *Learner) Limit() time.Duration {
	if l.period == 0 {
		return 0
	}
	return max(l.usualLimit(), minMissed*l.pause)
}

func (l *Learner) usualLimit() time.Duration {
	missed := minMissed
	if l.losses > 1 { // the first may be a restart of the gateway
		rate := float32(l.losses) / float32(l.intervals)
		for chance := rate * rate * rate; chance > falseAlarmRate && missed < maxMissed; chance *= rate {
			missed++
		}
	}
	return max(MinLimit, time.Duration(missed)*l.period+l.period/2)
}

// Longer intervals are cut to this, so that no limit overflows.
const maxInterval = 366 * 24 * time.Hour

func sinceEpoch(t time.Time) time.Duration {
	if t.IsZero() {
		return 0
	}
	return time.Duration(t.UnixMilli()) * time.Millisecond
}

// Observe takes a message's arrival, and what the device's own clock said, if anything.
// wasSilent means that the device had been called silent.
func (l *Learner) Observe(arrival, deviceTime time.Time, wasSilent bool) {
	now, at := sinceEpoch(arrival), sinceEpoch(deviceTime)
	gap := min(now-l.last, maxInterval)
	if l.last == 0 || gap < -time.Second { // or the gateway's clock went back
		l.last, l.report, l.burst, l.burstAt, l.steady = now, now, now, at, now
		l.beginTrial(now, at)
		return
	}
	if gap >= burstGap {
		l.burst, l.burstAt = now, at
		l.noteGap(gap, now, wasSilent)
	}
	l.last = now
	interval := min(now-l.report, maxInterval)
	switch {
	case gap < burstGap && (interval < streamPeriod || !l.streams(now, at)):
		return
	case gap < burstGap:
		gap, interval = streamPeriod, streamPeriod
	case interval < min(l.candidate, cmp.Or(l.period, l.candidate))/4 && l.followers < maxFollowers:
		l.followers++
		return
	}
	l.report, l.followers = now, 0
	l.check(interval, now)
	l.try(interval, gap, now, at)
}

func (l *Learner) streams(now, at time.Duration) bool {
	lasted := now - l.burst
	return lasted >= timelessStreamAfter || lasted >= streamAfter && at != 0 && (at-l.burstAt-lasted).Abs() < lasted/4
}

// noteGap makes sure that a device which has slowed down, or sleeps, is not called silent at each interval.
func (l *Learner) noteGap(gap, now time.Duration, wasSilent bool) {
	if l.period == 0 || !wasSilent && (gap <= MinLimit || gap <= l.usualLimit()) {
		return
	}
	if wasSilent {
		slept := gap > l.last-l.steady
		l.pause, l.sleeps, l.slept, l.misses = gap, slept && l.slept, slept, 0
	}
	l.steady = now
}

// periodsIn rounds. It returns zero if the interval is not near a whole number of periods.
func periodsIn(interval, period time.Duration) (periods int64, off time.Duration) {
	if period == 0 {
		return 0, 0
	}
	periods = int64((interval + period/2) / period)
	if off = (interval - time.Duration(periods)*period).Abs(); off > period*3/10+networkJitter {
		return 0, 0
	}
	return periods, off
}

// check holds an interval against the period that stands.
func (l *Learner) check(interval, now time.Duration) {
	periods, _ := periodsIn(interval, cmp.Or(l.period, l.candidate))
	if l.intervals++; periods > 1 && periods <= maxMissed {
		l.losses++
	}
	if l.intervals >= lossHistory {
		l.intervals, l.losses = l.intervals/2, l.losses/2
	}
	if l.pause == 0 {
		return
	}
	if periods == 1 {
		l.fits = min(l.fits+1, fitsToTrust)
	} else {
		l.fits, l.misses = 0, l.misses+1
	}
	switch {
	case l.fits == fitsToTrust && (!l.sleeps || now-l.steady > l.pause):
		l.pause, l.sleeps, l.fits, l.misses = 0, false, 0, 0
	case l.fits == fitsToTrust:
		l.misses = 0
	case l.misses >= missesToUnlearn:
		l.period, l.pause, l.sleeps, l.misses, l.doubt = 0, 0, false, 0, maxDoubt
	}
}

// try scores the candidate. gap is the part of the interval since the last message.
func (l *Learner) try(interval, gap, now, at time.Duration) {
	switch periods, off := periodsIn(interval, l.candidate); {
	case periods == 1:
		if l.score += looseFit; off <= l.candidate/10+networkJitter {
			l.score += closeFit - looseFit
		}
		l.samples = min(l.samples+1, 16)
		l.candidate += (interval - l.candidate) / time.Duration(l.samples)
	case periods > 1 && periods <= 4:
		l.score += skipped
	case interval > 4*l.candidate: // a break, which must not hide that a flush follows
		l.score, l.trial, l.trialAt = min(l.score+miss, 3*closeFit), now, at
	default:
		l.score += miss
	}
	switch {
	case l.score < 0:
		if l.candidate != 0 {
			l.doubt = min(l.doubt+2, maxDoubt)
		}
		if l.candidate, l.samples = gap, 1; l.period == 0 {
			l.intervals, l.losses = 0, 0
		}
	case l.score < provenScore+l.doubt:
		return
	case at == 0 && l.candidate < ackPace && now-l.trial < timelessStreamAfter:
		l.score = provenScore + l.doubt
		return
	case !l.flushes(now, at):
		l.adopt(now)
	}
	l.beginTrial(now, at)
}

func (l *Learner) beginTrial(now, at time.Duration) { l.score, l.trial, l.trialAt = 0, now, at }

// flushes reports whether the device's time ran faster than the arrivals, forwards or
// backwards. Then it sends a backlog, at the pace of its link.
func (l *Learner) flushes(now, at time.Duration) bool {
	lasted := now - l.trial
	return at != 0 && l.trialAt != 0 && (at-l.trialAt).Abs() > lasted+lasted/4+time.Second
}

func (l *Learner) adopt(now time.Duration) {
	if periods, _ := periodsIn(l.candidate, l.period); l.period == 0 {
		l.steady = l.trial
	} else if periods != 1 {
		if l.candidate < l.period { // it may be a spell of activity, between slow reports
			l.pause, l.sleeps, l.steady = max(l.pause, l.period), true, now
		}
		l.intervals, l.losses, l.misses = 0, 0, 0
	}
	l.period, l.doubt = l.candidate, 0
}

func (l *Learner) fields() (moments [10]*time.Duration, scores [3]*int8, counts [5]*uint8) {
	return [...]*time.Duration{&l.last, &l.report, &l.burst, &l.burstAt, &l.trial, &l.trialAt, &l.steady, &l.candidate, &l.period, &l.pause},
		[...]*int8{&l.score, &l.doubt, &l.followers},
		[...]*uint8{&l.samples, &l.fits, &l.misses, &l.intervals, &l.losses}
}

// Write appends the stored form.
func (l *Learner) Write(w *varint.Writer) {
	moments, scores, counts := l.fields()
	var before time.Duration
	for _, d := range moments {
		w.Int(int64(*d - before))
		before = *d
	}
	for _, n := range scores {
		w.Int(int64(*n))
	}
	for _, n := range counts {
		w.Uint(uint64(*n))
	}
	w.Bool(l.slept)
	w.Bool(l.sleeps)
}

// Read takes what Write wrote.
func (l *Learner) Read(r *varint.Reader) {
	moments, scores, counts := l.fields()
	var before time.Duration
	for _, d := range moments {
		*d = before + time.Duration(r.Int())
		before = *d
	}
	for _, n := range scores {
		*n = int8(r.Int())
	}
	for _, n := range counts {
		*n = uint8(r.Uint())
	}
	l.slept, l.sleeps = r.Bool(), r.Bool()
}
