// Package datadir claims a daemon's data directory: it locks out other
// processes, and records what kind of data is there, in which format, and for
// which cluster.
package datadir

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gfs/gfs/fs/host"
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
	disk host.Disk
	path string
	lock io.Closer

	mu       host.Mutex // Guards identity.
	identity identity
}

// Open makes the directory if it is missing, and claims it for a daemon of the
// given kind that reads formats up to the given one.
func Open(disk host.Disk, path, kind string, format int) (*Dir, error) {
	if err := disk.MkdirAll(path); err != nil {
		return nil, fmt.Errorf("cannot make the data directory: %w", Advise(err))
	}
	lock, err := disk.Lock(path)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fmt.Errorf("data directory %s: in use by another process; stop it, or choose another --dir", path)
	} else if err != nil {
		return nil, fmt.Errorf("data directory %s: %w", path, Advise(err))
	}
	d := &Dir{disk: disk, path: path, lock: lock}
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
	text, err := d.disk.ReadFile(filepath.Join(d.path, identityFile))
	if errors.Is(err, fs.ErrNotExist) {
		if err := d.syncParents(); err != nil {
			return err
		}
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

// syncParents makes the directory's own name durable, and those above it, whoever
// made them. It passes over a parent that cannot be opened, or has no way to sync.
func (d *Dir) syncParents() error {
	path, err := filepath.Abs(d.path)
	for err == nil && path != filepath.Dir(path) {
		path = filepath.Dir(path)
		if err = d.disk.SyncDir(path); errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EROFS) || errors.Is(err, errors.ErrUnsupported) {
			err = nil
		}
	}
	return err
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
	name := filepath.Join(d.path, base)
	file, err := d.disk.OpenFile(name+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(io.NewOffsetWriter(file, 0)).Encode(value), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := d.disk.Rename(name+".new", name); err != nil {
		return err
	}
	return d.disk.SyncDir(d.path)
}

// Path returns the path that Open was given.
func (d *Dir) Path() string { return d.path }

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
