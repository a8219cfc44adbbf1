package transfer

import (
	"context"
	"crypto/rand"
	"io/fs"
	"path"
	"syscall"

	gfs "github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/tools/internal/inode"
)

// Store is this machine's files, or a cluster's.
type Store interface {
	Stat(ctx context.Context, name string) (fs.FileInfo, error)
	Lstat(ctx context.Context, name string) (fs.FileInfo, error)
	ReadDir(ctx context.Context, name string) ([]fs.FileInfo, error)
	Readlink(ctx context.Context, name string) (string, error)
	Mkdir(ctx context.Context, name string, perm fs.FileMode) error
	Symlink(ctx context.Context, target, name string) error
	Link(ctx context.Context, oldName, newName string) error
	Rename(ctx context.Context, oldName, newName string) error
	Remove(ctx context.Context, name string) error

	open(ctx context.Context, name string) (*source, error)
	// put makes a file with from's data and a mode, and calls finish before the file
	// counts as whole. Only if replace is set may name exist.
	put(ctx context.Context, from *source, name string, mode fs.FileMode, replace bool, finish func(inode.Inode) error) error
	// with calls use with the inode at name, which stays the same whatever becomes of the
	// name, unless it is a cluster's symbolic link. kind is the type that it should have.
	// If that is not a symbolic link, a cluster follows one.
	with(ctx context.Context, name string, kind fs.FileMode, use func(inode.Inode) error) error
	// hold calls use with a prefix by which a Store reaches the directory that is now at dir.
	hold(ctx context.Context, dir string, use func(store Store, prefix string) error) error
}

// A Place is a path in a Store.
type Place struct {
	Store  Store
	Path   string
	Parent ID // The directory that a destination must be in. Zero for a path that the user gave.
}

// swapIn has a file made under a name of its own, and then renames it.
func swapIn(ctx context.Context, dst Store, name string, create func(temporary string) error) error {
	dir, _ := path.Split(name)
	temporary := dir + ".gfsctl-" + rand.Text()
	err := create(temporary)
	if err == nil {
		err = dst.Rename(ctx, temporary, name)
	}
	if err != nil {
		_ = dst.Remove(context.WithoutCancel(ctx), temporary)
	}
	return err
}

// An ID is what the names of one file have in common.
type ID struct {
	inCluster   bool
	device, ino uint64
}

// Identify returns a file's ID, and how many names it has.
func Identify(info fs.FileInfo) (id ID, names int) {
	if st, ok := info.Sys().(*syscall.Stat_t); ok {
		return ID{device: st.Dev, ino: st.Ino}, int(st.Nlink)
	}
	return ID{inCluster: true, ino: info.(gfs.Info).Ino()}, info.(gfs.Info).Links()
}

func idOf(info fs.FileInfo) ID {
	id, _ := Identify(info)
	return id
}

type owner struct{ uid, gid int }

func ownerOf(info fs.FileInfo) owner {
	if st, ok := info.Sys().(*syscall.Stat_t); ok {
		return owner{int(st.Uid), int(st.Gid)}
	}
	uid, gid := info.(gfs.Info).Owner()
	return owner{uid, gid}
}
