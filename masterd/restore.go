package masterd

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gfs/gfs/fs/datadir"
	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/masterd/internal/namespace"
	"github.com/gfs/gfs/raftlog"
)

const (
	// epochZero is the start of 2024, in Unix time. An epoch is the second of its
	// restore, counted from then: nothing but the clock can tell two restores of
	// one backup apart.
	epochZero = 1_704_067_200
	maxEpoch  = 1<<31 - 1
	// clockSlack is how far this machine's clock may be behind the backup's leader's.
	clockSlack = time.Minute
)

// Restore makes the directories of masters from a backup file. There is one for
// each of the peers, or a single one for a lone master, and each is empty or
// missing. Any of the peers may start from any of them. A now that is not zero
// stands in for the clock, and must be later than every other restore's.
func Restore(path string, dirs, peers []string, now time.Time) (BackupInfo, error) {
	if len(dirs) != max(len(peers), 1) {
		return BackupInfo{}, fmt.Errorf("there are %d directories for %d masters; give one --dir for each of --peers", len(dirs), max(len(peers), 1))
	}
	for _, dir := range dirs {
		if names, err := contents(dir); err != nil {
			return BackupInfo{}, err
		} else if len(names) > 0 {
			return BackupInfo{}, fmt.Errorf("%s is not empty; move it aside, or choose another --dir", dir)
		}
	}
	var state *namespace.Machine
	info, err := readBackup(path, func(checkpoint io.Reader) (err error) {
		state, err = namespace.Restore(checkpoint)
		return err
	})
	if err != nil {
		return info, err
	}
	if now.IsZero() {
		// Waiting for the next second keeps it from the restore before this one.
		time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
		now = time.Now()
	}
	epoch := uint64(now.Unix() - epochZero)
	if now.Before(info.Time.Add(-clockSlack)) || epoch <= info.Epoch || epoch > maxEpoch || !state.Reopen(epoch) {
		return info, fmt.Errorf("the time is %s, but must be after %s, and before 2092; set the clock or, if it was the cluster's that was wrong, give --time",
			now.UTC().Format(time.RFC3339), time.Unix(max(info.Time.Unix(), epochZero+int64(info.Epoch)), 0).UTC().Format(time.RFC3339))
	}
	checkpoint, _ := state.Checkpoint() // No snapshot is being copied in one that was read.
	for i, dir := range dirs {
		if err := seed(dir, raftlog.Origin{Cluster: info.Cluster, Epoch: epoch}, peers, checkpoint); err != nil {
			clearOut(dirs[:i+1])
			return info, err
		}
	}
	return info, nil
}

// contents lists a directory, but for what a new filesystem has.
func contents(dir string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return e.Name() == "lost+found" }), err
}

// clearOut undoes a restore that failed, so that it can be tried again. It takes
// only its own files, and none from a master that has started meanwhile.
func clearOut(dirs []string) {
	for _, path := range dirs {
		if dir, err := datadir.Open(host.Local.Disk, path, "master", format); err == nil {
			for _, name := range []string{"log.db", "log.tail", "snapshots", "identity.json"} {
				_ = os.RemoveAll(filepath.Join(path, name))
			}
			_ = dir.Close()
		}
	}
}

func seed(path string, origin raftlog.Origin, peers []string, checkpoint io.WriterTo) error {
	dir, err := datadir.Open(host.Local.Disk, path, "master", format)
	if err != nil {
		return err
	}
	defer dir.Close()
	// With this first, a directory that is left half made founds no cluster.
	if err := dir.Join(origin.Cluster); err != nil {
		return err
	}
	return raftlog.Seed(path, origin, peers, checkpoint)
}

// BackUpDir writes a backup of what the directory of a stopped master has. That
// may lack the cluster's last changes.
func BackUpDir(path string, w io.Writer) error {
	if _, err := os.Stat(filepath.Join(path, "log.db")); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is not a master's directory", path)
	}
	dir, err := datadir.Open(host.Local.Disk, path, "master", format)
	if err != nil {
		return err
	}
	defer dir.Close()
	m := newMachine(nil, slog.New(slog.DiscardHandler))
	defer m.auditing.Wait()
	origin, err := raftlog.Replay(path, m)
	if err != nil {
		return err
	}
	now := time.Now()
	m.writable.FinishSnapshot(now.UnixNano())
	checkpoint, counts, _ := m.checkpoint()
	return writeBackup(w, describeBackup(origin, counts, now, now), checkpoint)
}
