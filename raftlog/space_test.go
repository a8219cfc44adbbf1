package raftlog

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
)

// withOwnMounts runs a test in a process with its own mount namespace, so that
// it needs no root and leaves no mounts behind.
func withOwnMounts(t *testing.T, test func()) {
	t.Parallel()
	const variable = "RAFTLOG_TEST_MOUNTS"
	if os.Getenv(variable) != "" {
		test()
		return
	}
	child := again(t, variable+"=1")
	child.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	if os.Getuid() != 0 {
		child.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
		child.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
		child.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	}
	out, err := child.CombinedOutput()
	if child.Process == nil && os.Getenv("CI") == "" {
		t.Skipf("needs a mount namespace, for a small disk: %v", err)
	} else if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

// disk is a small filesystem.
type disk struct {
	t   *testing.T
	dir string
}

func newDisk(t *testing.T) disk {
	d := disk{t, t.TempDir()}
	must(t, syscall.Mount("tmpfs", d.dir, "tmpfs", 0, "size=96m"))
	t.Cleanup(func() { must(t, syscall.Unmount(d.dir, syscall.MNT_DETACH)) })
	return d
}

func (d disk) fill() {
	file, err := os.Create(filepath.Join(d.dir, "filler"))
	must(d.t, err)
	defer file.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(block)
	}
}

func (d disk) free() { must(d.t, os.Remove(filepath.Join(d.dir, "filler"))) }

// startOnDisks starts three masters, each on a small disk of its own or all on one.
func startOnDisks(t *testing.T, count int) (*cluster, map[*master]disk) {
	var disks []disk
	for range count {
		disks = append(disks, newDisk(t))
	}
	c, of := newCluster(t, 3), map[*master]disk{}
	for i, m := range c.masters {
		of[m] = disks[i%count]
		m.dir = filepath.Join(of[m].dir, m.name)
	}
	c.start()
	return c, of
}

// exhaust proposes commands until one is refused, and adds those that were taken to items.
func exhaust(t *testing.T, term *Term, items []string) ([]string, error) {
	for {
		item := fmt.Sprint("item", len(items))
		if _, err := term.Propose(t.Context(), append([]byte(item), make([]byte, 64<<10)...)); err != nil {
			return items, err
		}
		items = append(items, item)
	}
}

func TestFullClusterRefusesCommandsServesReadsAndRecovers(t *testing.T) {
	withOwnMounts(t, func() {
		c, disks := startOnDisks(t, 1)
		c.add("first", 0)
		c.expect("first")
		leader, term := c.leader()
		disks[leader].fill()
		items, err := exhaust(t, term, []string{"first"})
		// Each has a reserve of its own, and a leader gives way to those whose reserves last longer.
		for tries := 0; errors.Is(err, ErrNotLeader) && tries < len(c.masters); tries++ {
			<-term.Context().Done()
			leader, term = c.leader()
			items, err = exhaust(t, term, items)
		}
		if !errors.Is(err, ErrNoSpace) {
			t.Fatalf("Propose: %v", err)
		}
		alarmed := func() bool {
			return slices.ContainsFunc(c.masters, func(m *master) bool { return m.alarmed("is full") })
		}
		eventually(t, "an alarm is raised", alarmed)
		must(t, term.Confirm(t.Context()))
		leader.checkpoints.suspect.Store(true)
		leader.awaitAlarm("the last checkpoint failed (no space left)")

		c.stop()
		c.start()
		_, term = c.leader()
		must(t, term.Confirm(t.Context()))
		c.expect(items...)

		disks[leader].free()
		eventually(t, "a command is taken", func() bool {
			_, term := c.leader()
			_, err := term.Propose(t.Context(), []byte("last"))
			return err == nil
		})
		c.expect(append(items, "last")...)
		eventually(t, "the alarm clears", func() bool { return !alarmed() })
	})
}

func TestFullLeaderGivesWayAndCatchesUpLater(t *testing.T) {
	withOwnMounts(t, func() {
		c, disks := startOnDisks(t, 3)
		old, term := c.leader()
		eventually(t, "the leader knows its peers", func() bool { return old.withRoom.Load() == 2 })
		disks[old].fill()
		items, err := exhaust(t, term, nil)
		if !errors.Is(err, ErrNotLeader) {
			t.Fatalf("Propose: %v", err)
		}
		<-term.Context().Done()
		// This is more than its reserve holds.
		c.add("large", reserveBytes+1<<20)
		eventually(t, "the follower's write waits", func() bool { return old.store.stuck.Load() > 0 })
		c.add("last", 0)
		disks[old].free()
		c.expect(append(items, "large", "last")...)
	})
}

func TestFullLeaderAsksAgainBeforeItRefuses(t *testing.T) {
	withOwnMounts(t, func() {
		c, disks := startOnDisks(t, 3)
		c.add("first", 0)
		c.expect("first")
		old, term := c.leader()
		disks[old].fill()
		var err error
		for err == nil {
			old.withRoom.Store(1) // As if one had been out of reach at the last survey.
			_, err = term.Propose(t.Context(), append([]byte("item"), make([]byte, 64<<10)...))
		}
		if !errors.Is(err, ErrNotLeader) {
			t.Fatalf("Propose: %v", err)
		}
	})
}
