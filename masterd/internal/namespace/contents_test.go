package namespace

import (
	"reflect"
	"testing"

	"github.com/gfs/gfs/fs/wire"
)

func TestFilesInTellsLiveFilesFromRemovedOnes(t *testing.T) {
	f := newFixture(t)
	for _, dir := range []string{"/kept", "/gone", "/gone/below"} {
		f.make(dir, directory|0o755, 0, 0)
	}
	f.fill(f.make("/sound", regular|0o644, 0, 0), 0, 10)
	firstChosen := f.Counts().NextHandle
	inos := map[string]uint64{}
	for _, name := range []string{"/kept/a", "/gone/below/linked", "/gone/below/b", "/gone/c", "/removed", "/kept/d"} {
		inos[name] = f.make(name, regular|0o644, 0, 0)
		f.fill(inos[name], 0, 10)
		f.fill(inos[name], 20, 10)
	}
	f.must(root, f.linking("/gone/below/linked", "/kept/link"))
	f.must(root, f.removal("/gone", wire.Remove_TREE))
	f.must(root, f.removal("/removed", wire.Remove_FILE))

	got := f.Freeze().FilesIn(func(handle uint64) bool { return handle >= firstChosen }, 2)
	if want := (FilesInChunks{[]uint64{inos["/kept/a"], inos["/gone/below/linked"]}, 3, 3}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
