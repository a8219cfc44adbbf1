package mirror

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fuse"
	"github.com/gfs/gfs/fuse/ioctl"
)

const (
	stateXattr  = "user.gfs.mirror"
	stateFormat = 1
)

// The stages of a run.
const (
	idle     = ""
	clearing = "clearing"
	filling  = "filling"
)

// state is what a destination remembers. It is zero for one that is no mirror.
type state struct {
	Format   int       `json:"format"`
	ID       string    `json:"id"`       // It starts the names of the source's snapshots.
	Finished int       `json:"finished"` // So many runs. Each has a snapshot with its number.
	Time     time.Time `json:"time"`     // The last of those snapshots is no older.
	Stage    string    `json:"stage"`    // Of the run after that,
	Taken    time.Time `json:"taken"`    // whose snapshot is no older than this.
	// These are the inode numbers of the two snapshots. Another directory may show one of the same name.
	Last uint64 `json:"last"`
	Next uint64 `json:"next"`
}

func newID() string { return strings.ToLower(rand.Text()[:12]) }

func (s state) prefix() string { return "mirror-" + s.ID + "-" }

func (t tree) readState() (s state, _ error) {
	value := make([]byte, 1024)
	n, err := unix.Fgetxattr(int(t.Fd()), stateXattr, value)
	if errors.Is(err, unix.ENODATA) {
		return s, nil
	} else if err == nil {
		err = json.Unmarshal(value[:n], &s)
	}
	if err != nil {
		return s, fmt.Errorf("cannot read the extended attribute %s of %s, where a mirror keeps its state: %w", stateXattr, t.Name(), err)
	} else if s.Format > stateFormat {
		return s, fmt.Errorf("%s is a mirror of a later release; upgrade gfsctl", t.Name())
	}
	return s, nil
}

func (t tree) writeState(s state) error {
	s.Format = stateFormat
	value, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return t.changeXattr(func(fd int) error { return unix.Fsetxattr(fd, stateXattr, value, 0) })
}

func (t tree) removeState() error {
	return t.changeXattr(func(fd int) error { return unix.Fremovexattr(fd, stateXattr) })
}

// changeXattr lends the owner the right to, if the top's mode does not give it.
func (t tree) changeXattr(change func(fd int) error) error {
	err := change(int(t.Fd()))
	if info, _ := t.Stat(); errors.Is(err, unix.EACCES) && info != nil && t.Chmod(info.Mode()|0o200) == nil {
		err = errors.Join(change(int(t.Fd())), t.Chmod(info.Mode()))
	}
	if err != nil {
		return fmt.Errorf("cannot change the extended attribute %s of %s, where a mirror keeps its state: %w", stateXattr, t.Name(), err)
	}
	return t.Sync()
}

// Status describes a destination.
type Status struct {
	// Time is when the source was as the last whole run copied it. It is zero before the first.
	Time time.Time `json:"time,omitzero"`
	// Whole is set unless a later run has begun to change it, and has not finished.
	Whole bool `json:"whole"`
}

var errNoMirror = errors.New("it is not a mirror")

// StatusOf needs no source.
func StatusOf(destination string) (Status, error) {
	dir, err := os.Open(destination)
	if err != nil {
		return Status{}, err
	}
	defer dir.Close()
	s, err := tree{dir}.readState()
	if err == nil && s.ID == "" {
		err = fmt.Errorf("%s: %w", destination, errNoMirror)
	}
	return Status{s.Time, s.Stage == idle && s.Finished > 0}, err
}

// Detach makes a destination an ordinary directory, which no run will change.
func Detach(destination string) error {
	top, err := lockTree(destination)
	if err != nil {
		return err
	}
	defer top.Close()
	if _, err := StatusOf(destination); err != nil {
		return err
	}
	return top.removeState()
}

// snapshotDestination keeps a whole state of a destination on gfs, through the runs that follow.
func (r *run) snapshotDestination() error {
	if _, err := unix.Fgetxattr(int(r.top.Fd()), fuse.ClusterXattr, nil); err != nil || r.Keep == 0 {
		return nil
	}
	const prefix, stamp = "mirror-", "20060102T150405.000Z"
	dir := filepath.Join(r.Destination, wire.SnapshotDir)
	if err := ioctl.Snapshot(r.Destination, filepath.Join(dir, prefix+r.state.Time.UTC().Format(stamp)), true); err != nil {
		return err
	}
	all, err := os.ReadDir(dir)
	all = slices.DeleteFunc(all, func(e os.DirEntry) bool {
		_, err := time.Parse(prefix+stamp, e.Name())
		return err != nil
	})
	for _, e := range all[:max(len(all)-r.Keep, 0)] {
		// One of a mirror further up cannot be deleted from here.
		if failure := ioctl.DeleteSnapshot(filepath.Join(dir, e.Name())); !errors.Is(failure, unix.EINVAL) {
			err = errors.Join(err, failure)
		}
	}
	return err
}
