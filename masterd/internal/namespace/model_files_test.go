package namespace

import (
	"slices"
	"strings"
	"syscall"

	"github.com/gfs/gfs/fs/wire"
)

func (c *call) contents(f *file, want uint32) *file {
	c.refuse(f.isDir(), wire.Kind_IS_DIR)
	c.refuse(!f.isDir() && f.mode&syscall.S_IFMT != syscall.S_IFREG, wire.Kind_INVALID)
	c.refuse(!c.owns(f) && !c.may(f, want), wire.Kind_ACCESS)
	return f
}

func (f *file) grow(size uint64) {
	f.data = append(f.data, make([]byte, max(int(size)-len(f.data), 0))...)
}

func (f *file) writeAt(offset uint64, data []byte) {
	f.grow(offset + uint64(len(data)))
	copy(f.data[offset:], data)
}

// span returns the part of a range that the file has.
func (f *file) span(offset, length uint64) []byte {
	size := uint64(len(f.data))
	return f.data[min(offset, size):min(offset+length, size)]
}

func (c *call) write(op *wire.Write, inline []byte) {
	f := c.contents(c.mutable(op.Ino), 2)
	for _, e := range op.Extents {
		c.refuse(inline == nil && c.open[e.Handle] != c.session, wire.Kind_EXPIRED)
		c.refuse(e.Offset >= wire.MaxFileSize, wire.Kind_FILE_TOO_BIG)
	}
	if !c.ok() {
		return
	}
	if f.mtime = c.now; op.Append {
		c.value = uint64(len(f.data))
	}
	for _, e := range op.Extents {
		from := inline
		if inline == nil {
			from = c.disk[e.Handle]
		}
		f.writeAt(c.value+e.Offset, from[e.ChunkOffset:][:e.Length])
	}
}

func (c *call) punch(op *wire.Punch) {
	if f := c.contents(c.mutable(op.Ino), 2); c.ok() {
		clear(f.span(op.Offset, op.Length))
		f.mtime = c.now
	}
}

func (c *call) clone(op *wire.Clone) {
	source, f := c.contents(c.get(op.Source), 4), c.contents(c.mutable(op.Ino), 2)
	data := slices.Clone(source.span(op.SourceOffset, op.Length))
	apart := max(op.Offset, op.SourceOffset) - min(op.Offset, op.SourceOffset)
	if c.refuse(f == source && apart < uint64(len(data)), wire.Kind_INVALID); c.ok() && len(data) > 0 {
		f.writeAt(op.Offset, data)
		f.mtime, c.value = c.now, uint64(len(data))
	}
}

func (c *call) setAttr(op *wire.SetAttr) {
	f := c.mutable(op.Ino)
	if op.Size != nil {
		c.contents(f, 2)
	} else {
		c.refuse(!c.owns(f), wire.Kind_NOT_PERMITTED)
	}
	if c.cred.GetUid() != 0 {
		c.refuse(op.Uid != nil && *op.Uid != f.uid, wire.Kind_NOT_PERMITTED)
		c.refuse(op.Gid != nil && *op.Gid != f.gid && !c.inGroup(*op.Gid), wire.Kind_NOT_PERMITTED)
	}
	if c.refuse(op.Copies != nil && *op.Copies == 0, wire.Kind_INVALID); !c.ok() {
		return
	}
	switch {
	case op.Size != nil && (!op.GrowOnly || *op.Size > uint64(len(f.data))):
		f.grow(*op.Size)
		f.data, f.mtime = f.data[:*op.Size], c.now
	case op.Mode != nil:
		f.mode = f.mode&syscall.S_IFMT | *op.Mode
	case op.Uid != nil:
		f.uid = *op.Uid
	case op.Gid != nil:
		f.gid = *op.Gid
	case op.Mtime != nil:
		f.mtime = *op.Mtime
	case op.Copies != nil:
		f.copies = *op.Copies
	}
}

func (c *call) setXattr(op *wire.SetXattr) {
	f, name := c.mutable(op.Ino), string(op.Name)
	_, exists := f.xattrs[name]
	if strings.HasPrefix(name, "user.") {
		c.need(f, 2)
	} else {
		c.refuse(c.cred.GetUid() != 0, wire.Kind_NOT_PERMITTED)
	}
	c.refuse(exists && op.MustCreate, wire.Kind_EXIST)
	if c.refuse(!exists && (op.MustExist || op.Remove), wire.Kind_NO_ATTRIBUTE); !c.ok() {
		return
	}
	if f.xattrs[name] = string(op.Value); op.Remove {
		delete(f.xattrs, name)
	}
}

func (c *call) delegation(op *wire.Lease) {
	f := c.files[op.Ino]
	switch {
	case op.Reserve:
		c.value = c.result.Value
	case op.Release:
		if f != nil && f.delegation == c.session {
			f.delegation = 0
		}
	case c.refuse(f == nil, wire.Kind_STALE):
	default:
		c.refuse(f.delegation != 0 && f.delegation != c.session, wire.Kind_LOCKED)
		c.refuse(!f.isDir(), wire.Kind_NOT_DIR)
		if c.need(f, 3); c.ok() {
			f.delegation, c.value = c.session, uint64(min(len(f.snapshots), 1))
		}
	}
}

// lockCells is how many bytes of a file can be locked. The last stands for all
// that follow it.
const lockCells = 8

type lockOwner struct {
	session, owner uint64
	flock          bool
}

func (c *call) setLock(op *wire.SetLock) {
	f, want := c.files[op.Ino], op.Lock
	if c.refuse(f == nil, wire.Kind_STALE) {
		return
	}
	me, end := lockOwner{c.session, want.Owner, want.Flock}, min(want.Last+1, lockCells)
	for other, cells := range f.locks {
		for _, held := range cells[want.Start:end] {
			clash := min(held, want.Type) != wire.Lock_UNLOCK && max(held, want.Type) == wire.Lock_EXCLUSIVE
			c.refuse(other != me && other.flock == me.flock && clash, wire.Kind_LOCKED)
		}
	}
	if !c.ok() {
		return
	}
	if f.locks == nil {
		f.locks = map[lockOwner]*[lockCells]wire.Lock_Type{}
	}
	if f.locks[me] == nil {
		f.locks[me] = new([lockCells]wire.Lock_Type)
	}
	for i := want.Start; i < end; i++ {
		f.locks[me][i] = want.Type
	}
	for _, run := range slices.Compact(slices.Clone(f.locks[me][:])) {
		if run != wire.Lock_UNLOCK {
			c.value++
		}
	}
}
