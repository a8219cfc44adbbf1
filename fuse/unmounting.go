package fuse

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gfs/gfs/fs/vfs"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/posix"
)

// Before it unmounts, umount(8) calls stat and statfs on the mount point, and its
// helper has sync(1) open it. Neither needs the answers to be fresh, and neither may
// wait for a cluster that is down. Every other program waits, and gets nothing stale.

// unmountPatience is how long such a call waits for the cluster.
const unmountPatience = 200 * time.Millisecond

var unmountPrograms = []string{"umount", "sync"}

// unmounting reports whether the caller is one of those programs, and may unmount.
func (r *request) unmounting() bool {
	return (r.caller.Uid == 0 || int(r.caller.Uid) == os.Getuid()) && slices.Contains(unmountPrograms, strings.Join(r.process("Name"), " "))
}

// askUnlessUnmounting makes a call that only reads. If that is slow and holds up an
// unmount, it gives up, and says so.
func askUnlessUnmounting[T any](r *request, ask func(context.Context) (T, error)) (answer T, gaveUp bool, err error) {
	if r.ino != wire.RootIno {
		answer, err = ask(r)
		return answer, false, err
	}
	ctx, giveUp := context.WithCancel(r)
	defer giveUp()
	defer time.AfterFunc(unmountPatience, func() {
		if r.unmounting() {
			giveUp()
		}
	}).Stop()
	if answer, err = ask(ctx); err != nil && ctx.Err() != nil && r.Err() == nil {
		return answer, true, nil
	}
	return answer, false, err
}

// lastRoot is what the kernel was last told of the mount's root.
type lastRoot struct {
	attr atomic.Pointer[wire.Attr]
	acl  atomic.Pointer[[]byte] // Nil or empty for none.
}

// stat is Stat for the kernel. An old answer has no timeout, so nobody else is given it.
func (d *driver) stat(r *request) (vfs.Entry, error) {
	e, gaveUp, err := askUnlessUnmounting(r, func(ctx context.Context) (vfs.Entry, error) { return d.client.Stat(ctx, r.ino) })
	if gaveUp {
		e = vfs.Entry{Attr: cmp.Or(d.lastRoot.attr.Load(), &wire.Attr{Ino: wire.RootIno, Mode: syscall.S_IFDIR | 0o555, Nlink: 2})}
	} else if err == nil && r.ino == wire.RootIno {
		d.lastRoot.attr.Store(e.Attr)
	}
	return e, err
}

// rootACL returns the ACL by which the kernel lets a caller into the mount.
func (d *driver) rootACL(r *request) ([]byte, error) {
	acl, gaveUp, err := askUnlessUnmounting(r, func(ctx context.Context) ([]byte, error) { return d.client.Xattr(ctx, nil, r.ino, posix.AccessACL) })
	if !gaveUp {
		if err == nil || errors.Is(err, wire.Kind_NO_ATTRIBUTE) {
			d.lastRoot.acl.Store(&acl)
		}
		return acl, err
	}
	d.kernel.dropACLs(r.ino) // So that the kernel does not keep this answer.
	if last := d.lastRoot.acl.Load(); last != nil && len(*last) > 0 {
		return *last, nil
	}
	return nil, wire.Kind_NO_ATTRIBUTE
}
