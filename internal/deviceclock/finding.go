package deviceclock

// State is a verdict on a clock, spelt as in records.
type State string

// kind is a State in one byte. The numbers are saved, so they must not change.
type kind uint8

const (
	kindOK kind = iota
	kindAhead
	kindBehind
	kindTimezone
	kindDrifting
	kindUnset
)

var states = [...]State{"ok", "ahead", "behind", "timezone", "drifting", "unset"}

// finding is what is wrong with a clock, and the offset to add to its times.
type finding struct {
	kind   kind
	offset millis
}

const (
	zoneStep    = 15 * minute
	furthestOff = 14 * hour

	// So many changes in a row are announced at once; each further one waits four times longer.
	promptChanges = 3
)

// wrongBy names a clock that is off by lag. Whole zones are taken exactly, without the link's delay.
func wrongBy(lag millis, s *sample) finding {
	zone := (lag.abs() + zoneStep/2) / zoneStep * zoneStep
	wrong := kindBehind
	if lag < 0 {
		zone, wrong = -zone, kindAhead
	}
	// Near the limit of the usual delay, the lag itself is no further from the truth than the zone.
	if over := lag - zone; zone.abs() > zoneStep && zone.abs() <= furthestOff && s.nearZero(over) && over <= max(s.tolerance, s.delay*4/5)+s.resolution {
		return finding{kindTimezone, zone}
	}
	return finding{wrong, lag}
}

// differs reports whether f is news to someone who was told old.
func (f finding) differs(old finding, s *sample) bool {
	if f.kind != old.kind {
		return true
	}
	moves := f.kind == kindDrifting || f.kind == kindUnset // by their nature
	return !moves && (f.offset-old.offset).abs() > s.tolerance+s.band()
}

// announce reports whether the standing verdict should be told now.
func (d *Device) announce(s *sample) bool {
	if !d.standing.differs(d.announced, s) {
		return false
	}
	var pause millis
	if d.changes >= promptChanges {
		pause = min(minute<<(2*(d.changes-promptChanges)), day)
	}
	quiet := (s.arrival - d.announcedAt).abs()
	if quiet < pause {
		return false
	}
	if quiet > 2*pause+hour {
		d.changes = 0
	}
	d.announced, d.announcedAt, d.changes = d.standing, s.arrival, min(d.changes+1, promptChanges+6)
	return true
}
