package fuse

import (
	"slices"
	"time"
)

const (
	// maxInodes is how many inodes the kernel may keep before it is asked to forget some.
	// Each costs the mount memory, and the kernel sheds none while the machine has plenty.
	maxInodes  = 1 << 17
	pruneBatch = 4096
	pruneRest  = 10 * time.Millisecond
)

// full reports whether the kernel has so many inodes that a listing should give it no more.
func (k *kernel) full() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return len(k.inodes) >= maxInodes
}

// pruneIfFull starts to prune, unless that is under way. The caller holds k.mu.
func (k *kernel) pruneIfFull() {
	if len(k.inodes) >= maxInodes && !k.pruning {
		k.pruning = true
		go k.prune()
	}
}

// prune asks the kernel to forget inodes, which it does for those that nothing uses.
// Linux has taken the request since 6.18. Where it is refused, pruning stays set.
func (k *kernel) prune() {
	for {
		victims := k.victims()
		if k.device.prune(victims) != nil {
			return
		}
		time.Sleep(pruneRest) // The kernel answers with a request to forget each.
		stuck := !slices.ContainsFunc(victims, func(ino uint64) bool { return k.inode(ino).lookups == 0 })
		if stuck {
			time.Sleep(time.Second)
		}
		k.mu.Lock()
		more := !stuck && len(k.inodes) >= maxInodes*7/8
		k.pruning = more
		if k.mu.Unlock(); !more {
			return
		}
	}
}

// victims picks inodes that are not open by the map's order, which is random. It takes
// those with cached pages only where there are few others.
func (k *kernel) victims() (bare []uint64) {
	k.mu.Lock()
	defer k.mu.Unlock()
	var loaded []uint64
	for ino, in := range k.inodes {
		if k.root.swap(ino) != ino {
			continue
		} else if in.open == 0 && in.loaded {
			loaded = append(loaded, ino)
		} else if in.open == 0 {
			bare = append(bare, ino)
		}
		if len(bare) == pruneBatch || len(loaded) == 4*pruneBatch {
			break
		}
	}
	return append(bare, loaded[:min(len(loaded), pruneBatch-len(bare))]...)
}
