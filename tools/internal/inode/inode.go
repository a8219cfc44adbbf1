// Package inode reads and changes the attributes of a file in one way, whether it
// is open or known by its path, and in a cluster or on this machine.
package inode

import (
	"context"
	"io/fs"
	"time"

	gfs "github.com/gfs/gfs/fs"
)

// Inode is a file of any type. An open file of a cluster is one as it is.
type Inode interface {
	Stat() (fs.FileInfo, error)
	Chmod(mode fs.FileMode) error
	Chown(uid, gid int) error
	Chtimes(atime, mtime time.Time) error
	Xattrs() (map[string][]byte, error)
	SetXattr(key string, value []byte) error
	RemoveXattr(key string) error
}

// Path is what a path in a cluster leads to at each call.
type Path struct {
	ctx    context.Context
	client *gfs.Client
	name   string
}

// At returns the inode at a path, through symbolic links. ctx covers all its calls.
func At(ctx context.Context, client *gfs.Client, name string) Path { return Path{ctx, client, name} }

func (p Path) Stat() (fs.FileInfo, error)         { return p.client.Stat(p.ctx, p.name) }
func (p Path) Chmod(mode fs.FileMode) error       { return p.client.Chmod(p.ctx, p.name, mode) }
func (p Path) Chown(uid, gid int) error           { return p.client.Chown(p.ctx, p.name, uid, gid) }
func (p Path) SetCopies(copies int) error         { return p.client.SetCopies(p.ctx, p.name, copies) }
func (p Path) Xattrs() (map[string][]byte, error) { return p.client.Xattrs(p.ctx, p.name) }
func (p Path) RemoveXattr(key string) error       { return p.client.RemoveXattr(p.ctx, p.name, key) }

func (p Path) Chtimes(atime, mtime time.Time) error {
	return p.client.Chtimes(p.ctx, p.name, atime, mtime)
}

func (p Path) SetXattr(key string, value []byte) error {
	return p.client.SetXattr(p.ctx, p.name, key, value)
}
