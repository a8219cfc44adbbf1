package fuse

import (
	"maps"
	"sync"
	"syscall"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"github.com/gfs/gfs/fs/leaseclock"
	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/vfs"
	"github.com/gfs/gfs/fs/wire"
)

const (
	// maxHold is the longest that the kernel keeps a name or attributes.
	maxHold = time.Second
	// minHold is how long it keeps the names of a directory that has just changed.
	// Those are the ones that mounts race in, and may have to wait out.
	minHold = 150 * time.Millisecond
	// slack allows for the kernel starting its timer after a reply is made.
	slack = 50 * time.Millisecond
	// contended is how long a file that another client has changed is not
	// cached by the kernel. It exceeds maxHold, the most that a cacheable reply
	// may take, so no reply that a change overtakes is cached.
	contended = 2 * maxHold
)

// kernel knows what the kernel may have cached, and until when.
//
// Telling the kernel that a name or a page is stale blocks behind requests that
// may be waiting, through another mount, for this very acknowledgement. So nobody
// waits for a notification beyond the time when the kernel would ask anyway.
//
// A notification also makes the kernel discard the attributes in any reply that is
// on its way, and go on with the size that it had. So none is sent needlessly.
type kernel struct {
	device   *device
	client   *vfs.Client
	root     root
	requests *requests
	moves    *moves

	mu      sync.Mutex // Guards the fields below, and the inodes.
	inodes  map[uint64]*inode
	changed map[uint64]time.Time // By other clients, lately.
	swept   time.Time
	dropped time.Time // The last DropAll.
	latest  time.Time // Of all the inodes' times.
	pruning bool
}

type inode struct {
	lookups    uint64
	attrUntil  time.Time
	namesUntil time.Time // Of the names in a directory.
	ctime      time.Time
	aclRead    time.Time // Zero if the kernel has none of its ACLs.
	acl        *[]byte   // The access ACL that it was given, if that is known.
	listing    listing
	pages
}

func newKernel(v *device, active *requests, top root) *kernel {
	return &kernel{
		device: v, root: top, requests: active, moves: newMoves(),
		inodes: map[uint64]*inode{uint64(top): {lookups: 1}}, changed: map[uint64]time.Time{},
	}
}

// has reports whether a capability of the protocol is in use.
func (k *kernel) has(capability uint64) bool { return k.device.terms.Capabilities&capability != 0 }

// calm returns the longest that the kernel may keep something of an inode, in view of other clients' changes. The longer
// a directory had been left alone when the request began, the less likely is it that they will have to wait for the kernel.
func (k *kernel) calm(r *request, ino uint64, isDir bool) time.Duration {
	changed := k.changed[ino]
	if time.Since(changed) >= contended {
		return maxHold
	} else if isDir {
		return r.began.Sub(changed) / 2
	}
	return 0
}

// grant returns how long the kernel may keep something of an entry, and raises until.
func (k *kernel) grant(r *request, e vfs.Entry, most time.Duration, until *time.Time) time.Duration {
	now := time.Now()
	hold := min(maxHold, most, e.Until.Left(leaseclock.Now()))
	if hold <= slack || now.Sub(r.began) > maxHold || !r.began.After(k.dropped) {
		return 0
	}
	if end := now.Add(hold); end.After(*until) {
		if *until = end; end.After(k.latest) {
			k.latest = end
		}
	}
	return hold - slack
}

func (k *kernel) grantAttr(r *request, e vfs.Entry, in *inode) time.Duration {
	if in == nil || in.lost || in.stale(e.Attr) && in.open > 0 {
		return 0 // So that the next read asks for attributes, which drops the pages or fails.
	}
	in.ctime = time.Unix(0, e.Attr.Ctime)
	return k.grant(r, e, k.calm(r, e.Attr.Ino, posix.IsDir(e.Attr)), &in.attrUntil)
}

// giveAttr fills a reply with attributes.
func (k *kernel) giveAttr(r *request, e vfs.Entry, out *gofuse.AttrOut) {
	convert(e.Attr, &out.Attr)
	k.mu.Lock()
	defer k.mu.Unlock()
	out.SetTimeout(k.grantAttr(r, e, k.inodes[e.Attr.Ino]))
}

// giveEntry fills a reply with what a name in dir means, which may be nothing.
func (k *kernel) giveEntry(r *request, dir uint64, name string, e vfs.Entry, out *gofuse.EntryOut) {
	if dir != 0 {
		k.moves.found(place{dir, name}, e.Attr, func(old place) { k.dropName(old, time.Now().Add(maxHold)) })
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if in := k.inodes[dir]; in != nil {
		out.SetEntryTimeout(k.grant(r, e, min(k.calm(r, dir, true), max(minHold, time.Since(in.ctime))), &in.namesUntil))
	}
	if e.Attr == nil {
		return
	}
	in := k.inodes[e.Attr.Ino]
	if in == nil {
		in = &inode{}
		k.inodes[e.Attr.Ino] = in
		k.pruneIfFull()
	}
	in.lookups++
	out.NodeId = k.root.swap(e.Attr.Ino)
	convert(e.Attr, &out.Attr)
	if hold := k.grantAttr(r, e, in); !k.aclInDoubt(in) {
		out.SetAttrTimeout(hold)
	}
}

func (k *kernel) forget(ino, lookups uint64) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if in := k.inodes[ino]; in != nil && ino != uint64(k.root) {
		if in.lookups -= lookups; in.lookups == 0 {
			delete(k.inodes, ino)
			k.moves.forget(ino)
		}
	}
}

