package fuse

import (
	"slices"
	"syscall"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"github.com/gfs/gfs/fs/host"
)

// dirHandle is an open directory, with one page of its entries. Each page is asked
// for by the last name of the one before, so changes never shift a listing.
type dirHandle struct {
	uncached bool // The kernel keeps nothing of what it reads through this.

	mu    host.Mutex // Guards the fields below, and is held while a page is fetched.
	start uint64     // The position before the page.
	page  []gofuse.DirEntry
	more  bool
}

func (d *driver) OpenDir(_ <-chan struct{}, in *gofuse.OpenIn, out *gofuse.OpenOut) gofuse.Status {
	ino := d.kernel.root.swap(in.NodeId)
	out.OpenFlags = d.kernel.openListing(ino, cachedCtime(d.client, ino))
	out.Fh = d.dirs.add(&dirHandle{uncached: out.OpenFlags == 0})
	return gofuse.OK
}

func (d *driver) ReleaseDir(in *gofuse.ReleaseIn) {
	d.commands.end(in.Fh)
	d.dirs.remove(in.Fh)
	d.kernel.closeListing(d.kernel.root.swap(in.NodeId))
}

func (d *driver) FsyncDir(cancel <-chan struct{}, in *gofuse.FsyncIn) gofuse.Status {
	r := d.begin(cancel, &in.InHeader)
	defer r.end()
	return status(d.client.SyncNames(r))
}

// load fetches the page that follows a position, and so the name after.
func (d *driver) load(r *request, h *dirHandle, dir, start uint64, after string) error {
	names, more, err := d.client.List(r, nil, dir, after)
	if err != nil {
		return err
	}
	page := make([]gofuse.DirEntry, 0, len(names)+2)
	if start < afterDotDot {
		self, err := d.client.Stat(r, dir)
		if err != nil {
			return err
		}
		parent := self.Attr.Parent
		if dir == uint64(d.kernel.root) {
			parent = dir
		}
		dots := []gofuse.DirEntry{
			{Name: ".", Ino: dir, Mode: syscall.S_IFDIR, Off: afterDot}, {Name: "..", Ino: parent, Mode: syscall.S_IFDIR, Off: afterDotDot},
		}
		page = append(page, dots[start:]...)
	}
	// Only in a directory of one page is it certain which narrow positions are taken.
	small, taken := !more && start <= lastNarrow, map[uint64]bool{start: true}
	for _, name := range names {
		narrow, position := positionsOf(name.Name)
		if small && !taken[narrow] {
			position, taken[narrow] = narrow, true
		}
		page = append(page, gofuse.DirEntry{Name: name.Name, Ino: name.Attr.Ino, Mode: name.Attr.Mode, Off: position})
	}
	h.start, h.page, h.more = start, page, more
	return nil
}

// nameAt returns the name that a position follows. If that is both removed and
// forgotten it returns none, since to repeat names is better than to skip any.
func (d *driver) nameAt(r *request, dir, position uint64) (string, error) {
	if position < firstNarrow {
		return "", nil
	} else if name, ok := d.positions.name(dirPosition{dir, position}); ok {
		return name, nil
	}
	for after := ""; ; {
		names, more, err := d.client.List(r, nil, dir, after)
		for _, name := range names {
			after = name.Name
			if narrow, wide := positionsOf(after); position == narrow || position == wide {
				return after, nil
			}
		}
		if !more {
			return "", err
		}
	}
}

// seek returns the entries from a position to the end of their page. A reply never
// spans pages, as the kernel may ask again for what its caller had no room for.
func (d *driver) seek(r *request, h *dirHandle, dir, position uint64) (_ []gofuse.DirEntry, err error) {
	var after string
	switch i := slices.IndexFunc(h.page, func(e gofuse.DirEntry) bool { return e.Off == position }); {
	case position == 0: // A rewind shows what is new.
	case position == h.start:
		return h.page, nil
	case i < 0:
		after, err = d.nameAt(r, dir, position)
	case i < len(h.page)-1 || !h.more:
		return h.page[i+1:], nil
	default:
		after = h.page[i].Name
	}
	if err == nil {
		err = d.load(r, h, dir, position, after)
	}
	return h.page, err
}

func (d *driver) readDir(cancel <-chan struct{}, in *gofuse.ReadIn, add func(*request, gofuse.DirEntry) bool) gofuse.Status {
	r := d.begin(cancel, &in.InHeader)
	defer r.end()
	h := d.dirs.get(in.Fh)
	h.mu.Lock()
	defer h.mu.Unlock()
	entries, err := d.seek(r, h, in.NodeId, in.Offset)
	if err != nil {
		return status(err)
	}
	switch {
	case h.uncached:
	case len(entries) == 0:
		d.kernel.endListing(in.NodeId, cachedCtime(d.client, in.NodeId))
	default:
		defer d.kernel.gaveListing(in.NodeId, in.Offset == 0)
	}
	for _, entry := range entries {
		if !add(r, entry) {
			break
		} else if entry.Off >= firstNarrow {
			d.positions.keep(dirPosition{in.NodeId, entry.Off}, entry.Name)
		}
	}
	return gofuse.OK
}

func (d *driver) ReadDir(cancel <-chan struct{}, in *gofuse.ReadIn, out *gofuse.DirEntryList) gofuse.Status {
	return d.readDir(cancel, in, func(_ *request, entry gofuse.DirEntry) bool { return out.AddDirEntry(entry) })
}

func (d *driver) ReadDirPlus(cancel <-chan struct{}, in *gofuse.ReadIn, out *gofuse.DirEntryList) gofuse.Status {
	return d.readDir(cancel, in, func(r *request, entry gofuse.DirEntry) bool {
		details := out.AddDirLookupEntry(entry)
		if details == nil {
			return false
		}
		// The page may be old by now, so only what the cache vouches for goes along.
		if e, ok := d.client.Cached(in.NodeId, entry.Name); ok && e.Attr.Ino == entry.Ino && !d.kernel.full() {
			d.kernel.giveEntry(r, in.NodeId, entry.Name, e, details)
		}
		return true
	})
}
