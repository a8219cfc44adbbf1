package fs

import (
	"io/fs"
	"syscall"
	"time"

	"github.com/gfs/gfs/fs/wire"
)

// Info describes a file at one moment. It is an fs.FileInfo and an fs.DirEntry.
type Info struct {
	name string
	attr *wire.Attr
}

var (
	fileTypes = map[uint32]fs.FileMode{
		syscall.S_IFDIR: fs.ModeDir, syscall.S_IFLNK: fs.ModeSymlink, syscall.S_IFIFO: fs.ModeNamedPipe,
		syscall.S_IFSOCK: fs.ModeSocket, syscall.S_IFBLK: fs.ModeDevice, syscall.S_IFCHR: fs.ModeDevice | fs.ModeCharDevice,
	}
	specialBits = map[uint32]fs.FileMode{syscall.S_ISUID: fs.ModeSetuid, syscall.S_ISGID: fs.ModeSetgid, syscall.S_ISVTX: fs.ModeSticky}
)

func permissionBits(mode fs.FileMode) uint32 {
	bits := uint32(mode.Perm())
	for bit, flag := range specialBits {
		if mode&flag != 0 {
			bits |= bit
		}
	}
	return bits
}

// Mode returns the type and the permissions.
func (i Info) Mode() fs.FileMode {
	mode := i.Type() | fs.FileMode(i.attr.Mode).Perm()
	for bit, flag := range specialBits {
		if i.attr.Mode&bit != 0 {
			mode |= flag
		}
	}
	return mode
}

// Name returns the last name of the path.
func (i Info) Name() string { return i.name }

// Size returns the length in bytes. A directory's is zero.
func (i Info) Size() int64 { return int64(i.attr.Size) }

// Stored returns the bytes that are not holes, of one copy.
func (i Info) Stored() int64 { return int64(i.attr.Stored) }

// Type returns the type bits of Mode.
func (i Info) Type() fs.FileMode { return fileTypes[i.attr.Mode&syscall.S_IFMT] }

// IsDir reports whether it is a directory.
func (i Info) IsDir() bool { return i.Type().IsDir() }

// ModTime returns when the contents last changed.
func (i Info) ModTime() time.Time { return time.Unix(0, i.attr.Mtime) }

// AccessTime returns the time that was last set as such. Reading does not change it.
func (i Info) AccessTime() time.Time { return time.Unix(0, i.attr.Atime) }

// ChangeTime returns when the contents or attributes last changed.
func (i Info) ChangeTime() time.Time { return time.Unix(0, i.attr.Ctime) }

// Ino returns the inode number, which is never reused.
func (i Info) Ino() uint64 { return i.attr.Ino }

// Device returns the number of a device, as st_rdev has it.
func (i Info) Device() uint64 { return uint64(i.attr.Rdev) }

// Owner returns the user and the group.
func (i Info) Owner() (uid, gid int) { return int(i.attr.Uid), int(i.attr.Gid) }

// Links returns the number of hard links.
func (i Info) Links() int { return int(i.attr.Nlink) }

// Copies returns how many replicas its data should have. New files inherit their directory's.
func (i Info) Copies() int { return int(i.attr.Copies) }

// HasXattrs reports whether it has any extended attribute, or an ACL.
func (i Info) HasXattrs() bool { return i.attr.HasXattrs }

// ReadOnly reports whether it is part of a read-only snapshot.
func (i Info) ReadOnly() bool { return i.attr.ReadOnly }

// Info implements fs.DirEntry.
func (i Info) Info() (fs.FileInfo, error) { return i, nil }

// Sys returns nil.
func (i Info) Sys() any { return nil }
