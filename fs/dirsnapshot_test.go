package fs_test

import (
	"errors"
	"fmt"
	iofs "io/fs"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gfs/gfs/fs"
)

func TestADirectorySnapshotHasWhatWasWrittenBeforeItAndNoMore(t *testing.T) {
	inBothModes(t, func(t *testing.T, config fs.Config) {
		c, other := dial(t, config), connect(t)
		build(t, c, "d/sub/", "d/sub/gone")
		growing := must(c.Create(ctx, "d/growing"))
		defer growing.Close()
		must(growing.Write([]byte("before")))
		wantError(t, failure(other.Stat(ctx, "d/.snapshot")), iofs.ErrNotExist)
		ok(t, c.Snapshot(ctx, "d", "d/.snapshot/s", false))
		must(growing.Write([]byte(" and after")))
		ok(t, errors.Join(growing.Sync(), c.Remove(ctx, "d/sub/gone"), c.Sync(ctx)))

		wantError(t, failure(other.Stat(ctx, "d/sub/gone")), iofs.ErrNotExist) // It is cached as absent from now on.
		wantFile(t, other, "d/sub/.snapshot/s/gone", "d/sub/gone")
		wantFile(t, other, "d/.snapshot/s/growing", "before")
		wantTree(t, other, "d", "growing", "sub/")
		wantError(t, other.WriteFile(ctx, "d/.snapshot/s/new", nil, 0o644), fs.ErrReadOnly)
		wantError(t, other.Remove(ctx, "d/.snapshot/s/growing"), fs.ErrReadOnly)
		wantError(t, other.RemoveAll(ctx, "d/.snapshot/s"), fs.ErrReadOnly)
	})
}

func TestDeletingASnapshotAfterRenamesLeavesTheLiveFiles(t *testing.T) {
	simulate(t, 1, 3, func(t *testing.T, cluster *cluster) {
		c := cluster.dial(t, fs.Config{})
		build(t, c, "d/a/", "d/a/f", "d/g", "out/")
		ok(t, c.Snapshot(ctx, "d", "d/.snapshot/1", true))
		ok(t, errors.Join(c.Rename(ctx, "d/a", "out/a"), c.Rename(ctx, "d/g", "d/h"), c.Snapshot(ctx, "d", "d/.snapshot/2", true)))
		ok(t, errors.Join(c.DeleteSnapshot(ctx, "d/.snapshot/1"), c.DeleteSnapshot(ctx, "d/.snapshot/2")))
		time.Sleep(time.Minute)
		fresh := cluster.dial(t, fs.Config{})
		wantFile(t, fresh, "out/a/f", "d/a/f")
		wantFile(t, fresh, "d/h", "d/g")
	})
}

func TestASnapshotHoldsNoSpaceForWhatCameAfterIt(t *testing.T) {
	const size = 1 << 20
	simulate(t, 1, 3, func(t *testing.T, cluster *cluster) {
		c := cluster.dial(t, fs.Config{})
		build(t, c, "d/", "out/moved/")
		ok(t, errors.Join(c.WriteFile(ctx, "d/old", noise(1, size), 0o644), c.WriteFile(ctx, "out/moved/f", noise(2, size), 0o644)))
		ok(t, c.Snapshot(ctx, "d", "d/.snapshot/1", true))
		ok(t, errors.Join(c.Rename(ctx, "out/moved", "d/moved"), c.WriteFile(ctx, "d/new", noise(3, size), 0o644)))
		ok(t, c.Snapshot(ctx, "d", "d/.snapshot/2", true))
		ok(t, errors.Join(c.Remove(ctx, "d/old"), c.Remove(ctx, "d/new"), c.RemoveAll(ctx, "d/moved")))
		must(c.EmptyTrash(ctx))
		time.Sleep(time.Minute)
		equal(t, "what the first alone holds", must(c.ExclusiveBytes(ctx, "d/.snapshot/1")), 0)
		equal(t, "what the second alone holds", must(c.ExclusiveBytes(ctx, "d/.snapshot/2")), 2*size)
		ok(t, c.DeleteSnapshot(ctx, "d/.snapshot/2"))
		time.Sleep(time.Minute)
		equal(t, "the MiB on a chunkserver", cluster.metric(t, cluster.chunkservers[0], "gfs_chunkserver_used_bytes")/size, 1)
		sameBytes(t, "the file that is left", must(c.ReadFile(ctx, "d/.snapshot/1/old")), noise(1, size))
	})
}

