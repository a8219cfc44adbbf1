package integration

import (
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gfs/gfs/integration/internal/cluster"
)

func TestQuotasGiveEDQUOTAndShowInDf(t *testing.T) {
	s := cluster.Shared(t)
	s.Ctl("quota", "set", s.A, "--bytes", "1MiB", "--files", "3")
	data := cluster.Bytes(1, 768<<10)
	f, err := os.Create(s.A + "/big")
	cluster.Must(t, err)
	defer f.Close()
	_, err = f.Write(data)
	cluster.Must(t, err)
	_, err = f.Write(data[:512<<10])
	cluster.FailsWith(t, "a write past the quota", err, syscall.EDQUOT)
	cluster.Must(t, f.Close()) // What fitted is not lost.
	fileHolds(t, s.B+"/big", data)

	cluster.FailsWith(t, "a hard link", os.Link(s.B+"/big", s.B+"/link"), syscall.EDQUOT)
	saysInOneLine(t, s.TryCtl("snapshot", "create", s.A+"/big", s.A+"/copy"), 1, "quota of bytes")
	cluster.Must(t, errors.Join(os.Mkdir(s.B+"/dir", 0o755), os.WriteFile(s.B+"/dir/third", nil, 0o644)))
	cluster.FailsWith(t, "a fourth file", os.WriteFile(s.A+"/dir/fourth", nil, 0o644), syscall.EDQUOT)
	df := func() string {
		return shellIn(t, s.Cluster, s.B, "df -k --output=size,used,avail,itotal,iused dir | tail -1")
	}
	printsExactly(t, df(), "1024 768 256 3 3")
	if list := strings.Join(strings.Fields(s.Ctl("quota", "list")), " "); !strings.Contains(list, "768 KiB 1.0 MiB 3 3 gfs:"+s.Home) {
		t.Errorf("the list is %q", list)
	}

	cluster.Must(t, os.Remove(s.A+"/big"))
	printsExactly(t, df(), "1024 0 1024 3 2")
	cluster.Must(t, os.WriteFile(s.B+"/again", data, 0o644))
	saysInOneLine(t, s.TryCtl("trash", "restore", s.A+"/big"), 1, "quota of bytes")
	s.Ctl("quota", "clear", s.A)
	s.Ctl("trash", "restore", s.A+"/big")
}

func TestDuAddsUpATree(t *testing.T) {
	s := cluster.Shared(t)
	shellIn(t, s.Cluster, s.A, "mkdir -p a/b; head -c 1024 /dev/zero >a/b/data; ln a/b/data link; truncate -s 2048 a/holes; ln -s nowhere a/symlink")
	printsExactly(t, s.Ctl("du", "gfs:"+s.Home, "gfs:"+s.Home+"/a/b"), "LENGTH STORED WITH COPIES FILES DIRECTORIES PATH",
		"4.0 KiB 2.0 KiB 6.0 KiB 4 2 gfs:"+s.Home, "1.0 KiB 1.0 KiB 3.0 KiB 1 0 gfs:"+s.Home+"/a/b")
}

func TestAScheduleMakesAndPrunesSnapshots(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{Masters: 1, Chunkservers: 1}) // Each run has all clients flush.
	m := c.Mount()
	shellIn(t, c, m.Path, "mkdir db saved saved/own; printf text >db/file; gfsctl snapshot schedule add often db saved --every 1s --keep 2")
	var seen, names []string
	cluster.Eventually(t, "a third snapshot", func() bool {
		names = strings.Fields(c.Ctl("ls", m.Join("saved")))
		seen = slices.Compact(slices.Sorted(slices.Values(append(seen, names...))))
		return len(seen) > 3
	})
	c.Ctl("snapshot", "schedule", "remove", "often")
	names = strings.Fields(shellIn(t, c, m.Path, "ls saved"))
	if len(names) != 3 || names[2] != "own" || names[0] <= seen[0] {
		t.Fatalf("of %q, it keeps %q", seen, names)
	}
	fileHolds(t, m.Join("saved", names[1], "file"), []byte("text"))
	cluster.FailsWith(t, "a change to it", os.Remove(m.Join("saved", names[1], "file")), syscall.EROFS)
	c.Ctl("trash", "restore", m.Join("saved", seen[0]))
}

func TestDuOfHugeSparseFiles(t *testing.T) {
	s := cluster.Shared(t)
	shellIn(t, s.Cluster, s.A, "truncate -s 1E $(seq 17)")
	const heading = "LENGTH STORED WITH COPIES FILES DIRECTORIES PATH"
	printsExactly(t, s.Ctl("du", "gfs:"+s.Home), heading, "8.0 EiB+ 0 B 0 B 17 0 gfs:"+s.Home)
	shellIn(t, s.Cluster, s.A, "rm $(seq 14)")
	printsExactly(t, s.Ctl("du", "gfs:"+s.Home), heading, "3.0 EiB 0 B 0 B 3 0 gfs:"+s.Home)
	shellIn(t, s.Cluster, s.A, "rm 15 16 17") // Other tests share the cluster's totals.
}

func TestARestoredTreeKeepsItsQuotas(t *testing.T) {
	s := cluster.Shared(t)
	shellIn(t, s.Cluster, s.A, `mkdir -p home/lowered home/deleted
		gfsctl quota set home/lowered --bytes 1GiB
		gfsctl quota set home/deleted --bytes 1KiB
		gfsctl snapshot create home saved --read-only
		gfsctl quota set home/lowered --bytes 1KiB
		rmdir home/deleted
		gfsctl snapshot restore saved home`)
	for _, dir := range []string{"/home/lowered", "/home/deleted"} {
		cluster.FailsWith(t, "2 KiB in "+dir, os.WriteFile(s.B+dir+"/f", make([]byte, 2048), 0o644), syscall.EDQUOT)
	}
	if list := s.Ctl("quota", "list"); strings.Count(list, s.Home+"/") != 2 {
		t.Errorf("the list is\n%s", list)
	}
}
