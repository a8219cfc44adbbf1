package raftlog

import (
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/gfs/gfs/fs/host"
)

// lockTimeout bounds the wait for another process to let go of the log.
const lockTimeout = time.Second

// bolt is the file log.db. The library does its own I/O, so each of its writes
// goes through Disk.Transact.
type bolt struct {
	*raftboltdb.BoltStore
	disk host.Disk
	path string
}

func (b *bolt) open() error {
	if err := walk(b.path); err != nil {
		return err
	}
	return b.disk.Transact(b.path, 0, func() (err error) {
		b.BoltStore, err = raftboltdb.New(raftboltdb.Options{Path: b.path, BoltOptions: &bbolt.Options{
			Timeout: lockTimeout,
			// Compaction frees many pages, and each commit would rewrite their list.
			NoFreelistSync: true, FreelistType: bbolt.FreelistMapType,
		}})
		return err
	})
}

func (b *bolt) StoreLogs(entries []*raft.Log) error {
	return b.disk.Transact(b.path, recordSize(entries), func() error { return b.BoltStore.StoreLogs(entries) })
}

func (b *bolt) DeleteRange(from, to uint64) error {
	return b.disk.Transact(b.path, 0, func() error { return b.BoltStore.DeleteRange(from, to) })
}

func (b *bolt) Set(key, value []byte) error {
	return b.disk.Transact(b.path, len(value), func() error { return b.BoltStore.Set(key, value) })
}

func (b *bolt) SetUint64(key []byte, value uint64) error {
	return b.disk.Transact(b.path, 0, func() error { return b.BoltStore.SetUint64(key, value) })
}
