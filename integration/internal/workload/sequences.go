package workload

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"github.com/gfs/gfs/integration/internal/cluster"
)

const sequenceLength = 30

// A sequence is small files made one after another, in a directory that nobody
// else uses, so that its writer is delegated it. Whatever a crash leaves of it, and
// any snapshot of it, must be its beginning.
type sequence struct {
	dir     string
	files   [][]byte
	closed  int
	durable int // How many the writer has been promised.
}

var sequenceHomes = []string{"sequences0", "sequences1", "sequences2"}

func sequenceName(i int) string { return fmt.Sprintf("%03d", i) }

func (l *Load) addSequenceWorkers() {
	for i, c := range []*Client{l.Library, l.Victim, l.Writeback} {
		home, random := sequenceHomes[i], l.NewRandom()
		var w *worker
		w = l.addWorker("sequences", c, func() error { return l.runSequence(w, home, random) })
	}
}

func (l *Load) runSequence(w *worker, home string, random *rand.Rand) error {
	c := w.client
	s := &sequence{dir: fmt.Sprintf("%s/%016x", home, random.Uint64())}
	for range sequenceLength {
		s.files = append(s.files, cluster.Bytes(random.Uint64(), l.randomSize(random, 200_000)))
	}
	snapshotAt, snapshotted := 1+random.IntN(2*sequenceLength), make(chan error, 1)
	excused := c.watch()
	failure := c.Mkdir(s.dir)
	// A client that is killed between two files loses what it had queued, and its successor cannot tell.
	for failure == nil && s.closed < sequenceLength && !excused() {
		if failure = l.extend(s, c, random.IntN(15) == 0 || s.closed == sequenceLength-1); s.closed == snapshotAt && failure == nil {
			go func(before sequence) { snapshotted <- l.snapshotSequence(before, c, excused) }(*s)
			snapshotAt = 0
		}
		w.busySince.Store(l.now())
		time.Sleep(l.pause(random) / 8)
	}
	if snapshotAt == 0 {
		if err := <-snapshotted; err != nil {
			return err
		}
	}
	if failure != nil && !excused() {
		return failure
	}
	found, err := l.other(c).readTree(s.dir)
	if errors.Is(err, os.ErrNotExist) && s.durable == 0 {
		return nil
	} else if err == nil {
		err = s.check(found, s.durable)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.dir, err)
	}
	if l.Count("sequences checked", 1); s.closed < sequenceLength {
		l.Count("sequences cut short on the "+c.Name, 1)
	}
	return l.Admin.RemoveAll(background, s.dir)
}

// extend writes the next file.
func (l *Load) extend(s *sequence, c *Client, sync bool) error {
	f, err := c.Open(s.dir+"/"+sequenceName(s.closed), os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	_, err = f.Write(s.files[s.closed])
	if err := cmp.Or(err, f.Close()); err != nil {
		return err
	}
	if s.closed++; sync {
		err = c.SyncNames(s.dir)
	}
	if c != l.Writeback || sync && err == nil {
		s.durable = s.closed
	}
	return err
}

// snapshotSequence runs while the writer goes on from s.
func (l *Load) snapshotSequence(s sequence, writer *Client, excused func() bool) error {
	name, c := "snapshots/"+s.dir[len(s.dir)-16:], l.other(writer)
	err := c.Snapshot(s.dir, name)
	if errors.Is(err, os.ErrNotExist) && s.durable == 0 && excused() {
		return nil
	} else if err != nil {
		return err
	}
	found, err := c.readTree(name)
	if err != nil {
		return err
	}
	want := s.closed // A snapshot forces out what a live client has queued.
	if excused() {
		want = s.durable
	}
	if err := s.check(found, want); err != nil {
		return fmt.Errorf("snapshot %s of %s: %w", name, s.dir, err)
	}
	l.Count("snapshots", 1)
	l.archive.add(name, found)
	return nil
}

// check requires found to be the beginning of the sequence, with at least so many
// files whole. Only its last file may be unfinished.
func (s *sequence) check(found tree, whole int) error {
	if len(found) > len(s.files) {
		return fmt.Errorf("it has %d files of %d", len(found), len(s.files))
	}
	for i := range max(len(found), whole) {
		data, ok := found[sequenceName(i)]
		switch {
		case !ok:
			return fmt.Errorf("file %d is missing; %d are there, and %d were promised", i, len(found), whole)
		case !bytes.HasPrefix(s.files[i], data):
			return fmt.Errorf("file %d has wrong bytes", i)
		case len(data) < len(s.files[i]) && (i < whole || i < len(found)-1):
			return fmt.Errorf("file %d has %d bytes of %d; %d are there, and %d were promised", i, len(data), len(s.files[i]), len(found), whole)
		}
	}
	return nil
}
