package store

import (
	"bytes"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
)

const block = wire.BlockSize

var quiet = slog.New(slog.DiscardHandler)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantKind(t *testing.T, err error, kind wire.Kind) {
	t.Helper()
	if wire.KindOf(err) != kind {
		t.Fatalf("got %v, want %s", err, kind.String())
	}
}

func open(t *testing.T, capacity uint64, disks ...*testDisk) *Store {
	var dirs []Dir
	for _, disk := range disks {
		dirs = append(dirs, disk.dir())
	}
	s, err := Open(dirs, capacity, quiet)
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

var noise = sync.OnceValue(func() []byte {
	b := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
})

// content is what a range of a chunk holds in every test.
func content(handle uint64, offset, n uint32) []byte { return noise()[handle+uint64(offset):][:n] }

func grow(w *Writer, blocks int) error {
	handle, offset := w.replica.handle, w.written.Load()
	data := content(handle, offset, uint32(blocks*block))
	return w.Append(chunkio.AppendSums(nil, handle, offset, data), data)
}

func write(t *testing.T, s *Store, handle uint64, blocks int) *Writer {
	t.Helper()
	w, err := s.Create(handle)
	must(t, err)
	must(t, grow(w, blocks))
	_, err = w.Sync()
	must(t, err)
	return w
}

// fetch reads and verifies as a client does.
func fetch(s *Store, handle uint64, offset, n uint32) ([]byte, error) {
	var out bytes.Buffer
	if refusal, _ := s.Send(&out, nil, handle, offset, offset+n, nil); refusal != nil {
		return nil, refusal
	}
	sums := out.Next(chunkio.SumsSize(int(n)))
	if chunkio.Verified(sums, handle, offset, out.Bytes()) != int(n) {
		return out.Bytes(), wire.Kind_CORRUPT
	}
	return out.Bytes(), nil
}

func stateOf(s *Store, handle uint64) wire.Replica_State {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.describe(handle).State
}

func failing(err error, ops ...string) func(string) error {
	return func(op string) error {
		if slices.Contains(ops, op) {
			return err
		}
		return nil
	}
}

func TestOnlySyncedBytesAreServedOrKept(t *testing.T) {
	disk := newDisk()
	s := open(t, 0, disk)
	w := write(t, s, 1, 1)
	must(t, grow(w, 1))
	_, err := fetch(s, 1, block, block)
	wantKind(t, err, wire.Kind_NO_CHUNK)
	w.Close()
	if size, used := disk.Files()[nameOf(1)], s.Usage().Used; size != dataStart+block || used != footprint(block) {
		t.Fatalf("the file has %d bytes, and counts for %d", size, used)
	}
}

func TestFailedSyncStaysFailed(t *testing.T) {
	for _, op := range []string{"sync", "syncdir"} {
		disk := newDisk()
		w, err := open(t, 0, disk).Create(1)
		must(t, err)
		must(t, grow(w, 1))
		for _, fault := range []func(string) error{failing(syscall.ENOSPC, op), nil} {
			disk.fault = fault
			_, err = w.Sync()
			wantKind(t, err, wire.Kind_NO_SPACE)
		}
	}
}

func TestFullDiskLosesNothingAndRecovers(t *testing.T) {
	for name, fill := range map[string]func(*testDisk){
		"down to the reserve": func(d *testDisk) { d.SetSpace(host.Filesystem{Size: 1 << 40, Free: maxLeftFree + reserveOf(1<<40)}) },
		"without warning":     func(d *testDisk) { d.fault = failing(syscall.ENOSPC, "write") },
	} {
		t.Run(name, func(t *testing.T) {
			disk := newDisk()
			s := open(t, 0, disk)
			w := write(t, s, 1, 1)
			fill(disk)
			wantKind(t, grow(w, 1), wire.Kind_NO_SPACE)
			w.Close()
			_, err := s.Create(2)
			wantKind(t, err, wire.Kind_NO_SPACE)
			_, err = fetch(s, 1, 0, block)
			must(t, err)
			must(t, s.Obey(2, func() error { return s.Delete(1) }))
			if u := s.Usage(); u.Used != 0 || len(u.FailedDisks) > 0 {
				t.Fatalf("usage: %+v", u)
			}
			disk.fault = nil
			disk.SetSpace(newDisk().Space())
			write(t, s, 2, 1).Close()
		})
	}
}

func TestOnlyARewriteMayUseTheReserve(t *testing.T) {
	s := open(t, 120*block, newDisk())
	if u := s.Usage(); u.Free != 100*block || u.Reserve != 20*block {
		t.Fatalf("usage: %+v", u)
	}
	write(t, s, 1, 98).Close()
	_, err := s.Draft(2)
	wantKind(t, err, wire.Kind_NO_SPACE)
	w, err := s.Rewrite(2)
	must(t, err)
	defer w.Close()
	must(t, grow(w, 18))
	wantKind(t, grow(w, 1), wire.Kind_NO_SPACE)
}

func TestDisksOnOneFilesystemCountOnce(t *testing.T) {
	a, b, c := newDisk(), newDisk(), newDisk()
	space := a.Space()
	space.ID = 1
	c.SetSpace(space)
	if u := open(t, 0, a, b, c).Usage(); u.Capacity != 2*space.Size || u.Free != 2*(space.Free-maxLeftFree-reserveOf(space.Size)) {
		t.Fatalf("usage: %+v", u)
	}
}

func TestDiskThatCannotWriteIsGivenUp(t *testing.T) {
	disks := []*testDisk{newDisk(), newDisk(), newDisk()}
	disks[2].fault = failing(syscall.EIO, "list")
	s := open(t, 0, disks[0], disks[1], disks[2])
	write(t, s, 1, 1).Close()
	w := write(t, s, 2, 1)
	bad := holding(disks, 2)

	bad.fault = failing(syscall.EMFILE, "open", "create")
	_, err := s.Check(2, 0, block)
	wantKind(t, err, wire.Kind_IO)
	if state := stateOf(s, 2); state != wire.Replica_WRITING {
		t.Fatalf("a lack of descriptors left the replica %v", state)
	}

	bad.fault = failing(syscall.EIO, "write")
	wantKind(t, grow(w, 1), wire.Kind_IO)
	<-w.Dropped()
	w.Close()
	write(t, s, 3, 1).Close()
	write(t, s, 4, 1).Close()
	if u := s.Usage(); u.Replicas != 3 || u.Used != 3*footprint(block) || len(u.FailedDisks) != 2 || stateOf(s, 2) != wire.Replica_GONE {
		t.Fatalf("usage: %+v", u)
	}
	_, err = Open([]Dir{disks[2].dir()}, 0, quiet)
	wantKind(t, err, wire.Kind_IO)
}

func TestUnreadableBlockCostsOnlyItself(t *testing.T) {
	disk := newDisk()
	s := open(t, 0, disk)
	write(t, s, 1, 10).Close()
	must(t, disk.Scratch(nameOf(1), dataAt(5*block), dataAt(5*block)+block))
	want := slices.Clone(content(1, 0, 10*block))
	clear(want[5*block : 6*block])
	if got, _ := fetch(s, 1, 0, 10*block); !bytes.Equal(got, want) {
		t.Fatal("the good blocks were not sent")
	}
	_, err := s.Check(1, 5*block, block)
	wantKind(t, err, wire.Kind_CORRUPT)
	if state := stateOf(s, 1); state != wire.Replica_DAMAGED {
		t.Fatalf("the replica is %v", state)
	}
}

func TestFileUnderAnotherNameIsNotServed(t *testing.T) {
	disk := newDisk()
	write(t, open(t, 0, disk), 1, 1).Close()
	must(t, disk.dir().rename(nameOf(1), nameOf(2)))
	_, err := open(t, 0, disk).Check(2, 0, 0)
	wantKind(t, err, wire.Kind_CORRUPT)
}

func TestLongerOfTwoCopiesIsUsed(t *testing.T) {
	short, long := newDisk(), newDisk()
	write(t, open(t, 0, short), 1, 1).Close()
	write(t, open(t, 0, long), 1, 2).Close()
	for _, disks := range [][]*testDisk{{short, long}, {long, short}} {
		_, err := fetch(open(t, 0, disks...), 1, 0, 2*block)
		must(t, err)
	}
}

func TestOpenFilesAreBounded(t *testing.T) {
	disk := newDisk()
	s := open(t, 0, disk)
	disk.open = 0 // Loading tried to open a file that is not there.
	for handle := range uint64(maxOpenFiles + 10) {
		write(t, s, handle, 1).Close()
		_, err := fetch(s, handle, 0, block)
		must(t, err)
	}
	full := disk.open
	if s.Close(); full != maxOpenFiles || disk.open != 0 {
		t.Fatalf("%d files open, and %d after Close", full, disk.open)
	}
}

func TestNewLeaderWaitsForAnOldOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, 0, newDisk())
		var newer sync.WaitGroup
		var events []string
		must(t, s.Obey(1, func() error {
			newer.Go(func() { _ = s.Obey(2, func() error { events = append(events, "new"); return nil }) })
			synctest.Wait()
			events = append(events, "old")
			return nil
		}))
		if newer.Wait(); !slices.Equal(events, []string{"old", "new"}) {
			t.Fatalf("order: %v", events)
		}
	})
}

func FuzzDecodeHeader(f *testing.F) {
	f.Add(encodeHeader(7))
	f.Add(make([]byte, headerSize))
	f.Add([]byte(magic))
	f.Fuzz(func(t *testing.T, b []byte) {
		if handle, err := decodeHeader(b); err == nil && !bytes.HasPrefix(b, encodeHeader(handle)) {
			t.Fatalf("%x passes for the header of chunk %x", b, handle)
		}
	})
}

func TestAShardWithAnotherDigestIsServedNoMore(t *testing.T) {
	s := open(t, 0, newDisk())
	write(t, s, 1, 2).Close()
	digest, err := s.Check(1, 0, 2*block)
	must(t, errors.Join(err, s.CheckShard(1, 2*block, digest), s.Read(1, 100, make([]byte, block))))
	wantKind(t, s.CheckShard(1, 2*block, digest+1), wire.Kind_CORRUPT)
	_, err = fetch(s, 1, 0, block)
	wantKind(t, err, wire.Kind_CORRUPT)
	wantKind(t, s.Read(1, 0, make([]byte, 1)), wire.Kind_CORRUPT)
}
