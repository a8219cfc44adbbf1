package integration

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/gfs/gfs/integration/internal/cluster"
)

// jobSnapshots counts the directory snapshots that jobs hold of the site.
func (s *jobSite) jobSnapshots() int {
	return strings.Count(s.shell("ls .snapshot 2>/dev/null || true"), "gfsmr-")
}

func TestMapReduceSnapshotOutlastsItsInputAndAKill(t *testing.T) {
	s := newJobSite(t)
	s.shell("mkdir more; echo last >more/e")
	want := s.shell("cat in/* more/e")
	flags := []string{"--input", "in", "more/e", "--snapshot", "--workers", "1", "--reducers", "0"}
	s.killed("out", killAtC, flags...)
	if n, copies := s.jobSnapshots(), s.shell("find .out.gfsmr/frozen -type f"); n != 1 || copies != "" {
		t.Fatalf("the job has %d directory snapshots, and the copies %q", n, copies)
	}
	s.shell("mv in rotated; mkdir in; echo new >in/c")
	resumed := s.finish("out", s.command("out", killAtC, flags...))
	if got := jobOutput(t, s.B+"/out"); got != want || resumed.mapped != "c d e" {
		t.Errorf("it mapped %q, and gave %q", resumed.mapped, got)
	}
	if got := s.run(`rm -rf "$OTHER/in" "$OTHER/more" && cat`, flags...); got.parts["part-00001"] != "last\n" {
		t.Errorf("a job whose input is removed gave %q", got.parts)
	}
	holdsNames(t, s.B, "out out1 rotated")
	if n := s.jobSnapshots(); n != 0 {
		t.Errorf("%d snapshots are left", n)
	}
}

func TestMapReduceDeletesItsDirectorySnapshotHoweverItEnds(t *testing.T) {
	s := newJobSite(t)
	s.killed("changed", killAtC, "--snapshot")
	s.finish("changed", s.command("changed", "cat", "--snapshot"))

	// A kill may come between the link to a snapshot and the snapshot.
	s.shell("mkdir -p .early.gfsmr/frozen; ln -s ../../.snapshot/gfsmr-X .early.gfsmr/frozen/gfsmr-X")
	s.finish("early", s.command("early", "cat", "--snapshot"))

	cluster.Contains(t, cluster.Run(t, s.command("failed", "exit 3", "--snapshot")).Stderr, "exit status 3")
	s.shell("echo live >outside; ln -s ../outside in/link")
	cluster.Contains(t, cluster.Run(t, s.command("refused", "cat", "--snapshot")).Stderr, "symbolic link")

	holdsNames(t, s.B, "changed early in outside")
	if n := s.jobSnapshots(); n != 0 {
		t.Errorf("%d snapshots are left", n)
	}
}

func TestMapReduceFreezesByACopyWhereItMust(t *testing.T) {
	for name, c := range map[string]struct {
		prepare, input string
		user           uint32
	}{
		"a file named .snapshot":      {prepare: "touch .snapshot", input: "in"},
		"a directory named .snapshot": {prepare: "mkdir .snapshot", input: "in"},
		"input in a snapshot":         {prepare: "gfsctl snapshot create in in/.snapshot/old", input: "in/.snapshot/old"},
		"another's directory":         {prepare: "chmod 777 .; chown -R 1234 in", input: "in", user: 1234},
	} {
		t.Run(name, func(t *testing.T) {
			if c.user != 0 {
				cluster.NeedRoot(t)
			}
			s := newJobSite(t)
			s.shell(c.prepare)
			want := s.shell("cat in/*")
			run := func(output string) jobResult {
				cmd := s.command(output, `[ -d .*.gfsmr/frozen/0 ] && cat`, "--input", c.input, "--snapshot", "--incremental", "kept", "--reducers", "0")
				if c.user != 0 {
					cluster.Must(t, os.Chmod(s.local+"/..", 0o755))
					cluster.Must(t, os.Chmod(s.local, 0o755))
					s.shell("install -m 666 /dev/null " + s.local + "/mapped")
					cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: c.user, Gid: c.user}}
				}
				return s.finish(output, cmd)
			}
			run("first")
			if mapped := run("second").mapped; mapped != "" || jobOutput(t, s.B+"/second") != want {
				t.Errorf("the second job mapped %q, and gave %q", mapped, jobOutput(t, s.B+"/second"))
			}
			if left := s.shell("find . -name '*gfsmr' -o -path './.snapshot/*'"); left != "" {
				t.Errorf("it left %s", left)
			}
		})
	}
}
