package masterd

import (
	"slices"
	"syscall"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
)

func TestEventsTellAConfinedClientNoNamesThatItCannotList(t *testing.T) {
	state := namespace.New()
	mkdir := func(parent uint64, name string, mode uint32) uint64 {
		create := &wire.Create{Parent: parent, Name: []byte(name), Mode: syscall.S_IFDIR | mode}
		return state.Apply(&wire.Command{Ops: []*wire.Op{{Op: &wire.Op_Create{Create: create}}}}).Outcome.Results[0].Attr.Ino
	}
	in, out := mkdir(wire.RootIno, "in", 0o755), mkdir(wire.RootIno, "out", 0o755)
	unlisted := mkdir(in, "unlisted", 0o711)
	principal := keys.Principal{Subtree: "/in", User: &keys.User{UID: 1000}}
	client := &talk{master: &master{store: &store{state: state.State}}, principal: principal, scope: logged(principal), root: in}

	names := []*wire.Change_Name{{Name: []byte("name")}}
	event := &wire.Event{Purging: []uint64{unlisted, out}, Changes: []*wire.Change{{Ino: in, Names: names}, {Ino: unlisted, Names: names}, {Ino: out, Names: names}}}
	want := &wire.Event{Purging: []uint64{unlisted}, Changes: []*wire.Change{{Ino: wire.RootIno, Names: names}, {Ino: unlisted, AllNames: true}, {Ino: out, AllNames: true}}}
	for range 2 { // It is sent again after a broken stream.
		if got := client.outward(&wire.Reply{Event: client.screenEvent(event)}).Event; !proto.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}

	ack := &wire.Ack{Kept: []uint64{wire.RootIno, out}}
	client.inward(&wire.Call{Call: &wire.Call_Ack{Ack: ack}})
	if client.screenAck(ack); !slices.Equal(ack.Kept, []uint64{in}) {
		t.Errorf("it goes on watching %v", ack.Kept)
	}
}
