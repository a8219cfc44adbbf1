package store

import (
	"os"
	"path/filepath"

	"github.com/gfs/gfs/fs/host"
)

// Dir is one data directory. Its methods are those of its Disk, for names that are
// relative to Path.
type Dir struct {
	Disk host.Disk
	Path string
}

func (d Dir) join(name string) string { return filepath.Join(d.Path, name) }

// create fails if the name is taken.
func (d Dir) create(name string) (host.File, error) {
	return d.Disk.OpenFile(d.join(name), os.O_RDWR|os.O_CREATE|os.O_EXCL)
}

func (d Dir) open(name string) (host.File, error)        { return d.Disk.OpenFile(d.join(name), os.O_RDONLY) }
func (d Dir) mkdir(name string) error                    { return d.Disk.MkdirAll(d.join(name)) }
func (d Dir) remove(name string) error                   { return d.Disk.Remove(d.join(name)) }
func (d Dir) rename(from, to string) error               { return d.Disk.Rename(d.join(from), d.join(to)) }
func (d Dir) syncDir(name string) error                  { return d.Disk.SyncDir(d.join(name)) }
func (d Dir) list(name string) (map[string]int64, error) { return d.Disk.List(d.join(name)) }
