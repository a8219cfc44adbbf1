package fs_test

import (
	"fmt"
	iofs "io/fs"
	"os"
	"syscall"
	"testing"

	"github.com/gfs/gfs/fs"
)

func unnamed(t *testing.T, c *fs.Client, text string) *fs.File {
	f := must(c.CreateUnnamed(ctx, "/", 0o644))
	t.Cleanup(func() { _ = f.Close() })
	must(f.Write([]byte(text)))
	return f
}

func TestPublishReplacesOnlyTheVersionThatItExpects(t *testing.T) {
	inBothModes(t, func(t *testing.T, config fs.Config) {
		c := dial(t, config)
		free := fs.PublishOptions{Replaces: &fs.Version{}, Xattrs: map[string][]byte{"user.a": []byte("1")}}
		ok(t, unnamed(t, c, "first").Publish("f", free))
		equal(t, "the attribute", string(must(c.Xattrs(ctx, "f"))["user.a"]), "1")
		second, seen := unnamed(t, c, "second"), must(c.Stat(ctx, "f"))
		first := seen.Version()
		wantError(t, second.Publish("f", free), iofs.ErrExist)
		wantError(t, second.Publish("g", fs.PublishOptions{Replaces: &first}), iofs.ErrNotExist)

		// The overwrite keeps the size, and is not committed when the condition is sent.
		writer := must(c.OpenFile(ctx, "f", os.O_WRONLY, 0))
		must(writer.Write([]byte("F")))
		wantError(t, second.Publish("f", fs.PublishOptions{Replaces: &first}), iofs.ErrExist)
		wantError(t, c.RemoveUnchanged(ctx, "f", seen), iofs.ErrExist)
		ok(t, writer.Close())
		wantFile(t, c, "f", "First")

		ok(t, second.Publish("f", fs.PublishOptions{Replaces: new(must(c.Stat(ctx, "f")).Version())}))
		wantFile(t, c, "f", "second")
		wantError(t, second.Publish("g", fs.PublishOptions{}), iofs.ErrInvalid)
		ok(t, c.RemoveUnchanged(ctx, "f", must(c.Stat(ctx, "f"))))
		ok(t, c.Undelete(ctx, "f"))
		wantFile(t, c, "f", "second")
	})
}

func TestRemoveUnchangedKeepsADirectoryThatHasGainedAnAttribute(t *testing.T) {
	c := connect(t)
	build(t, c, "d/")
	seen := must(c.Stat(ctx, "d"))
	ok(t, c.SetXattr(ctx, "d", "user.a", nil))
	wantError(t, c.RemoveUnchanged(ctx, "d", seen), iofs.ErrExist)
	ok(t, c.RemoveUnchanged(ctx, "d", must(c.Stat(ctx, "d"))))
}

func TestLsubAndNofollowRefuseASymbolicLink(t *testing.T) {
	c := connect(t)
	build(t, c, "d/", "d/f")
	ok(t, c.Symlink(ctx, "d", "to-d"))
	ok(t, c.Symlink(ctx, "d/f", "to-f"))
	_, _, err := c.Lsub(ctx, "to-d")
	wantError(t, err, fs.ErrNotDir)
	wantError(t, failure(c.OpenFile(ctx, "to-f", syscall.O_NOFOLLOW, 0)), fs.ErrLoop)
	sub, _, err := c.Lsub(ctx, "d")
	ok(t, err)
	wantFile(t, sub, "f", "d/f")
}

func TestConcatTakesAllSourcesOrNone(t *testing.T) {
	inBothModes(t, func(t *testing.T, config fs.Config) {
		c := dial(t, config)
		build(t, c, "t", "a", "d/", "d/b")
		target := must(c.OpenFile(ctx, "t", os.O_WRONLY, 0))
		wantError(t, target.Concat("a", "d"), fs.ErrIsDir)
		wantError(t, target.Concat("a", "a"), iofs.ErrInvalid)
		ok(t, target.Concat("a", "d/b"))
		ok(t, target.Close())
		wantFile(t, c, "t", "tad/b")
		wantError(t, failure(c.Stat(ctx, "d/b")), iofs.ErrNotExist)
	})
}

func TestXattrOfEachGoesOnPastAFullReplyAndHidesWhatTheUserMayNotRead(t *testing.T) {
	c := connect(t)
	const files = 20
	for i := range files {
		name := fmt.Sprintf("%02d", i)
		if build(t, c, name); i != 3 {
			ok(t, c.SetXattr(ctx, name, "user.a", noise(i, 64<<10)))
		}
	}
	ok(t, c.Chmod(ctx, "05", 0o600))
	for i, got := range must(c.As(bob, bob).XattrOfEach(ctx, must(c.ReadDir(ctx, "/")), "user.a")) {
		if i == 3 || i == 5 {
			equal(t, "absent", got == nil, true)
		} else {
			sameBytes(t, "the attribute", got, noise(i, 64<<10))
		}
	}
}
