package deviceclock

import "github.com/tidemark-iot/tidemark/internal/codec"

const format = 2

// AppendBinary appends the device's state, for UnmarshalBinary. It never fails.
func (d *Device) AppendBinary(dst []byte) ([]byte, error) {
	c := codec.Encoder(dst, format)
	d.code(&c)
	return c.Seal(len(dst)), nil
}

// UnmarshalBinary restores what AppendBinary wrote, in this release or an earlier one. On an error d is unchanged.
func (d *Device) UnmarshalBinary(data []byte) error {
	c := codec.Decoder(data, format)
	var restored Device
	restored.code(&c)
	c.Require(max(restored.standing.kind, restored.announced.kind, restored.floor.kind) <= kindUnset)
	if err := c.Finish(); err != nil {
		return err
	}
	*d = restored
	return nil
}

func (d *Device) code(c *codec.Codec) {
	f, p, n := &d.floor, &d.floor.period, &d.candidate
	var unused bool
	codec.Flags(c, &d.seen, &d.unset, &d.stamps.fractional, &unused, &d.sentDoubted, &f.known, &f.hasOrigin, &n.seconded, &n.wentBack)
	codec.Numbers(c, &d.standing.kind, &d.announced.kind, &f.kind)
	codec.Numbers(c, &d.lastTime, &d.lastArrival, &d.beforeSilence, &d.standing.offset, &d.announced.offset, &d.announcedAt)
	codec.Numbers(c, &d.changes)
	codec.Numbers(c, &f.time, &f.lag, &f.slack, &f.origin.time, &f.origin.lag, &f.originSlack, &f.refreshed)
	codec.Numbers(c, &f.slope)
	codec.Numbers(c, &p.began, &p.touchedAt, &p.lowest.time, &p.lowest.lag, &p.above.sum)
	codec.Numbers(c, &n.began, &n.first, &n.lowest, &n.lowestTime, &n.above.sum, &n.touchedAt, &n.run.since, &n.run.lag)
	codec.Numbers(c, &p.touches, &p.above.count, &n.above.count, &n.readings, &n.touches)
	if c.Format >= 2 {
		d.codeFormat2(c)
	} else if f.known && d.standing.kind == kindOK && f.lag <= usualDelay {
		d.prompt = promptEnough
	}
}

func (d *Device) codeFormat2(c *codec.Codec) {
	t, u, b := &d.trend, &d.trend.current, &d.doubt
	codec.Flags(c, &t.known, &t.flushed, &u.flushed, &b.open, &b.afterFloor, &b.changed, &b.dated, &b.fallen, &b.flushing)
	codec.Numbers(c, &d.prompt, &d.stamps.offMinute, &d.stamps.steady, &d.factory.stalls, &d.factory.paced, &t.misses)
	codec.Numbers(c, &d.factory.upload.time, &d.factory.upload.lag, &d.factory.woke)
	codec.Numbers(c, &d.stamps.period, &d.stamps.lastStep, &d.factory.date, &d.stray.time, &d.stray.ahead, &d.reviewsPaidAt, &b.offset, &b.datedAt)
	codec.Numbers(c, &u.began, &u.lowest.time, &u.lowest.lag, &t.first.time, &t.first.lag, &t.last.time, &t.last.lag, &t.slip, &t.leap)
	codec.Numbers(c, &d.stray.at, &b.from, &u.from, &t.from, &t.runFrom)
	codec.Numbers(c, &t.rate)
	codec.Numbers(c, &t.uploads)
	codec.Numbers(c, &b.due)
}
