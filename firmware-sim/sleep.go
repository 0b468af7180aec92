package firmwaresim

import (
	"math/rand/v2"
	"time"
)

// sleeper decides when the radio of a device with UploadEvery is on.
type sleeper struct {
	join    time.Duration
	random  *rand.Rand    // its own, so that Join changes no reading
	cleared int           // readings up to this Seq may be sent
	joined  time.Duration // when the latest wake has a network
}

// newSleeper returns nil for a device that stays connected.
func newSleeper(device Device, seed uint64) *sleeper {
	if device.UploadEvery == 0 {
		return nil
	}
	return &sleeper{join: device.Join, random: device.random(^seed)}
}

// wake starts an upload of the readings up to seq. A device that is still busy
// with the last upload has no need to join again.
func (s *sleeper) wake(at time.Duration, seq int, busy bool) {
	// Drawn at every wake, so that one slow upload does not change the later ones.
	takes := time.Duration(float64(s.join) * (1 - s.random.Float64()/2))
	if s.cleared = seq; !busy {
		s.joined = max(at, 0) + takes
	}
}
