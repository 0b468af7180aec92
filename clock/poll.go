package clock

import (
	"context"
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/clock/internal/source"
	"github.com/tidemark-iot/tidemark/clock/internal/timeline"
)

const (
	firstTimeout = 2 * time.Second // short, so that a lost first packet costs little
	queryTimeout = 5 * time.Second

	// Spacing runs from the start of one round to the start of the next.
	localSpacing  = time.Second
	publicSpacing = 2 * time.Second
	urgentRetry   = 8 * time.Second // the longest wait while out of sync
	patientRetry  = 64 * time.Second

	// Timers stop during suspend, so waiting looks at the clocks this often.
	tick = time.Second

	// A time that contradicts the anchors is followed after this many answers in a row.
	answersToStep = 4
	// Routine anchors are worth a write this often.
	saveEvery = 15 * time.Minute
)

// poller is the state of Run.
type poller struct {
	*Keeper
	rounds    int
	setbacks  int             // rounds since the last fully good one
	public    bool            // a public server answered the last round
	rival     timeline.Anchor // the latest answer that contradicts the anchors
	rivalRun  int
	skew      time.Duration // as last logged
	skewKnown bool
}

// Run polls the servers until ctx ends, the first time at once. Call it once.
func (k *Keeper) Run(ctx context.Context) {
	p := poller{Keeper: k}
	for ctx.Err() == nil {
		began, stamp := time.Now(), k.stamp()
		delay := p.poll(ctx)
		p.wait(ctx, began, stamp.Elapsed, delay)
	}
}

// PollNow asks for a poll soon, as when an uplink has come back. Kiss-of-death
// and a minimum spacing still hold.
func (k *Keeper) PollNow() {
	select {
	case k.wake <- struct{}{}:
	default:
	}
}

func (p *poller) spacing() time.Duration {
	if p.public {
		return publicSpacing
	}
	return localSpacing
}

func (p *poller) wait(ctx context.Context, began time.Time, elapsed, delay time.Duration) {
	timer := time.NewTimer(tick)
	defer timer.Stop()
	for {
		left := delay - max(time.Since(began), p.stamp().Elapsed-elapsed)
		if left <= 0 {
			return
		}
		timer.Reset(min(left, tick))
		select {
		case <-ctx.Done():
			return
		case <-p.wake:
			delay = min(delay, p.wakeDelay())
			p.sources.Wake()
		case <-timer.C:
			p.watch()
		}
	}
}

// wakeDelay keeps a flapping uplink from pestering public servers for a time that is already known.
func (p *poller) wakeDelay() time.Duration {
	if p.public && p.Trusted(p.stamp()) {
		return patientRetry
	}
	return p.spacing()
}

// poll runs one round, and returns when the next is due.
func (p *poller) poll(ctx context.Context) time.Duration {
	round := source.Round{Timeout: queryTimeout, Known: p.newestAnchor()}
	// After a round that was cut short, the slow servers get their say.
	round.Hurry = !p.Trusted(p.stamp()) && p.rivalRun == 0
	if p.rounds++; p.rounds == 1 {
		round.Timeout = firstTimeout
	}
	outcome := p.sources.Ask(ctx, round)
	if ctx.Err() != nil {
		return 0
	}
	p.public = outcome.Public
	p.report(statusOf(p.sources))
	accepted, stepped := false, false
	if outcome.Answer != nil {
		accepted, stepped = p.consider(*outcome.Answer, round.Known)
	}
	return p.schedule(accepted && !stepped && !outcome.CutShort)
}

func (k *Keeper) newestAnchor() *timeline.Anchor {
	k.mu.Lock()
	defer k.mu.Unlock()
	if last, ok := k.boots[0].line.Last(); ok {
		return &last
	}
	return nil
}

// consider accepts an answer, unless it contradicts the anchors and has not yet persisted.
func (p *poller) consider(answer source.Answer, known *timeline.Anchor) (accepted, stepped bool) {
	stepped = known != nil && !known.Allows(answer.Anchor)
	if stepped {
		if p.rivalRun == 0 {
			p.setbacks = 0
		}
		if !p.rival.Allows(answer.Anchor) {
			p.rivalRun = 0
		}
		p.rival = answer.Anchor
		if p.rivalRun++; p.rivalRun < answersToStep {
			return false, false
		}
		p.cfg.Logger.Warn("the NTP server has changed its time; following it",
			"server", answer.Address, "by", (answer.Offset - known.Offset).Round(time.Millisecond))
	}
	p.rivalRun = 0
	p.accept(answer)
	p.watch()
	return true, stepped
}

func (k *Keeper) accept(answer source.Answer) {
	k.mu.Lock()
	b := k.boots[0]
	before := k.date(b, answer.Elapsed)
	b.line.Add(answer.Anchor)
	b.trusted = nil
	after := k.date(b, answer.Elapsed)
	news := before.Error == 0 || k.trusts(after) && !k.trusts(before) || after.Time.Sub(before.Time).Abs() > k.cfg.MaxError
	if news || answer.Elapsed-k.revisedAt >= saveEvery {
		k.revise(answer.Elapsed)
	}
	k.lastAnswer = answer
	k.mu.Unlock()
	k.answers.Add(1)
	k.cfg.OnChange()
}

// schedule returns the spacing to the next round.
func (p *poller) schedule(good bool) time.Duration {
	now := p.stamp()
	p.mu.Lock()
	lasts := p.boots[0].line.Lasts(now.Elapsed, p.cfg.MaxError-2*roundingError)
	p.mu.Unlock()
	// Half of the time that the bound has left leaves the other half for retries.
	longest := max(urgentRetry, lasts/2)
	if p.public {
		longest = max(patientRetry, longest)
	}
	delay := min(p.cfg.Poll, longest)
	if good && lasts > 0 {
		p.setbacks = 0
	} else {
		delay = min(delay, patientRetry, p.spacing()<<min(p.setbacks, 6))
		p.setbacks++
	}
	return max(delay, min(p.spacing(), p.cfg.Poll))
}

// report publishes the servers' state, and logs each failure once, then its recovery.
func (p *poller) report(servers []ServerStatus) {
	p.mu.Lock()
	old := p.servers
	p.servers = servers
	p.mu.Unlock()
	for _, s := range servers {
		failed := slices.ContainsFunc(old, func(o ServerStatus) bool { return o.Address == s.Address && o.Problem != "" })
		switch {
		case s.Problem != "" && !failed:
			p.cfg.Logger.Warn("no time from this source", "server", s.Address, "problem", s.Problem)
		case s.Problem == "" && failed:
			p.cfg.Logger.Info("time source is back", "server", s.Address)
		}
	}
}

// watch logs the system clock's skew when it is first known and when it
// changes, and saves an estimate whose last move was too soon for a write.
func (p *poller) watch() {
	p.mu.Lock()
	revised := p.reviseEstimate(p.stamp().Elapsed)
	p.mu.Unlock()
	if revised {
		p.cfg.OnChange()
	}
	status := p.Status()
	if status.Now.Error == 0 || p.skewKnown && (status.Skew-p.skew).Abs() <= max(p.cfg.SkewTolerance, p.skew.Abs()/10) {
		return
	}
	p.skew, p.skewKnown = status.Skew, true
	if status.State == OK {
		p.cfg.Logger.Info("the system clock is right", "skew", status.Skew, "error", status.Now.Error)
		return
	}
	p.cfg.Logger.Warn("the system clock is wrong; records go by NTP instead", "state", status.State, "skew", status.Skew, "error", status.Now.Error)
}
