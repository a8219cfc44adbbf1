package fuse

import (
	"syscall"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fs/wire"
)

func (d *driver) Read(cancel <-chan struct{}, in *gofuse.ReadIn, buffer []byte) (gofuse.ReadResult, gofuse.Status) {
	r := d.begin(cancel, &in.InHeader)
	defer r.end()
	d.kernel.loading(in.NodeId)
	n, err := d.files.get(in.Fh).ReadAt(r, buffer[:in.Size], in.Offset)
	if err != nil {
		return nil, status(err) // With any result, go-fuse would report success.
	}
	d.requests.metrics.read.Add(float64(n))
	return gofuse.ReadResultData(buffer[:n]), gofuse.OK
}

func (d *driver) Write(cancel <-chan struct{}, in *gofuse.WriteIn, data []byte) (uint32, gofuse.Status) {
	r := d.begin(cancel, &in.InHeader)
	defer r.end()
	f := d.files.get(in.Fh)
	d.kernel.loading(in.NodeId)
	var err error
	if in.WriteFlags&gofuse.WRITE_KILL_SUIDGID != 0 {
		err = d.dropSetID(r, in.NodeId)
	}
	switch {
	case err != nil:
	case in.WriteFlags&gofuse.WRITE_CACHE != 0:
		err = d.writeBack(r, f, data, in.Offset)
	case in.Flags&syscall.O_APPEND != 0: // The offset is only the size that the kernel last heard of.
		d.kernel.appending(in.NodeId)
		_, err = f.Append(r, data)
	case d.kernel.writesDirectly(in.Flags):
		err = d.writeDirectly(r, f, data, in.Offset)
	default:
		err = f.WriteAt(r, data, in.Offset)
	}
	if wire.KindOf(err) == wire.Kind_QUOTA { // The kernel may have put the data in a page.
		d.kernel.distrust(in.NodeId)
	}
	// On its direct path the kernel does not follow a write with a sync.
	if err == nil && in.Flags&syscall.O_DSYNC != 0 {
		err = final(f.Sync(r))
	}
	if err == nil {
		d.requests.metrics.written.Add(float64(len(data)))
	}
	return uint32(len(data)), status(err)
}

func (d *driver) dropSetID(r *request, ino uint64) error {
	mode, err := d.client.Mode(r, ino)
	if err != nil || mode&syscall.S_ISUID == 0 && mode&(syscall.S_ISGID|syscall.S_IXGRP) != syscall.S_ISGID|syscall.S_IXGRP {
		return err
	}
	_, err = d.client.SetAttr(r, r.checked(), &wire.SetAttr{Ino: ino, DropSetid: true})
	d.kernel.dropAttr(ino)
	return err
}

func (d *driver) Lseek(cancel <-chan struct{}, in *gofuse.LseekIn, out *gofuse.LseekOut) gofuse.Status {
	r := d.begin(cancel, &in.InHeader)
	defer r.end()
	var err error
	out.Offset, err = d.files.get(in.Fh).Find(r, in.Offset, in.Whence == unix.SEEK_HOLE)
	return status(err)
}

// Fallocate reserves nothing: every write takes new space.
func (d *driver) Fallocate(cancel <-chan struct{}, in *gofuse.FallocateIn) gofuse.Status {
	const zeroes = unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_ZERO_RANGE
	if in.Mode&^(unix.FALLOC_FL_KEEP_SIZE|zeroes) != 0 {
		return gofuse.ENOTSUP
	}
	r := d.begin(cancel, &in.InHeader)
	defer r.end()
	f := d.files.get(in.Fh)
	var err error
	if in.Mode&unix.FALLOC_FL_KEEP_SIZE == 0 {
		err = f.Resize(r, in.Offset+in.Length, true)
	}
	if err == nil && in.Mode&zeroes != 0 && in.Offset < wire.MaxFileSize {
		err = f.Punch(r, in.Offset, min(in.Length, wire.MaxFileSize-in.Offset))
	}
	return status(err)
}

func (d *driver) CopyFileRange(cancel <-chan struct{}, in *gofuse.CopyFileRangeIn) (uint32, gofuse.Status) {
	const most = 1<<31 - wire.BlockSize // What Linux does in one call.
	r := d.begin(cancel, &in.InHeader)
	defer r.end()
	n, err := d.files.get(in.FhOut).Clone(r, in.OffOut, d.files.get(in.FhIn), in.OffIn, min(in.Len, most))
	return uint32(n), status(err)
}
