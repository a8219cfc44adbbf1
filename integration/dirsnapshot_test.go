package integration

import (
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fuse/ioctl"
	"github.com/gfs/gfs/integration/internal/cluster"
)

func TestShellToolsGetAFileBackFromADirectorySnapshot(t *testing.T) {
	t.Parallel()
	s := cluster.Shared(t)
	shellIn(t, s.Cluster, s.A, "mkdir -p d/sub; head -c 1M /dev/urandom >d/sub/file; cp d/sub/file reference; ! ls d/.snapshot 2>/dev/null")
	cluster.Must(t, ioctl.Snapshot(s.A+"/d", s.A+"/d/.snapshot/monday", false))
	chunks := "gfsctl info --json %s | grep '\"chunk\"'"
	got := shellIn(t, s.Cluster, s.B, `cd d/sub; echo ruined >file
		cmp -s file .snapshot/monday/file || echo differs
		cp .snapshot/monday/file .; cmp file ../../reference
		test "$(`+fmt.Sprintf(chunks, "file")+`)" = "$(`+fmt.Sprintf(chunks, "../.snapshot/monday/sub/file")+`)" && echo shares
		ls -A ..; find ../.snapshot .snapshot
		cd .snapshot/monday; ls ../../../.snapshot/monday/sub >/dev/null; basename "$(dirname "$(pwd -P)")"
		(echo x >file) 2>&1 | grep -o Read-only`)
	printsExactly(t, got, "differs", "shares", "sub", "../.snapshot", "../.snapshot/monday", "../.snapshot/monday/sub", "../.snapshot/monday/sub/file",
		".snapshot", ".snapshot/monday", ".snapshot/monday/file", ".snapshot", "Read-only")
}

func TestDeletingASnapshotLeavesTheMountThatHasItsFileOpen(t *testing.T) {
	t.Parallel()
	s := cluster.Shared(t)
	shellIn(t, s.Cluster, s.A, "mkdir d; echo text >d/file; gfsctl snapshot create d d/.snapshot/s")
	f, err := os.Open(s.B + "/d/.snapshot/s/file")
	cluster.Must(t, err)
	cluster.Must(t, syscall.Flock(int(f.Fd()), syscall.LOCK_SH))
	cluster.Must(t, ioctl.DeleteSnapshot(s.A+"/d/.snapshot/s"))
	if text, err := io.ReadAll(f); err == nil && string(text) != "text\n" {
		t.Errorf("the open file has %q", text)
	}
	cluster.Must(t, f.Close())
	_, err = os.Stat(s.B + "/d/.snapshot/s/file")
	cluster.FailsWith(t, "its path", err, os.ErrNotExist)
	holdsText(t, s.B+"/d/file", "text\n")
}

func TestADirectorySnapshotServesConfinedClientsAndTheGatewayAndOutlivesTheMasters(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{Masters: 1, Chunkservers: 1})
	m, backup := c.Mount(), t.TempDir()+"/backup"
	shellIn(t, c, m.Path, "mkdir team; echo old >team/file; gfsctl snapshot create . .snapshot/s; echo new >team/file; gfsctl backup "+backup)
	cluster.Must(t, os.WriteFile(m.Join("team/file"), []byte("lost"), 0o644))
	m.Unmount()
	c.Restore(backup)
	c.Leader()

	dir, _ := clientKeys(t, c, keys.Principal{Subtree: "/team"})
	confined := c.Mount("--keys", dir)
	holdsText(t, confined.Join(".snapshot/s/file"), "old\n")
	shellIn(t, c, confined.Path, "unset GFS_MASTERS GFS_KEYS; gfsctl snapshot create . .snapshot/own; rm file")
	g := startGateway(t, c, "/")
	g.answers("GET /.snapshot/s/team/file?op=OPEN", "old\n")
	g.answers("GET /team/.snapshot/own/file?op=OPEN", "new\n")
	cluster.Contains(t, g.send("GET /team/.snapshot?op=LISTSTATUS", ""), `"own"`, `"s"`)
}

