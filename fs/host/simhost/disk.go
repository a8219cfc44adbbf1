package simhost

import (
	"io/fs"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/gfs/gfs/fs/host"
)

// Disk is a filesystem in memory that knows what has been synced. Programs use it
// through Open; its other methods are for the test. "." and "/" are both its root.
type Disk struct {
	mu    sync.Mutex // Guards the fields below, and every node.
	root  *node
	space host.Filesystem
}

// node is a file or a directory, both as programs see it and as it is synced.
type node struct {
	names, syncedNames map[string]*node // Nil unless it is a directory.
	data, syncedData   content
	// Syncs may end out of order. These count the syncs that have begun, and name the
	// latest of those that have ended.
	syncs, lastSync int
	// dropped has the pages that a failed sync gave up on. As on Linux, they can still
	// be read, and no later sync writes them.
	dropped          map[*page]bool
	allocated        int64
	badFrom, badTo   int64 // A range that cannot be read.
	locked, unlinked bool
}

func newDir() *node { return &node{names: map[string]*node{}, syncedNames: map[string]*node{}} }

// NewDisk returns an empty disk of a terabyte, half of it free.
func NewDisk() *Disk {
	return &Disk{root: newDir(), space: host.Filesystem{Size: 1 << 40, Free: 1 << 39}}
}

// Space returns what programs see as the disk's size and free space.
func (d *Disk) Space() host.Filesystem {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.space
}

// SetSpace changes the space, as another user of the disk might.
func (d *Disk) SetSpace(space host.Filesystem) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.space = space
}

// Files returns the sizes of all files, by their paths from the root.
func (d *Disk) Files() map[string]int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	sizes := map[string]int64{}
	var walk func(string, *node)
	walk = func(name string, n *node) {
		if n.names == nil {
			sizes[name] = n.data.size
		}
		for base, child := range n.names {
			walk(path.Join(name, base), child)
		}
	}
	walk("", d.root)
	return sizes
}

// Flip changes one bit of a file, if it has a byte at that offset.
func (d *Disk) Flip(name string, at int64) error {
	return d.on(name, func(n *node) error {
		n.data.flip(at)
		n.syncedData.flip(at)
		return nil
	})
}

// Scratch makes a range of a file unreadable.
func (d *Disk) Scratch(name string, from, to int64) error {
	return d.on(name, func(n *node) error {
		n.badFrom, n.badTo = from, to
		return nil
	})
}

// AfterPowerLoss returns what would be left of the disk if it lost power now. Each
// name, size and sector that is not synced is old or new by chance.
func (d *Disk) AfterPowerLoss(rng *rand.Rand) *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	chance := []float64{0, 0.5, 0.9, 1}[rng.IntN(4)]
	return &Disk{root: d.root.afterPowerLoss(chance, rng), space: d.space}
}

func (n *node) afterPowerLoss(chance float64, rng *rand.Rand) *node {
	if n.names == nil {
		data := tear(n.syncedData, n.writable(), chance, rng)
		return &node{data: data, syncedData: data.clone(), allocated: n.allocated, badFrom: n.badFrom, badTo: n.badTo}
	}
	after, all := newDir(), maps.Clone(n.names)
	maps.Copy(all, n.syncedNames)
	for _, base := range slices.Sorted(maps.Keys(all)) {
		child := n.syncedNames[base]
		if rng.Float64() < chance {
			child = n.names[base]
		}
		if child != nil {
			after.names[base] = child.afterPowerLoss(chance, rng)
		}
	}
	after.syncedNames = maps.Clone(after.names)
	return after
}

// writable returns what a sync that began now would leave on the disk.
func (n *node) writable() content {
	data := n.data.clone()
	for i, p := range data.pages {
		if n.dropped[p] {
			data.pages[i] = n.syncedData.page(int64(i))
		}
	}
	return data
}

// on runs do on the node that has a name, with the disk locked.
func (d *Disk) on(name string, do func(*node) error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if n := d.find(name); n != nil {
		return do(n)
	}
	return fs.ErrNotExist
}

// find returns nil if nothing has the name. The caller holds d.mu.
func (d *Disk) find(name string) *node {
	n := d.root
	for _, base := range split(name) {
		if n = n.names[base]; n == nil {
			break
		}
	}
	return n
}

func split(name string) []string {
	return strings.FieldsFunc(path.Clean("/"+name), func(r rune) bool { return r == '/' })
}

// allocate takes from the free space what n needs to be of a size. The caller
// holds d.mu.
func (d *Disk) allocate(n *node, size int64) error {
	if more := size - n.allocated; more > int64(d.space.Free) {
		return syscall.ENOSPC
	} else if more > 0 {
		d.space.Free, n.allocated = d.space.Free-uint64(more), size
	}
	return nil
}

// release gives back the space that n has past a size. The caller holds d.mu.
func (d *Disk) release(n *node, size int64) {
	if less := n.allocated - size; less > 0 {
		d.space.Free, n.allocated = d.space.Free+uint64(less), size
	}
}
