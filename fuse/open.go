package fuse

import (
	"cmp"
	"errors"
	"syscall"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/vfs"
	"github.com/gfs/gfs/fs/wire"
)

func writes(flags uint32) bool { return flags&syscall.O_ACCMODE != syscall.O_RDONLY }

func (d *driver) giveFile(f *vfs.File, attr *wire.Attr, flags uint32, out *gofuse.OpenOut) {
	out.Fh = d.files.add(f)
	if d.kernel.opened(attr) {
		out.OpenFlags |= gofuse.FOPEN_KEEP_CACHE
	}
	appends := flags&syscall.O_APPEND != 0 && writes(flags)
	if appends {
		d.kernel.appending(attr.Ino)
	}
	// Through the page cache, a record would be written in pieces. It would also be
	// read up to the size that the kernel works out from this mount's appends alone.
	// But before Linux 6.6, a descriptor that avoids the cache cannot be mapped shared.
	besideAppender := !writes(flags) && time.Since(d.kernel.inode(attr.Ino).appended) < appendedLately
	if appends || d.kernel.writesDirectly(flags) || besideAppender && d.kernel.has(gofuse.CAP_DIRECT_IO_ALLOW_MMAP) {
		out.OpenFlags |= gofuse.FOPEN_DIRECT_IO
	}
}

func (d *driver) Open(cancel <-chan struct{}, in *gofuse.OpenIn, out *gofuse.OpenOut) gofuse.Status {
	r := d.begin(cancel, &in.InHeader)
	defer r.end()
	f, e, err := d.client.Open(r, r.checked(), in.NodeId, writes(in.Flags))
	if err == nil {
		d.giveFile(f, e.Attr, in.Flags, out)
	}
	return status(err)
}

func (d *driver) Tmpfile(cancel <-chan struct{}, in *gofuse.CreateIn, out *gofuse.CreateOut) gofuse.Status {
	return d.Create(cancel, in, "", out)
}

func (d *driver) Create(cancel <-chan struct{}, in *gofuse.CreateIn, name string, out *gofuse.CreateOut) gofuse.Status {
	r := d.begin(cancel, &in.InHeader)
	defer r.end()
	for {
		op := &wire.Create{Parent: in.NodeId, Name: []byte(name), Mode: syscall.S_IFREG | in.Mode&0o7777, Umask: in.Umask}
		f, e, err := d.client.Create(r, r.checked(), op, writes(in.Flags))
		if errors.Is(err, wire.Kind_EXIST) && in.Flags&syscall.O_EXCL == 0 {
			if f, e, err = d.openRival(r, in, name); f == nil && err == nil {
				continue
			}
		}
		if err == nil {
			d.kernel.giveEntry(r, in.NodeId, name, e, &out.EntryOut)
			d.giveFile(f, e.Attr, in.Flags, &out.OpenOut)
		}
		return status(err)
	}
}

// openRival opens a file that another client made first, or returns nil if it has
// gone again. The kernel takes it for new, and so neither checks nor truncates it.
func (d *driver) openRival(r *request, in *gofuse.CreateIn, name string) (*vfs.File, vfs.Entry, error) {
	e, err := d.client.Lookup(r, nil, in.NodeId, name)
	if err != nil || e.Attr == nil {
		return nil, e, err
	}
	if !posix.IsRegular(e.Attr) {
		return nil, e, wire.Kind_STALE // The kernel starts again with a lookup.
	}
	want := [...]uint32{posix.Read, posix.Write, posix.Read | posix.Write, posix.Read | posix.Write}[in.Flags&syscall.O_ACCMODE]
	truncate := in.Flags&syscall.O_TRUNC != 0
	if truncate {
		want |= posix.Write
	}
	if err := d.client.Access(r, r.unchecked(), e.Attr, want); errors.Is(err, wire.Kind_ACCESS) {
		return nil, e, wire.Kind_STALE // The kernel then judges by itself, and knows the caller's capabilities.
	} else if err != nil {
		return nil, e, err
	}
	if truncate {
		if _, err := d.client.SetAttr(r, r.checked(), &wire.SetAttr{Ino: e.Attr.Ino, Size: new(uint64), DropSetid: !r.capable(unix.CAP_FSETID)}); err != nil {
			return nil, e, err
		}
	}
	f, e, err := d.client.Open(r, r.checked(), e.Attr.Ino, writes(in.Flags))
	return f, vfs.Entry{Attr: e.Attr}, err
}

func (d *driver) Flush(cancel <-chan struct{}, in *gofuse.FlushIn) gofuse.Status {
	r := d.begin(cancel, &in.InHeader)
	defer r.end()
	f := d.files.get(in.Fh)
	defer f.DescriptorClosed()
	return d.synced(f, final(cmp.Or(f.Flush(r), f.UnlockAll(r, vfs.Owner{ID: in.LockOwner}))))
}

func (d *driver) Fsync(cancel <-chan struct{}, in *gofuse.FsyncIn) gofuse.Status {
	r := d.begin(cancel, &in.InHeader)
	defer r.end()
	f := d.files.get(in.Fh)
	return d.synced(f, f.Sync(r))
}

// synced has the kernel forget its pages after an error, as they may hold writes
// that were lost.
func (d *driver) synced(f *vfs.File, err error) gofuse.Status {
	if err != nil {
		d.kernel.distrust(f.Ino())
	}
	return status(err)
}

func (d *driver) Release(cancel <-chan struct{}, in *gofuse.ReleaseIn) {
	r := d.begin(cancel, &in.InHeader)
	defer r.end()
	f := d.files.get(in.Fh)
	d.synced(f, cmp.Or(f.UnlockOwn(r), f.Err())) // The kernel takes no answer, but this logs a failure.
	f.Release()
	d.files.remove(in.Fh)
	d.stage.release(in.Fh)
	d.kernel.released(in.NodeId)
}
