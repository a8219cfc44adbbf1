package wire

import "strings"

// RosterLevel is the first level whose state lists the chunkservers.
const RosterLevel = 2

// Unmounted reports whether a directory that was on the filesystem mounted at one
// point has fallen through to the one beneath, which is mounted at an ancestor. A
// new disk at the same point is no such case. An empty point is an unknown one.
func Unmounted(was, now string) bool {
	return now != "" && now != was && strings.HasPrefix(was, strings.TrimSuffix(now, "/")+"/")
}

// ConfirmationFile names the file by which an operator lets a chunkserver use a
// directory on whatever filesystem it is on.
const ConfirmationFile = "use-this-filesystem"

// UnmountedAdvice says what to do about a directory whose disk seems not to be mounted.
func UnmountedAdvice(path string) string {
	return "mount the disk and restart the chunkserver; to use the directory where it is, create the file " + path + "/" + ConfirmationFile + " and restart it"
}
