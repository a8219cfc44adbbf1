package fuse

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// locations names an attribute with a line "OFFSET LENGTH ADDRESS,ADDRESS" for
// each piece of a file, as many as fit. With ".N" added it starts at offset N.
// It is not listed, so that copies do not carry it.
const locations = "user.gfs.locations"

func fit(value, dest []byte, err error) (uint32, gofuse.Status) {
	if err == nil && copy(dest, value) < len(value) {
		return uint32(len(value)), gofuse.ERANGE
	}
	return uint32(len(value)), status(err)
}

func (d *driver) GetXAttr(cancel <-chan struct{}, in *gofuse.InHeader, name string, dest []byte) (uint32, gofuse.Status) {
	switch name {
	case ClusterXattr:
		return fit(d.cluster(), dest, nil)
	case ProgramXattr:
		value, err := d.program()
		return fit(value, dest, err)
	case SettledXattr:
		if d.client.Settled() {
			return 0, gofuse.OK
		}
		return 0, gofuse.ENODATA
	}
	r := d.begin(cancel, in)
	defer r.end()
	if name == RootXattr {
		where, err := d.rootPath(r)
		return fit([]byte(where), dest, err)
	} else if name == VersionXattr {
		version, err := d.client.Version(r, in.NodeId)
		return fit([]byte(version), dest, err)
	} else if from, ok := strings.CutPrefix(name, locations); ok {
		value, err := d.locations(r, in.NodeId, from)
		return fit(value, dest, err)
	}
	if name == posix.AccessACL || name == posix.DefaultACL {
		d.kernel.readingACL(in.NodeId)
	}
	value, err := d.client.Xattr(r, nil, in.NodeId, name)
	if name == posix.AccessACL {
		d.kernel.gaveACL(r, value, err)
	}
	return fit(value, dest, err)
}

func (d *driver) locations(r *request, ino uint64, from string) (text []byte, err error) {
	var offset uint64
	if from != "" {
		if offset, err = strconv.ParseUint(from[1:], 10, 63); err != nil || from[0] != '.' {
			return nil, wire.Kind_NO_ATTRIBUTE
		}
	}
	for p, err := range d.client.Pieces(r, nil, ino, offset) {
		if wire.KindOf(err) == wire.Kind_IS_DIR {
			return nil, wire.Kind_NO_ATTRIBUTE
		} else if err != nil {
			return nil, err
		}
		line := fmt.Sprintf("%d %d %s\n", p.Offset, p.Length, strings.Join(p.Replicas, ","))
		if len(text)+len(line) > wire.MaxXattrValue {
			break
		}
		text = append(text, line...)
	}
	return text, nil
}

func (d *driver) ListXAttr(cancel <-chan struct{}, in *gofuse.InHeader, dest []byte) (uint32, gofuse.Status) {
	r := d.begin(cancel, in)
	defer r.end()
	xattrs, err := d.client.Xattrs(r, nil, in.NodeId)
	admin := sync.OnceValue(func() bool { return r.capable(unix.CAP_SYS_ADMIN) })
	var names []byte
	for _, x := range xattrs {
		if !strings.HasPrefix(string(x.Name), "trusted.") || admin() {
			names = append(append(names, x.Name...), 0)
		}
	}
	return fit(names, dest, err)
}

func (d *driver) setXattr(r *request, cred *wire.Cred, name string, op *wire.SetXattr) gofuse.Status {
	if strings.HasPrefix(name, locations) {
		return gofuse.EPERM
	}
	op.Ino, op.Name = r.ino, []byte(name)
	return status(d.client.SetXattr(r, cred, op))
}

func (d *driver) SetXAttr(cancel <-chan struct{}, in *gofuse.SetXAttrIn, name string, value []byte) gofuse.Status {
	r := d.begin(cancel, &in.InHeader)
	defer r.end()
	cred := r.checked()
	if name == posix.AccessACL {
		cred = d.aclSetter(r, in)
	}
	// The value is copied because the operation may outlive the request.
	return d.setXattr(r, cred, name, &wire.SetXattr{
		Value: append([]byte{}, value...), MustCreate: in.Flags&unix.XATTR_CREATE != 0, MustExist: in.Flags&unix.XATTR_REPLACE != 0,
	})
}

// aclSetter returns whom to set an ACL as. The master keeps the setgid bit for root
// and for the file's group, and knows nothing of CAP_FSETID. So it is given a caller
// for whom it decides as the kernel has.
func (d *driver) aclSetter(r *request, in *gofuse.SetXAttrIn) *wire.Cred {
	const nobody = math.MaxUint32 // Linux has no such user or group.
	root := &wire.Cred{Checked: true}
	if d.kernel.has(gofuse.CAP_SETXATTR_EXT) {
		if in.SetXAttrFlags&gofuse.SETXATTR_ACL_KILL_SGID != 0 {
			return &wire.Cred{Uid: nobody, Gid: nobody, Checked: true}
		}
		return root
	}
	// Before Linux 5.13 the kernel does not say.
	if r.capable(unix.CAP_FSETID) {
		return root
	}
	cred := r.unchecked()
	cred.Checked = true
	return cred
}

func (d *driver) RemoveXAttr(cancel <-chan struct{}, in *gofuse.InHeader, name string) gofuse.Status {
	r := d.begin(cancel, in)
	defer r.end()
	return d.setXattr(r, r.checked(), name, &wire.SetXattr{Remove: true})
}
