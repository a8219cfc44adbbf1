package integration

import (
	"strings"
	"testing"

	"github.com/gfs/gfs/integration/internal/cluster"
)

// describeTree prints all that a mirror keeps of the working directory.
const describeTree = `describe() (
	cd "$1"; find . \( -type d -printf '%p %m %U %G %T@\n' \) -o -printf '%p %y %m %U %G %n %s %T@ %l\n' | sort
	find . -type f | sort | xargs cksum; find . -type c | xargs -r stat -c '%t %T'
	find . ! -type l | sort | xargs getfattr -d -m - | grep -v '^user.gfs.mirror\|^# file: .$' | grep .
)
`

func TestAMirrorKeepsOwnersAttributesAndHoles(t *testing.T) {
	cluster.NeedRoot(t)
	cluster.NeedProgram(t, "setfacl", "acl")
	cluster.NeedProgram(t, "getfattr", "attr")
	t.Parallel()
	s := cluster.Shared(t)
	for user, as := range map[string]string{"root": "", "user": "as 2000 2000 "} {
		same := func(script string) {
			t.Helper()
			mirror := cpPrelude + describeTree + "mkdir -p " + user + "; cd " + user + "; dst=" + s.Dir + "/" + user + "\n" + script + "\n" + as + "gfsctl mirror . $dst >/dev/null\n"
			if got, want := shellIn(t, s.Cluster, s.A, mirror+"describe $dst"), shellIn(t, s.Cluster, s.A, describeTree+"describe "+user); got != want {
				t.Errorf("the mirror of %s is\n%s\nand its source\n%s", user, got, want)
			}
			cluster.Contains(t, shellIn(t, s.Cluster, s.Dir, "du -m "+user+"/sparse"), "1\t")
		}
		only := map[string]string{"root": "mknod null c 1 3; chown -h 7:8 link sealed/file; chmod 4755 sealed/file; setfattr -n trusted.a -v b sparse", "user": "chown -hR 2000:2000 . $dst"}[user]
		same(`mkdir sealed $dst; echo text >sealed/file; ln sealed/file twin; ln -s nowhere link; mkfifo pipe
			head -c 4M /dev/urandom >sparse; fallocate -p -o 4096 -l 4190000 sparse; truncate -s 1G sparse; truncate -s 8M sparse
			setfacl -m u:9:r twin; setfacl -d -m g:9:rx sealed; setfattr -n user.a -v b . sealed; chmod 444 twin; chmod 555 sealed .; ` + only)
		same(`echo more >>twin; mv sealed moved; ln twin moved/third; setfacl -b twin; setfattr -x user.a .; fallocate -p -l 4096 sparse`)
	}
}

// TestCarryingOnFromAMirror follows docs/mirror.md.
func TestCarryingOnFromAMirror(t *testing.T) {
	t.Parallel()
	small := cluster.Options{Masters: 1, Chunkservers: 1}
	first, second := cluster.Start(t, small), cluster.Start(t, small)
	here, there := first.Mount(), second.Mount()
	paths := "src=" + here.Join("home") + " dst=" + there.Join("home") + "\n"
	shellIn(t, first, "/", paths+`mkdir $src; echo one >$src/a; head -c 3M /dev/urandom >$src/large; gfsctl mirror $src $dst
		echo two >$src/a; gfsctl mirror $src $dst; gfsctl mirror --check 1h $dst
		rm $src/a; head -c 3M /dev/urandom >$src/large`)
	run := first.Command("gfsctl", "mirror", here.Join("home"), there.Join("home"), "--rate", "100KiB", "--every", "1m")
	cluster.Must(t, run.Start())
	cluster.Eventually(t, "a run to be under way", func() bool { return shellIn(t, second, there.Path, "ls home") == "large\n" })
	cluster.Must(t, run.Process.Kill())
	_ = run.Wait()
	for _, p := range first.Daemons() {
		p.Kill()
	}

	late := second.TryCtl("mirror", "--check", "1ns", there.Join("home"))
	if late.Code != 1 || !strings.Contains(late.Stdout, "has not finished") {
		t.Errorf("the check gives %+v", late)
	}
	printsExactly(t, shellIn(t, second, "/", paths+`gfsctl snapshot restore $dst/.snapshot/$(ls $dst/.snapshot | tail -n 1) $dst
		gfsctl mirror --detach $dst
		cat $dst/a; echo three >$dst/a; ls $dst/.snapshot | wc -l`), "two", "1")

	for _, p := range first.Daemons() {
		p.Start()
	}
	saysInOneLine(t, first.TryCtl("mirror", here.Join("home"), there.Join("home")), 1, "not a mirror")
	printsExactly(t, shellIn(t, second, "/", paths+`mv $src $src.old; gfsctl mirror $dst $src >/dev/null; gfsctl mirror --detach $src; cat $src/a`), "three")
}
