package integration

import (
	"bytes"
	"errors"
	"fmt"
	iofs "io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/integration/internal/cluster"
)

// shellIn returns the output of a script, which must succeed.
func shellIn(t testing.TB, c *cluster.Cluster, dir, script string) string {
	t.Helper()
	cmd := c.Command("sh", "-ec", script)
	cmd.Dir = dir
	return cluster.Succeed(t, cmd)
}

// withFileUser runs work on a thread whose file access is that of another user.
func withFileUser(uid int, work func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // For good, so that the thread ends with it.
		if err := errors.Join(unix.Setfsgid(uid), unix.Setfsuid(uid)); err != nil {
			result <- err
			return
		}
		result <- work()
	}()
	return <-result
}

func fileHolds(t testing.TB, name string, want []byte) {
	t.Helper()
	if got, err := os.ReadFile(name); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s has %d bytes, %.40q (%v); want %d, %.40q", name, len(got), got, err, len(want), want)
	}
}

// portrait describes all that a snapshot keeps of a tree, a line for each name.
func portrait(t testing.TB, dir string) string {
	t.Helper()
	var lines strings.Builder
	firstNames := map[uint64]string{}
	cluster.Must(t, filepath.Walk(dir, func(name string, info iofs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		var data []byte
		stat, below := info.Sys().(*syscall.Stat_t), "."+strings.TrimPrefix(name, dir)
		if info.Mode().IsRegular() {
			data, err = os.ReadFile(name)
		} else if target, notLink := os.Readlink(name); notLink == nil {
			data = []byte(target)
		}
		if firstNames[stat.Ino] == "" {
			firstNames[stat.Ino] = below
		}
		fmt.Fprintf(&lines, "%q %v %d:%d %d =%q %q\n", below, info.Mode(), stat.Uid, stat.Gid, info.ModTime().UnixNano(), firstNames[stat.Ino], data)
		return err
	}))
	return lines.String()
}

func looksLike(t testing.TB, dir, want string) {
	t.Helper()
	if got := portrait(t, dir); got != want {
		t.Errorf("%s is\n%.2000s\nand should be\n%.2000s", dir, got, want)
	}
}

func chunkserversSum(c *cluster.Cluster, metric string) (sum float64) {
	for _, p := range c.Chunkservers {
		sum += p.Metric("gfs_chunkserver_" + metric)
	}
	return sum
}
