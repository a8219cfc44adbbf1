package store

import (
	"errors"
	"fmt"
	"hash"
	"hash/fnv"
	"io"
	"io/fs"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
)

// NewDigest returns the hash that makes a replica's digest of its checksums. The masters' log
// has those of shards, so a change here is a new format.
func NewDigest() hash.Hash64 { return fnv.New64a() }

// Read fills dst with bytes that match their checksums, or fails. It passes no judgement on the replica.
func (s *Store) Read(handle uint64, offset uint32, dst []byte) error {
	first, limit := offset-offset%wire.BlockSize, uint32(wire.Blocks(int(offset)+len(dst))*wire.BlockSize)
	f, err := s.acquire(handle, limit, false)
	if err != nil {
		return err
	}
	defer f.release()
	data, sums := dst, make([]byte, chunkio.SumsSize(int(limit-first)))
	if len(dst) < int(limit-first) {
		data = chunkio.GetBuffer(int(limit - first))
		defer chunkio.PutBuffer(data)
		defer copy(dst, data[offset-first:])
	}
	salvage(f, sums, sumsAt(first))
	if salvage(f, data, dataAt(first)); chunkio.Verified(sums, handle, first, data) < len(data) {
		return wire.Kind_CORRUPT
	}
	return nil
}

// Check reads the blocks of a range from the medium, and returns a hash of their
// checksums. The range starts at a block, and may be empty. If it is CORRUPT,
// the replica is marked as damaged.
func (s *Store) Check(handle uint64, offset, length uint32) (digest uint64, err error) {
	end := offset + uint32(wire.Blocks(int(length))*wire.BlockSize)
	f, err := s.acquire(handle, end, true)
	if err != nil {
		return 0, err
	}
	defer f.release()
	if length > 0 {
		// The kernel drops only whole folios, which a part of the file may not hold.
		f.Evict(0, dataAt(wire.ChunkSize))
	}
	buf := chunkio.GetBuffer(int(min(end-offset, wire.FrameSize)))
	defer chunkio.PutBuffer(buf)
	table := make([]byte, chunkio.SumsSize(len(buf)))
	digested := NewDigest()
	for ; offset < end; offset += uint32(len(buf)) {
		data := buf[:min(len(buf), int(end-offset))]
		sums := table[:chunkio.SumsSize(len(data))]
		if _, err = f.ReadAt(sums, sumsAt(offset)); err == nil {
			_, err = f.ReadAt(data, dataAt(offset))
		}
		if err != nil {
			return 0, s.unreadable(f.replica, err)
		}
		if good := chunkio.Verified(sums, handle, offset, data); good < len(data) {
			return 0, s.condemn(f.replica, fmt.Errorf("the block at %d fails its checksum", int(offset)+good))
		}
		digested.Write(sums)
	}
	return digested.Sum64(), nil
}

// CheckShard is Check for a replica whose digest is known. One that has another is served no more, until the next start.
func (s *Store) CheckShard(handle uint64, length uint32, digest uint64) error {
	r := s.lookup(handle)
	if found, err := s.Check(handle, 0, length); err != nil || found == digest {
		return err
	} else if r == nil {
		return noChunk(handle)
	}
	s.mu.Lock()
	r.wrong = true
	s.mu.Unlock()
	return s.condemn(r, errWrongShard)
}

var errWrongShard = errors.New("it is not the shard that was coded")

// acquire returns the file of a replica that is at least end bytes long, for the
// caller to release. With fresh it goes by the disk, not by the cache.
func (s *Store) acquire(handle uint64, end uint32, fresh bool) (*sharedFile, error) {
	s.mu.Lock()
	r := s.index[handle]
	long, wrong := r != nil && r.length >= end, r != nil && r.wrong
	s.mu.Unlock()
	if wrong {
		return nil, s.condemn(r, errWrongShard)
	}
	if long && !fresh {
		if f := s.files.get(r); f != nil {
			if size, err := f.Size(); err == nil && size >= dataAt(end) {
				return f, nil
			}
			f.release()
		}
	}
	return s.reopen(handle, end)
}

// reopen is acquire's slow path, which brings the index in line with the disk.
func (s *Store) reopen(handle uint64, end uint32) (*sharedFile, error) {
	defer s.lockName(handle).Unlock()
	r := s.lookup(handle)
	if r == nil {
		return nil, noChunk(handle)
	}
	s.files.forget(r)
	file, err := r.volume.open(nameOf(handle))
	if err != nil {
		return nil, s.unreadable(r, err)
	}
	if err := s.inspect(r, file, end); err != nil {
		_ = file.Close()
		return nil, err
	}
	return s.files.put(r, file), nil
}

func (s *Store) inspect(r *replica, file host.File, end uint32) error {
	s.mu.Lock()
	length := r.length // Taken first, since a writer may be adding to both.
	s.mu.Unlock()
	size, err := file.Size()
	if err != nil {
		return s.unreadable(r, err)
	}
	if lengthOf(size) < length {
		length = lengthOf(size)
		s.shorten(r, length)
	}
	if length < end {
		return wire.Errorf(wire.Kind_NO_CHUNK, "chunk %016x has %d bytes here, not %d", r.handle, length, end)
	}
	header := make([]byte, headerSize)
	n, err := file.ReadAt(header, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return s.unreadable(r, err)
	}
	if handle, err := decodeHeader(header[:n]); err != nil {
		return s.condemn(r, err)
	} else if handle != r.handle {
		return s.condemn(r, fmt.Errorf("its file holds chunk %016x", handle))
	}
	return nil
}

// shorten records that something other than the store has cut a file.
func (s *Store) shorten(r *replica, length uint32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.index[r.handle] != r {
		return
	}
	if r.writer != nil {
		r.damaged = true // Its next write leaves a hole.
	} else {
		s.resize(r, length)
	}
	s.changed(r.handle)
}

// unreadable records what a disk's error means for a replica.
func (s *Store) unreadable(r *replica, err error) error {
	if failure := s.diskError(r.volume, err); isShortage(err) {
		return failure
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return s.condemn(r, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drop(r)
	return noChunk(r.handle)
}

func (s *Store) condemn(r *replica, cause error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.index[r.handle] != r {
		return noChunk(r.handle)
	}
	if !r.damaged {
		r.damaged = true
		s.Condemned.Add(1)
		s.changed(r.handle)
		s.log.Warn("replica is damaged", "dir", r.volume.Path, "file", nameOf(r.handle), "cause", cause)
	}
	return wire.Errorf(wire.Kind_CORRUPT, "chunk %016x is damaged here: %v", r.handle, cause)
}
