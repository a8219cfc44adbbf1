package transfer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/tools/internal/inode"
)

// watchedStore shows check each state that a copy passes through.
type watchedStore struct {
	Local
	check func(inode.Inode)
}

func (s watchedStore) put(ctx context.Context, from *source, name string, mode fs.FileMode, replace bool, finish func(inode.Inode) error) error {
	return s.Local.put(ctx, from, name, mode, replace, s.watching(finish))
}

func (s watchedStore) with(ctx context.Context, name string, kind fs.FileMode, use func(inode.Inode) error) error {
	return s.Local.with(ctx, name, kind, s.watching(use))
}

func (s watchedStore) watching(use func(inode.Inode) error) func(inode.Inode) error {
	return func(file inode.Inode) error {
		s.check(file)
		return use(watchedInode{file, s.check})
	}
}

type watchedInode struct {
	inode.Inode
	check func(inode.Inode)
}

func (w watchedInode) checked(err error) error      { w.check(w.Inode); return err }
func (w watchedInode) Chmod(mode fs.FileMode) error { return w.checked(w.Inode.Chmod(mode)) }
func (w watchedInode) Chown(uid, gid int) error     { return w.checked(w.Inode.Chown(uid, gid)) }
func (w watchedInode) RemoveXattr(key string) error { return w.checked(w.Inode.RemoveXattr(key)) }

func (w watchedInode) SetXattr(key string, value []byte) error {
	return w.checked(w.Inode.SetXattr(key, value))
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// randomACL may name one of the users 2 and 3, and one of the groups 1 to 3.
func randomACL(random *rand.Rand) posix.ACL {
	if random.IntN(2) == 0 {
		return posix.ACLOfMode(random.Uint32N(0o1000))
	}
	l := posix.ACL{2, 0, 0, 0}
	for tag := byte(1); tag <= 0x20; tag <<= 1 {
		id := map[byte]int{2: 2 + random.IntN(2), 8: 1 + random.IntN(3)}[tag]
		l = append(l, tag, 0, byte(random.IntN(8)), 0, byte(id), 0, 0, 0)
	}
	return l
}

// admits has a bit for each user, set of groups, and kind of access.
func admits(a attrs) (bits uint64) {
	for i := range uint32(2 * 8 * 3) {
		user := &wire.Cred{Uid: 2 + i%2, Gid: 9}
		for group := range uint32(3) {
			if i/2>>group&1 != 0 {
				user.Groups = append(user.Groups, group+1)
			}
		}
		if posix.Allowed(user, &wire.Attr{Uid: uint32(a.uid), Gid: uint32(a.gid), Mode: a.acl.Mode()}, a.acl, 1<<(i/16)) {
			bits |= 1 << i
		}
	}
	return bits
}

func TestACopyIsAtNoMomentMoreOpenThanItsOriginal(t *testing.T) {
	if os.Geteuid() != 0 && os.Getenv("CI") == "" {
		t.Skip("this test needs root, to give files away")
	}
	random, ctx, top := rand.New(rand.NewPCG(1, 1)), t.Context(), t.TempDir()
	for round := range 400 {
		dir := fmt.Sprint(top, "/", round)
		from, to, kind := Place{Store: Local{}, Path: dir + "/from"}, Place{Store: Local{}, Path: dir + "/to"}, fs.FileMode(0)
		must(t, os.Mkdir(dir, 0o755))
		if round%2 == 0 {
			kind = fs.ModeDir
			must(t, os.Mkdir(from.Path, 0o700))
		} else {
			must(t, os.WriteFile(from.Path, []byte("secret"), 0o600))
		}
		must(t, os.Chown(dir, 0, 1+random.IntN(3)), os.Chmod(dir, 0o755|fs.ModeSetgid), unix.Setxattr(dir, posix.DefaultACL, randomACL(random), 0))
		// The copier may take itself for a user who cannot keep the owner, and perhaps not the group.
		c := &Copier{uid: random.IntN(2), groups: []int{1}, Options: Options{Archive: random.IntN(2) == 0, Progress: func(int64) {}, Lost: func(err error) { t.Error(err) }}}
		var there fs.FileInfo
		var admitted uint64 // By the copy that is there.
		for range 3 {
			must(t, os.Chown(from.Path, 1, 1+random.IntN(3)), unix.Setxattr(from.Path, posix.AccessACL, randomACL(random), 0))
			original, err := from.attrs(ctx, kind)
			info, statErr := os.Lstat(from.Path)
			must(t, err, statErr)
			var last attrs
			to.Store = watchedStore{check: func(file inode.Inode) {
				last, err = readAttrs(file)
				if must(t, err); admits(last)&^admits(original)&^admitted != 0 {
					t.Fatalf("round %d: %+v is more open than %+v", round, last, original)
				}
			}}
			if kind.IsDir() {
				made, err := c.Dir(ctx, from, to, there)
				must(t, err)
				must(t, made.Finish(ctx))
			} else if !c.Keep(ctx, from, info, to, there) {
				must(t, c.File(ctx, from, to, there))
			}
			if got, want := admits(last), admits(original); got&^want != 0 || c.uid == 0 && got != want {
				t.Fatalf("round %d: %+v became %+v", round, original, last)
			}
			if !c.Archive || c.uid != 0 {
				break
			}
			admitted = admits(last)
			there, err = os.Lstat(to.Path)
			must(t, err)
		}
	}
}
