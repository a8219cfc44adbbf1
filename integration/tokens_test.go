package integration

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/vfs"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
	"github.com/gfs/gfs/fs/wire/chunktoken"
	"github.com/gfs/gfs/integration/internal/cluster"
)

// clientKeys issues a client's certificate, and returns its directory and serial.
func clientKeys(t *testing.T, c *cluster.Cluster, h keys.Principal) (dir string, serial uint64) {
	authority, err := keys.OpenAuthority(c.Keys)
	cluster.Must(t, err)
	h.Role, h.Name, h.Expires, dir = keys.Client, "tenant", time.Now().Add(time.Hour), t.TempDir()
	h, err = authority.Issue(dir, h)
	cluster.Must(t, err)
	return dir, h.Serial
}

// A grant is where a file starts, and the token that some keys get for it.
type grant struct {
	t *testing.T
	chunkio.Source
	*wire.Extent
}

func grantFor(t *testing.T, c *cluster.Cluster, keysDir string, ino uint64) grant {
	t.Helper()
	client, err := vfs.Dial(t.Context(), vfs.Config{Masters: c.MasterAddresses(), Keys: keysDir})
	cluster.Must(t, err)
	defer client.Close()
	reply, err := client.Ask(t.Context(), layoutOf(ino))
	cluster.Must(t, err)
	l := reply.Entries[0].Layout
	return grant{t, chunkio.Source{Handle: l.Locations[0].Handle, Replicas: l.Locations[0].Replicas, Token: chunktoken.From(l.Tokens)}, l.Extents[0]}
}

func (g grant) read(offset, length uint32) ([]byte, error) {
	reader := chunkio.NewReader(transport.Network{})
	defer reader.Close()
	data := make([]byte, length)
	return data, reader.Read(g.t.Context(), g.Source, offset, data)
}

func inoOf(t *testing.T, client *fs.Client, name string) uint64 {
	t.Helper()
	info, err := client.Stat(t.Context(), name)
	cluster.Must(t, err)
	return info.Ino()
}

func wantContents(t *testing.T, f *fs.File, want []byte) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := f.ReadAt(got, 0); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s has wrong bytes, or %v", f.Name(), err)
	}
}

func TestConfinedClientSeesNothingOfItsNeighbours(t *testing.T) {
	s, ctx := cluster.Shared(t), t.Context()
	admin := s.ClientWith(fs.Config{Writeback: true}).As(0, 0)
	cluster.Must(t, admin.Mkdir(ctx, s.Home+"/own", 0o755))
	cluster.Must(t, admin.Mkdir(ctx, s.Home+"/other", 0o700))
	text := func(i int) []byte { return bytes.Repeat([]byte{'a' + byte(i)}, 700) }
	const pairs = 20
	for i := range pairs {
		cluster.Must(t, admin.WriteFile(ctx, fmt.Sprint(s.Home, "/own/", i), text(i), 0o644))
		cluster.Must(t, admin.WriteFile(ctx, fmt.Sprint(s.Home, "/other/", i), []byte("SECRET"), 0o600))
	}
	cluster.Must(t, admin.Sync(ctx))

	for dir, principal := range map[string]keys.Principal{"/": {Subtree: s.Home + "/own"}, s.Home + "/own/": {User: &keys.User{UID: 1000, GID: 1000}}} {
		confined, _ := clientKeys(t, s.Cluster, principal)
		sharing := 0
		for _, i := range []int{3, 10, 17} {
			ino := inoOf(t, admin, fmt.Sprint(s.Home, "/own/", i))
			g := grantFor(t, s.Cluster, confined, ino)
			start, end := g.ChunkOffset-g.ChunkOffset%wire.BlockSize, uint32(wire.Blocks(int(g.ChunkOffset+g.Length))*wire.BlockSize)
			got, err := g.read(start, end-start)
			if err != nil || !bytes.Equal(bytes.Trim(got, "\x00"), text(i)) {
				t.Errorf("the blocks of file %d show more than it, or %v", i, err)
			}
			if _, err := g.read(end, 1); !errors.Is(err, wire.Kind_ACCESS) {
				t.Errorf("the next block gave %v", err)
			}
			if whole, _ := grantFor(t, s.Cluster, s.Keys, ino).read(start, end-start); bytes.Contains(whole, []byte("SECRET")) {
				sharing++
			}
		}
		if sharing == 0 {
			t.Error("no file shares a block with a secret, so this proves nothing")
		}
		client := s.ClientWith(fs.Config{Keys: confined})
		for i := range pairs {
			if got, err := client.ReadFile(ctx, fmt.Sprint(dir, i)); err != nil || !bytes.Equal(got, text(i)) {
				t.Errorf("file %d has wrong bytes, or %v", i, err)
			}
		}
	}
}

