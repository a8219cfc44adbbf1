package namespace

import (
	"path"
	"syscall"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// keepHidden narrows the top of a snapshot if the directories above the source
// kept users out, and those above the copy do not.
func (t *tx) keepHidden(job *snapshotJob, top *node) {
	source, _ := job.view.node(job.op.Source)
	if source.Nlink > 1 && !posix.IsDir(source.Attr) { // Judge it by the name that was copied, if it still has that.
		if dir := job.view.Find(path.Dir(t.global(job.op.SourcePath))); job.view.linkCount(source.Ino, dir) > 0 {
			source.Parent = dir
		}
	}
	_, named := job.view.nameOf(source, path.Base(string(job.op.SourcePath)))
	if !named || !job.view.within(source.Parent, wire.RootIno) {
		t.narrow(top, &node{Attr: &wire.Attr{}})
		return
	}
	shared := map[uint64]bool{}
	for ino := range t.ancestry(job.op.Parent) {
		shared[ino] = true
	}
	for ino := range job.view.ancestry(source.Parent) {
		if shared[ino] {
			return
		}
		dir, _ := job.view.node(ino)
		t.narrow(top, dir)
	}
}

// narrow closes top to every user whom dir may have kept out. The master does
// not know who is in which group, so it assumes nothing of top's owner.
func (t *tx) narrow(top, dir *node) {
	listed := dir.xattr(posix.AccessACL) != nil
	if dir.Mode&0o111 == 0o111 && !listed {
		return
	}
	if maker := t.Cred.GetUid(); top.Uid != 0 && top.Uid != dir.Uid && top.Uid != maker {
		top.Uid = maker
		posix.DropSetID(top.Attr)
		top.removeXattr(capabilities)
	}
	top.Mode &^= syscall.S_IRWXO
	if dir.Gid != top.Gid || dir.Mode&syscall.S_IXGRP == 0 || listed || top.xattr(posix.AccessACL) != nil {
		top.Mode &^= syscall.S_IRWXG
	}
	top.removeXattr(posix.AccessACL)
}
