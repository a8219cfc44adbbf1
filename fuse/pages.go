package fuse

import (
	"math"
	"sync"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"github.com/gfs/gfs/fs/wire"
)

// appendedLately is how long after an append new readers avoid the page cache.
const appendedLately = 5 * time.Second

// pages is what is known of a file's pages in the kernel, which have no timeout.
type pages struct {
	open     int
	loaded   bool           // There may be some.
	of       contents       // They are no older than this.
	dropped  chan struct{}  // Closed when the last notification about them has returned.
	direct   []*directWrite // These are under way.
	appended time.Time      // By this mount.
	lost     bool           // A descriptor may be open that has lost a write, and must not read them.
}

// contents changes whenever a file's bytes do, whatever is done to its times.
type contents struct{ generation, size, stored uint64 }

func contentsOf(a *wire.Attr) contents { return contents{a.Generation, a.Size, a.Stored} }

func (p *pages) stale(attr *wire.Attr) bool {
	if !p.loaded {
		p.of = contentsOf(attr)
	}
	return p.of != contentsOf(attr)
}

// loading notes a read or a write, before it is made.
func (k *kernel) loading(ino uint64) { k.update(ino, func(in *inode) { in.loaded = true }) }

func (k *kernel) appending(ino uint64) { k.update(ino, func(in *inode) { in.appended = time.Now() }) }

// opened reports whether the kernel may keep the file's pages.
func (k *kernel) opened(attr *wire.Attr) (keep bool) {
	k.update(attr.Ino, func(in *inode) {
		if keep = !in.stale(attr) && in.loaded; !keep && in.open == 0 {
			in.loaded, in.of = false, contentsOf(attr)
		}
		in.open++
	})
	return keep
}

func (k *kernel) released(ino uint64) {
	k.update(ino, func(in *inode) {
		if in.open--; in.open == 0 {
			in.lost = false
		}
	})
}

// Lost implements vfs.Observer. All of a file's descriptors share its pages. So from
// now on the kernel keeps no attributes, and GetAttr can refuse each read by its descriptor.
func (k *kernel) Lost(ino uint64) {
	k.update(ino, func(in *inode) {
		if in.of.generation, in.lost = math.MaxUint64, in.open > 0; in.lost {
			go k.device.dropPages(ino) // For mappings. It may block.
		}
	})
	_ = k.device.dropAttr(ino) // The inode may be forgotten.
}

func (k *kernel) distrust(ino uint64) {
	k.update(ino, func(in *inode) { in.of.generation = math.MaxUint64 })
	k.dropAttr(ino)
}

// beforeRead adjusts the attributes that the kernel asks for before it reads. If
// the pages are stale, it gives them a time that the kernel has never seen, which
// makes it drop them. They have no timeout, so no program sees that time.
func (k *kernel) beforeRead(attr *wire.Attr, out *gofuse.AttrOut) {
	k.update(attr.Ino, func(in *inode) {
		if in.stale(attr) {
			out.SetTimes(nil, new(time.Now()), nil)
			out.SetTimeout(0)
			in.of = contentsOf(attr)
		}
	})
}

// dropPages is for mappings, which never ask for attributes, and for open directories. The caller holds k.mu.
func (k *kernel) dropPages(work *sync.WaitGroup, ino uint64, in *inode) {
	if in.open > 0 && in.loaded || in.listing.handles > 0 && in.listing.begun {
		k.beginDropping(ino, in)
	}
	if dropped := in.dropped; dropped != nil {
		work.Go(func() { within(time.Now().Add(maxHold), func() { <-dropped }) })
	}
}

// beginDropping does not wait for the kernel. The caller holds k.mu.
func (k *kernel) beginDropping(ino uint64, in *inode) {
	before, dropped := in.dropped, make(chan struct{})
	in.loaded, in.dropped = false, dropped
	go func() {
		defer close(dropped)
		if k.device.dropPages(k.root.swap(ino)); before != nil {
			<-before
		}
	}()
}
