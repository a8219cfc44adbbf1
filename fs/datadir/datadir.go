// Package datadir claims a daemon's data directory: it locks out other
// processes, and records what kind of data is there, in which format, and for
// which cluster.
package datadir

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

const identityFile = "identity.json"

// ErrDamaged means that a directory's identity cannot be read. The rest of it may
// be sound, and somebody's only copy.
var ErrDamaged = errors.New(identityFile + " is damaged")

type identity struct {
	Kind    string `json:"kind"`
	Format  int    `json:"format"`
	ID      string `json:"id"`
	Cluster string `json:"cluster"`
}

// Dir is a claimed directory. It is safe for concurrent use.
type Dir struct {
	lock *os.File // The directory itself.

	mu       sync.Mutex // Guards identity.
	identity identity
}

// Open makes the directory if it is missing, and claims it for a daemon of the
// given kind that reads formats up to the given one.
func Open(path, kind string, format int) (*Dir, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the data directory: %w", Advise(err))
	}
	lock, err := os.Open(path)
	if err != nil {
		return nil, Advise(err)
	}
	d := &Dir{lock: lock}
	if err := d.claim(kind, format); err != nil {
		_ = lock.Close()
		return nil, fmt.Errorf("data directory %s: %w", path, Advise(err))
	}
	return d, nil
}

// Advise adds the remedy to an error that is the fault of a directory's owner or
// mode, and not of its disk.
func Advise(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; make the directory, and give it and all in it to the daemon's user", err)
	}
	return err
}

func (d *Dir) claim(kind string, format int) error {
	err := syscall.Flock(int(d.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return errors.New("in use by another process; stop it, or choose another --dir")
	} else if err != nil {
		return err
	}
	text, err := os.ReadFile(filepath.Join(d.Path(), identityFile))
	if errors.Is(err, fs.ErrNotExist) {
		return d.save(identity{Kind: kind, Format: format, ID: rand.Text()})
	} else if err != nil {
		return err
	}
	err = json.Unmarshal(text, &d.identity)
	if id := d.identity; err == nil && (id.Kind == "" || id.Format < 1 || id.ID == "") {
		err = errors.New("a field is missing")
	}
	if err != nil {
		// A master's log and a chunkserver's list of masters also name the cluster.
		return fmt.Errorf("%w (%w); delete that file alone, and start the %s as before: it keeps its data", ErrDamaged, err, kind)
	}
	if d.identity.Kind != kind {
		return fmt.Errorf("belongs to a %s, not a %s; choose another --dir", d.identity.Kind, kind)
	}
	if d.identity.Format > format {
		return fmt.Errorf("has format %d, newer than the %d that this program reads; upgrade gfs", d.identity.Format, format)
	}
	return nil
}

func (d *Dir) save(id identity) error {
	if err := d.Save(identityFile, id); err != nil {
		return err
	}
	d.identity = id
	return nil
}

// Save durably replaces a file of the directory with a value's JSON.
func (d *Dir) Save(base string, value any) error {
	name := filepath.Join(d.Path(), base)
	file, err := os.Create(name + ".new")
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(value), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), name); err != nil {
		return err
	}
	return d.lock.Sync()
}

// Path returns the path that Open was given.
func (d *Dir) Path() string { return d.lock.Name() }

// ID returns the random name that the directory got when it was first claimed.
func (d *Dir) ID() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.identity.ID
}

// Cluster returns the cluster's id, or "" if the directory has joined none.
func (d *Dir) Cluster() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.identity.Cluster
}

// Join durably binds the directory to a cluster. It refuses a second one.
func (d *Dir) Join(cluster string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch id := d.identity; id.Cluster {
	case cluster:
		return nil
	case "":
		id.Cluster = cluster
		return d.save(id)
	default:
		return fmt.Errorf("data directory %s belongs to cluster %s, not %s; check the masters' addresses, or choose an empty --dir", d.Path(), id.Cluster, cluster)
	}
}

// Close gives up the claim.
func (d *Dir) Close() error { return d.lock.Close() }
