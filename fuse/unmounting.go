package fuse

import (
	"context"
	"os"
	"strings"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
)

// Before it unmounts, umount(8) calls stat and statfs on the mount point. It must not
// wait for a cluster that is down, and if they fail it reads the mount table instead.
// An old answer would not do: the kernel would judge other users' access by it.

// unmountPatience is how long such a call waits for the cluster.
const unmountPatience = 200 * time.Millisecond

// unmounting reports whether the caller is umount, and may unmount.
func (r *request) unmounting() bool {
	return (r.caller.Uid == 0 || int(r.caller.Uid) == os.Getuid()) && strings.Join(r.process("Name"), " ") == "umount"
}

// askUnlessUnmounting makes a call that only reads. If that is slow and holds up an
// unmount, it fails with EAGAIN.
func askUnlessUnmounting[T any](r *request, top root, ask func(context.Context, uint64) (T, error)) (T, gofuse.Status) {
	if r.ino != uint64(top) {
		answer, err := ask(r, r.ino)
		return answer, status(err)
	}
	ctx, giveUp := context.WithCancel(r)
	defer giveUp()
	defer time.AfterFunc(unmountPatience, func() {
		if r.unmounting() {
			giveUp()
		}
	}).Stop()
	answer, err := ask(ctx, r.ino)
	if err != nil && ctx.Err() != nil && r.Err() == nil {
		return answer, gofuse.EAGAIN
	}
	return answer, status(err)
}
