package workload

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"

	"github.com/gfs/gfs/integration/internal/cluster"
)

const (
	maxBatch     = 8
	recordHeader = 8 // Its id.
)

// record is one append. Ids rise in the order in which a writer appends.
type record struct {
	id           uint64
	writer       string
	size         int
	offset       int64 // -1 if its writer was not told.
	acknowledged bool
}

func (r record) bytes() []byte {
	data := cluster.Bytes(r.id, r.size)
	binary.LittleEndian.PutUint64(data, r.id)
	return data
}

func recordPath(round int) string { return fmt.Sprint("records/", round) }

// addRecordWorkers has clients append to one file, by every means there is.
func (l *Load) addRecordWorkers() {
	all := newRounds(20, l.endRecordRound)
	for _, c := range []*Client{l.Library, l.Steady, l.Victim, l.Writeback} {
		random := l.NewRandom()
		l.addWorker("records", c, func() error {
			return all.step(func(round, id int) ([]record, error) {
				excused := c.watch()
				records, err := l.appendBatch(c, random, recordPath(round), uint64(id)*maxBatch)
				if err != nil && excused() {
					err = nil
				}
				return records, err
			})
		})
	}
}

func (l *Load) appendBatch(c *Client, random *rand.Rand, name string, firstID uint64) (records []record, err error) {
	flag, largest := os.O_WRONLY|os.O_CREATE, l.MaxSize
	plain := random.IntN(2) == 0
	if plain {
		flag, largest = flag|os.O_APPEND, 1<<20-4096
	}
	f, err := c.Open(name, flag)
	if err != nil {
		return nil, err
	}
	for i := range 1 + random.Uint64N(maxBatch) {
		r := record{id: firstID + i, writer: c.Name, size: recordHeader + l.randomSize(random, largest-recordHeader), offset: -1}
		if plain {
			_, err = f.Write(r.bytes())
		} else if offset, failure := f.RecordAppend(r.bytes()); failure == nil {
			r.offset, r.acknowledged = offset, true
		} else {
			err = failure
		}
		if records = append(records, r); err != nil {
			break
		}
	}
	if err := cmp.Or(err, f.Sync(), f.Close()); err != nil {
		return records, err
	}
	for i := range records {
		records[i].acknowledged = true
	}
	return records, nil
}

// randomSize is mostly small, and now and then up to the limit.
func (l *Load) randomSize(random *rand.Rand, limit int) int {
	if random.IntN(50) > 0 {
		limit = min(limit, l.UsualSize>>random.IntN(13))
	}
	return 1 + random.IntN(max(1, min(limit, l.MaxSize)))
}

func (l *Load) endRecordRound(round int, batches [][]record) error {
	// A dead client's last append may land late, so a copy is checked and kept.
	name := fmt.Sprint("snapshots/records-", round)
	if err := cmp.Or(l.Library.Snapshot(recordPath(round), name), l.Library.Remove(recordPath(round))); err != nil {
		return err
	}
	data, err := l.Steady.read(name)
	if err != nil {
		return err
	}
	found, err := checkRecords(data, batches)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	l.Count("records checked", found)
	l.archive.add(name, tree{"": data})
	return nil
}

// checkRecords requires a file to be whole records and nothing else: each that
// was acknowledged once, where its writer was told and in its writer's order, and
// any other at most once.
func checkRecords(data []byte, batches [][]record) (found int, err error) {
	unseen := map[uint64]record{}
	for _, batch := range batches {
		for _, r := range batch {
			unseen[r.id] = r
		}
	}
	latest := map[string]uint64{}
	for offset := 0; offset < len(data); found++ {
		var header [recordHeader]byte
		copy(header[:], data[offset:])
		id := binary.LittleEndian.Uint64(header[:])
		r, ok := unseen[id]
		switch {
		case !ok:
			return 0, fmt.Errorf("record %d at offset %d is doubled, or was never written", id, offset)
		case !bytes.HasPrefix(data[offset:], r.bytes()):
			return 0, fmt.Errorf("%+v at offset %d has wrong bytes", r, offset)
		case r.offset >= 0 && r.offset != int64(offset):
			return 0, fmt.Errorf("%+v is at offset %d", r, offset)
		case r.acknowledged && id < latest[r.writer]:
			return 0, fmt.Errorf("%+v comes after its writer's record %d", r, latest[r.writer])
		}
		delete(unseen, id)
		latest[r.writer] = max(latest[r.writer], id)
		offset += r.size
	}
	for _, r := range unseen {
		if r.acknowledged {
			return 0, fmt.Errorf("%+v is lost", r)
		}
	}
	return found, nil
}
