package cli

import (
	"runtime/debug"

	"golang.org/x/sys/unix"
)

// abortOnCrash makes a panic or a fatal error end the process with SIGABRT. Go's
// default is exit status 2, which here means wrong usage and so is not restarted.
//
// It also forbids core dumps, since memory holds keys and users' data. A limit on
// their size would not do: the kernel ignores it when it pipes a core to a program.
func abortOnCrash() {
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) // It fails only for another value.
	debug.SetTraceback("crash")
}
