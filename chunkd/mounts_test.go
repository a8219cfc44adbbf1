package chunkd

import (
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/wire"
)

func TestConfirmationLastsUntilALeaderAcceptsIt(t *testing.T) {
	log := slog.New(slog.DiscardHandler)
	for _, file := range []string{wire.ConfirmationFile, mountsFile} {
		t.Run(file, func(t *testing.T) {
			dir := t.TempDir()
			// As mounts.json, this says that the directory was copied off a disk.
			text, err := json.Marshal(mountRecord{Format: mountsFormat, Points: map[string]string{dir: dir}})
			must(t, err)
			must(t, os.WriteFile(filepath.Join(dir, file), text, 0o600))
			for start, want := range []bool{true, true, false} {
				i, err := claimDirs(host.Local.Disk, []string{dir}, log)
				must(t, err)
				if got, left := i.disks[0].Confirmed, exists(host.Local.Disk, dir, wire.ConfirmationFile); got != want || left {
					t.Errorf("at start %d, confirmed is %v, and the file is left: %v", start, got, left)
				}
				if start == 1 {
					i.disksAccepted(log)
				}
				i.close()
			}
		})
	}
}
