package workload

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
	"sync"
)

const archiveSize = 60

// tree is a directory's files by name, or one file under the empty name.
type tree map[string][]byte

func (c *Client) readTree(dir string) (tree, error) {
	names, err := c.List(dir)
	if err != nil {
		return nil, err
	}
	found := tree{}
	for _, name := range names {
		if found[name], err = c.read(path.Join(dir, name)); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func (t tree) digest() [sha256.Size]byte {
	hash := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(t)) {
		fmt.Fprintf(hash, "%q %d ", name, len(t[name]))
		hash.Write(t[name])
	}
	return [sha256.Size]byte(hash.Sum(nil))
}

// archive is snapshots that must never change. They are read again and again,
// while their chunks are damaged, repaired, moved and compacted.
type archive struct {
	mu      sync.Mutex // Guards entries.
	entries []archived
}

type archived struct {
	name   string
	isFile bool
	digest [sha256.Size]byte
}

func (a *archive) add(name string, contents tree) {
	_, isFile := contents[""]
	entry := archived{name, isFile, contents.digest()}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.entries = append(a.entries, entry)
}

func (a archived) verify(c *Client) (err error) {
	found := tree{}
	if a.isFile {
		found[""], err = c.read(a.name)
	} else {
		found, err = c.readTree(a.name)
	}
	if err == nil && found.digest() != a.digest {
		return wrongAnswer{fmt.Errorf("%s has changed, as the %s reads it", a.name, c.Name)}
	}
	return err
}

// addAuditor reads the archive through every client, and keeps it small. The
// first half of it stays to the end.
func (l *Load) addAuditor() {
	random, a := l.NewRandom(), &l.archive
	readers := []*Client{l.Library, l.Steady, l.Victim, l.Writeback}
	l.addWorker("the archive", l.Library, func() error {
		a.mu.Lock()
		if len(a.entries) == 0 {
			a.mu.Unlock()
			return nil
		}
		i, surplus := random.IntN(len(a.entries)), len(a.entries) > archiveSize
		if surplus {
			i = archiveSize/2 + random.IntN(archiveSize/2)
		}
		entry := a.entries[i]
		if surplus {
			a.entries = slices.Delete(a.entries, i, i+1)
		}
		behind := len(a.entries) > 2*archiveSize
		a.mu.Unlock()
		if behind {
			return l.Admin.RemoveAll(background, entry.name)
		}

		c := readers[random.IntN(len(readers))]
		excused := c.watch()
		err := entry.verify(c)
		if _, wrong := err.(wrongAnswer); wrong || err != nil && !excused() {
			return err
		} else if err == nil {
			l.Count("old files read again", 1)
		}
		if surplus {
			return l.Admin.RemoveAll(background, entry.name)
		}
		l.Sleep(4 * l.pause(random))
		return nil
	})
}

// CheckArchive reads all that is in the archive through a client.
func (l *Load) CheckArchive(c *Client) error {
	for _, kept := range l.archive.entries {
		if err := kept.verify(c); err != nil {
			return err
		}
	}
	return nil
}