func TestOpenFilesOutlastTheirTokens(t *testing.T) {
	t.Parallel()
	c, ctx := cluster.Start(t, cluster.Options{Masters: 1, MasterFlags: []string{"--token-lifetime", "2s"}}), t.Context()
	admin := c.Client().As(0, 0)
	cluster.Must(t, admin.Mkdir(ctx, "/home", 0o755))
	cluster.Must(t, admin.Chown(ctx, "/home", 1000, 1000))
	confined, _ := clientKeys(t, c, keys.Principal{Subtree: "/home", User: &keys.User{UID: 1000, GID: 1000}})
	client, data := c.ClientWith(fs.Config{Keys: confined}).As(1000, 1000), cluster.Bytes(1, 3<<20+5)
	cluster.Must(t, client.Mkdir(ctx, "/dir", 0o755))
	var files []*fs.File
	for _, name := range []string{"/plain", "/unreadable", "/dir/deleted"} {
		f, err := client.Create(ctx, name)
		cluster.Must(t, err)
		defer f.Close()
		_, err = f.Write(data)
		cluster.Must(t, errors.Join(err, f.Sync()))
		files = append(files, f)
	}
	cluster.Must(t, errors.Join(client.Chmod(ctx, "/unreadable", 0), client.Remove(ctx, "/dir/deleted"), client.Remove(ctx, "/dir")))
	for _, f := range files {
		wantContents(t, f, data) // Its layout is now in the cache.
	}

	// One chunk stays open all the while, as it is never idle for long.
	log, err := client.Create(ctx, "/log")
	cluster.Must(t, err)
	defer log.Close()
	latest, written := grantFor(t, c, confined, inoOf(t, admin, "/home/plain")), []byte{}
	cluster.Eventually(t, "the tokens to expire", func() bool {
		_, err := log.Write(data[len(written):][:100])
		cluster.Must(t, errors.Join(err, log.Sync()))
		written = data[:len(written)+100]
		_, err = latest.read(latest.ChunkOffset, 1)
		return errors.Is(err, wire.Kind_ACCESS)
	})

	before := c.Masters[0].Metric(`gfs_master_call_seconds_count{kind="read"}`)
	wantContents(t, log, written)
	for _, f := range files {
		wantContents(t, f, data)
	}
	if calls := c.Masters[0].Metric(`gfs_master_call_seconds_count{kind="read"}`) - before; calls < 3 || calls > 20 {
		t.Errorf("new tokens for four files took %v calls", calls)
	}
}

func TestWorkRidesThroughRevocationsAndRestarts(t *testing.T) {
	c, ctx := cluster.Start(t, cluster.Options{}), t.Context()
	client, data := c.Client(), cluster.Bytes(2, 2<<20)
	cluster.Must(t, client.WriteFile(ctx, "/old", data, 0o644))
	old, err := client.Open(ctx, "/old")
	cluster.Must(t, err)
	defer old.Close()
	round := 0
	work := func() {
		t.Helper()
		round++
		name := fmt.Sprint("/new", round)
		cluster.Must(t, client.WriteFile(ctx, name, data, 0o644))
		if got, err := client.ReadFile(ctx, name); err != nil || !bytes.Equal(got, data) {
			t.Errorf("%s has wrong bytes, or %v", name, err)
		}
		wantContents(t, old, data)
	}
	work()

	leaked, serial := clientKeys(t, c, keys.Principal{})
	kept := grantFor(t, c, leaked, inoOf(t, client, "/old"))
	_, err = kept.read(0, 1)
	cluster.Must(t, err)
	c.Ctl("keys", "revoke", fmt.Sprint(serial))
	cluster.Eventually(t, "a revoked client's token to expire", func() bool {
		work() // Meanwhile some chunkservers know the new secret, and some do not.
		_, err := kept.read(0, 1)
		return errors.Is(err, wire.Kind_ACCESS)
	})
	work()
	noLogHas(t, c, "a chunk token", kept.Token[:])
	log, err := os.ReadFile(filepath.Join(c.Dir, "library.log"))
	if err != nil || strings.Contains(string(log), "token") {
		t.Errorf("a chunkserver was blamed for a token, or %v:\n%s", err, log)
	}

	for _, group := range [][]*cluster.Process{c.Chunkservers, c.Masters} {
		for _, p := range group {
			p.Restart()
		}
		work()
	}

	// A shadow's tokens are its own, and so outlive the leader's.
	c.AwaitHealthy()
	cluster.Must(t, errors.Join(old.Close(), client.Close())) // While there is a leader.
	reader, leader, followers := c.ClientWith(fs.Config{ReadOnly: true}), c.Leader(), c.Followers()
	cluster.Eventually(t, "the shadow to catch up", func() bool { return followers[0].Ask().GetApplied() >= leader.Ask().GetApplied() })
	for _, p := range slices.Concat([]*cluster.Process{leader}, followers[1:], c.Chunkservers) {
		p.Kill()
	}
	c.Chunkservers[0].Start()
	if got, err := reader.ReadFile(ctx, "/old"); err != nil || !bytes.Equal(got, data) {
		t.Errorf("through a shadow it has wrong bytes, or %v", err)
	}
}
