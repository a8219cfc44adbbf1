package posix

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/integration/internal/cluster"
)

func TestLocksOutliveTheLeaderButNotTheirMount(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{})
	victim := c.Mount()
	p := pair{t, victim.Path, c.Mount("--timeout", "5s").Path}
	a, b := p.lockFiles()
	p.must(tryFlock(a, unix.LOCK_EX), lockRange(a, unix.F_OFD_SETLK, unix.F_WRLCK, 0, 1))
	finish := p.blocks(func() error { return unix.Flock(fd(b), unix.LOCK_EX) })

	c.Leader().Kill()
	c.Leader()
	other := p.open(p.b+"/lock", os.O_RDWR)
	p.gives("flock after a failover", tryFlock(other, unix.LOCK_SH), unix.EAGAIN)
	p.gives("fcntl after a failover", lockRange(other, unix.F_OFD_SETLK, unix.F_RDLCK, 0, 0), unix.EAGAIN)
	p.pwrite(a, 0, "still the owner")
	p.must(a.Sync())

	victim.Kill()
	finish() // The wait has outlasted the timeout for other calls.
	p.must(lockRange(other, unix.F_OFD_SETLK, unix.F_WRLCK, 0, 0))
	p.is("the contents", p.pread(b, 0, 99), "still the owner")
}

// The candidates run the script in docs/locks.md.
func TestAFrozenLeaderIsFenced(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{})
	first := c.Mount()
	p := pair{t, first.Path, c.Mount().Path}
	script := regexp.MustCompile("(?s)```sh\n(#!/bin/sh.*?)```").FindStringSubmatch(p.read("../../docs/locks.md"))[1]
	stand := func(name, root string) <-chan error {
		cmd, ended := c.Command("sh", "-c", script, "lead", name, root+"/journal"), make(chan error, 1)
		p.must(cmd.Start())
		go func() { ended <- cmd.Wait() }()
		return ended
	}
	terms := func() []string { return slices.Compact(strings.Fields(p.read(p.b + "/journal"))) }
	p.write(p.b+"/journal", "")

	old := stand("old", p.a)
	cluster.Eventually(t, "the first leader", func() bool { return len(terms()) > 0 })
	successor := stand("new", p.b)
	first.Freeze()
	cluster.Eventually(t, "the second leader", func() bool { return len(terms()) > 1 })
	first.Thaw()
	cluster.Eventually(t, "the first leader to give up", func() bool { return len(old) > 0 })

	p.must(put(p.a+"/other", os.O_CREATE, "the mount works again"))
	p.gives("the old leader's mount", tryFlock(p.open(p.a+"/journal", os.O_RDONLY), unix.LOCK_EX), unix.EAGAIN)
	p.is("the leaders in the journal", terms(), []string{"old", "new"})
	p.is("exits of the new leader", len(successor), 0)
}
