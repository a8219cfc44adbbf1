package mirror

import (
	"context"
	"errors"
	"flag"
	"fmt"
	iofs "io/fs"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/gfs/gfs/chunkd"
	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/masterd"
)

var (
	background = context.Background()
	quiet      = slog.New(slog.DiscardHandler)
	master     string
	seeds      = flag.Int("seeds", 4, "how many seeds the random test tries")
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func ok(errs ...error) { must(0, errors.Join(errs...)) }

func freeAddress() string {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	defer l.Close()
	return l.Addr().String()
}

// TestMain runs a master and a chunkserver in this process.
func TestMain(m *testing.M) {
	dir := must(os.MkdirTemp("", "gfs-mirror-test"))
	defer os.RemoveAll(dir)
	ctx, stop := context.WithCancel(background)
	var daemons sync.WaitGroup
	defer daemons.Wait()
	defer stop()
	master = freeAddress()
	config := masterd.Defaults()
	config.Dir, config.Listen, config.Logger = dir+"/master", master, quiet
	daemons.Go(func() { ok(masterd.Run(ctx, config)) })
	daemons.Go(func() {
		ok(chunkd.Run(ctx, chunkd.Config{Dirs: []string{dir + "/chunks"}, Listen: "127.0.0.1:0", Masters: []string{master}, Logger: quiet}))
	})
	m.Run()
}

func dial() *fs.Client {
	return must(fs.Dial(background, fs.Config{Masters: []string{master}, Logger: quiet}))
}

// pair is a source, "src" in its client, and a destination.
type pair struct {
	*testing.T
	*fs.Client
	home, dst string
}

func newPair(t *testing.T) *pair {
	t.Parallel()
	client, home := dial(), "/"+strings.ReplaceAll(t.Name(), "/", "-")+fmt.Sprint(rand.Uint64())
	t.Cleanup(func() { _ = client.Close() })
	ok(client.MkdirAll(background, home+"/src", 0o755), client.Mkdir(background, home+"/out", 0o755))
	return &pair{t, must(client.Sub(background, home)), home, t.TempDir() + "/copy"}
}

// run has a session of its own, whose end keeps a run that was cut short from doing more.
func (p *pair) run(ctx context.Context, progress func(int64)) (Copied, error) {
	client := dial()
	defer client.Close()
	return Run(ctx, Options{
		Client: client, Source: p.home + "/src", Destination: p.dst, Lost: func(err error) { p.Error(err) },
		Progress: func(int64) (func(int64), func()) { return progress, func() {} },
	})
}

// mirror runs to the end, and compares.
func (p *pair) mirror() Copied {
	p.Helper()
	copied, err := p.run(background, func(int64) {})
	if err != nil {
		p.Fatal(err)
	}
	got, want := describe(os.DirFS(p.dst)), describe(must(p.Sub(background, "src")).FS(background))
	for _, name := range slices.Concat(slices.Collect(maps.Keys(got)), slices.Collect(maps.Keys(want))) {
		if got[name] != want[name] {
			p.Fatalf("%s is %.200q, want %.200q", name, got[name], want[name])
		}
	}
	if snapshots := must(p.ReadDir(background, "src/.snapshot")); len(snapshots) != 1 {
		p.Fatalf("the source has %d snapshots", len(snapshots))
	}
	return copied
}

// describe names each file's first link, so that two trees agree on which are one file.
func describe(tree iofs.FS) map[string]string {
	all, first := map[string]string{}, map[uint64]string{}
	ok(iofs.WalkDir(tree, ".", func(name string, entry iofs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, content, ino := must(entry.Info()), "", uint64(0)
		if st, local := info.Sys().(*syscall.Stat_t); local {
			ino = st.Ino
		} else {
			ino = info.(fs.Info).Ino()
		}
		if first[ino] == "" {
			first[ino] = name
		}
		if info.Mode().IsRegular() {
			content = string(must(iofs.ReadFile(tree, name)))
		} else if !info.IsDir() {
			content = must(iofs.ReadLink(tree, name))
		}
		all[name] = fmt.Sprint(info.Mode(), info.ModTime().UnixNano(), first[ino], len(content), content)
		return nil
	}))
	return all
}

func (p *pair) put(name, text string) { ok(p.WriteFile(background, name, []byte(text), 0o644)) }

// change makes one random change, inside the source or beside it. Many are refused, which does no harm.
func (p *pair) change(random *rand.Rand) {
	anyName := func() string {
		name := []string{"src", "src", "src", "out"}[random.IntN(4)]
		for {
			name = path.Join(name, string(rune('a'+random.IntN(3))))
			if info, err := p.Lstat(background, name); err != nil || !info.IsDir() || random.IntN(3) == 0 {
				return name
			}
		}
	}
	name := anyName()
	if info, err := p.Lstat(background, name); err == nil && info.Type() == os.ModeSymlink {
		_ = p.Remove(background, name)
	}
	switch roll := random.IntN(20); {
	case roll < 4:
		_ = p.Mkdir(background, name, 0o755)
	case roll < 9:
		if f, err := p.OpenFile(background, name, os.O_WRONLY|os.O_CREATE, 0o644); err == nil {
			before := must(f.Stat())
			must(f.WriteAt(fmt.Append(nil, random.Uint64()), random.Int64N(10_000)))
			switch roll {
			case 4:
				ok(f.Truncate(random.Int64N(10_000)))
			case 5:
				ok(f.Truncate(random.Int64N(5000)), f.Truncate(before.Size()), f.Chtimes(time.Time{}, before.ModTime()))
			}
			ok(f.Close())
		}
	case roll < 14:
		_ = p.Rename(background, name, anyName())
	case roll < 16:
		_ = p.Link(background, name, anyName())
	case roll < 17:
		_ = p.Symlink(background, "../"+path.Base(anyName()), name)
	case roll < 18:
		_ = p.Chmod(background, name, 0o700|os.FileMode(random.IntN(0o100)))
	case roll < 19:
		_ = p.RemoveAll(background, name)
	}
}

// shortLived is a context that ends once it has been looked at so often.
type shortLived struct {
	context.Context
	cancel context.CancelFunc
	looks  atomic.Int64
}

func (d *shortLived) Value(key any) any {
	if d.looks.Add(-1) == 0 {
		d.cancel()
	}
	return d.Context.Value(key)
}

func (d *shortLived) Err() error {
	d.Value(nil)
	return d.Context.Err()
}

func TestAMirrorIsExactThroughRandomChangesAndInterruptions(t *testing.T) {
	var cutShort sync.Map
	t.Cleanup(func() {
		for _, stage := range []string{clearing, filling} {
			if _, seen := cutShort.Load(stage); !seen && !t.Failed() {
				t.Errorf("no run was cut short while %s", stage)
			}
		}
	})
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			p, random := newPair(t), rand.New(rand.NewPCG(seed, 0))
			for round := range 40 {
				for range 1 + random.IntN(15) {
					p.change(random)
				}
				if random.IntN(2) == 0 && round < 39 {
					ctx := &shortLived{}
					ctx.Context, ctx.cancel = context.WithCancel(background)
					ctx.looks.Store(1 + random.Int64N(150))
					if _, err := p.run(ctx, func(int64) {}); err != nil && ctx.Context.Err() == nil {
						t.Fatal(err)
					} else if dir, err := os.Open(p.dst); err == nil {
						cutShort.Store(must(tree{dir}.readState()).Stage, true)
						ok(dir.Close())
					}
				} else {
					p.mirror()
				}
			}
		})
	}
}