func TestDiffOfDirectorySnapshotsSaysWhatAWalkDoes(t *testing.T) {
	t.Parallel()
	s := cluster.Shared(t)
	run := func(script string) string { return shellIn(t, s.Cluster, s.A, script) }
	run(`mkdir -p d/moved/in d/gone/in d/remade d/quiet; cd d
		for name in moved/in/f gone/in/f remade/f quiet/f written replaced retyped chmodded; do echo text >$name; done
		gfsctl snapshot create . .snapshot/1; gfsctl snapshot create . ../copy1
		mv moved elsewhere; echo more >>elsewhere/in/f; rm -r gone remade retyped; mkdir remade retyped; echo new >remade/g
		printf X | dd of=written bs=1 seek=1 conv=notrunc status=none; echo other >new; mv new replaced; chmod 600 chmodded
		gfsctl snapshot create . .snapshot/2; gfsctl snapshot create . ../copy2`)
	if got, want := run("gfsctl snapshot diff d/.snapshot/1 d/.snapshot/2"), run("gfsctl snapshot diff copy1 copy2"); got != want {
		t.Errorf("the changes are\n%s\nand a walk gives\n%s", got, want)
	}
	cluster.Contains(t, strings.Join(strings.Fields(run("gfsctl snapshot diff d/.snapshot/1 d/.snapshot/2 --renames --ranges")), " "),
		"renamed elsewhere from moved modified elsewhere/in/f (content, mtime) 5-10 removed gone ", "modified written (content, mtime) 1-2")
	saysInOneLine(t, s.TryCtl("snapshot", "diff", s.A+"/copy1", s.A+"/copy2", "--renames"), 1, "two snapshots under .snapshot")
}

func TestAUserWithoutKeysHasTheMountActWithTheirOwnRights(t *testing.T) {
	cluster.NeedRoot(t)
	t.Parallel()
	s := cluster.Shared(t)
	run := func(script string) string {
		return shellIn(t, s.Cluster, s.A, cpPrelude+`unset GFS_MASTERS GFS_KEYS; user() { as 2001 3000 env HOME=/nonexistent "$@" 2>&1; }`+"\n"+script)
	}
	own := t.TempDir()
	shellIn(t, s.Cluster, s.A, `cp -r $GFS_KEYS `+own+`/keys; chmod 700 `+own+`; mkdir -m 700 mine theirs; mkdir -m 750 group; chgrp 3000 group; chown 2001 mine
		gfsctl quota set mine --files 10; echo secret >theirs/gone; rm theirs/gone; gfsctl snapshot create theirs theirs/.snapshot/s`)
	m := s.Mount("--allow-other", "--keys", own+"/keys")
	cd := "cd " + m.Join(s.Home) + "; "
	got := run(cd + `user sh -ec 'cd mine; echo text >a; echo text >b; gfsctl snapshot create . .snapshot/s; gfsctl rm a b; gfsctl trash list; gfsctl trash restore a
		gfsctl trash empty b; gfsctl du . ../group; gfsctl info a; gfsctl quota list; gfsctl snapshot list --json; gfsctl snapshot diff .snapshot/s .; gfsctl snapshot delete .snapshot/s; touch c; rm c'`)
	cluster.Contains(t, strings.Join(strings.Fields(got), " "), "2001 file 5 B gfs:"+s.Home+"/mine/a", "deleted for good: 1", "../group", "1 10 gfs:"+s.Home+"/mine", `"exclusive"`, "removed b")
	if strings.Contains(got, "theirs") {
		t.Errorf("the user is shown another's names:\n%s", got)
	}
	for _, refused := range []string{"du theirs", "info theirs/.snapshot/s", "rm -r theirs", "trash restore theirs/gone", "snapshot create group group/.snapshot/s", "quota clear mine"} {
		cluster.Contains(t, run(cd+"user gfsctl "+refused+" || echo refused"), "refused")
	}
	// What a bind mount hides stays hidden.
	got = run(cd + `unshare --mount sh -ec 'mount --bind mine /mnt; cd /mnt; setpriv --reuid 2001 --regid 3000 --clear-groups env HOME=/nonexistent gfsctl du'`)
	cluster.Contains(t, strings.Join(strings.Fields(got), " "), "15 B 1 0 gfs:/")
	// One that is read-only takes no change, though another part of the mount is writable.
	got = run(cd + `unshare --mount sh -ec 'mount --bind -o ro mine /mnt; mount --bind group /media; cd /mnt
		for other in $(findmnt -nt fuse.gfs -o TARGET -l | grep -v "^/mnt\|^/media"); do umount -l $other; done
		setpriv --reuid 2001 --regid 3000 --clear-groups env HOME=/nonexistent gfsctl trash empty 2>&1 || true
		setpriv --reuid 2001 --regid 3000 --clear-groups env HOME=/nonexistent gfsctl du'`)
	cluster.Contains(t, got, "read-only", "gfs:/")
}
