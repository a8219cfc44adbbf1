package store

import (
	"errors"
	"io/fs"
	"sync/atomic"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/wire"
)

const (
	// smallWrite is the largest append whose latency matters more than its bytes.
	smallWrite = 32 << 10
	// fillAhead is how far zeros are written ahead of small appends. Syncing
	// blocks that exist already spares the filesystem a write of its metadata.
	fillAhead = 256 << 10
)

// zeros is never written to.
var zeros [fillAhead]byte

// Writer adds blocks to a new replica. One Append may run beside one Sync; any
// other method runs alone.
type Writer struct {
	store   *Store
	replica *replica
	file    host.File
	draft   string // The file's name until Commit, if Draft made it.
	dropped chan struct{}
	rewrite bool // It may use the reserve.

	written atomic.Uint32
	filled  uint32 // How far the file holds data or zeros. Append's own.
	named   bool   // The file's name needs no sync. Sync's own.
	failure error  // Of a sync. Sync's own.
	claimed uint64 // Space in Store.used beyond the replica's. Guarded by Store.mu.
}

// Create starts a replica that is served and reported as far as it is synced.
// It refuses a handle that is here already.
func (s *Store) Create(handle uint64) (*Writer, error) {
	defer s.lockName(handle).Unlock()
	if s.lookup(handle) != nil {
		return nil, wire.Errorf(wire.Kind_EXIST, "chunk %016x exists already", handle)
	}
	w, err := s.newWriter(handle, nameOf(handle), false)
	if err != nil {
		return nil, err
	}
	w.replica.writer = w
	if err := w.publish(); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

// Draft starts a replica that nobody sees until Commit.
func (s *Store) Draft(handle uint64) (*Writer, error) { return s.newDraft(handle, false) }

// Rewrite is Draft for the compactor, which may use the reserve.
func (s *Store) Rewrite(handle uint64) (*Writer, error) { return s.newDraft(handle, true) }

func (s *Store) newDraft(handle uint64, rewrite bool) (*Writer, error) {
	name := s.scratchName()
	w, err := s.newWriter(handle, name, rewrite)
	if err != nil {
		return nil, err
	}
	w.draft, w.named = name, true
	return w, nil
}

func (s *Store) newWriter(handle uint64, name string, rewrite bool) (*Writer, error) {
	v, err := s.place()
	if err != nil {
		return nil, err
	}
	w := &Writer{store: s, replica: &replica{handle: handle, volume: v}, dropped: make(chan struct{}), rewrite: rewrite}
	if err := w.claim(footprint(0)); err != nil {
		return nil, err
	}
	if w.file, err = v.create(name); err == nil {
		if _, err = w.file.WriteAt(encodeHeader(handle), 0); err == nil {
			return w, nil
		}
		_ = w.file.Close()
		_ = v.remove(name)
	}
	s.mu.Lock()
	w.unclaim(w.claimed)
	s.mu.Unlock()
	return nil, s.diskError(v, err)
}

func (w *Writer) claim(n uint64) error {
	if err := w.store.claim(w.replica.volume, n, w.rewrite); err != nil {
		return err
	}
	w.store.mu.Lock()
	defer w.store.mu.Unlock()
	w.claimed += n
	return nil
}

// unclaim gives space back, or over to the replica. The caller holds Store.mu.
func (w *Writer) unclaim(n uint64) {
	w.claimed -= n
	w.store.used -= n
}

// publish indexes the replica. The caller holds its name's lock.
func (w *Writer) publish() error {
	s, r := w.store, w.replica
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.volume.failed {
		return wire.Errorf(wire.Kind_IO, "the disk of %s has failed", r.volume.Path)
	}
	r.length = w.written.Load()
	w.unclaim(footprint(r.length))
	s.add(r)
	return nil
}

// Dropped is closed if the replica is deleted, replaced or lost while open.
func (w *Writer) Dropped() <-chan struct{} { return w.dropped }

// Append adds whole blocks and their checksums, which the caller has verified.
func (w *Writer) Append(sums, data []byte) error {
	offset := w.written.Load()
	if len(data) > wire.ChunkSize-int(offset) {
		return wire.Errorf(wire.Kind_INVALID, "a chunk holds at most %d bytes", wire.ChunkSize)
	}
	end := offset + uint32(len(data))
	if err := w.claim(footprint(end) - footprint(offset)); err != nil {
		return err
	}
	if err := w.write(offset, sums, data); err != nil {
		return w.store.diskError(w.replica.volume, err)
	}
	w.written.Store(end)
	return nil
}

func (w *Writer) write(offset uint32, sums, data []byte) error {
	if _, err := w.file.WriteAt(sums, sumsAt(offset)); err != nil {
		return err
	}
	if _, err := w.file.WriteAt(data, dataAt(offset)); err != nil {
		return err
	}
	if len(data) > smallWrite {
		return w.file.StartSync(dataAt(offset), int64(len(data)))
	}
	// A chunk's first append may well be its only one.
	if end := offset + uint32(len(data)); end > w.filled && offset > 0 && w.draft == "" {
		w.filled = min(end+fillAhead, wire.ChunkSize)
		if _, err := w.file.WriteAt(zeros[:w.filled-end], dataAt(end)); !isFull(err) {
			return err
		}
	}
	return nil
}

// Sync makes durable all that was appended before the call, and returns that
// length. Once it fails it always does: the kernel forgets what it could not write.
func (w *Writer) Sync() (uint32, error) {
	s, r, length := w.store, w.replica, w.written.Load()
	if w.failure == nil {
		w.failure = w.flush()
	}
	if w.failure != nil || w.draft != "" {
		return length, w.failure
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.index[r.handle] != r {
		return 0, noChunk(r.handle)
	}
	w.unclaim(footprint(length) - footprint(r.length))
	s.resize(r, length)
	return length, nil
}

func (w *Writer) flush() error {
	r := w.replica
	err := w.file.Sync()
	if err == nil && !w.named {
		w.named, err = true, r.volume.syncDir(dirOf(r.handle))
	}
	if err == nil {
		// Syncing succeeds on a file that someone has removed.
		_, err = w.file.Size()
	}
	if errors.Is(err, fs.ErrNotExist) {
		return w.store.unreadable(r, err)
	} else if err != nil {
		return w.store.diskError(r.volume, err)
	}
	return nil
}

// Commit durably makes a draft the chunk's replica, in place of any other.
func (w *Writer) Commit() error {
	if _, err := w.Sync(); err != nil {
		return err
	}
	s, v, handle := w.store, w.replica.volume, w.replica.handle
	defer s.lockName(handle).Unlock()
	old := s.lookup(handle)
	if old != nil {
		s.files.forget(old)
	}
	err := v.rename(w.draft, nameOf(handle))
	if err == nil {
		err = v.syncDir(dirOf(handle))
	}
	if err != nil {
		return s.diskError(v, err)
	}
	if err := w.publish(); err != nil {
		return err
	}
	if old != nil && old.volume != v {
		// Left behind, it could be taken for the replica at the next start.
		if err = old.volume.remove(nameOf(handle)); err == nil {
			err = old.volume.syncDir(dirOf(handle))
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return s.diskError(old.volume, err)
		}
	}
	return nil
}

// Close discards what is not synced, and a draft that is not committed.
func (w *Writer) Close() {
	s, r := w.store, w.replica
	if w.draft != "" {
		_ = r.volume.remove(w.draft)
	} else {
		s.mu.Lock()
		length := r.length
		s.mu.Unlock()
		// A tail that stays is harmless.
		if size, err := w.file.Size(); err == nil && size > dataAt(length) {
			_ = w.file.Truncate(dataAt(length))
		}
	}
	_ = w.file.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	w.unclaim(w.claimed)
	if r.writer != nil {
		r.writer = nil
		s.changed(r.handle)
	}
}
