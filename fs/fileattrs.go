package fs

import (
	"io/fs"

	"github.com/gfs/gfs/fs/wire"
)

// Chmod is Client.Chmod for the open file.
func (f *File) Chmod(mode fs.FileMode) error {
	return f.setAttr("chmod", &wire.SetAttr{Mode: new(permissionBits(mode))})
}

// Chown is Client.Chown for the open file.
func (f *File) Chown(uid, gid int) error {
	return f.setAttr("chown", &wire.SetAttr{Uid: id(uid), Gid: id(gid)})
}

// Xattrs is Client.Xattrs for the open file.
func (f *File) Xattrs() (map[string][]byte, error) {
	values := map[string][]byte{}
	return values, f.do("getxattr", func() error {
		xattrs, err := f.client.vfs.Xattrs(f.ctx, f.client.cred, f.file.Ino())
		for _, x := range xattrs {
			values[string(x.Name)] = append([]byte{}, x.Value...)
		}
		return err
	})
}

// SetXattr is Client.SetXattr for the open file.
func (f *File) SetXattr(key string, value []byte) error {
	return f.setXattr("setxattr", &wire.SetXattr{Name: []byte(key), Value: append([]byte{}, value...)})
}

// RemoveXattr is Client.RemoveXattr for the open file.
func (f *File) RemoveXattr(key string) error {
	return f.setXattr("removexattr", &wire.SetXattr{Name: []byte(key), Remove: true})
}

func (f *File) setXattr(verb string, op *wire.SetXattr) error {
	return f.do(verb, func() error {
		if len(op.Value) > wire.MaxXattrValue {
			return wire.Kind_TOO_BIG
		}
		op.Ino = f.file.Ino()
		return f.client.vfs.SetXattr(f.ctx, f.client.cred, op)
	})
}
