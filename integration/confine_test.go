package integration

import (
	"errors"
	iofs "io/fs"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/vfs"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/integration/internal/cluster"
)

// askWith returns a way to call the master that skips the client's own checks.
func askWith(t *testing.T, c *cluster.Cluster, keysDir string) func(*wire.Call) error {
	client, err := vfs.Dial(t.Context(), vfs.Config{Masters: c.MasterAddresses(), Keys: keysDir})
	cluster.Must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return func(call *wire.Call) error {
		_, err := client.Ask(t.Context(), call)
		return err
	}
}

func layoutOf(ino uint64) *wire.Call {
	return &wire.Call{Call: &wire.Call_GetLayout{GetLayout: &wire.GetLayout{Ino: ino}}}
}

func TestAMountConfinedToASubtreeHasItForItsRoot(t *testing.T) {
	s := cluster.Shared(t)
	shellIn(t, s.Cluster, s.A, "mkdir team; echo secret >secret; echo gone >gone; rm gone")
	dir, _ := clientKeys(t, s.Cluster, keys.Principal{Subtree: s.Home + "/team"})
	m := s.Mount("--keys", dir)
	own := func(script string) string {
		return shellIn(t, s.Cluster, m.Path, "unset GFS_MASTERS GFS_KEYS; "+script)
	}
	own("echo text >file; gfsctl snapshot create file copy; rm file; gfsctl trash restore file")
	holdsText(t, s.B+"/team/copy", "text\n")
	client := s.ClientWith(fs.Config{Keys: dir}).As(0, 0)
	_, err := client.Stat(t.Context(), "/../secret")
	cluster.FailsWith(t, "the way up", err, iofs.ErrNotExist)
	if trash := s.Ctl("trash", "list", "--keys", dir); strings.Contains(trash, "gone") {
		t.Errorf("its trash is:\n%s", trash)
	}
	ask := askWith(t, s.Cluster, dir)
	cluster.FailsWith(t, "a guessed inode", ask(layoutOf(inoOf(t, s.Client(), s.Home+"/secret"))), wire.Kind_STALE)
	cluster.FailsWith(t, "a guessed chunk", ask(&wire.Call{Call: &wire.Call_CheckChunk{CheckChunk: &wire.CheckChunk{Handle: 1}}}), wire.Kind_NOT_PERMITTED)
	saysInOneLine(t, s.TryCtl("quota", "clear", "gfs:/", "--keys", dir), 1, "a confined client may not")

	// The keys name a path, so the mount moves on to the directory that takes it.
	shellIn(t, s.Cluster, s.A, "mkdir next; echo next >next/file; mv team former; mv next team")
	cluster.Eventually(t, "the mount to show the new directory", func() bool {
		text, _ := os.ReadFile(m.Join("file"))
		return string(text) == "next\n"
	})
	printsExactly(t, own("ls"), "file")
}

func TestReadOnlyKeysAreRefusedEveryChange(t *testing.T) {
	s := cluster.Shared(t)
	cluster.Must(t, os.WriteFile(s.A+"/file", []byte("text"), 0o666))
	dir, _ := clientKeys(t, s.Cluster, keys.Principal{ReadOnly: true})
	m := s.Mount("--keys", dir)
	holdsText(t, m.Join(s.Home, "file"), "text")
	cluster.FailsWith(t, "a write", os.WriteFile(m.Join(s.Home, "file"), nil, 0o644), syscall.EROFS)
	remove := &wire.Op{Op: &wire.Op_Remove{Remove: &wire.Remove{Parent: inoOf(t, s.Client(), s.Home), Name: []byte("file")}}}
	err := askWith(t, s.Cluster, dir)(&wire.Call{Call: &wire.Call_Command{Command: &wire.Command{Sequence: 1, Ops: []*wire.Op{remove}}}})
	cluster.FailsWith(t, "a command that is sent anyway", err, wire.Kind_READ_ONLY)
}

func TestAMountWithOneUsersKeysIsThatUserEvenForRoot(t *testing.T) {
	cluster.NeedRoot(t)
	s := cluster.Shared(t)
	shellIn(t, s.Cluster, s.A, "mkdir -m 777 open; mkdir -m 700 closed; echo secret >closed/file; echo secret >secret; chmod 600 secret")
	dir, _ := clientKeys(t, s.Cluster, keys.Principal{User: &keys.User{UID: 1000, GID: 100}})
	home := s.Mount("--keys", dir).Join(s.Home)
	for _, name := range []string{"/secret", "/closed/file"} {
		_, err := os.ReadFile(home + name)
		cluster.FailsWith(t, name, err, syscall.EACCES)
		cluster.FailsWith(t, "the layout of "+name, askWith(t, s.Cluster, dir)(layoutOf(inoOf(t, s.Client(), s.Home+name))), wire.Kind_ACCESS)
	}
	cluster.FailsWith(t, "a new file in root's directory", os.WriteFile(home+"/new", nil, 0o644), syscall.EACCES)
	cluster.Must(t, errors.Join(os.Mkdir(home+"/open/dir", 0o755), os.WriteFile(home+"/open/dir/new", []byte("text"), 0o644)))
	cluster.FailsWith(t, "giving it away", os.Chown(home+"/open/dir/new", 0, 0), syscall.EPERM)
	printsExactly(t, shellIn(t, s.Cluster, s.B, "stat -c %u:%g:%s open/dir/new"), "1000:100:4")
}
