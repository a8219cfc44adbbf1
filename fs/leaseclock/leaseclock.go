// Package leaseclock times a lease for the one who holds it.
//
// A holder must never think that less time has passed than really has. Go's own
// timers and time.Since read a clock that stops while the machine is suspended,
// so a Time has two other readings, and ends as soon as either says so:
//
//   - CLOCK_BOOTTIME counts a suspension, and nobody can set it back.
//   - The wall clock counts the pause of a virtual machine that the hypervisor
//     hides from the guest's other clocks, as soon as it has been set right.
//
// A wall clock that jumps ahead only ends a lease early. The one who grants a
// lease has the opposite need, and uses package time.
package leaseclock

import (
	"cmp"
	"time"

	"golang.org/x/sys/unix"
)

// Time is an instant on this machine. The zero value is long past.
type Time struct {
	Boot time.Duration // Since the machine started.
	Wall time.Duration // Since 1970.
}

// Clock is Now, or a test's stand-in for it.
type Clock func() Time

// Fake is the Clock for a testing/synctest bubble, which fakes only package time.
func Fake() Time {
	now := time.Duration(time.Now().UnixNano())
	return Time{now, now}
}

// Now reads both clocks.
func Now() Time {
	var boot unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_BOOTTIME, &boot); err != nil {
		panic("cannot read CLOCK_BOOTTIME: " + err.Error()) // Every Linux that Go runs on has it.
	}
	return Time{time.Duration(boot.Nano()), time.Duration(time.Now().UnixNano())}
}

// Add returns the time d after t.
func (t Time) Add(d time.Duration) Time { return Time{t.Boot + d, t.Wall + d} }

// Compare orders two times, whatever has been done to the wall clock.
func (t Time) Compare(u Time) int { return cmp.Compare(t.Boot, u.Boot) }

// Left returns how long it is from now until t, by the clock that is further on.
func (t Time) Left(now Time) time.Duration { return min(t.Boot-now.Boot, t.Wall-now.Wall) }