func TestOnlyItsOwnerSnapshotsADirectoryAndOnlyTheMakerDeletesThat(t *testing.T) {
	t.Parallel()
	c := connect(t)
	build(t, c, "d/sub/")
	ok(t, c.Chown(ctx, "d", alice, staff))
	owner, other := c.As(alice, staff), c.As(bob, staff)
	wantError(t, other.Snapshot(ctx, "d", "d/.snapshot/s", true), iofs.ErrPermission)
	ok(t, errors.Join(owner.Snapshot(ctx, "d", "d/.snapshot/own", true), c.Snapshot(ctx, "d", "d/.snapshot/roots", true)))
	wantError(t, owner.Snapshot(ctx, "d", "d/.snapshot/own", true), iofs.ErrExist)
	wantError(t, c.Snapshot(ctx, "d/sub", "d/.snapshot/s", true), iofs.ErrInvalid)
	wantError(t, c.DeleteSnapshot(ctx, "d/sub/.snapshot/own"), iofs.ErrInvalid)
	wantError(t, other.DeleteSnapshot(ctx, "d/.snapshot/own"), iofs.ErrPermission)
	wantError(t, owner.DeleteSnapshot(ctx, "d/.snapshot/roots"), iofs.ErrPermission)
	ok(t, owner.DeleteSnapshot(ctx, "d/.snapshot/own"))
}

func TestADirectoryWithSnapshotsIsRestoredButNotRemoved(t *testing.T) {
	inBothModes(t, func(t *testing.T, config fs.Config) {
		c := dial(t, config)
		build(t, c, "top/d/", "top/d/f")
		ok(t, errors.Join(c.Snapshot(ctx, "top/d", "top/d/.snapshot/s", true), c.Remove(ctx, "top/d/f")))
		wantError(t, c.Remove(ctx, "top/d"), fs.ErrNotEmpty)
		wantError(t, c.RemoveAll(ctx, "top"), fs.ErrNotEmpty)
		ok(t, c.RestoreSnapshot(ctx, "top/d/.snapshot/s", "top/d"))
		wantFile(t, c, "top/d/f", "top/d/f")
		ok(t, errors.Join(c.WriteFile(ctx, "top/d/f", nil, 0o644), c.Rename(ctx, "top/d", "d"), c.RemoveAll(ctx, "top")))
		wantFile(t, c, "d/.snapshot/s/f", "top/d/f")
		ok(t, errors.Join(c.DeleteSnapshot(ctx, "d/.snapshot/s"), c.RemoveAll(ctx, "d")))
	})
}

func TestWritebackQueuesNoRemovalOfADirectoryWithSnapshots(t *testing.T) {
	t.Parallel()
	other := dial(t, fs.Config{})
	ok(t, errors.Join(other.Mkdir(ctx, "theirs", 0o755), other.Snapshot(ctx, "theirs", "theirs/.snapshot/s", true), other.Close()))
	c := dial(t, fs.Config{Writeback: true}) // Only now, as it gets no delegation that another has.
	ok(t, errors.Join(c.Mkdir(ctx, "own", 0o755), c.Snapshot(ctx, "own", "own/.snapshot/s", true)))
	for _, dir := range []string{"own", "theirs"} {
		ok(t, errors.Join(c.Mkdir(ctx, dir+"/e", 0o755), c.Remove(ctx, dir+"/e")))
		must(c.ReadDir(ctx, dir))
		wantError(t, c.Remove(ctx, dir), fs.ErrNotEmpty)
	}
	ok(t, c.Sync(ctx))
}