func TestARenamedDirectoryArrivesWithItsFilesAndCostsNoBytes(t *testing.T) {
	p := newPair(t)
	ok(p.MkdirAll(background, "src/a/b", 0o755))
	p.put("src/a/b/file", "unchanged")
	p.put("src/other", "unchanged")
	p.mirror()
	ok(p.Rename(background, "src/a/b", "src/b"), p.Rename(background, "src/a", "src/b/a"), p.Rename(background, "src/other", "src/a"))
	if copied := p.mirror(); copied != (Copied{}) {
		t.Errorf("it copied %+v", copied)
	}
}

func TestALinkMayTurnIntoAFileOrADirectory(t *testing.T) {
	p, outside := newPair(t), t.TempDir()
	ok(p.Symlink(background, outside+"/file", "src/file"), p.Symlink(background, outside, "src/dir"))
	p.mirror()
	ok(p.Remove(background, "src/file"), p.Remove(background, "src/dir"), p.Mkdir(background, "src/dir", 0o755))
	p.put("src/file", "text")
	p.put("src/dir/inner", "text")
	if p.mirror(); len(must(os.ReadDir(outside))) > 0 {
		t.Error("it wrote through a link")
	}
}

func TestALinkThatIsPlantedInTheMirrorIsNotFollowed(t *testing.T) {
	p, outside := newPair(t), t.TempDir()
	ok(p.Mkdir(background, "src/dir", 0o755), os.WriteFile(outside+"/old", nil, 0o644))
	p.put("src/dir/old", "text")
	p.mirror()
	ok(os.RemoveAll(p.dst+"/dir"), os.Symlink(outside, p.dst+"/dir"), p.Rename(background, "src/dir/old", "src/dir/new"))
	if _, err := p.run(background, func(int64) {}); err == nil || !strings.Contains(err.Error(), `taken the directory "dir"`) {
		t.Errorf("the run gives %v", err)
	}
	if names := must(filepath.Glob(outside + "/*")); !slices.Equal(names, []string{outside + "/old"}) {
		t.Errorf("outside the mirror are %v", names)
	}
}

