package fuse

import (
	"slices"
	"sync"
	"syscall"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"github.com/gfs/gfs/fs/vfs"
)

// A descriptor that only writes has no use for pages, which cost a copy and split a write in several requests. So it avoids
// the page cache. The kernel drops the pages before such a write, but a mapping may load one again before the write has got here.
// So the pages are dropped again before the write returns. If the mapping has stored to one, the kernel then writes all of
// it back, old bytes too, and the write is made once more on top of that.

// directWrite is a write of that kind, while it is being served.
type directWrite struct {
	offset uint64
	data   []byte
	users  sync.WaitGroup // These may yet make it again, and so hold it up.
}

// writesDirectly reports whether a descriptor with these flags is of that kind. Before Linux 6.6 none is, as no pages would be dropped first.
func (k *kernel) writesDirectly(flags uint32) bool {
	return flags&syscall.O_ACCMODE == syscall.O_WRONLY && k.has(gofuse.CAP_DIRECT_IO_ALLOW_MMAP)
}

func (d *driver) writeDirectly(r *request, f *vfs.File, data []byte, offset uint64) error {
	w := &directWrite{offset: offset, data: data}
	d.kernel.update(r.ino, func(in *inode) { in.direct = append(in.direct, w) })
	defer w.users.Wait()
	defer d.kernel.update(r.ino, func(in *inode) {
		in.direct = slices.DeleteFunc(in.direct, func(other *directWrite) bool { return other == w })
	})
	err := f.WriteAt(r, data, offset)
	if d.kernel.inode(r.ino).open > 1 {
		d.device.dropRange(r.ino, offset, len(data))
	}
	return err
}

// writeBack takes pages of a mapping. A direct write to the same bytes waits in dropRange until this has been answered.
func (d *driver) writeBack(r *request, f *vfs.File, pages []byte, offset uint64) error {
	err := f.WriteAt(r, pages, offset)
	var direct []*directWrite
	d.kernel.update(r.ino, func(in *inode) {
		for _, w := range in.direct {
			w.users.Add(1)
			direct = append(direct, w)
		}
	})
	for _, w := range direct {
		if start, end := max(offset, w.offset), min(offset+uint64(len(pages)), w.offset+uint64(len(w.data))); start < end && err == nil {
			err = f.WriteAt(r, w.data[start-w.offset:end-w.offset], start)
		}
		w.users.Done()
	}
	return err
}
