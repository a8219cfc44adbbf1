package fuse

import (
	"context"
	"net"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/vfs"
	"github.com/gfs/gfs/fs/wire"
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

// bareMaster answers every call as if it were about a root directory with no ACL.
type bareMaster struct{ wire.UnimplementedMasterServer }

func (bareMaster) Talk(stream wire.Master_TalkServer) error {
	root := []*wire.Entry{{Attr: &wire.Attr{Ino: wire.RootIno, Mode: syscall.S_IFDIR | 0o755, Nlink: 2}}}
	for {
		call, err := stream.Recv()
		if err != nil {
			return err
		}
		reply := &wire.Reply{Id: call.Id, Lease: int64(wire.SessionLease), Entries: root, Outcome: &wire.Outcome{Results: []*wire.Result{{}}}}
		if err := stream.Send(reply); err != nil {
			return err
		}
	}
}

// dialMaster returns a client of a bareMaster.
func dialMaster(t *testing.T) *vfs.Client {
	port, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := grpc.NewServer()
	wire.RegisterMasterServer(server, bareMaster{})
	go func() { _ = server.Serve(port) }()
	t.Cleanup(server.Stop)
	client, err := vfs.Dial(context.Background(), vfs.Config{Masters: []string{port.Addr().String()}})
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
