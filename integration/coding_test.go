package integration

import (
	"bytes"
	"errors"
	"testing"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/integration/internal/cluster"
)

func TestAConfinedClientGetsOnlyItsOwnBytesOfACodedChunkFromAnyServer(t *testing.T) {
	t.Parallel()
	c, ctx := cluster.Start(t, cluster.Options{Masters: 1}), t.Context()
	writer, own, secret := c.Client(), bytes.Repeat([]byte("a"), 700), bytes.Repeat([]byte("SECRET"), 20_001)
	policies := map[string]fs.Coding{"plain": {Data: 2, Parity: 1}, "packed": {Data: 2, Parity: 1, Compress: true}}
	for dir, policy := range policies {
		cluster.Must(t, errors.Join(writer.Mkdir(ctx, dir, 0o755), writer.WriteFile(ctx, dir+"/before", secret, 0o600),
			writer.Mkdir(ctx, dir+"/own", 0o755), writer.WriteFile(ctx, dir+"/own/f", own, 0o644),
			writer.WriteFile(ctx, dir+"/after", secret, 0o600), writer.SetCoding(ctx, dir, policy)))
	}
	cluster.Must(t, writer.Close())
	c.Await("coding", func(s *wire.MasterStatus) bool { return s.Coding.Chunks == 2 && s.Replicas.Total == 2 })
	for dir := range policies {
		confined, _ := clientKeys(t, c, keys.Principal{Subtree: "/" + dir + "/own"})
		ino := inoOf(t, c.Client(), dir+"/own/f")
		g := grantFor(t, c, confined, ino)
		start := g.ChunkOffset - g.ChunkOffset%wire.BlockSize
		if whole, err := grantFor(t, c, c.Keys, ino).read(start, wire.BlockSize); err != nil || !bytes.Contains(whole, []byte("SECRET")) {
			t.Fatal("the file shares no block with a secret, so this proves nothing", err)
		}
		for _, p := range c.Chunkservers {
			g.Replicas = []string{p.Address}
			if got, err := g.read(start, wire.BlockSize); err != nil || !bytes.Equal(bytes.Trim(got, "\x00"), own) {
				t.Errorf("%s shows more than the %s file, or %v", p.Name, dir, err)
			}
			for shard := g; shard.Source.Handle < g.Source.Handle+3; {
				shard.Source.Handle++
				if _, err := shard.read(start, wire.BlockSize); !errors.Is(err, wire.Kind_ACCESS) {
					t.Errorf("a shard gives %v", err)
				}
			}
		}
	}
}
