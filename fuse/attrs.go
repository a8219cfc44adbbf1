package fuse

import (
	"math"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"github.com/gfs/gfs/fs/wire"
)

// ioSize is the st_blksize by which programs size their buffers.
const ioSize = 128 << 10

func convert(a *wire.Attr, out *gofuse.Attr) {
	*out = gofuse.Attr{
		Ino: a.Ino, Size: a.Size, Blocks: (a.Stored + 511) / 512, Mode: a.Mode, Nlink: a.Nlink,
		Owner: gofuse.Owner{Uid: a.Uid, Gid: a.Gid}, Rdev: a.Rdev, Blksize: ioSize,
	}
	out.SetTimes(new(time.Unix(0, a.Atime)), new(time.Unix(0, a.Mtime)), new(time.Unix(0, a.Ctime)))
}

// nanoseconds clamps a time to what can be stored, as a local disk does.
func nanoseconds(t time.Time) *int64 {
	const limit = math.MaxInt64/int64(time.Second) - 1
	if seconds := t.Unix(); seconds < -limit || seconds > limit {
		t = time.Unix(min(max(seconds, -limit), limit), 0)
	}
	return new(t.UnixNano())
}

func (d *driver) GetAttr(cancel <-chan struct{}, in *gofuse.GetAttrIn, out *gofuse.AttrOut) gofuse.Status {
	r := d.begin(cancel, &in.InHeader)
	defer r.end()
	e, code := askUnlessUnmounting(r, d.kernel.root, d.client.Stat)
	reading := in.Flags()&gofuse.FUSE_GETATTR_FH != 0 // Not for fstat, which names no descriptor.
	if reading && code.Ok() {
		code = status(d.files.get(in.Fh()).ReadErr())
	}
	if !code.Ok() {
		return code
	}
	if d.kernel.giveAttr(r, e, out); reading {
		d.kernel.beforeRead(e.Attr, out)
	}
	return gofuse.OK
}

func (d *driver) SetAttr(cancel <-chan struct{}, in *gofuse.SetAttrIn, out *gofuse.AttrOut) gofuse.Status {
	r := d.begin(cancel, &in.InHeader)
	defer r.end()
	// Before fallocate and copy_file_range, the kernel has setuid dropped by setting nothing.
	empty := in.Valid&^(gofuse.FATTR_FH|gofuse.FATTR_LOCKOWNER) == 0
	op := &wire.SetAttr{Ino: in.NodeId, DropSetid: empty || in.Valid&gofuse.FATTR_KILL_SUIDGID != 0}
	if mode, ok := in.GetMode(); ok {
		op.Mode = &mode
	}
	if uid, ok := in.GetUID(); ok {
		op.Uid = &uid
	}
	if gid, ok := in.GetGID(); ok {
		op.Gid = &gid
	}
	if size, ok := in.GetSize(); ok {
		op.Size = &size
	}
	if t, ok := in.GetATime(); ok {
		op.Atime = nanoseconds(t)
	}
	if t, ok := in.GetMTime(); ok {
		op.Mtime = nanoseconds(t)
	}
	op.Touch = (op.Atime == nil || in.Valid&gofuse.FATTR_ATIME_NOW != 0) && (op.Mtime == nil || in.Valid&gofuse.FATTR_MTIME_NOW != 0)
	if fh, ok := in.GetFh(); ok && op.Size != nil {
		// A new size must not hide a lost write. Freeing space always works.
		if err := d.files.get(fh).Sync(r); err != nil && wire.KindOf(err) != wire.Kind_QUOTA {
			return status(err)
		}
	}
	e, err := d.client.SetAttr(r, r.checked(), op)
	if err == nil {
		d.kernel.giveAttr(r, e, out)
	}
	return status(err)
}

func (d *driver) Readlink(cancel <-chan struct{}, in *gofuse.InHeader) ([]byte, gofuse.Status) {
	r := d.begin(cancel, in)
	defer r.end()
	e, err := d.client.Stat(r, in.NodeId)
	return e.Attr.GetTarget(), status(err)
}

func (d *driver) StatFs(cancel <-chan struct{}, in *gofuse.InHeader, out *gofuse.StatfsOut) gofuse.Status {
	r := d.begin(cancel, in)
	defer r.end()
	space, code := askUnlessUnmounting(r, d.kernel.root, d.client.Space)
	*out = gofuse.StatfsOut{
		Blocks: space.GetTotal() / wire.BlockSize, Bfree: space.GetFree() / wire.BlockSize, Bavail: space.GetFree() / wire.BlockSize,
		Files: space.GetInodes() + space.GetFreeInodes(), Ffree: space.GetFreeInodes(), Bsize: wire.BlockSize, Frsize: wire.BlockSize, NameLen: wire.MaxName,
	}
	return code
}