func TestADirectoryThatWasOutOfReachKeepsItsPastPrivate(t *testing.T) {
	t.Parallel()
	c := connect(t)
	build(t, c, "private/d/", "private/d/key")
	ok(t, errors.Join(c.Chmod(ctx, "private", 0o700), c.Snapshot(ctx, "private", "private/.snapshot/s", true)))
	ok(t, errors.Join(c.Remove(ctx, "private/d/key"), c.Rename(ctx, "private/d", "d")))
	wantFile(t, c, "d/.snapshot/s/key", "private/d/key")
	wantError(t, failure(c.As(bob, staff).ReadFile(ctx, "d/.snapshot/s/key")), iofs.ErrPermission)
}

func TestARealEntryHidesTheSnapshots(t *testing.T) {
	t.Parallel()
	c := connect(t)
	build(t, c, "d/sub/", "d/sub/.snapshot")
	wantError(t, c.Snapshot(ctx, "d/sub", "d/sub/.snapshot/s", true), fs.ErrNotDir)
	ok(t, c.Snapshot(ctx, "d", "d/.snapshot/s", true))
	wantFile(t, c, "d/sub/.snapshot", "d/sub/.snapshot")
	wantFile(t, c, "d/.snapshot/s/sub/.snapshot", "d/sub/.snapshot")
}

func TestAScheduleKeepsItsNewestDirectorySnapshots(t *testing.T) {
	simulate(t, 1, 3, func(t *testing.T, cluster *cluster) {
		c := cluster.dial(t, fs.Config{})
		ok(t, c.Snapshot(ctx, "/", "/.snapshot/by-hand", true))
		ok(t, c.AddSchedule(ctx, fs.Schedule{Name: "often", Source: "/", Directory: "/.snapshot", Every: time.Minute, Keep: 2}))
		time.Sleep(4 * time.Minute)
		all := must(c.Snapshots(ctx))
		if len(all) != 3 || all[0].Path != "/.snapshot/by-hand" || time.Since(all[1].Time) > 2*time.Minute {
			t.Errorf("the snapshots are %v", all)
		}
	})
}

func TestDiffFollowsMovesAndGivesRanges(t *testing.T) {
	t.Parallel()
	c := connect(t)
	build(t, c, "d/a/deep/", "d/a/deep/same", "d/a/written", "d/gone/", "d/gone/saved", "d/gone/lost", "d/quiet/", "d/quiet/same")
	ok(t, c.Snapshot(ctx, "d", "d/.snapshot/1", true))
	f := must(c.OpenFile(ctx, "d/a/written", os.O_WRONLY, 0))
	must(f.WriteAt([]byte("xx"), 2))
	must(f.WriteAt([]byte("x"), 20))
	build(t, c, "d/new/")
	ok(t, errors.Join(f.Close(), c.Rename(ctx, "d/a", "d/new/b"), c.Rename(ctx, "d/gone/saved", "d/kept"), c.RemoveAll(ctx, "d/gone")))
	ok(t, c.Snapshot(ctx, "d", "d/.snapshot/2", true))
	var got strings.Builder
	for _, change := range must(c.Diff(ctx, "d/.snapshot/1", "d/.snapshot/2")) {
		fmt.Fprintf(&got, "%s>%s %t %v\n", change.OldPath, change.NewPath, change.Moved, change.Ranges)
	}
	equal(t, "the changes", got.String(), `.>. false []
gone> false []
gone/lost> false []
gone/saved>kept true []
>new false []
a>new/b true []
a/written>new/b/written false [{2 4} {11 21}]
`)
	wantError(t, failure(c.Diff(ctx, "d/.snapshot/1", "d")), errors.ErrUnsupported)
}
