package webhdfs

import (
	"context"
	"crypto/sha256"
	"errors"
	iofs "io/fs"
	"slices"
	"sync"
	"time"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/tools/internal/inode"
)

// Hadoop creates a file, sets its mode or its replication by path, and only then
// writes it. An upload has no name until it ends, so the gateway keeps a table by
// which such a change finds it.
//
// Hadoop does not wait for the second step of a CREATE to be read, and the change
// comes over another connection, so it may overtake that step. Therefore the first
// step announces the upload, and a change waits for one that is announced.
const (
	maxAnnounced = 10_000      // Past this many, first steps are not remembered.
	announceLife = time.Minute // How long a first step is remembered.
	overtakeWait = 3 * time.Second
)

// A creation is one CREATE, from its first step to its end.
type creation struct {
	expiry *time.Timer   // Non-nil while only announced. The table's mutex guards it.
	ready  chan struct{} // Closed once the file is open, or never will be.
	once   sync.Once     // Closes ready.

	mu       sync.RWMutex // Guards the rest, and is held shared while the file is changed.
	file     *fs.File     // Nil before and after the upload.
	ino      uint64       // The file's.
	replaces uint64       // The inode that the path led to when the upload began, or 0.
}

// A creationKey is a hash of a user and a path, which may be long.
type creationKey [sha256.Size]byte

func (r *request) creationKey() creationKey { return sha256.Sum256([]byte(r.user + "\x00" + r.path)) }

type creations struct {
	mu        sync.Mutex // Guards the rest.
	byKey     map[creationKey][]*creation
	announced int
}

func (t *creations) add(key creationKey) *creation {
	c := &creation{ready: make(chan struct{})}
	if t.byKey == nil {
		t.byKey = map[creationKey][]*creation{}
	}
	t.byKey[key] = append(t.byKey[key], c)
	return c
}

func (t *creations) remove(key creationKey, c *creation) {
	if t.byKey[key] = slices.DeleteFunc(t.byKey[key], func(other *creation) bool { return other == c }); len(t.byKey[key]) == 0 {
		delete(t.byKey, key)
	}
	c.once.Do(func() { close(c.ready) })
}

// withdraw ends a creation's announcement, and reports whether it had one.
func (t *creations) withdraw(c *creation) bool {
	if c.expiry == nil {
		return false
	}
	c.expiry.Stop()
	c.expiry = nil
	t.announced--
	return true
}

// announce notes a first step.
func (t *creations) announce(key creationKey) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.announced < maxAnnounced {
		c := t.add(key)
		c.expiry = time.AfterFunc(announceLife, func() { t.abandon(key, c) })
		t.announced++
	}
}

// abandon forgets a creation, unless its second step has come.
func (t *creations) abandon(key creationKey, c *creation) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.withdraw(c) {
		t.remove(key, c)
	}
}

// begin notes a second step, which must call end.
func (t *creations) begin(key creationKey) *creation {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, c := range t.byKey[key] {
		if t.withdraw(c) {
			return c
		}
	}
	return t.add(key)
}

// open lets changes reach the upload's file, which end closes.
func (c *creation) open(file *fs.File, ino, replaces uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.file, c.ino, c.replaces = file, ino, replaces
	c.once.Do(func() { close(c.ready) })
}

func (t *creations) end(key creationKey, c *creation) {
	t.mu.Lock()
	t.remove(key, c)
	t.mu.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.file != nil {
		_ = c.file.Close() // Publishing has synced all that matters.
		c.file = nil
	}
}

// await returns a key's creations, once each has its file or has been given up.
func (t *creations) await(ctx context.Context, key creationKey) ([]*creation, error) {
	t.mu.Lock()
	all := slices.Clone(t.byKey[key])
	t.mu.Unlock()
	if len(all) == 0 {
		return nil, nil
	}
	defer time.AfterFunc(overtakeWait, func() {
		for _, c := range all {
			t.abandon(key, c)
		}
	}).Stop()
	for _, c := range all {
		select {
		case <-c.ready:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return all, nil
}

// changeable is a file whose attributes a request sets.
type changeable interface {
	inode.Inode
	SetCopies(copies int) error
}

// change changes the files that the user is uploading to the path. It also changes
// what the path leads to, unless that is one of those, or the file which each is to replace.
// If a parameter that the operation has read is invalid, it returns that error instead.
func (r *request) change(apply func(changeable) error) error {
	if r.invalid != nil {
		return r.invalid
	}
	uploads, err := r.handler.creations.await(r.ctx, r.creationKey())
	var changed, replaced []uint64
	for _, c := range uploads {
		c.mu.RLock()
		if c.file != nil {
			err = errors.Join(err, apply(c.file))
			changed, replaced = append(changed, c.ino), append(replaced, c.replaces)
		}
		c.mu.RUnlock()
	}
	if err != nil {
		return err
	}
	if len(replaced) > 0 {
		now, err := r.inodeAtPath()
		if err != nil || !needsChange(now, changed, replaced) {
			return err
		}
	}
	return apply(inode.At(r.ctx, r.client, r.path))
}

// needsChange reports whether the inode at a path needs a change that its uploads have
// had. An upload that has ended meanwhile is there itself, and must not get it twice.
func needsChange(now uint64, changed, replaced []uint64) bool {
	return now != 0 && !slices.Contains(changed, now) && slices.ContainsFunc(replaced, func(ino uint64) bool { return ino != now })
}

// inodeAtPath returns 0 if the path leads to nothing.
func (r *request) inodeAtPath() (uint64, error) {
	info, err := r.client.Lstat(r.ctx, r.path)
	if errors.Is(err, iofs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return info.Ino(), nil
}