func TestAChangeThroughAnotherLinkOrWhileTheMirrorIsAwayArrives(t *testing.T) {
	p := newPair(t)
	p.put("src/file", "first")
	ok(p.Link(background, "src/file", "out/link"))
	p.mirror()
	ok(os.Rename(filepath.Dir(p.dst), filepath.Dir(p.dst)+"-away"))
	p.put("out/link", "again")
	if _, err := p.run(background, func(int64) {}); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("with its filesystem away, a run gives %v", err)
	}
	ok(os.Rename(filepath.Dir(p.dst)+"-away", filepath.Dir(p.dst)))
	p.mirror()
}

func TestAFileThatIsCutOffInMidCopyIsShortAndIsCopiedAgain(t *testing.T) {
	p, data := newPair(t), strings.Repeat("x", 3*bufferSize)
	p.put("src/large", data)
	ctx, cancel := context.WithCancel(background)
	if _, err := p.run(ctx, func(int64) { cancel() }); err == nil {
		t.Fatal("the run has succeeded")
	}
	if size := must(os.Stat(p.dst + "/large")).Size(); size >= int64(len(data)) || must(StatusOf(p.dst)).Whole {
		t.Errorf("the file has %d bytes, and the mirror is %+v", size, must(StatusOf(p.dst)))
	}
	p.mirror()
}

func TestAMirrorGoesOnAfterItsSourceIsRestored(t *testing.T) {
	p := newPair(t)
	p.put("src/kept", "old")
	ok(p.Snapshot(background, "src", "out/before", false))
	p.put("src/later", "new")
	p.mirror()
	ok(p.RestoreSnapshot(background, "out/before", "src"))
	p.mirror()
}

func TestADestinationThatHoldsSomethingElseIsRefused(t *testing.T) {
	p := newPair(t)
	ok(p.MkdirAll(background, "src/src", 0o755))
	p.mirror()
	refused := func(p *pair, cause string) {
		t.Helper()
		if _, err := p.run(background, func(int64) {}); err == nil || !strings.Contains(err.Error(), cause) || len(must(os.ReadDir(p.dst))) != 1 {
			t.Errorf("the run gives %v, want %q", err, cause)
		}
	}
	other := *p
	other.home += "/out"
	ok(p.Mkdir(background, "out/src", 0o755))
	refused(&other, "mirror of another directory")
	other.home = p.home + "/src" // It shows the snapshots of the directory above.
	refused(&other, "mirror of another directory")
	ok(Detach(p.dst))
	refused(p, "not a mirror")
}

func TestAMirrorThatIsRefusedItsSnapshotLeavesTheDestinationAsItWas(t *testing.T) {
	p := newPair(t)
	refused := func(dst string) {
		t.Helper()
		if _, err := Run(background, Options{Client: p.As(54321, 54321), Source: "src", Destination: dst}); !errors.Is(err, os.ErrPermission) {
			t.Fatalf("the run of a user who does not own the source gives %v", err)
		}
	}
	refused(p.dst)
	if _, err := os.Stat(p.dst); !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("a destination that was missing gives %v", err)
	}
	ok(os.Mkdir(p.dst, 0o755))
	refused(p.dst)
	if _, err := StatusOf(p.dst); !errors.Is(err, errNoMirror) {
		t.Errorf("a destination that was empty gives %v", err)
	}
	p.put("src/file", "text")
	p.mirror()
	refused(p.dst)
	p.mirror()
}
