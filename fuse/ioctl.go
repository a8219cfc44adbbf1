package fuse

import (
	"cmp"
	"path"
	"syscall"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/vfs"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fuse/internal/abi"
)

func (d *driver) Ioctl(cancel <-chan struct{}, in *gofuse.IoctlIn, argument []byte, _ *gofuse.IoctlOut, out []byte) gofuse.Status {
	header := in.InHeader
	in.NodeId = d.kernel.root.swap(in.NodeId)
	if in.Cmd == abi.RunCommand || in.Cmd == abi.Remount {
		header.NodeId = 0 // The kernel holds no lock for it, so no notification need wait for it.
	}
	r := d.begin(cancel, &header)
	defer r.end()
	switch in.Cmd {
	case abi.CreateSnapshot, abi.DeleteSnapshot:
		s, errno := abi.DecodeSnapshot(argument)
		if errno != 0 {
			return gofuse.Status(errno)
		} else if d.readOnlyFor(r, cmp.Or(s.Directory, in.NodeId)) {
			return gofuse.EROFS
		}
		return status(d.snapshot(r, in, s))
	case abi.RecordAppend:
		a, errno := abi.DecodeAppend(argument)
		if errno != 0 {
			return gofuse.Status(errno)
		} else if in.Flags&gofuse.IOCTL_DIR != 0 {
			return gofuse.EISDIR
		}
		return d.recordAppend(r, in.Fh, a, out)
	case abi.Remount:
		if program, errno := abi.DecodeText(argument); errno == 0 && d.successor != nil {
			copy(out, abi.EncodeText(d.remount(r, in.Unique, program).Error()))
			return gofuse.OK
		}
	case abi.RunCommand:
		if piece, errno := abi.DecodeAppend(argument); errno == 0 && in.Flags&gofuse.IOCTL_DIR != 0 && d.commands.run != nil {
			return d.command(r, in, piece, out)
		}
	}
	return gofuse.Status(syscall.ENOTTY)
}

func (d *driver) snapshot(r *request, in *gofuse.IoctlIn, s abi.Snapshot) error {
	op := &wire.Op{Cred: r.unchecked()}
	dir := in.NodeId
	if in.Cmd == abi.DeleteSnapshot {
		if s.Directory != 0 || s.Flags != 0 {
			return wire.Kind_INVALID
		}
		op.Op = &wire.Op_Remove{Remove: &wire.Remove{Parent: dir, Name: []byte(s.Name), What: wire.Remove_SNAPSHOT}}
	} else {
		dir = s.Directory
		source, err := d.describe(r, in.NodeId)
		if own := s.Flags&abi.OwnDirectory != 0; own && dir != 0 {
			return wire.Kind_INVALID
		} else if own {
			dir, err = wire.OwnSnapshots, cmp.Or(err, wire.NeedLevel(d.client.Level(), wire.SnapshotLevel))
		} else {
			err = cmp.Or(d.mayReach(r, op.Cred, dir), err)
		}
		if err != nil {
			return err
		}
		op.Op = &wire.Op_Snapshot{Snapshot: &wire.Snapshot{
			Source: in.NodeId, Parent: dir, Name: []byte(s.Name), ReadOnly: s.Flags&abi.ReadOnly != 0, SourcePath: []byte(source),
		}}
	}
	result, err := d.client.Change(r, op, dir)
	d.kernel.Changed(result.GetChanges()) // It knows nothing of what an ioctl does.
	return err
}

// mayReach refuses a directory that the caller could not have found by its path.
func (d *driver) mayReach(r *request, cred *wire.Cred, dir uint64) error {
	for {
		e, err := d.client.Stat(r, dir)
		switch {
		case wire.KindOf(err) == wire.Kind_STALE || err == nil && e.Attr.Nlink == 0:
			return wire.Kind_NOT_EXIST
		case err != nil:
			return err
		case !posix.IsDir(e.Attr):
			return wire.Kind_NOT_DIR
		}
		if err := d.client.Access(r, cred, e.Attr, posix.Search); err != nil || dir == uint64(d.kernel.root) {
			return err
		} else if dir == wire.RootIno {
			return wire.Kind_NOT_EXIST
		}
		dir = e.Attr.Parent
	}
}

// describe returns an inode's path, for listings of snapshots. It is empty for a
// file that is no longer where it last got a name.
func (d *driver) describe(r *request, ino uint64) (string, error) {
	e, err := d.client.Stat(r, ino)
	if err != nil {
		return "", err
	} else if posix.IsDir(e.Attr) {
		return d.client.Path(r, ino)
	}
	for after, more := "", true; more; {
		names, next, err := d.client.List(r, nil, e.Attr.Parent, after)
		for _, name := range names {
			if after = name.Name; name.Attr.Ino == ino {
				dir, err := d.client.Path(r, e.Attr.Parent)
				return path.Join(dir, name.Name), err
			}
		}
		more = next && err == nil
	}
	return "", nil
}

func (d *driver) recordAppend(r *request, fh uint64, a abi.Append, out []byte) gofuse.Status {
	record, errno := d.stage.add(fh, &a)
	if errno != 0 {
		return gofuse.Status(errno)
	}
	if a.Flags == 0 {
		f := d.files.get(fh)
		if err := d.dropWriterSetID(r, f); err != nil {
			return status(err)
		}
		pending, err := f.Append(r, record)
		if err == nil {
			a.Offset, err = pending.Wait(r)
			d.kernel.dropAttr(f.Ino())
		}
		if err != nil {
			return status(err)
		}
	}
	a.Encode(out)
	return gofuse.OK
}

// dropWriterSetID does what the kernel asks for with a write. The kernel passes
// on an ioctl of any descriptor, and a reader must not change the mode.
func (d *driver) dropWriterSetID(r *request, f *vfs.File) error {
	mode, err := d.client.Mode(r, f.Ino())
	if err != nil || mode&(syscall.S_ISUID|syscall.S_ISGID) == 0 || r.capable(unix.CAP_FSETID) {
		return err
	}
	if err := f.Resize(r, 0, true); err != nil { // Growing by nothing takes a writer.
		return err
	}
	return d.dropSetID(r, f.Ino())
}
