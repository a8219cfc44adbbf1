package upload

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/host/simhost"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/vfs/internal/monitor"
	"github.com/gfs/gfs/fs/vfs/internal/session"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
)

// fixture is an Uploader, its Queue, and a chunkserver that takes a millisecond to
// sync. The monitor's lock guards it, and a test holds that.
type fixture struct {
	*Uploader
	session *session.Session
	address string

	allocations []*wire.Allocate // The chunk with handle n is from the nth of these.
	refusal     error            // Allocations fail with it.
	failure     wire.Kind
	failing     map[uint64]bool // These chunks' writes end in failure.
	chunks      map[uint64][]byte
	frames      int
	sealed      []uint64
}

func run(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		machines := simhost.NewNetwork(1)
		server := machines.Add("chunkserver")
		listener, err := host.From(server.Start()).Net.Listen(&net.TCPAddr{Port: 1})
		if err != nil {
			t.Fatal(err)
		}
		defer time.Sleep(time.Minute) // The simulated connections wind down.
		defer listener.Close()
		f := &fixture{session: &session.Session{}, address: server.IP() + ":1", chunks: map[uint64][]byte{}}
		network := transport.Network{Net: host.From(machines.Add("client").Start()).Net}
		f.Uploader = New(monitor.New(time.Minute, slog.New(slog.DiscardHandler)), network, f)
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				go f.serve(conn) // The test fails unless the Uploader closes conn.
			}
		}()
		defer f.mon.Enter().Unlock()
		defer f.mon.Close()
		test(t, f)
	})
}

func (f *fixture) serve(conn net.Conn) {
	defer conn.Close()
	_, _ = io.ReadFull(conn, make([]byte, len("GFS\x01")))
	for h, err := chunkio.ReadHeader(conn); err == nil; h, err = chunkio.ReadHeader(conn) {
		if h.Type == chunkio.Open {
			_, _, _ = chunkio.DecodeOpen(conn, h)
			continue
		}
		sums := 4 * wire.Blocks(int(h.Length))
		body := make([]byte, sums+int(h.Length))
		_, _ = io.ReadFull(conn, body)
		time.Sleep(time.Millisecond)
		reply := chunkio.Header{Type: chunkio.Ack, Offset: h.Offset + h.Length, Length: h.Offset + h.Length}.Append(nil)
		f.mon.Lock()
		if f.frames++; f.failing[h.Handle] {
			reply = chunkio.EncodeFail(0, f.failure)
		} else {
			f.chunks[h.Handle] = append(f.chunks[h.Handle], body[sums:]...)
		}
		f.mon.Unlock()
		_, _ = conn.Write(reply)
	}
}

func (f *fixture) Session() *session.Session { return f.session }
func (f *fixture) Seal(handle uint64)        { f.sealed = append(f.sealed, handle) }
func (f *fixture) Awaited() bool             { return true }
func (f *fixture) Wake()                     { f.mon.Announce() }

func (f *fixture) Run(_ context.Context, _ *session.Session, op *wire.Op) (*wire.Result, error) {
	f.allocations = append(f.allocations, op.GetAllocate())
	return &wire.Result{Value: uint64(len(f.allocations)), Chain: []string{f.address}}, f.refusal
}

type write struct {
	Data
	err error
}

func (w *write) Err() error     { return w.err }
func (w *write) Lose(err error) { w.err = err }

// start sends the whole contents of a new file.
func (f *fixture) start(p []byte) *write {
	w := &write{}
	w.Data = Data{Change: w, File: &File{}, Copies: 1}
	f.Add(&w.Data, p, 0)
	f.Flush(&w.Data)
	return w
}

// expect waits for a write, and checks that it is one extent, which points at want.
func (f *fixture) expect(t *testing.T, w *write, handle uint64, want []byte) {
	t.Helper()
	if err := f.mon.Until(t.Context(), func() bool { return w.Sending == 0 }); err != nil || w.err != nil {
		t.Fatal(err, w.err)
	}
	if e := w.Extents(); len(e) != 1 || e[0].Handle != handle || !bytes.Equal(f.chunks[handle][e[0].ChunkOffset:][:e[0].Length], want) {
		t.Errorf("the extents %v do not point at the data in chunk %d", e, handle)
	}
}

func TestSmallFilesShareAFrameAndALargeOneHasItsOwnChunk(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		a, b := f.start([]byte("one")), f.start([]byte("two"))
		f.expect(t, a, 1, []byte("one"))
		if f.expect(t, b, 1, []byte("two")); f.frames != 1 {
			t.Errorf("they took %d frames", f.frames)
		}
		large := bytes.Repeat([]byte("large"), wire.FrameSize/2)
		f.expect(t, f.start(large), 2, large)
	})
}

func TestABrokenChainIsLeftForANewChunk(t *testing.T) {
	for failure, avoided := range map[wire.Kind]int{wire.Kind_IO: 1, wire.Kind_NO_SPACE: 0} {
		run(t, func(t *testing.T, f *fixture) {
			f.failing, f.failure = map[uint64]bool{1: true}, failure
			f.expect(t, f.start([]byte("data")), 2, []byte("data"))
			if !slices.Equal(f.allocations[1].Avoid, []string{f.address}[:avoided]) || !slices.Equal(f.sealed, []uint64{1}) {
				t.Errorf("it avoids %v, and sealed %v", f.allocations[1].Avoid, f.sealed)
			}
		})
	}
}

func TestAChunkIsSealedOnlyAfterItsWritesAndInItsSession(t *testing.T) {
	for _, expires := range []bool{false, true} {
		run(t, func(t *testing.T, f *fixture) {
			w := f.start([]byte("data"))
			f.expect(t, w, 1, []byte("data"))
			if f.EndStreams(true); f.sealed != nil {
				t.Error("a chunk with an uncommitted write is sealed")
			}
			f.session.Expired = expires
			if f.Free(&w.Data); (f.sealed == nil) != expires || f.Buffered != 0 {
				t.Errorf("expired: %v; it sealed %v, and buffers %d bytes", expires, f.sealed, f.Buffered)
			}
		})
	}
}

func TestAWriteIsLostIfItGetsNoChunk(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.refusal = wire.Kind_NO_SPACE
		w := f.start([]byte("data"))
		if err := f.mon.Until(t.Context(), func() bool { return w.Sending == 0 }); err != nil || w.err != f.refusal {
			t.Errorf("got %v, %v", err, w.err)
		}
	})
}

func TestPatchesComeInTheOrderOfWriting(t *testing.T) {
	var d Data
	u := New(nil, transport.Network{}, nil)
	u.Add(&d, []byte("abcd"), 0)
	u.Add(&d, []byte("X"), 2)
	if got := fmt.Sprintf("%c", d.AppendPatches(nil, 1, 3)); got != "[{\x01 [b c]} {\x02 [X]}]" {
		t.Errorf("got %q", got)
	}
}
