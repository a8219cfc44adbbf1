package namespace

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

func TestSnapshotNeverLetsAUserReadMore(t *testing.T) {
	const seed = 1
	random := rand.New(rand.NewPCG(seed, 0))
	everyone := []*wire.Cred{root, alice, bob, carol, {Uid: 4, Gid: team}}
	anyone := func() *wire.Cred { return everyone[random.IntN(len(everyone))] }
	paths, copied := []string{"/a", "/a/b", "/a/b/c", "/a/b/c/f"}, 0
	for round := range 1500 {
		f := &fixture{Machine: New(), t: t}
		f.own(&wire.StartSession{Session: 1})
		for i, name := range paths {
			mode := []uint32{0o777, 0o777, 0o755, 0o750, 0o705, 0o711, 0o700, 0o770}[random.IntN(8)]
			ino := f.make(name, mode|[]uint32{directory, directory, directory, regular}[i], anyone().Uid, []uint32{team, carol.Gid}[random.IntN(2)])
			if random.IntN(5) == 0 {
				f.must(root, &wire.SetXattr{Ino: ino, Name: []byte(posix.AccessACL), Value: listFor(mode, anyone().Uid, 7*random.Uint32N(2))})
			}
		}
		top, to, maker := 1+random.IntN(3), []string{"/copy", "/a/copy"}[random.IntN(2)], anyone()
		m := f.snapshotOf(paths[top], to)
		m.Restore = maker != root && maker.Uid != f.resolve(root, paths[top]).Uid && random.IntN(2) == 0
		if !f.readable(maker, paths[top]) || f.send(by(maker, m)).Outcome.Results[0].Failure != nil {
			continue
		}
		copied++
		for _, name := range paths[top:] {
			for _, user := range everyone {
				if f.readable(user, to+name[len(paths[top]):]) && !f.readable(user, name) {
					t.Fatalf("seed %d, round %d: user %d reads %s in %v", seed, round, user.Uid, name, m)
				}
			}
		}
	}
	if copied < 500 {
		t.Errorf("only %d snapshots were made", copied)
	}
}

func TestSnapshotOfAFileThatLostItsPublicName(t *testing.T) {
	f := newFixture(t)
	f.make("/private", directory|0o700, alice.Uid, team)
	f.make("/private/f", regular|0o644, alice.Uid, team)
	f.must(alice, f.linking("/private/f", "/public"))
	f.must(alice, f.removal("/public", wire.Remove_FILE))
	if f.must(alice, f.snapshotOf("/private/f", "/copy")); f.readable(carol, "/copy") || !f.readable(alice, "/copy") {
		t.Error("only alice should be able to read the copy")
	}
}

func TestSnapshotKeepsOwnerAndModeWhereThatHidesNothing(t *testing.T) {
	f := newFixture(t)
	f.make("/home", directory|0o700, alice.Uid, team)
	f.make("/home/tree", directory|0o2755, bob.Uid, team)
	f.make("/file", regular|0o644, bob.Uid, team)
	for from, to := range map[string]string{"/home/tree": "/home/copy", "/file": "/copy"} {
		if got, want := f.must(alice, f.snapshotOf(from, to)).Attr, f.resolve(root, from); got.Mode != want.Mode || got.Uid != want.Uid || got.Mtime != want.Mtime {
			t.Errorf("the copy of %v is %v", want, got)
		}
	}
}

func TestOwnerRestoresFromAPrivatePlace(t *testing.T) {
	f := newFixture(t)
	f.make("/home", directory|0o700, alice.Uid, team)
	f.make("/tree", directory|0o755, alice.Uid, team)
	f.must(alice, f.snapshotOf("/tree", "/home/copy"))
	restore := f.restoring("/home/copy", "/tree")
	restore.ReadOnly = true // It has no meaning for a restore.
	f.must(alice, restore)
	f.expectMode("/tree", 0o755)
	f.must(alice, f.removal("/tree", wire.Remove_TREE))
}

func TestMakerDeletesASnapshotOfAnothersTree(t *testing.T) {
	f := newFixture(t)
	f.make("/tree", directory|0o755, alice.Uid, team)
	f.make("/tree/f", regular|0o644, alice.Uid, team)
	f.must(bob, f.snapshotOf("/tree", "/copy"))
	f.expect(wire.Kind_NOT_PERMITTED, carol, f.removal("/copy", wire.Remove_SNAPSHOT))
	f.must(bob, f.removal("/copy", wire.Remove_SNAPSHOT))
}

// startSnapshot leaves /copy of a tree of empty directories half made.
func (f *fixture) startSnapshot() {
	setBudgets(f.t, 10, purgeBudget)
	f.make("/tree", directory|0o755, 0, 0)
	for i := range 50 {
		f.make(fmt.Sprint("/tree/", i), directory|0o755, 0, 0)
	}
	if !f.send(op(f.snapshotOf("/tree", "/copy"))).Unfinished {
		f.t.Fatal("the snapshot took one command")
	}
}

func TestHalfMadeSnapshotIsOutOfReach(t *testing.T) {
	f := newFixture(t)
	f.startSnapshot()
	f.expect(wire.Kind_STALE, root, &wire.Remove{Parent: f.job.top, Name: []byte("0"), What: wire.Remove_EMPTY_DIR})
	f.expect(wire.Kind_STALE, root, &wire.Snapshot{Source: f.job.top, Parent: wire.RootIno, Name: []byte("again")})
	if _, ok := f.Checkpoint(); ok {
		t.Error("a checkpoint would lose the snapshot")
	}
}

func TestEmptyDirectoriesCountAgainstTheBudget(t *testing.T) {
	f := newFixture(t)
	for f.startSnapshot(); f.Copying(); {
		before := f.job.tasks
		if f.own(&wire.ContinueSnapshot{}); !f.Copying() && before.count > copyBudget {
			t.Fatalf("one command visited %d directories", before.count)
		}
	}
}

func TestEndedSessionPublishesNoSnapshot(t *testing.T) {
	f := newFixture(t)
	f.startSnapshot()
	for f.own(&wire.EndSession{Session: 1}); f.Copying(); {
		f.own(&wire.ContinueSnapshot{})
	}
	if f.ino("/copy") != 0 || len(f.Orphans(0, 10)) != 1 {
		t.Error("the copy should be an orphan")
	}
}

func TestChunkOutlivesItsFileWhileASnapshotIsCopied(t *testing.T) {
	f := newFixture(t)
	setBudgets(t, 1, purgeBudget)
	f.make("/tree", directory|0o755, 0, 0)
	ino := f.make("/tree/f", regular|0o644, 0, 0)
	f.fill(ino, 0, 10)
	f.send(op(f.snapshotOf("/tree", "/copy")))
	f.must(root, &wire.SetAttr{Ino: ino, Size: new(uint64(0))})
	for f.own(&wire.Collect{Handles: []uint64{1}}); f.Copying(); {
		f.own(&wire.ContinueSnapshot{})
	}
	if chunk, _ := f.Chunk(1); chunk.Length == 0 || f.resolve(root, "/copy/f").GetStored() != 10 {
		t.Error("the snapshot has lost its data")
	}
}
