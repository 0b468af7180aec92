package machine

import (
	"fmt"
	"math"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // Boot copes with none
	return string(id)
}

func read(clock int32) time.Duration {
	var ts unix.Timespec
	_ = unix.ClockGettime(clock, &ts) // every kernel that runs Go has these clocks
	return time.Duration(ts.Nano())
}

func rawClock() time.Duration { return read(unix.CLOCK_MONOTONIC_RAW) }

// suspendedTime is what CLOCK_BOOTTIME has counted and CLOCK_MONOTONIC has not.
// An interruption between the two reads only adds, so the least of a few is right.
func suspendedTime() time.Duration {
	least := time.Duration(math.MaxInt64)
	for range 4 {
		awake := read(unix.CLOCK_MONOTONIC)
		least = min(least, read(unix.CLOCK_BOOTTIME)-awake)
	}
	return least
}

// KernelError returns a bound on the error of the system clock, if a time
// daemon keeps that clock in sync and tells the kernel enough.
func KernelError() (time.Duration, error) {
	var tx unix.Timex // no mode bit is set, so this only reads
	state, err := unix.Adjtimex(&tx)
	if err != nil {
		return 0, fmt.Errorf("cannot read the kernel's sync state (%w); name an NTP server in clock.servers", err)
	}
	return syncStateOf(state, tx).bound()
}

func syncStateOf(state int, tx unix.Timex) syncState {
	offsetUnit := time.Microsecond
	if tx.Status&unix.STA_NANO != 0 {
		offsetUnit = time.Nanosecond
	}
	return syncState{
		unsynced: state == unix.TIME_ERROR || tx.Status&unix.STA_UNSYNC != 0,
		pll:      tx.Status&unix.STA_PLL != 0,
		offset:   time.Duration(tx.Offset) * offsetUnit,
		maxError: time.Duration(tx.Maxerror) * time.Microsecond,
		estError: time.Duration(tx.Esterror) * time.Microsecond,
	}
}
