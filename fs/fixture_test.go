package fs_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	iofs "io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/gfs/gfs/fs"
)

var (
	ctx      = context.Background()
	seedFlag = flag.Uint64("seed", 0, "seed of the random tests; 0 picks one")
	homes    sync.Map // Of each test, its directory.
	lastHome atomic.Int32
)

const alice, bob, staff = 1001, 1002, 2000

// must is for calls whose failure is not the subject of a test.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func failure[T any](_ T, err error) error { return err }

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got error %v, want %v", err, want)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// dial connects as root.
func (c *cluster) dial(t *testing.T, config fs.Config) *fs.Client {
	t.Helper()
	config.Masters = c.masters
	client, err := fs.Dial(c.clients, config)
	ok(t, err)
	t.Cleanup(func() { _ = client.Close() }) // The test may have closed it.
	return client.As(0, 0)
}

// dial returns a new connection to the test's own directory in the shared cluster.
func dial(t *testing.T, config fs.Config) *fs.Client {
	t.Helper()
	c := shared.dial(t, config)
	home, known := homes.LoadOrStore(t, fmt.Sprint("/test", lastHome.Add(1)))
	if !known {
		ok(t, c.Mkdir(ctx, home.(string), 0o777))
		ok(t, c.Sync(ctx))
	}
	return must(c.Sub(ctx, home.(string)))
}

func connect(t *testing.T) *fs.Client {
	t.Helper()
	return dial(t, fs.Config{})
}

// inBothModes runs a test without and with Writeback.
func inBothModes(t *testing.T, test func(*testing.T, fs.Config)) {
	t.Parallel()
	for name, writeback := range map[string]bool{"default": false, "writeback": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, fs.Config{Writeback: writeback})
		})
	}
}

// build makes directories, whose names end in a slash, and files that hold their
// own names.
func build(t *testing.T, c *fs.Client, names ...string) {
	t.Helper()
	for _, name := range names {
		if strings.HasSuffix(name, "/") {
			ok(t, c.MkdirAll(ctx, name, 0o755))
		} else {
			ok(t, c.WriteFile(ctx, name, []byte(name), 0o644))
		}
	}
}

func wantFile(t *testing.T, c *fs.Client, name, want string) {
	t.Helper()
	got, err := c.ReadFile(ctx, name)
	if err != nil || string(got) != want {
		t.Errorf("%q holds %.100q (%v), want %.100q", name, got, err, want)
	}
}

// wantTree compares all the names below dir, in the form that build takes.
func wantTree(t *testing.T, c *fs.Client, dir string, want ...string) {
	t.Helper()
	var got []string
	ok(t, iofs.WalkDir(must(c.Sub(ctx, dir)).FS(ctx), ".", func(name string, e iofs.DirEntry, err error) error {
		if err == nil && e.IsDir() {
			name += "/"
		}
		got = append(got, name)
		return err
	}))
	if !slices.Equal(got[1:], want) {
		t.Errorf("%s has %q, want %q", dir, got[1:], want)
	}
}

func sameBytes(t *testing.T, what string, got, want []byte) {
	t.Helper()
	if !bytes.Equal(got, want) {
		at := 0
		for at < min(len(got), len(want)) && got[at] == want[at] {
			at++
		}
		t.Fatalf("%s: got %d bytes, want %d; they differ from %d", what, len(got), len(want), at)
	}
}

func seeded(t *testing.T) *rand.Rand {
	seed := *seedFlag
	if seed == 0 {
		seed = rand.Uint64()
	}
	t.Logf("-seed %d", seed)
	return rand.New(rand.NewPCG(seed, 0))
}

func noise(seed, n int) []byte {
	data := make([]byte, n)
	must(rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(data))
	return data
}

func inParallel(t *testing.T, n int, work func(i int) error) {
	t.Helper()
	var group errgroup.Group
	for i := range n {
		group.Go(func() error { return work(i) })
	}
	ok(t, group.Wait())
}
