package integration

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/integration/internal/cluster"
)

func saysInOneLine(t *testing.T, r cluster.Result, code int, words string) {
	t.Helper()
	if r.Code != code || strings.Count(r.Stderr, "\n") != 1 || !strings.Contains(r.Stderr, words) {
		t.Errorf("got status %d and %q; want %d and one line with %q", r.Code, r.Stderr, code, words)
	}
}

func ctlReport[T any](t *testing.T, c *cluster.Cluster, code int, args ...string) (report T) {
	t.Helper()
	r := c.TryCtl(append(args, "--json")...)
	if err := json.Unmarshal([]byte(r.Stdout), &report); err != nil || r.Code != code {
		t.Fatalf("gfsctl %v: %v, %+v; want status %d", args, err, r, code)
	}
	return report
}

func printsExactly(t *testing.T, got string, want ...string) {
	t.Helper()
	var lines []string
	for line := range strings.Lines(got) {
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	if !slices.Equal(lines, want) {
		t.Errorf("got %q, want %q", lines, want)
	}
}

type ctlInfo struct {
	Size, Stored int64
	Copies       int
	Chunks       []struct {
		Offset, Length int64
		Chunk          string
		Replicas       []string
	}
}

func TestCpKeepsATree(t *testing.T) {
	s, local := cluster.Shared(t), t.TempDir()
	shellIn(t, s.Cluster, local, `mkdir -p tree/a/b tree/empty; cd tree
		head -c 2500000 /dev/urandom >a/large; echo small >a/b/small; : >nothing; echo odd >"$(printf 'odd\n\377')"
		echo start >sparse; truncate -s 9M sparse; echo middle >>sparse; truncate -s 1G sparse
		ln -s a/b link; ln -s /nowhere dangling; chmod 4750 a/b/small; chmod 1777 empty; chmod 700 a
		touch -d '2001-02-03 04:05:06.789' a/large a/b nothing`)
	s.Ctl("cp", local+"/tree", s.A)
	s.Ctl("cp", s.A+"/tree", "gfs:"+s.Home+"/shared")
	s.Ctl("cp", s.B+"/shared/.", local+"/back")
	s.Ctl("cp", local+"/tree", s.A) // Onto the first copy.
	const describe = `find . -type l -printf '%p %l\n' -o -type d -printf '%p %m\n' -o -printf '%p %m %s %T@\n' | sort
		stat -c %y a/b/small; cksum a/large a/b/small odd*; head -c 10M sparse | cksum; test $(stat -c %b sparse) -lt 4096`
	want := shellIn(t, s.Cluster, local+"/tree", describe)
	for _, dir := range []string{s.B + "/tree", s.B + "/shared", local + "/back"} {
		if got := shellIn(t, s.Cluster, dir, describe); got != want {
			t.Errorf("%s:\n%s\nwant:\n%s", dir, got, want)
		}
	}
	printsExactly(t, shellIn(t, s.Cluster, local, "date -r back/a/b +%F"), "2001-02-03")
	s.Ctl("cp", s.A+"/tree/a/large", s.A+"/clone")
	source, clone := ctlReport[ctlInfo](t, s.Cluster, 0, "info", s.A+"/tree/a/large"), ctlReport[ctlInfo](t, s.Cluster, 0, "info", s.A+"/clone")
	if source.Size != 2500000 || len(source.Chunks[0].Replicas) != 3 || source.Chunks[0].Chunk != clone.Chunks[0].Chunk {
		t.Errorf("the source is %+v, and its copy %+v", source, clone)
	}
	printsExactly(t, s.Ctl("ls", s.A+"/tree"), "a", "dangling", "empty", "link", "nothing", `"odd\n\xff"`, "sparse")
	if got := s.Ctl("ls", "-l", s.A+"/tree"); !strings.Contains(got, "link -> a/b\n") {
		t.Errorf("ls -l:\n%s", got)
	}
}

// The masters look for files with no name about once a second, and ask every client.
func TestCpSlowFileIsReadableOnMounts(t *testing.T) {
	c := cluster.Start(t, cluster.Options{Masters: 1, Chunkservers: 1})
	m, client := c.Mount(), c.Client()
	slow, err := client.CreateUnnamed(t.Context(), "/", 0o644)
	cluster.Must(t, err)
	defer slow.Close()
	abandoned, err := client.CreateUnnamed(t.Context(), "/", 0o644)
	cluster.Must(t, err)
	cluster.Must(t, abandoned.Sync())
	inodes := c.Leader().Ask().Inodes
	cluster.Must(t, abandoned.Close())
	cluster.Eventually(t, "the abandoned file to be purged", func() bool { return c.Leader().Ask().Inodes < inodes })
	cluster.Must(t, slow.Link("/slow"))
	fileHolds(t, m.Join("slow"), nil)
}

func TestCpFailuresKeepTheDestination(t *testing.T) {
	c := cluster.Start(t, cluster.Options{Masters: 1, Chunkservers: 1, ChunkserverFlags: []string{"--capacity", "100MiB"}})
	m, local := c.Mount(), t.TempDir()
	shellIn(t, c, local, "head -c 150M /dev/zero >large; echo good >good; gfsctl cp good gfs:/good")
	inodes := c.Leader().Ask().Inodes
	c.Chunkservers[0].Freeze()
	cp := c.Command("gfsctl", "cp", local+"/large", "gfs:/good")
	cluster.Must(t, cp.Start())
	cluster.Eventually(t, "the copy to start", func() bool { return c.Leader().Ask().Inodes > inodes })
	cluster.Must(t, cp.Process.Signal(syscall.SIGINT))
	c.Chunkservers[0].Thaw()
	if _ = cp.Wait(); cp.ProcessState.ExitCode() != 1 || c.Leader().Ask().Sessions != 1 {
		t.Errorf("after SIGINT: %v, with %d sessions left", cp.ProcessState, c.Leader().Ask().Sessions)
	}
	saysInOneLine(t, c.TryCtl("cp", local+"/large", "gfs:/good"), 1, "write /good: the chunkservers are full")
	fileHolds(t, m.Join("good"), []byte("good\n"))
	printsExactly(t, c.Ctl("ls"), "good")
}

func TestAppendCommand(t *testing.T) {
	s := cluster.Shared(t)
	send := func(input string) cluster.Result {
		cmd := s.Command("gfsctl", "append", s.A+"/log")
		cmd.Stdin = strings.NewReader(input)
		return cluster.Run(t, cmd)
	}
	longest := strings.Repeat("x", fs.MaxRecord-1) + "\n"
	if r := send("crlf\r\n\n\xff\x00\nno newline"); r.Code != 0 {
		t.Fatal(r)
	}
	saysInOneLine(t, send(longest+"y"+longest+"after\n"), 1, "line 2 is longer")
	fileHolds(t, s.B+"/log", []byte("crlf\r\n\n\xff\x00\nno newline\n"+longest))

	slow := s.Command("gfsctl", "append", s.A+"/slow")
	pipe, _ := slow.StdinPipe()
	cluster.Must(t, slow.Start())
	fmt.Fprint(pipe, "whole\nhalf a li")
	cluster.Eventually(t, "a line to land while the pipe is open", func() bool { got, _ := os.ReadFile(s.B + "/slow"); return len(got) > 0 })
	_, _ = slow.Process.Signal(syscall.SIGINT), slow.Wait()
	fileHolds(t, s.B+"/slow", []byte("whole\n"))
}

func TestSnapshotTrashAndReplicationCommands(t *testing.T) {
	s := cluster.Shared(t)
	sh := func(script string) string {
		t.Helper()
		return shellIn(t, s.Cluster, s.A, "unset GFS_MASTERS GFS_KEYS; "+script)
	}
	printsExactly(t, sh(`mkdir -p d/sub; for f in same rewritten changed gone sub/mode; do echo text >d/$f; done; touch -d @1 d/*
		gfsctl snapshot create d snap --read-only
		echo text >d/rewritten; echo test >d/changed; touch -d @1 d/*; rm d/gone; mkdir d/new; chmod 600 d/sub/mode
		gfsctl snapshot diff snap d`),
		"modified changed (content)", "removed gone", "added new", "modified sub/mode (mode)")
	if got := s.Ctl("snapshot", "list"); !strings.Contains(got, "gfs:"+s.Home+"/snap ") {
		t.Errorf("snapshot list:\n%s", got)
	}
	printsExactly(t, sh("gfsctl snapshot restore snap d; gfsctl snapshot diff snap d; gfsctl snapshot delete snap; ls"), "d")
	printsExactly(t, sh("ln -s d link; gfsctl rm -r link/; ls; gfsctl rm -r d; ls; gfsctl trash restore d; cat d/sub/mode"), "d", "text")
	if got := s.Ctl("trash", "list"); !strings.Contains(got, "gfs:"+s.Home+"/link\n") {
		t.Errorf("trash list:\n%s", got)
	}
	sh("gfsctl replication 2 d; echo >d/sub/later")
	for _, name := range []string{"/d/sub/mode", "/d/sub/later"} {
		if info := ctlReport[ctlInfo](t, s.Cluster, 0, "info", s.A+name); info.Copies != 2 {
			t.Errorf("%s has %d copies", name, info.Copies)
		}
	}
}

func TestCommandsTakeSeveralPaths(t *testing.T) {
	s := cluster.Shared(t)
	shellIn(t, s.Cluster, s.A, "mkdir a b empty; echo one >a/x; echo two >b/y")
	// Each command is also given a path that fails, and must go on past it.
	partly := func(line string) string {
		t.Helper()
		cmd := s.Command("gfsctl", strings.Fields(line)...)
		cmd.Dir = s.A
		r := cluster.Run(t, cmd)
		saysInOneLine(t, r, 1, "missing")
		return r.Stdout
	}
	sh := func(script string) string { t.Helper(); return shellIn(t, s.Cluster, s.A, script) }
	printsExactly(t, partly("ls a missing empty b/y"), "a/x", "b/y")
	printsExactly(t, sh("gfsctl ls a; gfsctl ls empty empty --json"), "x", "[]")
	cluster.Contains(t, partly("fsck a missing b"), "files: 2,")
	printsExactly(t, partly("replication 2 a missing b/y"), "files and directories changed: 3")
	objects := json.NewDecoder(strings.NewReader(partly("info a/x missing b/y --json")))
	for _, want := range []string{"a/x", "b/y"} {
		var file struct{ Name string }
		if err := objects.Decode(&file); err != nil || file.Name != want {
			t.Errorf("info gives %+v, %v; want %s", file, err, want)
		}
	}
	for _, line := range []string{"ls", "info", "fsck", "replication 2"} {
		printsExactly(t, partly(line+" missing --json"))
	}
	partly("quota set a missing b --files 10")
	printsExactly(t, sh("stat -f -c %c a b"), "10", "10")
	partly("quota clear a missing b")
	printsExactly(t, sh("gfsctl quota list | grep -c "+s.Home+"/ || true"), "0")
	sh("gfsctl snapshot create a a/.snapshot/1; gfsctl snapshot create b copy")
	partly("snapshot delete a/.snapshot/1 missing copy")
	printsExactly(t, sh("ls; test ! -e a/.snapshot/1; rm a/x b/y; gfsctl trash list b a a/x | grep -o '/./.$'"), "a", "b", "empty", "/a/x", "/b/y")
	partly("trash restore a/x missing b/y")
	printsExactly(t, sh("cat a/x b/y; rm a/x b/y; gfsctl trash empty a b a/x"), "one", "two", "deleted for good: 2")
}

func TestFsckStatusAndDrainCommands(t *testing.T) {
	c := cluster.Start(t, cluster.Options{})
	client := c.Client()
	cluster.Must(t, client.WriteFile(t.Context(), "file", bytes.Repeat([]byte("data"), 5000), 0o644))
	c.Ctl("snapshot", "create", "gfs:/file", "gfs:/twin")
	type fsck struct {
		Files, Chunks int
		Damaged       []struct {
			Path, Problem string
			Length        int
			Bad           []string
		}
	}
	if r := ctlReport[fsck](t, c, 0, "fsck", "--deep"); r.Files != 2 || r.Chunks != 1 {
		t.Errorf("fsck of a sound cluster: %+v", r)
	}
	corrupt := func(servers ...*cluster.Process) {
		for _, server := range servers {
			for _, replica := range server.Replicas() {
				_ = replica.Corrupt(10) // A chunk that was made ahead of need is empty.
			}
		}
	}
	corrupt(c.Chunkservers[0])
	r := ctlReport[fsck](t, c, 1, "fsck", "--deep")
	if got, want := fmt.Sprint(r.Damaged), fmt.Sprintf("[{gfs:/file bad replica 20000 [%s]} {gfs:/twin bad replica 20000 [%[1]s]}]", c.Chunkservers[0].Address); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	cluster.Must(t, client.Close())
	cluster.Eventually(t, "the replica to be replaced", func() bool {
		r := c.TryCtl("fsck", "--deep")
		return r.Code == 0 && strings.HasPrefix(r.Stdout, "files:")
	})
	corrupt(c.Chunkservers...)
	if r := c.TryCtl("fsck", "gfs:/file", "--deep"); r.Code != 1 || !strings.Contains(r.Stdout, "gfs:/file: bytes 0-19999: missing") {
		t.Errorf("fsck of a lost chunk: %+v", r)
	}
	c.Ctl("rm", "gfs:/file", "gfs:/twin")
	printsExactly(t, c.Ctl("trash", "empty"), "deleted for good: 2")

	saysInOneLine(t, c.TryCtl("drain", c.Chunkservers[0].Address), 0, "gfs:/ wants 3 copies, and the other chunkservers number 2")
	cluster.Eventually(t, "draining", func() bool { return strings.Contains(c.Ctl("status"), "  drain") })
	c.Ctl("drain", c.Chunkservers[0].Address, "--cancel")
	cluster.Eventually(t, "health", func() bool { return c.Status().Health == "ok" })

	quiet := func(args ...string) {
		t.Helper()
		if r := c.TryCtl(args...); r.Code != 0 || r.Stderr != "" {
			t.Errorf("%v: %+v", args, r)
		}
	}
	quiet("replication", "2", "gfs:/")
	quiet("drain", c.Chunkservers[0].Address)
	quiet("drain", c.Chunkservers[0].Address, "--cancel")
	cluster.Eventually(t, "the drain to end", func() bool { return !strings.Contains(c.Ctl("status"), "  drain") })
	shellIn(t, c, t.TempDir(), "mkdir -p a/b; echo text | tee a/b/ledger >a/other; gfsctl cp a gfs:/a")
	quiet("replication", "3", "gfs:/a/b/ledger")
	saysInOneLine(t, c.TryCtl("replication", "5", "gfs:/a/b/ledger"), 0, "5 copies take 5 chunkservers, and those in service number 3")
	saysInOneLine(t, c.TryCtl("drain", c.Chunkservers[0].Address), 0, "gfs:/a/b/ledger wants 5 copies")

	followers := c.Followers()
	followers[0].Freeze()
	status := ctlReport[fs.ClusterStatus](t, c, 0, "status", "--masters", followers[1].Address)
	if status.Health != "degraded" || !slices.Contains(status.Reasons, "master "+followers[0].Address+" is down") {
		t.Errorf("with a frozen master: %+v", status)
	}
}

func TestGfsctlRefusesBadInput(t *testing.T) {
	s, local := cluster.Shared(t), t.TempDir()
	shellIn(t, s.Cluster, s.A, "mkdir -p dir/sub; echo text >file; ln file hard; ln -s dir/sub link; mkfifo "+local+"/pipe")
	for _, bad := range []struct {
		line  string
		code  int
		words string
	}{
		{"frobnicate", 2, "unknown command"},
		{"snapshot", 2, "give a command"},
		{"info", 2, "at least 1 arg"},
		{"status --masters nonsense", 2, "HOST:PORT"},
		{"up --port 70000", 2, "--port must be"},
		{"mount dir --buffers 1KiB", 2, "16MiB"},
		{"ls gfs:relative", 2, "gfs:/"},
		{"replication 10 file", 2, "from 1 to 9"},
		{"bench . --only nothing", 2, "seq_write"},
		{"ls " + local, 1, "not under a gfs mount"},
		{"ls missing\x1b[2J", 1, `missing\x1b[2J: no such file`},
		{"ls . --masters 127.0.0.1:7698", 1, "one cluster"},
		{"cp file hard", 1, "itself"},
		{"cp file .", 1, "itself"},
		{"cp dir link/new", 1, "itself"},
		{"cp dir file", 1, "cannot replace"},
		{"cp file hard missing", 1, "not a directory"},
		{"cp file " + local + "/pipe", 1, "cannot replace the pipe"},
		{"cp " + local + "/pipe .", 1, "not copied"},
		{"append dir", 1, "is a directory"},
		{"rm dir", 1, "give -r"},
		{"rm -r dir/sub/..", 1, "will not remove"},
		{"rm -r missing/../dir", 1, "no such file"},
		{"snapshot create dir file", 1, "exists"},
		{"snapshot restore file dir", 1, "will not replace the directory"},
		{"snapshot restore link dir", 1, "would go to the trash"},
		{"trash restore never", 1, "not in the trash"},
		{"drain 127.0.0.1:7698", 1, "no chunkserver has"},
	} {
		cmd := s.Command("gfsctl", strings.Fields(bad.line)...)
		cmd.Dir = s.A
		saysInOneLine(t, cluster.Run(t, cmd), bad.code, bad.words)
	}
	printsExactly(t, shellIn(t, s.Cluster, s.A, "cat file; find . | sort"), "text", ".", "./dir", "./dir/sub", "./file", "./hard", "./link")
}

func TestBenchCommand(t *testing.T) {
	s := cluster.Shared(t)
	figures := ctlReport[[]struct{ Value float64 }](t, s.Cluster, 0, "bench", s.A, "--second", s.B, "--time", "20ms", "--size", "4MiB")
	if left, _ := os.ReadDir(s.A); len(figures) != 16 || len(left) > 0 {
		t.Errorf("got %v, and left %v", figures, left)
	}
}
