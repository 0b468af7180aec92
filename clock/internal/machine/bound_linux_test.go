package machine

import (
	"errors"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestBound_UnderEachDaemon(t *testing.T) {
	const (
		us, ms  = time.Microsecond, time.Millisecond
		pll     = unix.STA_PLL
		nano    = unix.STA_NANO
		unsync  = unix.STA_UNSYNC
		unknown = 16_000_000
	)
	for name, test := range map[string]struct {
		shown unix.Timex
		want  time.Duration
		err   error
	}{
		"no daemon": {shown: unix.Timex{Status: unsync, Maxerror: unknown, Esterror: unknown}, err: errUnsynced},

		"timesyncd, starting a slew":  {shown: unix.Timex{Status: pll | nano, Offset: -390_000_000}, want: 8390 * ms},
		"timesyncd, after a step":     {shown: unix.Timex{Status: nano, Maxerror: 1500}, want: 8001500 * us},
		"timesyncd, 2048 s on":        {shown: unix.Timex{Status: pll | nano, Maxerror: 1_024_000}, want: 9024 * ms},
		"timesyncd, 9 h offline":      {shown: unix.Timex{Status: pll | nano | unsync, Maxerror: unknown}, err: errUnsynced},
		"timesyncd, local-time RTC":   {shown: unix.Timex{Status: pll | nano | unsync}, err: errUnsynced},
		"old timesyncd, after a step": {shown: unix.Timex{Status: nano, Maxerror: unknown, Esterror: unknown}, err: errUnsynced},

		"chrony":              {shown: unix.Timex{Status: nano, Maxerror: 21_337, Esterror: 412}, want: 31_749 * us},
		"chrony, slewing 3 s": {shown: unix.Timex{Status: nano, Maxerror: 3_021_337, Esterror: 3_000_000}, want: 6_031_337 * us},
		"chrony, PPS":         {shown: unix.Timex{Status: nano, Maxerror: 4017}, want: 14_017 * us},
		"chrony, no rtcsync":  {shown: unix.Timex{Status: nano | unsync, Maxerror: 21_337, Esterror: 412}, err: errUnsynced},

		"ntpd":                    {shown: unix.Timex{Status: pll | nano, Offset: 90_000_000, Maxerror: 48_210, Esterror: 790}, want: 139 * ms},
		"ntpd, in microseconds":   {shown: unix.Timex{Status: pll, Offset: -90_000, Maxerror: 48_210, Esterror: 790}, want: 139 * ms},
		"ntpd, jitter of 16 us":   {shown: unix.Timex{Status: pll | nano, Offset: 4000, Maxerror: 2016, Esterror: 16}, want: 2036 * us},
		"ntpd, before any answer": {shown: unix.Timex{Status: pll, Maxerror: 30_016, Esterror: 16}, err: errUnsynced},

		"ntpd-rs":      {shown: unix.Timex{Status: nano, Maxerror: 12_345, Esterror: 30_655}, want: 53 * ms},
		"OpenNTPD":     {shown: unix.Timex{Maxerror: 2500, Esterror: unknown}, err: errNoBound},
		"BusyBox ntpd": {shown: unix.Timex{Status: pll, Offset: 800, Maxerror: unknown, Esterror: unknown}, err: errUnsynced},
		"ptpd, behind": {shown: unix.Timex{Maxerror: -40, Esterror: -40}, err: errNoBound},
	} {
		got, err := syncStateOf(unix.TIME_OK, test.shown).bound()
		if got != test.want || !errors.Is(err, test.err) {
			t.Errorf("%s: got %v, %v; want %v, %v", name, got, err, test.want, test.err)
		}
	}
}

func TestBound_NoneWhileTheKernelReportsAFault(t *testing.T) {
	lostPulse := unix.Timex{Status: unix.STA_PLL | unix.STA_PPSTIME, Maxerror: 1234, Esterror: 2}
	if _, err := syncStateOf(unix.TIME_ERROR, lostPulse).bound(); !errors.Is(err, errUnsynced) {
		t.Errorf("got %v", err)
	}
}
