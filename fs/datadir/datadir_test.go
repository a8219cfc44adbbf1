package datadir

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/host/simhost"
)

func open(t *testing.T, path string, format int) *Dir {
	t.Helper()
	d, err := Open(host.Local.Disk, path, "master", format)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = d.Close() })
	return d
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v, want an error that says %q", err, word)
		}
	}
}

func TestIdentityOutlivesARestart(t *testing.T) {
	path := filepath.Join(t.TempDir(), "not", "yet")
	first := open(t, path, 1)
	if first.Path() != path || first.Cluster() != "" || first.ID() == open(t, t.TempDir(), 1).ID() {
		t.Errorf("a new directory is %+v", first.identity)
	}
	must(t, first.Join("one"))
	must(t, first.Close())
	second := open(t, path, 2)
	must(t, second.Join("one"))
	expectError(t, second.Join("two"), path, "belongs to cluster one")
	if second.ID() != first.ID() || second.Cluster() != "one" {
		t.Errorf("%+v comes back as %+v", first.identity, second.identity)
	}
}

func TestRefusalsLeaveTheDirectoryUsable(t *testing.T) {
	path := t.TempDir()
	d := open(t, path, 2)
	_, err := Open(host.Local.Disk, path, "master", 2)
	expectError(t, err, path, "in use")
	must(t, d.Close())
	_, err = Open(host.Local.Disk, path, "chunkserver", 2)
	expectError(t, err, "belongs to a master")
	_, err = Open(host.Local.Disk, path, "master", 1)
	expectError(t, err, "format 2", "upgrade")
	if open(t, path, 2).ID() != d.ID() {
		t.Error("the identity changed")
	}
}

func TestDamagedIdentityIsKept(t *testing.T) {
	name := filepath.Join(t.TempDir(), identityFile)
	for _, damaged := range []string{"", "{", "null", `{"kind":"master","format":1}`} {
		must(t, os.WriteFile(name, []byte(damaged), 0o600))
		_, err := Open(host.Local.Disk, filepath.Dir(name), "master", 1)
		expectError(t, err, "damaged", "delete that file alone")
		if text, _ := os.ReadFile(name); string(text) != damaged {
			t.Errorf("it now holds %q", text)
		}
	}
	_, err := Open(host.Local.Disk, name, "master", 1)
	expectError(t, err, "not a directory")
}

func TestFailedJoinBindsNothing(t *testing.T) {
	d := open(t, t.TempDir(), 1)
	obstacle := filepath.Join(d.Path(), identityFile+".new")
	must(t, os.Mkdir(obstacle, 0o700))
	expectError(t, d.Join("one"), obstacle)
	must(t, os.Remove(obstacle))
	must(t, d.Join("two"))
}

func TestANewDirectoryOutlivesAPowerCut(t *testing.T) {
	disk, noFault := simhost.NewDisk(), func(string, string) error { return nil }
	before, err := Open(disk.Open(noFault), "/not/yet", "master", 1)
	must(t, err)
	random := rand.New(rand.NewPCG(1, 0))
	for range 20 {
		after, err := Open(disk.AfterPowerLoss(random).Open(noFault), "/not/yet", "master", 1)
		must(t, err)
		if after.ID() != before.ID() {
			t.Fatal("the directory was lost")
		}
	}
}
