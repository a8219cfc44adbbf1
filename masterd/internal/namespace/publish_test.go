package namespace

import (
	"fmt"
	"testing"

	"github.com/gfs/gfs/fs/wire"
)

func TestPartsThatFillAQuotaCanBePublishedAsOneFile(t *testing.T) {
	f := newFixture(t)
	f.own(&wire.RaiseLevel{Level: wire.PublishLevel})
	bucket, parts := f.make("/b", directory|0o755, 0, 0), f.make("/b/parts", directory|0o755, 0, 0)
	f.fill(f.make("/b/parts/1", regular|0o644, 0, 0), 0, 100)
	f.must(root, &wire.Quota{Ino: bucket, Bytes: 100})
	whole := f.must(root, &wire.Create{Parent: bucket, Mode: regular | 0o644}).Attr.Ino
	f.must(root, &wire.Clone{Source: f.ino("/b/parts/1"), Ino: whole, Length: 100})
	f.expect(wire.Kind_QUOTA, root, &wire.Link{Ino: whole, Parent: bucket, Name: []byte("whole")})
	f.expect(wire.Kind_QUOTA, root, &wire.Publish{Ino: whole, Parent: bucket, Name: []byte("whole")})
	f.must(root, &wire.Publish{Ino: whole, Parent: bucket, Name: []byte("whole"), Directory: parts})
	if f.ino("/b/parts") != 0 || f.Counts().Trash != 0 || f.resolve(root, "/b/whole").Size != 100 {
		t.Errorf("the parts are %d, the trash has %d entries, and the file is %v", f.ino("/b/parts"), f.Counts().Trash, f.resolve(root, "/b/whole"))
	}
}

func TestConcatRefusesMoreExtentsThanOneCommandMayTake(t *testing.T) {
	f := newFixture(t)
	f.own(&wire.RaiseLevel{Level: wire.PublishLevel})
	handle, m := f.must(root, allocation).Value, &wire.Concat{Ino: f.make("/target", regular|0o644, 0, 0)}
	for i := range 2 {
		write := &wire.Write{Ino: f.make(fmt.Sprint("/", i), regular|0o644, 0, 0)}
		for j := range wire.MaxExtents/2 + 1 {
			write.Extents = append(write.Extents, &wire.Extent{Offset: uint64(2 * j), Handle: handle, ChunkOffset: uint32(i*wire.MaxExtents + j), Length: 1})
		}
		f.must(root, write)
		m.Sources = append(m.Sources, &wire.Concat_Source{Parent: wire.RootIno, Name: fmt.Append(nil, i)})
	}
	f.expect(wire.Kind_TOO_BIG, root, m)
	m.Sources = m.Sources[:1]
	f.must(root, m)
}
