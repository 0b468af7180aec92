package machine

import (
	"errors"
	"time"
)

const (
	// The kernel adds this to maxerror each second, whatever a daemon wrote there.
	growth = 500 * time.Microsecond
	// Both errors are this at boot and after a step. It means "not known".
	unknownError = 16 * time.Second
	// ntpd starts by writing the same 16, meant as seconds, into fields of microseconds.
	ntpdPlaceholder = 16 * time.Microsecond

	// systemd-timesyncd writes zero for both errors. It accepts a server up to 5 s
	// from true time, and sets no limit on the round trip. The other 3 s are half
	// of the slowest trip that the gateway accepts, and room for a slew in progress.
	unreportedError = 8 * time.Second
	// ntpd-rs slews up to this much by frequency, and reports it nowhere.
	hiddenSlew = 10 * time.Millisecond
)

var (
	errUnsynced = errors.New("the system clock is not synchronised; start a time daemon, or name an NTP server in clock.servers")
	errNoBound  = errors.New("the time daemon does not say how wrong the system clock may be; name an NTP server in clock.servers")
)

// syncState is what adjtimex shows.
type syncState struct {
	unsynced bool
	pll      bool          // the kernel does the slewing, so offset shows it
	offset   time.Duration // still to be slewed
	maxError time.Duration
	estError time.Duration
}

// wrote reports whether the daemon's last update set both errors to value.
func (s syncState) wrote(value time.Duration) bool {
	return s.estError == value && s.maxError%growth == value
}

// bound returns the most by which the system clock can be wrong. maxerror
// alone will not do: the kernel only ages whatever a daemon put there.
func (s syncState) bound() (time.Duration, error) {
	switch {
	case s.unsynced, s.maxError >= unknownError, s.wrote(ntpdPlaceholder) && s.offset == 0:
		return 0, errUnsynced
	case s.estError >= unknownError, s.estError < 0, s.maxError < 0:
		return 0, errNoBound
	}
	// ntpd-rs has the server's dispersion in esterror only.
	bound := s.maxError + s.estError + s.offset.Abs()
	switch {
	case s.wrote(0):
		bound += unreportedError
	case !s.pll:
		bound += hiddenSlew
	}
	return bound, nil
}
