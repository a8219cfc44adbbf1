package fs

import (
	"context"
	"io/fs"
	"path"
	"time"

	"github.com/gfs/gfs/fs/wire"
)

// Stat describes a file, following symbolic links.
func (c *Client) Stat(ctx context.Context, name string) (Info, error) {
	attr, err := c.find(ctx, name, true)
	return Info{path.Base(name), attr}, pathError("stat", name, err)
}

// Lstat is Stat, but describes a symbolic link itself.
func (c *Client) Lstat(ctx context.Context, name string) (Info, error) {
	attr, err := c.find(ctx, name, false)
	return Info{path.Base(name), attr}, pathError("lstat", name, err)
}

func (c *Client) setAttr(ctx context.Context, verb, name string, follow bool, op *wire.SetAttr) error {
	attr, err := c.find(ctx, name, follow)
	if err == nil {
		op.Ino = attr.Ino
		_, err = c.vfs.SetAttr(ctx, c.cred, op)
	}
	return pathError(verb, name, err)
}

// Chmod sets the permissions, with the setuid, setgid and sticky bits.
func (c *Client) Chmod(ctx context.Context, name string, mode fs.FileMode) error {
	return c.setAttr(ctx, "chmod", name, true, &wire.SetAttr{Mode: new(permissionBits(mode))})
}

func id(value int) *uint32 {
	if value == -1 {
		return nil
	}
	return new(uint32(value))
}

// Chown sets the user and the group. -1 leaves one as it is.
func (c *Client) Chown(ctx context.Context, name string, uid, gid int) error {
	return c.setAttr(ctx, "chown", name, true, &wire.SetAttr{Uid: id(uid), Gid: id(gid)})
}

// Lchown is Chown, but changes a symbolic link itself.
func (c *Client) Lchown(ctx context.Context, name string, uid, gid int) error {
	return c.setAttr(ctx, "lchown", name, false, &wire.SetAttr{Uid: id(uid), Gid: id(gid)})
}

func instant(t time.Time) *int64 {
	if t.IsZero() {
		return nil
	}
	return new(t.Sub(time.Unix(0, 0)).Nanoseconds()) // Sub clamps where UnixNano wraps.
}

// Chtimes sets the times of access and modification. A zero leaves one as it is.
func (c *Client) Chtimes(ctx context.Context, name string, atime, mtime time.Time) error {
	return c.setAttr(ctx, "chtimes", name, true, &wire.SetAttr{Atime: instant(atime), Mtime: instant(mtime)})
}

// Truncate sets a file's size.
func (c *Client) Truncate(ctx context.Context, name string, size int64) error {
	if size < 0 {
		return pathError("truncate", name, wire.Kind_INVALID)
	}
	return c.setAttr(ctx, "truncate", name, true, &wire.SetAttr{Size: new(uint64(size))})
}

// copiesOf keeps a number that is out of range so, for the master to refuse.
func copiesOf(n int) *uint32 { return new(uint32(min(max(n, 0), wire.MaxCopies+1))) }

// SetCopies sets how many replicas, from 1 to 9, a file's data has, or the files
// that will be made in a directory. Replicas are added and removed in the background.
func (c *Client) SetCopies(ctx context.Context, name string, copies int) error {
	return c.setAttr(ctx, "set copies of", name, true, &wire.SetAttr{Copies: copiesOf(copies)})
}

// Xattrs returns the extended attributes that the user may see, by name.
func (c *Client) Xattrs(ctx context.Context, name string) (map[string][]byte, error) {
	attr, err := c.find(ctx, name, true)
	if err != nil {
		return nil, pathError("getxattr", name, err)
	}
	xattrs, err := c.vfs.Xattrs(ctx, c.cred, attr.Ino)
	values := map[string][]byte{}
	for _, x := range xattrs {
		values[string(x.Name)] = append([]byte{}, x.Value...)
	}
	return values, pathError("getxattr", name, err)
}

// XattrOfEach returns one extended attribute of each file, as from List, in a call for each thousand
// that have any. It gives nil where there is none, the user may not see it, or the file is gone.
func (c *Client) XattrOfEach(ctx context.Context, files []Info, key string) ([][]byte, error) {
	values := make([][]byte, len(files))
	var inos []uint64
	var places []int
	for i, file := range files {
		if file.attr.HasXattrs {
			inos, places = append(inos, file.Ino()), append(places, i)
		}
	}
	for len(inos) > 0 {
		call := &wire.GetXattrOfEach{Inos: inos[:min(len(inos), wire.MaxOps)], Name: []byte(key)}
		reply, err := c.vfs.Ask(ctx, &wire.Call{Cred: c.cred, Call: &wire.Call_GetXattrOfEach{GetXattrOfEach: call}})
		if err != nil {
			return nil, pathError("getxattr", files[places[0]].name, err)
		}
		for i, x := range reply.Xattrs {
			if len(x.Name) > 0 {
				values[places[i]] = append([]byte{}, x.Value...)
			}
		}
		inos, places = inos[len(reply.Xattrs):], places[len(reply.Xattrs):]
	}
	return values, nil
}

// SetXattr sets an extended attribute, such as "user.colour".
func (c *Client) SetXattr(ctx context.Context, name, key string, value []byte) error {
	return c.setXattr(ctx, "setxattr", name, &wire.SetXattr{Name: []byte(key), Value: append([]byte{}, value...)})
}

// RemoveXattr removes an extended attribute, or fails with ErrNoXattr.
func (c *Client) RemoveXattr(ctx context.Context, name, key string) error {
	return c.setXattr(ctx, "removexattr", name, &wire.SetXattr{Name: []byte(key), Remove: true})
}

func (c *Client) setXattr(ctx context.Context, verb, name string, op *wire.SetXattr) error {
	attr, err := c.find(ctx, name, true)
	if err == nil && len(op.Value) > wire.MaxXattrValue {
		err = wire.Kind_TOO_BIG
	} else if err == nil {
		op.Ino = attr.Ino
		err = c.vfs.SetXattr(ctx, c.cred, op)
	}
	return pathError(verb, name, err)
}
