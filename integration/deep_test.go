package integration

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/integration/internal/cluster"
)

var longestName = strings.Repeat("d", 255)

// descend makes a chain of directories, and returns a client for the lowest.
func descend(t *testing.T, dir *fs.Client, name string, levels int) *fs.Client {
	t.Helper()
	for range levels {
		cluster.Must(t, dir.Mkdir(t.Context(), name, 0o755))
		below, err := dir.Sub(t.Context(), name)
		cluster.Must(t, err)
		dir = below
	}
	return dir
}

func TestTrashWithVeryLongPaths(t *testing.T) {
	t.Parallel()
	const levels, names = 70, 1100 // Their paths add up to more than one message holds.
	c := cluster.Start(t, cluster.Options{Masters: 1, Chunkservers: 1})
	client := c.Client()
	dir, path := descend(t, client, longestName, levels), "gfs:"+strings.Repeat("/"+longestName, levels)
	for _, change := range []func(name string) error{
		func(name string) error { return dir.Symlink(t.Context(), "x", name) },
		func(name string) error { return dir.Remove(t.Context(), name) },
	} {
		var group errgroup.Group
		group.SetLimit(64)
		for i := range names {
			group.Go(func() error { return change(fmt.Sprint("f", i)) })
		}
		cluster.Must(t, group.Wait())
	}
	if got := strings.Count(c.Ctl("trash", "list"), path+"/f"); got != names {
		t.Errorf("the listing has %d of %d names", got, names)
	}
	c.Ctl("rm", "-r", "gfs:/"+longestName)
	c.Ctl("trash", "restore", path+"/f7")
	printsExactly(t, c.Ctl("ls", path), "f7")
	printsExactly(t, c.Ctl("trash", "empty"), fmt.Sprint("deleted for good: ", names-1))
}

// allocated runs gfsctl without garbage collection, and returns its output and its
// peak memory. A child starts with its parent's peak, so the parent is a small process.
func allocated(t *testing.T, c *cluster.Cluster, args ...string) (output string, kib int) {
	t.Helper()
	const measure = `import resource, subprocess, sys
subprocess.run(["env", "GOGC=off", "gfsctl", *sys.argv[1:]], check=True)
print("peak", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, end="")`
	output, peak, _ := strings.Cut(cluster.Succeed(t, c.Command("python3", append([]string{"-c", measure}, args...)...)), "peak ")
	kib, err := strconv.Atoi(strings.TrimSpace(peak))
	cluster.Must(t, err)
	return output, kib
}

// A walk that looks up each path from the root is quadratic in time and in what it
// allocates, and only the second can be measured on a busy machine.
func TestWalksOfADeepTreeAreLinear(t *testing.T) {
	cluster.NeedProgram(t, "python3", "python3")
	t.Parallel()
	const levels = 1000
	c := cluster.Start(t, cluster.Options{Masters: 1, Chunkservers: 1})
	client := c.Client()
	descend(t, client, "small", 1)
	lowest := descend(t, descend(t, client, "deep", 1), longestName, levels)
	cluster.Must(t, lowest.WriteFile(t.Context(), "f", []byte("data"), 0o644))
	cluster.Must(t, client.Snapshot(t.Context(), "deep", "saved", true))
	cluster.Must(t, lowest.Chmod(t.Context(), "f", 0o600))
	file := strings.Repeat(longestName+"/", levels) + "f"
	_, usual := allocated(t, c, "fsck", "gfs:/small")
	for _, walk := range []struct{ args, want string }{
		{"fsck gfs:/deep", "files: 1, chunks: 1, damaged ranges: 0"},
		{"snapshot diff gfs:/saved gfs:/deep", file + " (mode)"},
		{"replication 1 gfs:/deep", fmt.Sprint("changed: ", levels+2)},
	} {
		output, kib := allocated(t, c, strings.Fields(walk.args)...)
		t.Logf("%s takes %d KiB", walk.args, kib)
		if !strings.Contains(output, walk.want) || kib > 5*usual {
			t.Errorf("%s takes %d KiB, against %d for one directory, and says %.200q", walk.args, kib, usual, strings.ReplaceAll(output, file, "FILE"))
		}
	}
}

func TestCpOfADeepTreeIsLinear(t *testing.T) {
	cluster.NeedProgram(t, "python3", "python3")
	t.Parallel()
	const levels = 500
	c := cluster.Start(t, cluster.Options{Masters: 1, Chunkservers: 1})
	client, lowest := c.Client(), strings.Repeat("/"+longestName, levels)
	cluster.Must(t, descend(t, descend(t, client, "deep", 1), longestName, levels).WriteFile(t.Context(), "f", []byte("data"), 0o644))
	cluster.Must(t, client.Link(t.Context(), "deep"+lowest+"/f", "deep/link"))
	cluster.Must(t, client.Symlink(t.Context(), "f", "deep"+lowest+"/symlink"))
	_, usual := allocated(t, c, "cp", "gfs:/deep/link", "gfs:/one")
	if _, kib := allocated(t, c, "cp", "--archive", "gfs:/deep", "gfs:/copy"); kib > 5*usual {
		t.Errorf("the copy takes %d KiB, against %d for one file", kib, usual)
	}
	if differences := c.Ctl("snapshot", "diff", "gfs:/deep", "gfs:/copy"); differences != "" {
		t.Errorf("the copy differs: %.200q", strings.ReplaceAll(differences, longestName+"/", ""))
	}
	if info, err := client.Stat(t.Context(), "copy"+lowest+"/symlink"); err != nil || info.Links() != 2 {
		t.Errorf("the lowest file is not linked: %.200v", err)
	}
}
