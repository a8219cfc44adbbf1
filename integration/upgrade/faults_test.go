//go:build upgrade

package upgrade

// Each test here is a fault that another filesystem has had in an upgrade.

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/gfs/gfs/fs/vfs"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/integration/internal/cluster"
)

func checkpoints(p *cluster.Process) []string {
	found, _ := filepath.Glob(filepath.Join(p.Dirs[0], "snapshots", "*[0-9]"))
	return found
}

func TestOldFollowersReadANewLeadersEntriesAndCheckpoints(t *testing.T) {
	c := start(t)
	leader, follower := c.Masters[0], c.Masters[1]
	c.swap(current, leader)
	c.lead(leader)
	c.exercise(current, c.mount(current), "tree")
	client, value := c.Client(), make([]byte, wire.MaxXattrValue)
	for seen := map[string]bool{}; len(seen) < 3; { // By then the log's start is gone.
		must(t, client.SetXattr(t.Context(), "tree", "user.filler", value))
		for _, name := range checkpoints(leader) {
			seen[name] = true
		}
	}
	c.agree()
	follower.Wipe()
	c.swap(released, follower)
	if c.agree(); len(checkpoints(follower)) == 0 {
		t.Fatal("the wiped follower got no checkpoint")
	}

	backup := filepath.Join(t.TempDir(), "backup")
	c.Ctl("backup", backup)
	c.run(released, "restore", backup, "--dir", t.TempDir())
	c.swap(released, leader) // It loads the checkpoint that the new program wrote.
	c.agree()
}

func TestFieldsThatOneReleaseLacksLeaveTheHashesEqual(t *testing.T) {
	c := start(t)
	renewed, old := c.Masters[0], c.Masters[1]
	c.swap(current, renewed)
	c.exercise(released, c.mount(released), "tree")
	top, err := c.Client().Stat(t.Context(), "tree/tree")
	must(t, err)
	client, err := vfs.Dial(t.Context(), vfs.Config{Masters: c.MasterAddresses(), Keys: c.Keys})
	must(t, err)
	defer client.Close()
	// The state keeps a schedule's credentials as they came.
	cred := &wire.Cred{}
	cred.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1))
	later := func(name string) (errs []error) {
		for _, op := range []*wire.Op{
			{Cred: cred, Op: &wire.Op_AddSchedule{AddSchedule: &wire.AddSchedule{Name: name, Source: top.Ino(), Directory: wire.RootIno, Every: 1e15, Keep: 1}}},
			{Op: &wire.Op_RaiseLevel{RaiseLevel: &wire.RaiseLevel{Level: wire.NewestLevel}}},
		} {
			_, err := client.Change(t.Context(), op)
			errs = append(errs, err)
		}
		return errs
	}

	c.lead(old)
	if errs := later("logged"); errs[0] != nil || !errors.Is(errs[1], errors.ErrUnsupported) {
		t.Fatalf("an old leader answers %v", errs)
	}
	c.agree()
	c.lead(renewed)
	for _, err := range later("refused") {
		if err == nil || !strings.Contains(err.Error(), "gfsctl upgrade finish") {
			t.Errorf("a new leader answers %v", err)
		}
	}
	c.agree()
	c.needLevel(1)
	c.awaitOK() // No master has an alarm about another.
}

func TestFirstUpgradedMasterDoesNotFoundTheClusterAgain(t *testing.T) {
	c := start(t)
	must(t, c.Client().WriteFile(t.Context(), "f", []byte("old"), 0o644))
	id, first := c.Leader().Ask().GetCluster(), c.Masters[0]
	for _, wiped := range []bool{false, true} {
		for _, p := range c.Masters {
			p.Kill()
		}
		if wiped {
			first.Wipe()
		}
		current.start(first)
		eventually(t, "the master to answer", func() bool { return first.Ask() != nil })
		if r := c.TryCtl("upgrade", "finish"); r.Code != 1 || first.Ask().GetLeading() {
			t.Fatalf("a master by itself leads, and gives %+v", r)
		}
		released.start(c.Masters[1:]...)
		c.awaitOK()
		c.lead(first)
		c.needLevel(1)
		if got, err := c.Client().ReadFile(t.Context(), "f"); string(got) != "old" || first.Ask().GetCluster() != id {
			t.Fatalf("the file has %q, %v, in cluster %s of %s", got, err, first.Ask().GetCluster(), id)
		}
	}
	c.swap(released, first)
}

func TestFileThatGrewDuringAnUpgradeIsWholeAfterGoingBack(t *testing.T) {
	c := start(t)
	name := c.mount(released).Join("f")
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	must(t, err)
	defer f.Close()
	var want strings.Builder
	grow := func() {
		for _, size := range []int{1, 5000, 1 << 20} {
			record := fmt.Sprintln(want.Len(), strings.Repeat("x", size))
			_, err := f.WriteString(record)
			must(t, errors.Join(err, f.Sync()))
			want.WriteString(record)
		}
	}
	grow()
	for _, p := range c.Daemons() {
		c.swap(current, p)
		grow()
	}
	for _, p := range c.Daemons() { // With the chunk open, and the last entries in the log's tail.
		p.Kill()
	}
	released.start(c.Daemons()...)
	grow()
	must(t, f.Close())
	c.awaitOK()
	if got, err := os.ReadFile(c.mount(released).Join("f")); string(got) != want.String() {
		t.Errorf("the file has %d bytes that are not the %d appended: %v", len(got), want.Len(), err)
	}
	c.run(released, "fsck", "--deep")
}
