package wire

import (
	"runtime/debug"
	"sync"
)

// Peers exchange the range of protocol versions that they speak, and go on if the
// ranges overlap. So a cluster can be upgraded one machine at a time.
const (
	Protocol       = 1
	OldestProtocol = 1
)

// CheckProtocol refuses a peer that has no version in common with this program.
func CheckProtocol(oldest, newest uint32) error {
	if newest < OldestProtocol || oldest > Protocol {
		return Errorf(Kind_INCOMPATIBLE, "the master speaks protocols %d to %d, not %d to %d; upgrade the older of the two",
			OldestProtocol, Protocol, oldest, newest)
	}
	return nil
}

// UnknownRelease is what a build is called that has neither a tag nor a commit.
const UnknownRelease = "(devel)"

// Release names this build, by its tag or its commit.
var Release = sync.OnceValue(func() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return UnknownRelease
})
