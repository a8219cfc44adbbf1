package raftlog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/gfs/gfs/fs/host"
)

// The tail file holds the entries that follow bolt's last, as one record for each
// append. A record starts at a page, so a torn one harms no other.
//
//	record: | length: 4 | an entry, with the round as its term and items as its commands | zeros |
//	item:   | index: 8 | term: 8 | type: 1 | data |
const (
	tailName   = "log.tail"
	tailSize   = 1 << 20
	tailPage   = 4 << 10
	itemHeader = 17
)

var roundKey = []byte("TailRound")

// tailed is bolt with a file in front that takes the newest entries. An append
// there is one sync of blocks that exist already, where bolt needs two syncs.
// When the file is full its entries move to bolt, and a new round begins: bolt
// keeps the round's number, and records of earlier rounds are void.
type tailed struct {
	bolt
	tail host.File
	// recent is the entries that only the tail has. They are in bolt before they
	// leave, so readers look here first.
	recent atomic.Pointer[[]*raft.Log]

	writing host.Mutex // Guards round, used and writes to recent.
	round   uint64
	used    int
}

// openTail reads the tail file in dir, or makes it if bolt is new.
func (t *tailed) openTail(dir string) (err error) {
	t.recent.Store(new([]*raft.Log))
	path := filepath.Join(dir, tailName)
	if t.round, err = t.GetUint64(roundKey); errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return t.createTail(path)
	} else if err != nil {
		return err
	}
	content, err := t.disk.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) || err == nil && len(content) != tailSize {
		return fmt.Errorf("%s is missing or cut short", tailName)
	} else if err != nil {
		return err
	}
	if err := t.replay(content); err != nil {
		return err
	}
	if t.tail, err = t.disk.OpenFile(path, os.O_WRONLY); err != nil {
		return err
	}
	// The last process may have left a record unsynced. If its sync failed, Linux still
	// shows the record, but writes it to the disk only if it is written again.
	if _, err := t.tail.WriteAt(content[:t.used], 0); err != nil {
		return err
	}
	return t.syncWhole()
}

// syncWhole also empties the page cache of the file. Linux caches a large write as one piece, all of which
// it would then go through for each record.
func (t *tailed) syncWhole() error {
	defer t.tail.Evict(0, tailSize)
	return t.tail.Sync()
}

func (t *tailed) createTail(path string) (err error) {
	if t.tail, err = t.disk.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC); err != nil {
		return err
	}
	if _, err := t.tail.WriteAt(make([]byte, tailSize), 0); err != nil {
		return err
	}
	if err := errors.Join(t.syncWhole(), t.disk.SyncDir(filepath.Dir(path))); err != nil {
		return err
	}
	t.round = rand.Uint64() // So that no command's bytes can pass for a record.
	return t.newRound()
}

// replay finds this round's records. Only the last can be torn, so one that
// follows a gap shows damage.
func (t *tailed) replay(content []byte) error {
	last, err := t.bolt.LastIndex()
	if err != nil {
		return err
	}
	// Bolt silently goes back one transaction if its newest meta page is damaged.
	if _, size := decodeRecord(t.round+1, content); size > 0 {
		return fmt.Errorf("it is older than %s", tailName)
	}
	var recent []*raft.Log
	for at := 0; at < len(content); at = max(at+tailPage, t.used) {
		entries, size := decodeRecord(t.round, content[at:])
		if size == 0 {
			continue
		} else if at != t.used {
			return fmt.Errorf("%s has a bad record at byte %d", tailName, t.used)
		}
		t.used += size
		for _, entry := range entries {
			// A crash may have come between moving entries and the new round.
			if entry.Index == last+1 {
				recent, last = append(recent, entry), entry.Index
			} else if entry.Index > last {
				return fmt.Errorf("%s goes on at entry %d, not %d", tailName, entry.Index, last+1)
			}
		}
	}
	t.recent.Store(&recent)
	return nil
}

func (t *tailed) newRound() error {
	round := t.round + 1
	t.used = tailSize // After an error bolt may have either round, so nothing must fit.
	if err := t.SetUint64(roundKey, round); err != nil {
		return err
	}
	t.round, t.used = round, 0
	return nil
}

