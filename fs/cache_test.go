package fs_test

import (
	"fmt"
	iofs "io/fs"
	"os"
	"testing"

	"github.com/gfs/gfs/fs"
)

func TestRepeatedLooksMakeNoCall(t *testing.T) {
	simulate(t, 1, 3, func(t *testing.T, cluster *cluster) {
		build(t, cluster.dial(t, fs.Config{}), "a/b/", "a/b/f")
		c := cluster.dial(t, fs.Config{})
		look := func() {
			wantFile(t, c, "a/b/f", "a/b/f")
			wantTree(t, c, "a", "b/", "b/f")
			wantError(t, failure(c.Stat(ctx, "a/absent")), iofs.ErrNotExist)
		}
		if cluster.calls(t, "read", look) == 0 {
			t.Error("the first look was not counted")
		}
		look() // The first one recalled delegations, which leaves some of it uncached.
		equal(t, "calls", cluster.calls(t, "read", look), 0)
	})
}

func TestCommitsOfSmallFiles(t *testing.T) {
	simulate(t, 1, 3, func(t *testing.T, cluster *cluster) {
		const files, upkeep = 100, 6 // Delegations and chunks take commits of their own.
		for writeback, most := range map[bool]int{false: files + upkeep, true: files / 5} {
			c, dir := cluster.dial(t, fs.Config{Writeback: writeback}), fmt.Sprint(writeback, "/")
			build(t, c, dir, dir+"first")
			commits := cluster.calls(t, "command", func() {
				for i := range files {
					build(t, c, fmt.Sprint(dir, i))
				}
				ok(t, c.Sync(ctx))
			})
			if commits > most || !writeback && commits < files {
				t.Errorf("with Writeback %v, %d files took %d commits", writeback, files, commits)
			}
			ok(t, c.Close())
		}
	})
}

// Each look fills the cache that the next change must invalidate.
func TestCachesAreNeverStale(t *testing.T) {
	t.Parallel()
	clients := []*fs.Client{connect(t), connect(t)}
	build(t, clients[0], "d/", "held")
	held := []*fs.File{must(clients[0].Open(ctx, "held")), must(clients[1].Open(ctx, "held"))}
	for i := range 10 {
		changer, looker, text := clients[i%2], clients[1-i%2], fmt.Sprint(i)
		wantError(t, failure(looker.Stat(ctx, "d/f")), iofs.ErrNotExist)
		wantTree(t, looker, "d")
		build(t, changer, "d/f")
		wantFile(t, looker, "d/f", "d/f")
		wantTree(t, looker, "d", "f")
		ok(t, changer.WriteFile(ctx, "d/f", []byte(text), 0))
		wantFile(t, looker, "d/f", text)
		ok(t, changer.Chmod(ctx, "d/f", 0o600))
		equal(t, "listed mode", must(looker.ReadDir(ctx, "d"))[0].Mode(), 0o600)
		equal(t, "xattrs", len(must(looker.Xattrs(ctx, "d/f"))), 0)
		ok(t, changer.SetXattr(ctx, "d/f", "user.n", []byte(text)))
		equal(t, "xattr", string(must(looker.Xattrs(ctx, "d/f"))["user.n"]), text)
		ok(t, changer.Rename(ctx, "d", "e"))
		wantError(t, failure(looker.Stat(ctx, "d/f")), iofs.ErrNotExist)
		ok(t, changer.Rename(ctx, "e", "d"))
		ok(t, changer.Remove(ctx, "d/f"))

		f, got := must(changer.OpenFile(ctx, "held", os.O_WRONLY, 0)), []byte{0}
		must(f.Write([]byte(text)))
		ok(t, f.Close())
		must(held[1-i%2].ReadAt(got, 0))
		equal(t, "through an open file", string(got), text)
	}
}

func TestALookRecallsADirectory(t *testing.T) {
	inBothModes(t, func(t *testing.T, config fs.Config) {
		delegate, other := dial(t, config), connect(t)
		for i := range 5 {
			dir := fmt.Sprint(i, "/")
			build(t, delegate, dir, dir+"closed", dir+"removed", dir+"sub/")
			ok(t, delegate.Remove(ctx, dir+"removed"))
			open := must(delegate.Create(ctx, dir+"open"))
			wantError(t, other.Mkdir(ctx, dir+"open", 0o755), iofs.ErrExist)
			wantTree(t, other, dir, "closed", "open", "sub/")
			wantFile(t, other, dir+"closed", dir+"closed")
			ok(t, open.Close())
		}
	})
}
