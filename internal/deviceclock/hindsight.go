package deviceclock

// hindsight dates a series backwards from its newest reading.
type hindsight struct {
	series
	device *Device
	rules  sample // of the newest reading
}

func (d *Device) hindsightOf(readings []Reading) *hindsight {
	h := &hindsight{device: d}
	if len(readings) > 0 {
		h.series = d.seriesOf(readings, flushGain)
		h.rules = d.sampleOf(h.newest().Reading)
	}
	return h
}

// redate reports whether several readings show the clock to be ahead.
func (h *hindsight) redate() (ahead bool) {
	if len(h.stamps) == 0 || h.newest().unset != h.device.unset {
		return false
	}
	if h.device.trend.known {
		h.scale()
		return false
	}
	offset, sure := h.newestOffset()
	last := len(h.stamps) - 1
	ahead = !h.rules.unset && offset < -h.rules.tolerance
	// One odd reading speaks only for itself.
	inStep := last > 0 && h.regular && h.isPeriod(h.step(last-1).abs())
	alone := ahead && !sure && last > 0 && h.stamps[last-1].lag >= -h.rules.tolerance && !inStep
	keep := false
	for i := last; i >= 0; i-- {
		if i < last && (h.stamps[i+1].reset || !keep && (alone && i == last-1 || h.stepped(i, offset))) {
			offset, keep = h.earlierOffset(i)
		}
		if !keep {
			h.stamps[i].dateBy(offset)
		}
	}
	return ahead && !alone && last > 0
}

func (st *stamp) dateBy(offset millis) { st.date(offset + st.point.time - st.Reading.time) }

// corrected is the time that the stamp is dated at now.
func (st *stamp) corrected() millis { return st.Reading.time + millis(st.Offset) }

// standingOffset is what the device's state gives for the newest stamp.
func (h *hindsight) standingOffset() finding {
	newest, found := h.newest(), h.device.current(&h.rules)
	found.offset += wrapOf(newest.Reading, &h.rules) + newest.Reading.time - newest.point.time
	return found
}

// newestOffset is sure if more than the last upload bears it out.
func (h *hindsight) newestOffset() (offset millis, sure bool) {
	d, found, last := h.device, h.standingOffset(), len(h.stamps)-1
	if !d.candidate.open() || d.floor.known && d.candidate.lowest >= d.floor.at(h.rules.time) {
		return found.offset, true
	}
	first, best := last, last
	for ; h.together(first-1) && !h.stamps[first].reset; first-- {
		if h.stamps[first-1].lag < h.stamps[best].lag {
			best = first - 1
		}
	}
	lowest := h.stamps[best].lag
	switch {
	case !h.rules.unset && lowest >= -h.rules.tolerance, h.stamps[best].has(isPassive):
		return found.offset, d.candidate.seconded
	case h.stamps[first].reset && h.together(first-1) && !h.together(first-2) && h.isPeriod(lowest-h.stamps[first-1].lag):
		return h.stamps[first-1].lag, false // the live reading went ahead of its backlog
	case found.kind != kindOK && found.offset < lowest:
		return found.offset, d.candidate.seconded
	case best > first && h.regular && h.isPeriod(h.step(best-1)) && !h.rules.sent:
		// The newest was most likely there when the flush began, though not a period before its end.
		for h.together(first - 1) {
			first--
		}
		early := min(h.stamps[best].arrival-h.stamps[first].arrival, h.period)
		if h.rules.unset || wrongBy(lowest, &h.rules).kind != kindTimezone {
			lowest -= early
		}
	}
	if !h.rules.unset {
		lowest = wrongBy(lowest, &h.rules).offset
	}
	return lowest, d.candidate.seconded
}

// stepped reports whether the clock had another offset at stamp i than at the next.
func (h *hindsight) stepped(i int, offset millis) bool {
	st, step := &h.stamps[i], h.step(i)
	switch {
	case st.lag < offset-st.tolerance: // it would have been taken after it arrived
		return true
	case st.unset && wrongUnit(step, h.stamps[i+1].arrival-st.arrival):
		return true
	case st.unset || step == 0 || st.lag <= offset+st.tolerance+h.band:
		return false
	case h.regular && h.isPeriod(-step) && h.together(i): // newest first
		return false
	}
	// Does its present date explain an odd step better than the new offset would?
	moved, kept := (step - h.period).abs(), (h.stamps[i+1].corrected() - st.corrected() - h.period).abs()
	missed := h.period > 0 && step > h.period && ((step+h.period/2)%h.period-h.period/2).abs() <= h.band
	switch {
	case moved <= h.band:
		return false
	case h.device.doubt.afterFloor && kept < moved, h.regular && (kept <= h.band || kept < moved/2 && !missed):
		return true
	case h.regular && st.Offset == 0 && kept <= h.period+h.band && kept < moved/3: // a batch gives its offset only to within a period
		return true
	}
	fresh := h.rules.nearZero(st.lag) || st.lag >= 0 && st.lag <= h.period+usualDelay && offset < -2*h.period
	return !h.isPeriod(step) && fresh && !h.rules.nearZero(offset) && h.endsUpload(i)
}

// earlierOffset returns the offset before a step or reset that follows stamp i, or
// keep if nothing shows that the clock was wrong then.
func (h *hindsight) earlierOffset(i int) (offset millis, keep bool) {
	st := &h.stamps[i]
	if !st.unset && st.lag >= -st.tolerance {
		return 0, true
	}
	offset = st.lag + st.sentAfter
	// An uptime and a true time that come as a pair are both of the present.
	setInFlush := h.together(i) && st.unset != h.stamps[i+1].unset && (h.together(i-1) || h.together(i+1))
	inFlush := h.together(i-1) && !st.reset || setInFlush
	if h.period > 0 && inFlush {
		offset = min(offset, h.stamps[i+1].corrected()-h.period-st.point.time)
	} else if !st.unset {
		return 0, true
	}
	return min(offset, st.lag), false
}

// scale takes the newest reading of each upload as made at its arrival, and dates the rest by the oscillator's rate.
func (h *hindsight) scale() {
	last, slope := len(h.stamps)-1, h.device.trend.rate
	anchor := point{h.newest().point.time, h.standingOffset().offset}
	if h.rules.nearZero(h.newest().lag) {
		anchor.lag = h.newest().lag
	}
	for i := last; i >= 0; i-- {
		st := &h.stamps[i]
		switch {
		case i == last:
		case h.endsUpload(i):
			if st.point.time < anchor.time && slope.fits(st.point, anchor, &h.rules) {
				slope = slope.toward(st.point, anchor)
			}
			anchor = st.point
		case h.stamps[i+1].reset:
			offset, keep := h.earlierOffset(i)
			if keep {
				return
			}
			anchor = point{st.point.time, offset}
		}
		offset := anchor.lag + slope.over(st.point.time-anchor.time)
		if !st.unset && h.rules.nearZero(offset) {
			offset = 0
		}
		st.dateBy(offset)
	}
}
