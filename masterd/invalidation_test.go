package masterd

import (
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/gfs/gfs/fs/wire"
)

// change makes a name in the root, and returns the reply to its Settle.
func (c *testClient) change(name string) <-chan *wire.Reply {
	c.make(wire.RootIno, name, directory)
	return c.send(&wire.Settle{Sequence: c.sequence})
}

// reader returns a client that has the root cached.
func (f *fixture) reader() *testClient {
	c := f.connect()
	c.do(&wire.List{Ino: wire.RootIno})
	return c
}

func TestAChangeSettlesWhenEveryReaderHasAcknowledged(t *testing.T) {
	withMaster(t, func(f *fixture) {
		writer, bystander, readers := f.connect(), f.connect(), []*testClient{f.reader(), f.reader()}
		settled := writer.change("d")
		for _, reader := range readers {
			event := reader.nextEvent()
			if len(event.Changes) != 1 || event.Changes[0].Ino != wire.RootIno || string(event.Changes[0].Names[0].Name) != "d" {
				f.Errorf("a reader hears %v", event)
			}
			if answeredWithin(moment, settled) {
				f.Fatal("the change has settled early")
			}
			reader.acknowledge(event)
		}
		if !answeredWithin(moment, settled) || len(bystander.events)+len(writer.events) > 0 {
			f.Error("the change has not settled, or a client that needs no event has one")
		}
	})
}

func TestAReaderHearsOfAnInodeForAsLongAsItKeepsIt(t *testing.T) {
	withMaster(t, func(f *fixture) {
		writer, reader := f.connect(), f.reader()
		writer.change("a")
		reader.acknowledge(reader.nextEvent(), wire.RootIno)
		time.Sleep(moment)
		writer.change("b")
		reader.acknowledge(reader.nextEvent())
		time.Sleep(moment)
		if !answeredWithin(moment, writer.change("c")) || len(reader.events) > 0 {
			f.Error("the reader is told of an inode that it has dropped")
		}
	})
}

func TestAnAcknowledgementDoesNotUndoALaterRead(t *testing.T) {
	withMaster(t, func(f *fixture) {
		writer, reader := f.connect(), f.reader()
		writer.change("a")
		event := reader.nextEvent()
		reader.do(&wire.List{Ino: wire.RootIno})
		reader.acknowledge(event)
		time.Sleep(moment)
		if answeredWithin(moment, writer.change("b")) {
			f.Error("a change settles while the reader has the old listing")
		}
	})
}

func TestASilentReaderHoldsUpAChangeForOneLeaseAndThenDropsItsCache(t *testing.T) {
	withMaster(t, func(f *fixture) {
		writer, reader := f.connect(), f.reader()
		reader.silence()
		f.wantWait(wire.SessionLease, writer.change("d"))
		reader.nextEvent() // That of the change.
		lease, event := reader.do(&wire.Renew{}).Lease, reader.nextEvent()
		if lease != 0 || !event.DropAll {
			f.Fatalf("it gets a lease of %d ns, and hears %v", lease, event)
		}
		if reader.acknowledge(event); reader.do(&wire.Renew{}).Lease != int64(wire.SessionLease) {
			f.Error("it gets no lease for an empty cache")
		}
	})
}

func TestAnEventIsSentAgainOnANewStream(t *testing.T) {
	withMaster(t, func(f *fixture) {
		writer, reader := f.connect(), f.reader()
		writer.change("d")
		first := reader.nextEvent()
		reader, err := reader.reattach()
		if f.must(err); !proto.Equal(reader.nextEvent(), first) {
			f.Errorf("the new stream does not begin with %v", first)
		}
	})
}

func TestUnderANewLeaderNoChangeSettlesUntilOldCachesAreDropped(t *testing.T) {
	withMaster(t, func(f *fixture) {
		reader := f.reader()
		f.stop()
		f.start()
		settled := f.connect().change("d")
		reader, err := reader.reattach()
		f.must(err)
		event := reader.nextEvent()
		if !event.DropAll || answeredWithin(moment, settled) {
			f.Fatalf("the reader hears %v, or the change does not wait for it", event)
		}
		if reader.acknowledge(event); !answeredWithin(moment, settled) {
			f.Error("the change has not settled")
		}
	})
}
