package fuse

import (
	"time"
)

// handedKernel is the part of a handover that says what the kernel has cached.
type handedKernel struct {
	Inodes          []handedInode
	Places          []handedPlace
	Changed         map[uint64]moment
	Dropped, Latest moment
}

type handedInode struct {
	Ino, Lookups                                    uint64
	AttrUntil, NamesUntil, Ctime, ACLRead, Appended moment
	Open, DirHandles                                int
	Loaded, Lost                                    bool
	Dropping                                        bool // The kernel is yet to be told to drop the pages.
	Generation, Size, Stored                        uint64
}

type handedPlace struct {
	Ino, Dir uint64
	Name     string
}

// moment is a time, counted from the handover, or zero for none. The new program counts from a little later than the
// old one did, and so takes the kernel to keep things for longer than it does. No step of the wall clock matters.
type moment time.Duration

func momentOf(t, now time.Time) moment {
	if t.IsZero() {
		return 0
	}
	return moment(t.Sub(now) | 1)
}

func (m moment) from(now time.Time) time.Time {
	if m == 0 {
		return time.Time{}
	}
	return now.Add(time.Duration(m))
}

// save may meet an invalidation half done. That is not acknowledged, so the next program gets it again.
func (k *kernel) save() (h handedKernel) {
	k.moves.mu.Lock()
	for ino, at := range k.moves.places {
		h.Places = append(h.Places, handedPlace{ino, at.dir, at.name})
	}
	k.moves.mu.Unlock()
	k.mu.Lock()
	defer k.mu.Unlock()
	now := time.Now()
	h.Inodes, h.Changed = make([]handedInode, 0, len(k.inodes)), map[uint64]moment{}
	h.Dropped, h.Latest = momentOf(k.dropped, now), momentOf(k.latest, now)
	for ino, at := range k.changed {
		h.Changed[ino] = momentOf(at, now)
	}
	for ino, in := range k.inodes {
		h.Inodes = append(h.Inodes, handedInode{
			Ino: ino, Lookups: in.lookups, AttrUntil: momentOf(in.attrUntil, now), NamesUntil: momentOf(in.namesUntil, now),
			Ctime: momentOf(in.ctime, now), ACLRead: momentOf(in.aclRead, now), Appended: momentOf(in.appended, now),
			Open: in.open, DirHandles: in.listing.handles, Loaded: in.loaded, Lost: in.lost, Dropping: in.lost || in.dropped != nil && !closed(in.dropped),
			Generation: in.of.generation, Size: in.of.size, Stored: in.of.stored,
		})
	}
	return h
}

func (k *kernel) restore(h handedKernel) {
	for _, p := range h.Places {
		k.moves.put(place{p.Dir, p.Name}, p.Ino)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	now := time.Now()
	k.inodes, k.dropped, k.latest = make(map[uint64]*inode, len(h.Inodes)), h.Dropped.from(now), h.Latest.from(now)
	for ino, at := range h.Changed {
		k.changed[ino] = at.from(now)
	}
	for _, old := range h.Inodes {
		in := &inode{
			lookups: old.Lookups, attrUntil: old.AttrUntil.from(now), namesUntil: old.NamesUntil.from(now), ctime: old.Ctime.from(now), aclRead: old.ACLRead.from(now),
			listing: listing{handles: old.DirHandles, begun: true},
			pages:   pages{open: old.Open, loaded: old.Loaded, lost: old.Lost, appended: old.Appended.from(now), of: contents{old.Generation, old.Size, old.Stored}},
		}
		if k.inodes[old.Ino] = in; old.Dropping && in.open+in.listing.handles > 0 {
			k.beginDropping(old.Ino, in)
		}
	}
}
