package masterd

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/wire"
)

// The fixture has no chunkservers, so inline chunks stay where they are.

func inlineWrite(ino, offset uint64, data []byte) *wire.WriteInline {
	return &wire.WriteInline{Write: &wire.Write{Ino: ino, Extents: []*wire.Extent{{Offset: offset, Length: uint32(len(data))}}}, Inline: wire.NewInline(data)}
}

func TestAClientOfTheFirstReleaseNeverTakesInlineBytesForAHole(t *testing.T) {
	withMaster(t, func(f *fixture) {
		c := f.connect()
		first, later := c.make(wire.RootIno, "first", regular), c.make(wire.RootIno, "later", regular)
		c.do(inlineWrite(first, 0, []byte("a")))
		c.do(inlineWrite(later, 100, []byte("b")))
		listed := c.do(&wire.List{Ino: wire.RootIno}).Entries
		for _, got := range [][2]*wire.Layout{
			{listed[0].Layout, nil}, {c.do(&wire.Lookup{Ino: first}).Entries[0].Layout, nil},
			{listed[1].Layout, {End: 100}}, {c.do(&wire.GetLayout{Ino: later}).Entries[0].Layout, {End: 100}},
		} {
			if !proto.Equal(got[0], got[1]) {
				f.Errorf("it gets the layout %v, want %v", got[0], got[1])
			}
		}
		c.wantFailure(&wire.GetLayout{Ino: later, Offset: 100}, wire.Kind_UNAVAILABLE)
		shadow, err := f.attach(keys.Principal{}, &wire.Attach{Shadow: true})
		f.must(err)
		shadow.wantFailure(&wire.GetLayout{Ino: first}, wire.Kind_UNAVAILABLE)
		if shadow.takesInline = true; string(shadow.do(&wire.GetLayout{Ino: first}).Entries[0].Layout.Inline[0].Data) != "a" {
			f.Error("a shadow does not serve inline bytes")
		}
	})
}

func TestALayoutHasOnlyItsOwnInlineBytes(t *testing.T) {
	withMaster(t, func(f *fixture) {
		c := f.connect()
		source, clone := c.make(wire.RootIno, "source", regular), c.make(wire.RootIno, "clone", regular)
		c.do(inlineWrite(source, 0, []byte("secret, shared, secret")))
		c.do(&wire.Clone{Source: source, SourceOffset: 8, Length: 6, Ino: clone})
		c.takesInline = true
		if got := c.do(&wire.Lookup{Ino: clone}).Entries[0].Layout.Inline; len(got) != 1 || string(got[0].Data) != "shared" || !got[0].Intact() {
			f.Errorf("the clone's layout has %v", got)
		}
	})
}

func TestInlineBytesAreBoundedInTheMasterAndInAReply(t *testing.T) {
	withMaster(t, func(f *fixture) {
		c, data := f.connect(), bytes.Repeat([]byte("x"), wire.MaxInline)
		if credit := c.do(&wire.Renew{}).Credit; credit > 0 {
			f.Errorf("a cluster without chunkservers gives a credit of %d", credit)
		}
		var taken int
		var last *wire.WriteInline
		for ; taken <= overdraft; taken += len(data) {
			last = inlineWrite(c.make(wire.RootIno, fmt.Sprint(taken), regular), 0, data)
			if failure := c.call(last).Failure; failure.GetKind() == wire.Kind_UNAVAILABLE {
				break
			}
		}
		if taken > overdraft || taken < overdraft*9/10 {
			f.Errorf("a client that ignores its credit leaves %d bytes", taken)
		}
		c.sequence -= 3 // The last write that was taken comes again.
		c.do(last)

		c.takesInline = true
		if size := proto.Size(c.do(&wire.List{Ino: wire.RootIno})); size < replyInline || size > replyInline*11/10 {
			f.Errorf("a listing has %d bytes", size)
		}
	}, func(c *Config) { c.InlineLimit = 0 })
}

func TestMalformedInlineWritesChangeNothing(t *testing.T) {
	withMaster(t, func(f *fixture) {
		c := f.connect()
		ino := c.make(wire.RootIno, "f", regular)
		for want, spoilers := range map[wire.Kind][]func(*wire.WriteInline){
			wire.Kind_UNAVAILABLE: {func(w *wire.WriteInline) { w.Inline.Data[0]++ }},
			wire.Kind_INVALID: {
				func(w *wire.WriteInline) { w.Write = nil },
				func(w *wire.WriteInline) { w.Inline = nil },
				func(w *wire.WriteInline) { w.Inline = wire.NewInline(make([]byte, wire.MaxInline+1)) },
				func(w *wire.WriteInline) { w.Write.Extents[0].ChunkOffset = 1 },
				func(w *wire.WriteInline) { w.Write.Extents[0].Handle = wire.FirstInline },
			},
		} {
			for _, spoil := range spoilers {
				write := inlineWrite(ino, 0, []byte("data"))
				spoil(write)
				c.wantFailure(write, want)
			}
		}
		large := &wire.Op{Op: &wire.Op_WriteInline{WriteInline: inlineWrite(ino, 0, make([]byte, wire.MaxInline))}}
		c.wantFailure(&wire.Command{Sequence: c.sequence + 1, Ops: slices.Repeat([]*wire.Op{large}, maxCredit/wire.MaxInline+1)}, wire.Kind_INVALID)
		if size := c.do(&wire.Lookup{Ino: ino}).Entries[0].Attr.Size; size > 0 {
			f.Errorf("the file has %d bytes", size)
		}
	})
}
