package workload

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/gfs/gfs/integration/internal/cluster"
)

// editor overwrites and truncates a file of its own, and knows what it holds.
type editor struct {
	*Load
	client  *Client
	random  *rand.Rand
	name    string
	witness File // Another client's descriptor, which stays open throughout.
	// versions has the acknowledged contents, and those after each edit since.
	versions [][]byte
}

// wrongAnswer is an error that no fault excuses.
type wrongAnswer struct{ error }

func (l *Load) addFileWorkers() {
	for _, c := range []*Client{l.Library, l.Steady, l.Victim, l.Writeback} {
		e := &editor{Load: l, client: c, random: l.NewRandom()}
		l.addWorker("files", c, e.step)
		l.editors = append(l.editors, e)
	}
}

// other returns a client that is never killed, and is not c.
func (l *Load) other(c *Client) *Client {
	if c == l.Steady {
		return l.Library
	}
	return l.Steady
}

func (e *editor) step() (err error) {
	if e.witness == nil {
		e.name, e.versions = fmt.Sprintf("files/%016x", e.random.Uint64()), [][]byte{nil}
		if e.witness, err = e.other(e.client).Open(e.name, os.O_RDONLY|os.O_CREATE|os.O_EXCL); err != nil {
			e.witness = nil
			return err
		}
		if err := e.witness.Sync(); err != nil {
			return err
		}
	}
	excused := e.client.watch()
	failure := e.edit()
	if failure == nil {
		e.versions = e.versions[len(e.versions)-1:]
	} else if errors.As(failure, new(wrongAnswer)) || !excused() {
		return fmt.Errorf("%s: %w", e.name, failure)
	}
	data, err := readAll(e.witness)
	if err == nil {
		err = checkVersions(data, e.versions)
	}
	if err != nil {
		return fmt.Errorf("%s, as another client reads it: %w", e.name, err)
	}
	e.Count("file versions checked", 1)
	if failure == nil && e.random.IntN(20) == 0 {
		snapshot := fmt.Sprintf("snapshots/file-%016x", e.random.Uint64())
		if err := e.other(e.client).Snapshot(e.name, snapshot); err != nil {
			return err
		}
		e.Count("snapshots", 1)
		e.archive.add(snapshot, tree{"": data})
	}
	if failure != nil || e.random.IntN(100) == 0 { // A failed edit may yet land.
		err = cmp.Or(e.witness.Close(), e.Library.Remove(e.name))
		e.witness = nil
	}
	return err
}

func (e *editor) close() {
	if e.witness != nil {
		_ = e.witness.Close()
	}
}

func (e *editor) edit() error {
	f, err := e.client.Open(e.name, os.O_RDWR)
	if err != nil {
		return err
	}
	for i := e.random.IntN(6); i >= 0 && err == nil; i-- {
		err = e.editOnce(f)
	}
	if e.client == e.Writeback {
		err = cmp.Or(err, f.Sync())
	}
	return cmp.Or(err, f.Close())
}

func (e *editor) editOnce(f File) error {
	old := e.versions[len(e.versions)-1]
	at := e.random.IntN(min(len(old)+10_000, e.MaxSize))
	resized := func(size int) []byte {
		return append(slices.Clone(old[:min(size, len(old))]), make([]byte, max(size-len(old), 0))...)
	}
	switch e.random.IntN(8) {
	case 0:
		e.versions = append(e.versions, resized(at))
		return f.Truncate(int64(at))
	case 1:
		data, err := readAll(f)
		// A client that has lost writes reads the file without them, and then says so.
		if err == nil && !bytes.Equal(data, old) && f.Sync() == nil {
			return wrongAnswer{fmt.Errorf("its writer reads it back: %w", checkVersions(data, [][]byte{old}))}
		}
		return err
	}
	data := cluster.Bytes(e.random.Uint64(), e.randomSize(e.random, e.MaxSize-at))
	next := resized(max(len(old), at+len(data)))
	copy(next[at:], data)
	e.versions = append(e.versions, next)
	_, err := f.WriteAt(data, int64(at))
	return err
}

// checkVersions requires each byte to be that of some version. If there is more
// than one, the writer has died, and a write may have landed in part.
func checkVersions(data []byte, versions [][]byte) error {
	if slices.ContainsFunc(versions, func(v []byte) bool { return bytes.Equal(v, data) }) {
		return nil
	}
	byLength := func(a, b []byte) int { return len(a) - len(b) }
	if least, most := len(slices.MinFunc(versions, byLength)), len(slices.MaxFunc(versions, byLength)); len(data) < least || len(data) > most {
		return fmt.Errorf("it has %d bytes, and should have from %d to %d", len(data), least, most)
	}
	for i, b := range data {
		if !slices.ContainsFunc(versions, func(v []byte) bool { return i < len(v) && v[i] == b }) {
			return fmt.Errorf("byte %d of %d is %#x, which it is in none of %d versions", i, len(data), b, len(versions))
		}
	}
	return nil
}