// moveToBolt empties the tail, and stores more entries with those that it held.
// It can be repeated after an error. The caller holds t.writing.
func (t *tailed) moveToBolt(more []*raft.Log) error {
	if entries := slices.Concat(*t.recent.Load(), more); len(entries) > 0 {
		if err := t.bolt.StoreLogs(entries); err != nil {
			return err
		}
		t.recent.Store(new([]*raft.Log))
	}
	if t.used == 0 {
		return nil
	}
	return t.newRound()
}

func (t *tailed) emptyTail() error {
	t.writing.Lock()
	defer t.writing.Unlock()
	return t.moveToBolt(nil)
}

func (t *tailed) StoreLogs(entries []*raft.Log) error {
	t.writing.Lock()
	defer t.writing.Unlock()
	last, err := t.LastIndex()
	if err != nil {
		return err
	}
	// Bolt always has the first entry, so FirstIndex need not look at the tail.
	if last == 0 || entries[0].Index != last+1 || recordSize(entries) > tailSize-t.used {
		return t.moveToBolt(entries)
	}
	record := encodeRecord(t.round, entries)
	if _, err := t.tail.WriteAt(record, int64(t.used)); err != nil {
		return err
	}
	if err := t.tail.Sync(); err != nil {
		return err
	}
	recent := append(*t.recent.Load(), entries...)
	t.recent.Store(&recent)
	t.used += len(record)
	return nil
}

// DeleteRange empties the tail first, lest a restart bring deleted entries back.
func (t *tailed) DeleteRange(from, to uint64) error {
	t.writing.Lock()
	defer t.writing.Unlock()
	if err := t.moveToBolt(nil); err != nil {
		return err
	}
	return t.bolt.DeleteRange(from, to)
}

func (t *tailed) LastIndex() (uint64, error) {
	if recent := *t.recent.Load(); len(recent) > 0 {
		return recent[len(recent)-1].Index, nil
	}
	return t.bolt.LastIndex()
}

func (t *tailed) GetLog(index uint64, entry *raft.Log) error {
	if recent := *t.recent.Load(); len(recent) > 0 && index >= recent[0].Index && index <= recent[len(recent)-1].Index {
		*entry = *recent[index-recent[0].Index]
		return nil
	}
	return t.bolt.GetLog(index, entry)
}

func (t *tailed) Close() error {
	if t.tail != nil {
		_ = t.tail.Close() // Whatever was written to it is synced.
	}
	return t.bolt.Close()
}

func wholePages(n int) int { return (n + tailPage - 1) / tailPage * tailPage }

func recordSize(entries []*raft.Log) int {
	size := lengthSize + entryHeader
	for _, entry := range entries {
		size += lengthSize + itemHeader + len(entry.Data)
	}
	return wholePages(size)
}

func encodeRecord(round uint64, entries []*raft.Log) []byte {
	items := make([][]byte, len(entries))
	for i, entry := range entries {
		item := binary.LittleEndian.AppendUint64(make([]byte, 0, itemHeader+len(entry.Data)), entry.Index)
		item = append(binary.LittleEndian.AppendUint64(item, entry.Term), byte(entry.Type))
		items[i] = append(item, entry.Data...)
	}
	record := make([]byte, recordSize(entries))
	binary.LittleEndian.PutUint32(record, uint32(len(fillEntry(record[lengthSize:], firstLevel, round, items))))
	return record
}

// decodeRecord returns a size of zero unless pages starts with a sound record of
// the round.
func decodeRecord(round uint64, pages []byte) (entries []*raft.Log, size int) {
	end := lengthSize + uint64(binary.LittleEndian.Uint32(pages))
	if end > uint64(len(pages)) {
		return nil, 0
	}
	written, items, err := decodeEntry(pages[lengthSize:end])
	if err != nil || written != round {
		return nil, 0
	}
	for _, item := range items {
		if len(item) < itemHeader {
			return nil, 0
		}
		entries = append(entries, &raft.Log{
			Index: binary.LittleEndian.Uint64(item), Term: binary.LittleEndian.Uint64(item[8:]),
			Type: raft.LogType(item[16]), Data: item[itemHeader:],
		})
	}
	return entries, wholePages(int(end))
}
