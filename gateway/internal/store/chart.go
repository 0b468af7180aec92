package store

import "time"

// second is a time in seconds since the Unix epoch.
type second int64

const chartBuckets = 180

// chartSteps let a chart cover half an hour, six hours or three days.
var chartSteps = [...]second{10, 120, 1440}

// timeline counts an uplink's readings by when they happened and by when they
// were delivered. It is kept in memory only.
type timeline struct {
	buckets [len(chartSteps)][chartBuckets]bucket
	drain   drain
}

type bucket struct {
	start               second
	happened, delivered uint64
}

// each visits the bucket of every scale that still covers a time.
func (t *timeline) each(at, now second, visit func(*bucket)) {
	for scale, step := range chartSteps {
		if number := at / step; at >= 0 && number <= now/step && number > now/step-chartBuckets {
			b := &t.buckets[scale][number%chartBuckets]
			if b.start != number*step {
				*b = bucket{start: number * step}
			}
			visit(b)
		}
	}
}

func (t *timeline) happened(times []second, now time.Time) {
	present := second(now.Unix())
	for len(times) > 0 {
		run := 1
		for run < len(times) && times[run] == times[0] {
			run++
		}
		t.each(min(times[0], present), present, func(b *bucket) { b.happened += uint64(run) })
		times = times[run:]
	}
}

func (t *timeline) delivered(count uint64, now time.Time) {
	present := second(now.Unix())
	t.each(present, present, func(b *bucket) { b.delivered += count })
}

// Chart is an uplink's readings per step of time, up to the present.
type Chart struct {
	Start               time.Time
	Step                time.Duration
	Happened, Delivered []uint64
}

// Charts returns an uplink's timeline since the start, at each scale, the finest first.
func (s *Store) Charts(name string) []Chart {
	present := second(s.options.Now().Unix())
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.find(name)
	if r == nil {
		return nil
	}
	var charts []Chart
	for scale, step := range chartSteps {
		first := max(0, present/step-chartBuckets+1)
		chart := Chart{
			Start: time.Unix(int64(first*step), 0).UTC(), Step: time.Duration(step) * time.Second,
			Happened: make([]uint64, chartBuckets), Delivered: make([]uint64, chartBuckets),
		}
		for i := range second(chartBuckets) {
			if b := r.timeline.buckets[scale][(first+i)%chartBuckets]; b.start == (first+i)*step {
				chart.Happened[i], chart.Delivered[i] = b.happened, b.delivered
			}
		}
		charts = append(charts, chart)
	}
	return charts
}
