package transfer

import (
	"os"
	"strings"
	"testing"
)

func TestNothingFollowsADirectoryThatIsSwappedForALink(t *testing.T) {
	ctx := t.Context()
	t.Chdir(t.TempDir())
	must(t, os.MkdirAll("from/a/b", 0o755), os.Chmod("from/a", 0o777), os.WriteFile("from/file", nil, 0o644), os.Symlink("file", "from/link"), os.MkdirAll("other/b", 0o700))
	c, err := New(Options{Archive: true, Progress: func(int64) {}, Lost: func(err error) { t.Error(err) }})
	must(t, err)
	at := func(name string) Place { return Place{Store: Local{}, Path: name} }
	a, err := c.Dir(ctx, at("from/a"), at("a"), nil)
	must(t, err)
	if info, err := os.Stat("a"); err != nil || c.uid == 0 && info.Mode()&0o022 != 0 {
		t.Errorf("others may write a directory that root is filling: %v, %v", info, err)
	}
	inA := func(name string) Place { return Place{Local{}, "a/" + name, a.ID()} }
	b, err := c.Dir(ctx, at("from/a/b"), inA("b"), nil)
	must(t, err, os.Rename("a", "moved"), os.Symlink("other", "a"))

	there, err := os.Lstat("a/b")
	must(t, err)
	_, errNew := c.Dir(ctx, at("from/a/b"), inA("new"), nil)
	_, errOld := c.Dir(ctx, at("from/a/b"), inA("b"), there)
	for what, err := range map[string]error{
		"finishing":        b.Finish(ctx),
		"a new directory":  errNew,
		"an old directory": errOld,
		"a file":           c.File(ctx, at("from/file"), inA("file"), nil),
		"a symbolic link":  c.Symlink(ctx, at("from/link"), inA("link"), nil),
		"a hard link":      Link(ctx, at("from/file"), inA("hard"), nil),
	} {
		if err == nil || !strings.Contains(err.Error(), "was replaced during the copy") {
			t.Errorf("%s: got %v", what, err)
		}
	}
	names, _ := os.ReadDir("other")
	if now, err := os.Stat("other/b"); err != nil || now.Mode() != there.Mode() || len(names) != 1 {
		t.Errorf("the link led to changes: %v, %v, %v", now, names, err)
	}
}
