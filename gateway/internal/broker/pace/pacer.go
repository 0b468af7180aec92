package pace

import (
	"sync"
	"time"
)

// Pacer runs a Detector on the real clock. It is safe for concurrent use.
type Pacer struct {
	hurry func()
	start time.Time

	mu       sync.Mutex
	detector Detector
	timer    *time.Timer
	stopped  bool
}

// New returns a Pacer for a new connection, which calls hurry to ask for a commit.
func New(hurry func()) *Pacer {
	return &Pacer{hurry: hurry, start: time.Now()}
}

// Sent notes that n more packets were handed over for a commit.
func (p *Pacer) Sent(n int) {
	p.mu.Lock()
	delay := p.detector.Sent(time.Since(p.start), n)
	p.schedule(delay)
	p.mu.Unlock()
	if delay == 0 {
		p.hurry()
	}
}

func (p *Pacer) schedule(delay time.Duration) {
	switch {
	case p.stopped:
	case delay > 0 && p.timer == nil:
		p.timer = time.AfterFunc(delay, p.expire)
	case delay > 0:
		p.timer.Reset(delay)
	case p.timer != nil:
		p.timer.Stop()
	}
}

func (p *Pacer) expire() {
	p.mu.Lock()
	due := p.detector.Due(time.Since(p.start))
	p.mu.Unlock()
	if due {
		p.hurry()
	}
}

// Acked notes that n packets were committed. It never blocks and never hurries.
func (p *Pacer) Acked(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.schedule(p.detector.Acked(time.Since(p.start), n))
}

// Stop ends all probing.
func (p *Pacer) Stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.schedule(Never)
	p.stopped = true
}
