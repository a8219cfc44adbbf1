package fuse

import (
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fs/leaseclock"
	"github.com/gfs/gfs/fs/vfs"
	"github.com/gfs/gfs/fs/wire"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// fixture is a kernel whose notifications go to a socket, which stands in for /dev/fuse.
type fixture struct {
	*kernel
	t      *testing.T
	socket int // The end that Linux would have.
}

func newFixture(t *testing.T) fixture {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	must(t, err)
	v, err := newDevice(os.NewFile(uintptr(ends[1]), "socket"))
	must(t, err)
	t.Cleanup(func() {
		v.close()
		_ = unix.Close(ends[0])
	})
	return fixture{newKernel(v, &requests{}, wire.RootIno), t, ends[0]}
}

// onFakeClock runs a test whose kernel has looked up the name "f" in the root.
func onFakeClock(t *testing.T, test func(f fixture, file *wire.Attr)) {
	synctest.Test(t, func(t *testing.T) {
		f, file := newFixture(t), &wire.Attr{Ino: 2, Mode: syscall.S_IFREG, Size: 10}
		f.lookup(fresh(), "f", file)
		test(f, file)
	})
}

// fresh returns a request that begins now.
func fresh() *request { return &request{began: time.Now()} }

func leased(attr *wire.Attr) vfs.Entry {
	return vfs.Entry{Attr: attr, Until: leaseclock.Now().Add(time.Hour)}
}

// lookup answers a lookup in the root.
func (f fixture) lookup(r *request, name string, attr *wire.Attr) *gofuse.EntryOut {
	out := new(gofuse.EntryOut)
	f.giveEntry(r, wire.RootIno, name, leased(attr), out)
	return out
}

// getAttr answers a request for attributes, and returns how long Linux may keep them.
func (f fixture) getAttr(r *request, attr *wire.Attr) time.Duration {
	var out gofuse.AttrOut
	f.giveAttr(r, leased(attr), &out)
	return out.Timeout()
}

// change reports another client's change to an inode and to names in it.
func (f fixture) change(ino uint64, names ...string) (kept []uint64) {
	change := &wire.Change{Ino: ino}
	for _, name := range names {
		change.Names = append(change.Names, &wire.Change_Name{Name: []byte(name)})
	}
	return f.Changed([]*wire.Change{change})
}

// told checks the notifications that have been sent since it was last called, in any order.
func (f fixture) told(want ...string) {
	f.t.Helper()
	var got []string
	for b, order := make([]byte, 512), binary.NativeEndian; ; {
		n, _, err := unix.Recvfrom(f.socket, b, unix.MSG_DONTWAIT)
		if err == unix.EAGAIN {
			break
		}
		must(f.t, err)
		// The header has 16 bytes. Then come an inode, and an offset or the length of a name.
		switch code, ino := -int32(order.Uint32(b[4:])), order.Uint64(b[16:]); {
		case code == gofuse.NOTIFY_INVAL_ENTRY:
			got = append(got, fmt.Sprintf("name %s in %d", b[32:n-1], ino))
		case int64(order.Uint64(b[24:])) < 0:
			got = append(got, fmt.Sprint("attributes of ", ino))
		default:
			got = append(got, fmt.Sprint("pages of ", ino))
		}
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		f.t.Errorf("Linux was told to drop %q, want %q", got, want)
	}
}

// takes returns how long a call takes on the fake clock.
func takes(call func()) time.Duration {
	began := time.Now()
	call()
	return time.Since(began)
}
