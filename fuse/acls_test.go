package fuse

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/vfs"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd"
)

func TestAnACLIsDroppedAfterTheAttributesHaveRunOut(t *testing.T) {
	onFakeClock(t, func(f fixture, file *wire.Attr) {
		f.readingACL(file.Ino)
		time.Sleep(time.Hour)
		f.change(file.Ino)
		f.told("attributes of 2")
		f.change(file.Ino)
		f.told()
	})
}

func TestAnACLThatAChangeOvertookIsDroppedByTheNext(t *testing.T) {
	onFakeClock(t, func(f fixture, file *wire.Attr) {
		r := &request{ino: file.Ino, began: time.Now()}
		f.opened(file)
		f.change(file.Ino)
		f.told("attributes of 2")
		f.readingACL(file.Ino)
		f.gaveACL(r, nil, wire.Kind_NO_ATTRIBUTE)
		f.change(file.Ino)
		f.told("attributes of 2")
	})
}

// dialMaster returns a client of a master that runs in this process.
func dialMaster(t *testing.T) *vfs.Client {
	port, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	config := masterd.Defaults()
	config.Dir, config.Listen = t.TempDir(), port.Addr().String()
	must(t, port.Close())
	ctx, stop := context.WithCancel(context.Background())
	var master sync.WaitGroup
	t.Cleanup(func() { stop(); master.Wait() })
	master.Go(func() { t.Log("the master ended:", masterd.Run(ctx, config)) })
	client, err := vfs.Dial(ctx, vfs.Config{Masters: []string{config.Listen}})
	must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// A notification voids a size that is on its way to Linux, and the read that asked
// for that size then misses appends. So a reader is told only of an ACL that differs.
func TestAReaderIsNotToldOfAnACLThatIsUnchanged(t *testing.T) {
	f := newFixture(t)
	f.client = dialMaster(t)
	f.opened(&wire.Attr{Ino: wire.RootIno})
	r := &request{ino: wire.RootIno}
	f.readingACL(r.ino)
	none, err := f.client.Xattr(t.Context(), nil, r.ino, posix.AccessACL)
	r.began = time.Now()
	f.gaveACL(r, none, err)
	f.change(r.ino)
	f.told()

	f.update(r.ino, func(in *inode) { in.acl = new([]byte(posix.ACLOfMode(0o777))) })
	f.change(r.ino)
	f.told("attributes of 1")
}
