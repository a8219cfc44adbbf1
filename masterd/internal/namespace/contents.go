package namespace

import "github.com/gfs/gfs/fs/wire"

// What is here tells operators about the data in all files. It checks no permissions.

// StoredBytes returns what gfsctl du gives as stored for the root.
func (v *View) StoredBytes() uint64 { return v.usage(wire.RootIno).Stored }

// FilesInChunks is the files that have data in some chunks.
type FilesInChunks struct {
	Inos    []uint64 // The oldest of those that have a path.
	Live    uint64   // How many have a path.
	Removed uint64   // How many have none: they are in the trash, or only held open.
}

// FilesIn finds the files that have data in the chosen chunks, and lists up to limit
// of them. It reads every extent.
func (v *View) FilesIn(chosen func(handle uint64) bool, limit int) (found FilesInChunks) {
	var last uint64
	live := map[uint64]bool{wire.RootIno: true}
	for e := range v.extents.all() {
		if e.ino == last || !chosen(e.handle) {
			continue
		}
		last = e.ino
		if !v.hasPath(e.ino, live) {
			found.Removed++
		} else if found.Live++; len(found.Inos) < limit {
			found.Inos = append(found.Inos, e.ino)
		}
	}
	return found
}

// hasPath reports whether any name of a file can be reached from the root. It notes
// in live whether each directory on the way can, so that none is climbed twice.
func (v *View) hasPath(ino uint64, live map[uint64]bool) bool {
	file, _ := v.inodes.get(ino)
	if file.nlink == 0 {
		return false
	}
	for home := range v.homes(ino, file.parent) {
		var climbed []uint64
		var reached, known bool
		for dir, in := range v.ancestry(home) {
			if reached, known = live[dir]; known || in.nlink == 0 {
				break
			}
			climbed = append(climbed, dir)
		}
		for _, dir := range climbed {
			live[dir] = reached
		}
		if reached {
			return true
		}
	}
	return false
}
