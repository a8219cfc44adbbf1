package namespace

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/gfs/gfs/fs/wire"
)

// sample returns the checkpoint of a state that has some of everything.
func sample(t testing.TB) []byte {
	f := newFixture(t)
	dir, ino := f.make("/d", directory|0o755, 1, 2), f.make("/d/f", regular|0o644, 1, 2)
	f.fill(ino, 5, 10)
	f.must(root, &wire.SetXattr{Ino: ino, Name: []byte("user.a"), Value: []byte("b")})
	f.must(root, f.snapshotOf("/d", "/copy"))
	f.must(root, f.removal("/d/f", wire.Remove_FILE))
	f.send(op(allocation), op(&wire.Lease{Ino: dir}), op(&wire.Lease{Reserve: true}), op(&wire.Drain{Address: "x"}),
		op(&wire.SetLock{Ino: ino, Lock: &wire.Lock{Type: wire.Lock_SHARED}}))
	return saved(t, f.Machine)
}

// framed gives any bytes the right checksums, so that the decoder believes them.
func framed(payload []byte) []byte {
	var b bytes.Buffer
	c := &codec{w: &b, block: slices.Clone(payload)}
	c.flush()
	c.flush()
	return b.Bytes()
}

func TestDamagedCheckpointIsRefused(t *testing.T) {
	whole := sample(t)
	for i := range whole {
		if _, err := Restore(bytes.NewReader(whole[:i])); !errors.Is(err, errDamaged) {
			t.Fatalf("cut at byte %d: %v", i, err)
		}
		flipped := slices.Clone(whole)
		flipped[i] ^= 0x10
		if _, err := Restore(bytes.NewReader(flipped)); !errors.Is(err, errDamaged) {
			t.Fatalf("byte %d flipped: %v", i, err)
		}
	}
}

func TestNewerCheckpointIsRefused(t *testing.T) {
	if _, err := Restore(bytes.NewReader(framed([]byte{wire.NewestLevel + 1}))); err == nil || !strings.Contains(err.Error(), "upgrade gfs") {
		t.Error(err)
	}
}

func TestCheckpointOfManyBlocks(t *testing.T) {
	f := newFixture(t)
	f.populate(5000, 100)
	f.must(root, &wire.SetXattr{Ino: wire.RootIno, Name: []byte("user.a"), Value: make([]byte, wire.MaxXattrValue)})
	want := saved(t, f.Machine)
	restored, err := Restore(bytes.NewReader(want))
	if err != nil || len(want) < blockTarget || !bytes.Equal(saved(t, restored), want) {
		t.Errorf("%d bytes do not come back: %v", len(want), err)
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, wire.Kind_NO_SPACE }

func TestCheckpointReportsAFailedWrite(t *testing.T) {
	w, _ := New().Checkpoint()
	if _, err := w.WriteTo(fullDisk{}); !errors.Is(err, wire.Kind_NO_SPACE) {
		t.Error(err)
	}
}

// FuzzRestore holds that any input is either refused, or gives a state whose
// checkpoint is stable.
func FuzzRestore(f *testing.F) {
	for _, whole := range [][]byte{saved(f, New()), sample(f)} {
		f.Add(whole, false)
		f.Add(whole[8:len(whole)-8], true)
	}
	f.Fuzz(func(t *testing.T, data []byte, frame bool) {
		if frame {
			data = framed(data)
		}
		s, err := Restore(bytes.NewReader(data))
		if err != nil {
			return
		}
		first := saved(t, s)
		if s, err = Restore(bytes.NewReader(first)); err != nil || !bytes.Equal(saved(t, s), first) {
			t.Fatalf("what was accepted does not come back: %v", err)
		}
	})
}