// update changes what is known of an inode, if the kernel has it.
func (k *kernel) update(ino uint64, change func(*inode)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if in := k.inodes[ino]; in != nil {
		change(in)
	}
}

// inode returns a copy of what is known of ino, which is zero if the kernel has none.
func (k *kernel) inode(ino uint64) inode {
	k.mu.Lock()
	defer k.mu.Unlock()
	if in := k.inodes[ino]; in != nil {
		return *in
	}
	return inode{}
}

// within runs tell, and waits for it until the deadline. It reports success.
func within(deadline time.Time, tell func()) bool {
	done := make(chan struct{})
	go func() {
		defer close(done)
		tell()
	}()
	select {
	case <-done:
		return true
	case <-time.After(time.Until(deadline)):
		return false
	}
}

// dropAttr never blocks in the kernel. ENOENT may mean that the reply which makes
// the inode is still on its way.
func (k *kernel) dropAttr(ino uint64) {
	until := k.inode(ino).attrUntil
	for time.Now().Before(k.inode(ino).attrUntil) && k.device.dropAttr(k.root.swap(ino)) == syscall.ENOENT {
		time.Sleep(time.Millisecond)
	}
	k.update(ino, func(in *inode) {
		if in.attrUntil.Equal(until) {
			in.attrUntil = time.Time{}
		}
	})
}

// Changed implements vfs.Observer.
func (k *kernel) Changed(changes []*wire.Change) (kept []uint64) {
	var work sync.WaitGroup
	defer work.Wait()
	k.mu.Lock()
	defer k.mu.Unlock()
	now := time.Now()
	if now.Sub(k.swept) > contended {
		maps.DeleteFunc(k.changed, func(_ uint64, at time.Time) bool { return now.Sub(at) > contended })
		k.swept = now
	}
	for _, change := range changes {
		k.changed[change.Ino] = now
		in := k.inodes[change.Ino]
		if in == nil {
			continue
		}
		if now.Before(in.attrUntil) {
			work.Go(func() { k.dropAttr(change.Ino) })
		}
		switch given := in.acl; {
		case in.aclRead.IsZero():
		case given != nil && in.open > 0 && !in.loaded:
			kept = append(kept, change.Ino)
			work.Go(func() { k.dropChangedACL(change.Ino, *given) })
		default:
			work.Go(func() { k.dropACLs(change.Ino) })
		}
		k.dropPages(&work, change.Ino, in)
		if until := in.namesUntil; now.Before(until) {
			kept = append(kept, change.Ino)
			work.Go(func() { k.dropNames(change, until) })
		}
	}
	return kept
}

// dropNames only waits for the names of a whole directory, since a notification
// would also detach the ones that are still right from their processes.
func (k *kernel) dropNames(change *wire.Change, until time.Time) {
	if change.AllNames {
		time.Sleep(time.Until(until))
		return
	}
	within(until, func() {
		for _, name := range change.Names {
			k.dropName(place{change.Ino, string(name.Name)}, until)
		}
	})
}

func (k *kernel) dropName(at place, until time.Time) {
	// A notification that is blocked when this process is killed keeps it from
	// dying, and the mount hangs until it is unmounted by force.
	for k.requests.about(at.dir) && time.Now().Before(until) {
		time.Sleep(200 * time.Microsecond)
	}
	if time.Now().Before(until) {
		k.device.dropName(k.root.swap(at.dir), at.name)
	}
}

// DropAll implements vfs.Observer.
func (k *kernel) DropAll() {
	var work sync.WaitGroup
	k.mu.Lock()
	k.dropped = time.Now()
	latest := k.latest
	var withACLs []uint64
	for ino, in := range k.inodes {
		if k.dropPages(&work, ino, in); !in.aclRead.IsZero() {
			withACLs = append(withACLs, ino)
		}
	}
	k.mu.Unlock()
	// There may be millions. Those that are left over let nobody in: see aclInDoubt.
	within(time.Now().Add(maxHold), func() {
		for _, ino := range withACLs {
			k.dropACLs(ino)
		}
	})
	time.Sleep(time.Until(latest))
	work.Wait()
}

// shareNames gives two directories the later of their times for names.
func (k *kernel) shareNames(one, other uint64) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if a, b := k.inodes[one], k.inodes[other]; a == nil || b == nil {
		return
	} else if a.namesUntil.Before(b.namesUntil) {
		a.namesUntil = b.namesUntil
	} else {
		b.namesUntil = a.namesUntil
	}
}
