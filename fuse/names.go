package fuse

import (
	"syscall"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fs/wire"
)

func (d *driver) Lookup(cancel <-chan struct{}, in *gofuse.InHeader, name string, out *gofuse.EntryOut) gofuse.Status {
	d.kernel.moves.await()
	r := d.begin(cancel, in)
	defer r.end()
	if name == "." || name == ".." {
		return status(d.lookupByHandle(r, in.NodeId, name == "..", out))
	}
	var cred *wire.Cred
	if wire.IsSnapshotDir(in.NodeId) { // Only the master knows who could reach the directory then. No answer is cached.
		cred = r.unchecked()
	}
	e, err := d.client.Lookup(r, cred, in.NodeId, name)
	if err == nil {
		d.kernel.giveEntry(r, in.NodeId, name, e, out)
	}
	return status(err)
}

// lookupByHandle finds an inode that the kernel has forgotten and an NFS client has not.
func (d *driver) lookupByHandle(r *request, ino uint64, parent bool, out *gofuse.EntryOut) error {
	e, err := d.client.Stat(r, ino)
	if err == nil && parent && ino != uint64(d.kernel.root) {
		e, err = d.client.Stat(r, e.Attr.Parent)
	}
	if err != nil {
		return err
	} else if e.Attr.Nlink == 0 {
		return wire.Kind_STALE
	}
	d.kernel.giveEntry(r, 0, "", e, out)
	return nil
}

func (d *driver) Forget(id, lookups uint64) { d.kernel.forget(d.kernel.root.swap(id), lookups) }

func (d *driver) make(cancel <-chan struct{}, in *gofuse.InHeader, name string, op *wire.Create, out *gofuse.EntryOut) gofuse.Status {
	r := d.begin(cancel, in)
	defer r.end()
	op.Parent, op.Name = in.NodeId, []byte(name)
	e, err := d.client.Make(r, r.checked(), op)
	if err == nil {
		d.kernel.giveEntry(r, in.NodeId, name, e, out)
	}
	return status(err)
}

func (d *driver) Mknod(cancel <-chan struct{}, in *gofuse.MknodIn, name string, out *gofuse.EntryOut) gofuse.Status {
	return d.make(cancel, &in.InHeader, name, &wire.Create{Mode: in.Mode, Umask: in.Umask, Rdev: in.Rdev}, out)
}

func (d *driver) Mkdir(cancel <-chan struct{}, in *gofuse.MkdirIn, name string, out *gofuse.EntryOut) gofuse.Status {
	return d.make(cancel, &in.InHeader, name, &wire.Create{Mode: syscall.S_IFDIR | in.Mode&0o7777, Umask: in.Umask}, out)
}

func (d *driver) Symlink(cancel <-chan struct{}, in *gofuse.InHeader, target, name string, out *gofuse.EntryOut) gofuse.Status {
	return d.make(cancel, in, name, &wire.Create{Mode: syscall.S_IFLNK | 0o777, Target: []byte(target)}, out)
}

func (d *driver) Link(cancel <-chan struct{}, in *gofuse.LinkIn, name string, out *gofuse.EntryOut) gofuse.Status {
	r := d.begin(cancel, &in.InHeader)
	defer r.end()
	e, err := d.client.Link(r, r.checked(), d.kernel.root.swap(in.Oldnodeid), in.NodeId, name)
	if err == nil {
		d.kernel.giveEntry(r, in.NodeId, name, e, out)
	}
	return status(err)
}

func (d *driver) remove(cancel <-chan struct{}, in *gofuse.InHeader, name string, what wire.Remove_What) gofuse.Status {
	r := d.begin(cancel, in)
	defer r.end()
	return status(d.client.Remove(r, r.checked(), &wire.Remove{Parent: in.NodeId, Name: []byte(name), What: what}))
}

func (d *driver) Unlink(cancel <-chan struct{}, in *gofuse.InHeader, name string) gofuse.Status {
	return d.remove(cancel, in, name, wire.Remove_FILE)
}

func (d *driver) Rmdir(cancel <-chan struct{}, in *gofuse.InHeader, name string) gofuse.Status {
	return d.remove(cancel, in, name, wire.Remove_EMPTY_DIR)
}

func (d *driver) Rename(cancel <-chan struct{}, in *gofuse.RenameIn, name, newName string) gofuse.Status {
	if in.Flags&^(unix.RENAME_NOREPLACE|unix.RENAME_EXCHANGE|unix.RENAME_WHITEOUT) != 0 {
		return gofuse.EINVAL
	}
	r := d.begin(cancel, &in.InHeader)
	defer r.end()
	in.Newdir = d.kernel.root.swap(in.Newdir)
	// The kernel moves a name with its timeout, so the other directory inherits that.
	d.kernel.shareNames(in.NodeId, in.Newdir)
	rename := d.client.Rename
	if in.Flags&unix.RENAME_WHITEOUT != 0 {
		rename = d.client.RenameWhiteout
	}
	err := rename(r, r.checked(), &wire.Rename{
		Parent: in.NodeId, Name: []byte(name), NewParent: in.Newdir, NewName: []byte(newName),
		NoReplace: in.Flags&unix.RENAME_NOREPLACE != 0, Exchange: in.Flags&unix.RENAME_EXCHANGE != 0,
	})
	if err == nil {
		d.kernel.moves.renamed(place{in.NodeId, name}, place{in.Newdir, newName}, in.Flags&unix.RENAME_EXCHANGE != 0)
	} else if wire.KindOf(err) == wire.Kind_UNSUPPORTED { // The cluster's level is too low for a whiteout.
		return gofuse.EINVAL
	}
	return status(err)
}
