package namespace

import (
	"slices"
	"syscall"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// totals is what lies below a directory, or a change in that. A file counts in
// full under each of its names, so the sums follow from the tree alone, and a
// snapshot has its source's.
//
// Eight sparse files of the largest size overflow an int64, and so can clones with
// many names. The sums of bytes therefore have 128 bits.
type totals struct {
	length, stored, raw, files, dirs int64
	carry                            struct{ length, stored, raw int64 } // See wide. It is not in checkpoints: see recount.
}

func (a totals) bytes() (length, stored, raw wide) {
	return wide{a.length, a.carry.length}, wide{a.stored, a.carry.stored}, wide{a.raw, a.carry.raw}
}

func totalsOf(length, stored, raw wide, files, dirs int64) totals {
	t := totals{length: length.low, stored: stored.low, raw: raw.low, files: files, dirs: dirs}
	t.carry.length, t.carry.stored, t.carry.raw = length.carry, stored.carry, raw.carry
	return t
}

func (a totals) plus(b totals) totals {
	length, stored, raw := a.bytes()
	moreLength, moreStored, moreRaw := b.bytes()
	return totalsOf(length.plus(moreLength), stored.plus(moreStored), raw.plus(moreRaw), a.files+b.files, a.dirs+b.dirs)
}

func (a totals) times(n int64) totals {
	length, stored, raw := a.bytes()
	return totalsOf(length.times(n), stored.times(n), raw.times(n), a.files*n, a.dirs*n)
}

func (v *View) below(dir uint64) totals {
	if !isLive(dir) {
		return v.moreAt(dir).totals
	}
	sum, _ := v.totals.get(dir)
	return sum
}

// weight is what one name of an inode adds to the directories above it.
func (v *View) weight(ino uint64) totals {
	in, _ := v.inode(ino)
	if in.isDir() {
		return v.below(ino).plus(totals{dirs: 1})
	}
	return in.fileWeight()
}

func (in *inode) fileWeight() totals {
	if in.mode&syscall.S_IFMT != syscall.S_IFREG {
		return totals{files: 1}
	}
	stored := wide{low: int64(in.stored)}
	return totalsOf(wide{low: int64(in.size)}, stored, stored.times(int64(in.copies)), 1, 0)
}

// count adds to dir and all above it, as far as one that has been deleted.
func (m *Machine) count(dir uint64, change totals) {
	for ino, in := range m.ancestry(dir) {
		if m.totals.set(ino, m.below(ino).plus(change)); in.nlink == 0 {
			return
		}
	}
}

// reweigh counts the difference between a file as it is stored and as it will be.
// No operation changes both a file's contents and its names.
func (m *Machine) reweigh(ino uint64, next inode) {
	in, ok := m.inodes.get(ino)
	if change := next.fileWeight().plus(in.fileWeight().times(-1)); ok && in.nlink > 0 && change != (totals{}) {
		for dir, names := range m.homes(ino, in.parent) {
			m.count(dir, change.times(names))
		}
	}
}

// recount works out the carries of the totals, which a checkpoint lacks.
func (m *Machine) recount() {
	var all totals
	var dirs []uint64 // Each after the one that holds it.
	for ino, in := range m.inodes.from(0) {
		if !in.isDir() {
			all = all.plus(in.fileWeight().times(int64(in.nlink)))
		} else if in.nlink == 0 || ino == wire.RootIno {
			dirs = append(dirs, ino)
		}
	}
	if all.carry == (totals{}).carry {
		return // No part can be larger than the whole.
	}
	for i := 0; i < len(dirs); i++ {
		for e := range m.children(dirs[i], "") {
			if in, _ := m.inodes.get(e.ino); in.isDir() {
				dirs = append(dirs, e.ino)
			}
		}
	}
	for _, dir := range slices.Backward(dirs) {
		var sum totals
		for e := range m.children(dir, "") {
			sum = sum.plus(m.weight(e.ino))
		}
		if sum != m.below(dir) {
			m.totals.set(dir, sum)
		}
	}
}

// Usage returns what lies below a directory, or else what a file counts for.
func (c Caller) Usage(ino uint64) (*wire.Usage, error) {
	n, err := c.get(ino)
	switch {
	case err != nil:
		return nil, err
	case !posix.IsDir(n.Attr):
		return c.weight(ino).wire(), nil
	}
	if err := n.permit(c.Cred, posix.Read|posix.Search); err != nil {
		return nil, err
	}
	return c.usage(ino), nil
}

func (v *View) usage(dir uint64) *wire.Usage {
	u := v.below(dir).wire()
	if q, ok := v.quotaOn(dir); ok {
		u.Quota = &wire.Quota{Bytes: uint64(q.bytes), Files: uint64(q.files)}
	}
	return u
}

// wire stops each sum at the largest int64, which is what clients keep it in.
func (a totals) wire() *wire.Usage {
	length, stored, raw := a.bytes()
	return &wire.Usage{
		Length: uint64(length.clamped()), Stored: uint64(stored.clamped()), Raw: uint64(raw.clamped()), Files: uint64(a.files), Directories: uint64(a.dirs),
	}
}
