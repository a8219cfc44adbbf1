package namespace

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/gfs/gfs/fs/wire"
)

// A tree may have any depth, so a count of entries bounds neither the size of a
// reply that has their paths, nor the work of finding those.
const (
	pageBytes  = 1 << 20
	pageLevels = 1 << 16 // Directories that are climbed.
	// maxPath is the longest path that a reply has in full.
	maxPath = wire.MaxMessage / 2
)

var errLongPath = wire.Errorf(wire.Kind_NAME_TOO_LONG, "the directory's path is longer than %d MiB; move it further up", maxPath>>20)

// listing measures one page of entries with paths. The page ends with the entry
// that passes a bound, so it always makes progress.
type listing struct {
	view                   *View
	entries, levels, bytes int
}

// admit reports whether the page has room for one more entry, which lies at or in
// the given inode. An entry counts also if the caller may not see it.
func (l *listing) admit(ino uint64) bool {
	if l.entries >= pageEntries || l.levels >= pageLevels || l.bytes >= pageBytes {
		return false
	}
	for range l.view.ancestry(ino) {
		l.levels++
	}
	l.entries++
	return true
}

// appendListed adds an entry to the reply that l measures.
func appendListed[M proto.Message](l *listing, reply []M, entry M) []M {
	l.bytes += proto.Size(entry)
	return append(reply, entry)
}

// listedPath is pathOf as a reply has it.
func (c Caller) listedPath(dir uint64, name string) []byte {
	return shorten(c.local(c.pathOf(dir, name)), maxPath)
}

// omission stands for the middle of a path. No name has a zero byte, so a shortened
// path never leads to another file.
const omission = "/\x00.../"

// shorten leaves out the middle of a path that has more than limit bytes.
func shorten(path []byte, limit int) []byte {
	if len(path) <= limit {
		return path
	}
	end := max(limit-len(omission), 0) / 2
	return slices.Concat(path[:end], []byte(omission), path[len(path)-end:])
}
