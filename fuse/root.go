package fuse

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/wire"
)

// root is the inode number of the directory that is mounted.
type root uint64

// swap turns the kernel's node id into an inode number, and back. They are the same, but
// for the mounted directory, which the kernel insists on knowing by the cluster's root's number.
func (r root) swap(id uint64) uint64 {
	switch id {
	case wire.RootIno:
		return uint64(r)
	case uint64(r):
		return wire.RootIno
	}
	return id
}

// findRoot returns the directory that is to be mounted.
func findRoot(ctx context.Context, options Options) (root, error) {
	if options.Root == "/" {
		return wire.RootIno, nil
	}
	client, err := fs.Dial(ctx, options.Config)
	if err != nil {
		return 0, err
	}
	defer client.Close()
	info, err := client.Stat(ctx, options.Root)
	if err != nil {
		return 0, fmt.Errorf("cannot find the directory to mount in the cluster: %w", err)
	} else if !info.IsDir() {
		return 0, fmt.Errorf("cannot mount the cluster's %s: not a directory", options.Root)
	}
	return root(info.Ino()), nil
}

// rootPath returns where the mounted directory is in the cluster now, or Kind_STALE if it has been deleted.
func (d *driver) rootPath(ctx context.Context) (string, error) {
	if d.kernel.root == wire.RootIno {
		return "/", nil
	}
	where, err := d.client.Path(ctx, uint64(d.kernel.root))
	if err != nil {
		return "", err
	}
	// A deleted directory keeps its last path, which may lead to another by now.
	at := uint64(wire.RootIno)
	for name := range strings.SplitSeq(where[1:], "/") {
		e, err := d.client.Lookup(ctx, nil, at, name)
		if err != nil {
			return "", err
		} else if e.Attr == nil {
			return "", wire.Kind_STALE
		}
		at = e.Attr.Ino
	}
	if at != uint64(d.kernel.root) {
		return "", wire.Kind_STALE
	}
	return where, nil
}

// pathInMount returns where a directory is below the mounted one, or "" if that cannot be told.
func (d *driver) pathInMount(ctx context.Context, dir uint64) string {
	top, err := d.rootPath(ctx)
	if err != nil {
		return ""
	}
	where, err := d.client.Path(ctx, dir)
	below, inside := strings.CutPrefix(where+"/", strings.TrimSuffix(top, "/")+"/")
	if err != nil || !inside {
		return ""
	}
	return path.Join("/", below)
}
