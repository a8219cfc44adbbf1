package namespace

import (
	"bytes"
	"fmt"
	"math"
	"math/big"
	"testing"

	"github.com/gfs/gfs/fs/wire"
)

func TestWideArithmetic(t *testing.T) {
	exact := func(a wide) *big.Int {
		return new(big.Int).Add(new(big.Int).Lsh(big.NewInt(a.carry), 64), big.NewInt(a.low))
	}
	edges := []int64{0, 1, -1, 9, -65000, 1 << 60, -1 << 60, math.MaxInt64, math.MinInt64}
	for _, low := range edges {
		for _, n := range edges {
			for _, carry := range []int64{0, 1, -1} {
				a, b := wide{low, carry}, wide{n, 3}
				if got, want := exact(a.plus(b)), new(big.Int).Add(exact(a), exact(b)); got.Cmp(want) != 0 {
					t.Errorf("%v + %v gives %v, want %v", a, b, got, want)
				}
				if got, want := exact(a.times(n)), new(big.Int).Mul(exact(a), big.NewInt(n)); got.Cmp(want) != 0 && want.BitLen() < 127 {
					t.Errorf("%v * %d gives %v, want %v", a, n, got, want)
				}
			}
		}
	}
}

func (f *fixture) hasLength(dir string, want uint64) {
	f.t.Helper()
	if u, err := (Caller{State: f.State}).Usage(f.ino(dir)); u.GetLength() != want {
		f.t.Errorf("%s has the length %d (%v), want %d", dir, u.GetLength(), err, want)
	}
}

func TestSumsOfLengthsDoNotWrapAround(t *testing.T) {
	f := newFixture(t)
	f.make("/d", directory, 0, 0)
	want := func(files uint64) uint64 { return min(min(files, 8)*wire.MaxFileSize, math.MaxInt64) }
	for i := range uint64(40) {
		f.must(root, &wire.SetAttr{Ino: f.make(fmt.Sprint("/d/", i), regular, 0, 0), Size: new(uint64(wire.MaxFileSize))})
		f.hasLength("/", want(i+1))
	}
	f.must(root, f.snapshotOf("/d", "/s"))
	for i := range uint64(40) {
		f.must(root, f.removal(fmt.Sprint("/s/", i), wire.Remove_FILE))
		f.hasLength("/s", want(39-i))
	}
	f.must(root, f.removal("/d", wire.Remove_TREE))
	f.hasLength("/", 0)
}

func TestHugeSumsSurviveACheckpoint(t *testing.T) {
	f := newFixture(t)
	f.make("/d", directory, 0, 0)
	f.make("/d/e", directory, 0, 0)
	f.must(root, &wire.SetAttr{Ino: f.make("/d/e/f", regular, 0, 0), Size: new(uint64(wire.MaxFileSize))})
	for i := range 16 {
		f.must(root, f.linking("/d/e/f", fmt.Sprint("/d/e/", i)))
	}
	f.must(root, f.snapshotOf("/d", "/deleted"))
	f.must(root, f.removal("/deleted", wire.Remove_TREE))
	before := saved(t, f.Machine)
	var err error
	if f.Machine, err = Restore(bytes.NewReader(before)); err != nil || !bytes.Equal(saved(t, f.Machine), before) {
		t.Fatal("the checkpoint does not load as it was:", err)
	}
	f.hasLength("/", math.MaxInt64)
	f.must(root, f.removal("/d", wire.Remove_TREE))
	f.must(root, &wire.Undelete{Id: 1})
	f.hasLength("/deleted", math.MaxInt64)
}

// hoard makes a file that claims to store 1 EiB, with so many names in a new
// directory. Real ones would need as many extents as the test has no time for.
func hoard(t *testing.T, names int) *fixture {
	f := &fixture{Machine: New(), t: t}
	f.own(&wire.StartSession{Session: 1})
	f.make("/hoard", directory, 0, 0)
	n, _ := f.node(f.make("/hoard/0", regular, 0, 0))
	n.Size, n.Stored = wire.MaxFileSize, wire.MaxFileSize
	f.store(n)
	for i := 1; i < names; i++ {
		f.must(root, f.linking("/hoard/0", fmt.Sprint("/hoard/", i)))
	}
	return f
}

func TestAQuotaIsNotPassedByWrappingAround(t *testing.T) {
	for _, names := range []int{8, 16} {
		for level, want := range map[uint32]wire.Kind{1: wire.Kind_OK, 2: wire.Kind_QUOTA} {
			f := hoard(t, names)
			f.own(&wire.RaiseLevel{Level: level})
			if u, _ := (Caller{State: f.State}).Usage(wire.RootIno); u.Stored != math.MaxInt64 || u.Raw != math.MaxInt64 {
				t.Errorf("%d names add up to %v", names, u)
			}
			q := f.make("/q", directory, 0, 0)
			f.must(root, &wire.Quota{Ino: q, Bytes: 1})
			f.expect(want, root, f.snapshotOf("/hoard", "/q/copy"))
			f.expect(want, root, &wire.Rename{Parent: wire.RootIno, Name: []byte("hoard"), NewParent: q, NewName: []byte("moved")})
		}
	}
}
