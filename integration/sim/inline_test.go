package sim

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/vfs"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
	"github.com/gfs/gfs/fs/wire/chunktoken"
	realcluster "github.com/gfs/gfs/integration/internal/cluster"
	"github.com/gfs/gfs/integration/internal/workload"
	"github.com/gfs/gfs/masterd"
)

// readAsReleased reads files that have just been written, as a client of the first release
// does. Each such read has the masters take no inline writes for a while, so they are rare.
func (c *cluster) readAsReleased(random *rand.Rand) {
	ctx, _ := c.operator.use()
	client, err := vfs.DialWithin(ctx, vfs.Config{Masters: c.founders, Keys: c.keys, Logger: c.operator.logger(ctx)}, healTime)
	if err != nil {
		c.Failf("files for an old client: %v", err)
		return
	}
	defer client.Close()
	chunks := chunkio.NewReader(c.operatorNetwork)
	defer chunks.Close()
	for c.Sleep(workload.UpTo(random, time.Minute)) {
		if c.fills {
			continue
		}
		want, got := realcluster.Bytes(random.Uint64(), 1+random.IntN(8<<10)), []byte(nil)
		err := c.steady.write("for an old client", want)
		if c.ask(c.leader()).GetInline() > 0 {
			c.Count("reads by an old client while chunks are inline", 1)
		}
		err = cmp.Or(err, c.await("its read", func() (err error) {
			got, err = readReleased(ctx, client, chunks, "for an old client")
			return err
		}))
		if err != nil || !bytes.Equal(got, want) {
			c.Failf("files for an old client: it reads %d bytes, which are not the %d written: %v", len(got), len(want), err)
		}
	}
}

// readReleased knows nothing of inline bytes, and takes what a layout leaves out for a hole.
func readReleased(ctx context.Context, client *vfs.Client, chunks *chunkio.Reader, name string) ([]byte, error) {
	reply, err := client.Ask(ctx, &wire.Call{Call: &wire.Call_Lookup{Lookup: &wire.Lookup{Ino: wire.RootIno, Name: []byte(name)}}})
	if err != nil {
		return nil, err
	}
	file := reply.Entries[0]
	data := make([]byte, file.Attr.Size)
	for at, l := uint64(0), file.Layout; at < file.Attr.Size; at, l = l.End, nil {
		if l == nil {
			if reply, err = client.Ask(ctx, &wire.Call{Call: &wire.Call_GetLayout{GetLayout: &wire.GetLayout{Ino: file.Attr.Ino, Offset: at}}}); err != nil {
				return nil, err
			}
			l = reply.Entries[0].Layout
		}
		for i, e := range l.Extents {
			where := slices.IndexFunc(l.Locations, func(at *wire.Location) bool { return at.Handle == e.Handle })
			if where < 0 {
				return nil, fmt.Errorf("the extent %v has no location", e)
			}
			from := chunkio.Source{Handle: e.Handle, Replicas: l.Locations[where].Replicas, Token: chunktoken.From(l.Tokens[min(len(l.Tokens), i*chunktoken.Size):])}
			if err := chunks.Read(ctx, from, e.ChunkOffset, data[e.Offset:][:e.Length]); err != nil {
				return nil, err
			}
		}
	}
	return data, nil
}

// awaitMoved checks that the masters of a cluster at rest hold no data.
func (c *cluster) awaitMoved() error {
	return c.await("inline chunks to be moved", func() error {
		if status := c.ask(c.leader()); status == nil || status.Inline > 0 {
			return fmt.Errorf("the leader has the status %v", status)
		}
		return nil
	})
}

// writeInline makes the file small, and returns while only the masters have its bytes, if they take any.
func (c *cluster) writeInline(data []byte) error {
	return c.await("an inline write", func() error {
		err := c.steady.write("small", data)
		if err == nil && c.inlineLimit > 0 && c.ask(c.leader()).GetInline() == 0 {
			return errors.New("the write went to chunkservers")
		}
		return err
	})
}

// expectAfresh checks a file with a client that has cached nothing, and again once it is on the chunkservers.
func (c *cluster) expectAfresh(name string, want []byte) error {
	for range 2 {
		if err := c.awaitHealthy(); err != nil {
			return err
		} else if fresh := c.newClient("fresh client", fs.Config{}); c.history.failed() {
			return nil
		} else if err := cmp.Or(fresh.expect(name, want), c.awaitMoved()); err != nil {
			return err
		}
	}
	return nil
}

// The power goes at any moment of the write's way to the chunkservers.
func survivesPowerLoss(c *cluster, kept []byte) error {
	random := rand.New(rand.NewPCG(c.Seed, 1))
	for round := range 3 {
		if err := c.writeInline(kept[round:5000]); err != nil {
			return err
		}
		cut := func() {
			for _, n := range c.daemons() {
				n.cutPower(random)
			}
		}
		if round == 0 {
			cut()
		} else {
			time.Sleep(4500 * time.Millisecond)
			workload.Pick(random, c.daemons()...).stopAtSync(random, cut)
		}
		for _, n := range c.daemons() {
			n.start()
		}
		if err := c.expectAfresh("small", kept[round:5000]); err != nil {
			return err
		}
	}
	return nil
}

func restoresSmallWrites(c *cluster, kept []byte) error {
	backup := filepath.Join(c.root, "backup")
	if err := cmp.Or(c.writeInline(kept[:5000]), c.backUp(backup), c.steady.write("small", kept), c.awaitMoved()); err != nil {
		return err
	}
	var dirs []string
	for _, n := range c.masters {
		c.wipe(n)
		dirs = append(dirs, n.dir)
	}
	// The fake clock is at a time before the first epoch.
	if _, err := masterd.Restore(backup, dirs, addresses(c.masters), time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)); err != nil {
		return err
	}
	for _, n := range c.masters {
		if err := n.adopt("identity.json", "log.tail"); err != nil {
			return err
		}
		n.start()
	}
	err := c.await("what is newer to be given up", func() error {
		_, err := c.call(wire.AdminClient.DeleteUnknown)
		return err
	})
	return cmp.Or(err, c.expectAfresh("small", kept[:5000]))
}

func (c *cluster) backUp(path string) error {
	conn, err := c.operatorNetwork.DialGRPC(c.leader().address, keys.Master)
	if err != nil {
		return err
	}
	defer conn.Close()
	stream, err := wire.NewAdminClient(conn).Backup(context.Background(), &wire.BackupRequest{Keep: int64(time.Hour)})
	var content []byte
	for err == nil {
		var piece *wire.BackupPiece
		piece, err = stream.Recv()
		content, err = append(content, piece.GetData()...), cmp.Or(err, piece.GetFailure().Err())
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	return os.WriteFile(path, content, 0o600)
}

// adopt copies files from the node's real directory to its simulated disk.
func (n *node) adopt(names ...string) error {
	disk := n.Disk().Open(func(string, string) error { return nil })
	if err := disk.MkdirAll(n.dir); err != nil {
		return err
	}
	for _, name := range names {
		content, err := os.ReadFile(filepath.Join(n.dir, name))
		if err != nil {
			return err
		}
		file, err := disk.OpenFile(filepath.Join(n.dir, name), os.O_WRONLY|os.O_CREATE)
		if err != nil {
			return err
		}
		_, err = file.WriteAt(content, 0)
		if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
			return err
		}
	}
	return disk.SyncDir(n.dir)
}
