package chunkd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
	"github.com/gfs/gfs/fs/wire/chunktoken"
)

func wantBlame(t *testing.T, err error, server string, kind wire.Kind) {
	t.Helper()
	if broken, ok := errors.AsType[*chunkio.ChainError](err); !ok || broken.Server != server {
		t.Fatalf("got %v, want it to blame %s", err, server)
	}
	wantKind(t, err, kind)
}

// eachPosition runs a story with the head, the middle and the tail at fault, all
// at once because the stories mostly wait.
func eachPosition(t *testing.T, story func(t *testing.T, at int)) {
	t.Parallel()
	var stories sync.WaitGroup
	for at, name := range []string{"head", "middle", "tail"} {
		stories.Go(func() { t.Run(name, func(t *testing.T) { story(t, at) }) })
	}
	stories.Wait()
}

func TestEveryReplicaHoldsWhatWasAcknowledged(t *testing.T) {
	nodes, chain := startNodes(t, 3)
	w := openWriter(t, 1, chain...)
	var want []byte
	for i, n := range []int{1, block, block + 1, wire.FrameSize, 100, wire.FrameSize - 1, 7} {
		data := random(byte(i), n)
		offset, err := w.Append(data)
		must(t, err)
		if int(offset) != len(want) {
			t.Fatalf("append %d landed at %d, want %d", i, offset, len(want))
		}
		want = append(append(want, data...), make([]byte, wire.Blocks(n)*block-n)...)
	}
	must(t, w.Wait(t.Context(), uint32(len(want))))
	for _, n := range nodes {
		wantData(t, 1, 0, want, n.address)
		n.await("an open replica", func(r *reported) bool { return r.replicas[1].GetState() == wire.Replica_WRITING })
	}
	w.Close()
	for _, n := range nodes {
		n.awaitReplica(1, wire.Replica_CLOSED, len(want))
		n.stop()
		n.start()
		n.awaitReplica(1, wire.Replica_CLOSED, len(want))
		wantData(t, 1, 0, want, n.address)
	}
}

func TestAppendOutOfBoundsLeavesTheStreamWhole(t *testing.T) {
	_, chain := startNodes(t, 1)
	w := openWriter(t, 1, chain...)
	for _, n := range []int{0, wire.FrameSize + 1} {
		_, err := w.Append(make([]byte, n))
		wantKind(t, err, wire.Kind_INVALID)
	}
	must(t, put(t, w, make([]byte, wire.ChunkSize-block)))
	_, err := w.Append(make([]byte, block+1))
	wantKind(t, err, wire.Kind_INVALID)
	must(t, put(t, w, []byte("end")))
	wantData(t, 1, wire.ChunkSize-block, append([]byte("end"), make([]byte, block-3)...), chain...)
}

// breakChain strikes a server of a working chain, and expects it to be blamed.
func breakChain(t *testing.T, at int, strike func(*proxy)) {
	_, chain := startNodes(t, 3)
	p := startProxy(t, chain[at])
	chain[at] = p.address
	w := openWriter(t, 1, chain...)
	must(t, put(t, w, random(1, block)))
	strike(p)
	// More than the sockets hold, so that Append itself must be woken.
	wantBlame(t, put(t, w, make([]byte, 24<<20)), p.address, wire.Kind_UNAVAILABLE)
	must(t, w.Wait(t.Context(), block))
}

func TestKilledServerIsBlamed(t *testing.T) {
	eachPosition(t, func(t *testing.T, at int) {
		breakChain(t, at, func(p *proxy) { p.freeze(); p.kill() })
	})
}

func TestFrozenServerIsBlamed(t *testing.T) {
	eachPosition(t, func(t *testing.T, at int) { breakChain(t, at, (*proxy).freeze) })
}

func TestServerThatHearsNothingIsBlamed(t *testing.T) {
	eachPosition(t, func(t *testing.T, at int) {
		breakChain(t, at, func(p *proxy) { p.deaf.Store(true) })
	})
}

func TestIdleWriterLearnsOfAStoppedServer(t *testing.T) {
	eachPosition(t, func(t *testing.T, at int) {
		nodes, chain := startNodes(t, 3)
		w := openWriter(t, 1, chain...)
		must(t, put(t, w, random(1, block)))
		nodes[at].stop()
		eventually(t, "the writer fails", func() bool { return w.Err() != nil })
		wantBlame(t, w.Err(), chain[at], wire.Kind_UNAVAILABLE)
	})
}

func TestUnreachableServerIsBlamed(t *testing.T) {
	eachPosition(t, func(t *testing.T, at int) {
		_, chain := startNodes(t, 3)
		chain[at] = refusingAddress(t)
		w, err := chunkio.OpenWriter(t.Context(), transport.Network{}, clusterID, 1, chain, chunktoken.Token{})
		if err == nil {
			defer w.Close()
			err = put(t, w, make([]byte, 8<<20))
		}
		wantBlame(t, err, chain[at], wire.Kind_UNAVAILABLE)
	})
}

// refusingAddress holds a port, so that nothing else takes it, and does not listen.
func refusingAddress(t *testing.T) string {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	must(t, err)
	t.Cleanup(func() { _ = syscall.Close(fd) })
	must(t, syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	at, err := syscall.Getsockname(fd)
	must(t, err)
	return fmt.Sprint("127.0.0.1:", at.(*syscall.SockaddrInet4).Port)
}

func TestFullServerIsBlamedAndRecovers(t *testing.T) {
	eachPosition(t, func(t *testing.T, at int) {
		nodes, chain := startNodes(t, 3, func(i int, n *node) {
			if i == at {
				n.config.Capacity = 2 << 20
			}
		})
		data := random(1, wire.FrameSize)
		w := openWriter(t, 1, chain...)
		must(t, put(t, w, data))
		wantBlame(t, put(t, w, make([]byte, 8<<20)), chain[at], wire.Kind_NO_SPACE)
		wantData(t, 1, 0, data, chain[at])
		must(t, nodes[at].delete(1, 1))
		nodes[at].await("all space is free", func(r *reported) bool {
			return r.replicas[1].GetState() == wire.Replica_GONE && r.last.Used == 0 && r.last.Free+r.last.Reserve == 2<<20
		})
		writeChunk(t, 2, data, chain...)
	})
}

func TestFailedSyncIsNeverAcknowledged(t *testing.T) {
	eachPosition(t, func(t *testing.T, at int) {
		nodes, chain := startNodes(t, 3)
		w := openWriter(t, 1, chain...)
		must(t, put(t, w, random(1, block)))
		var failed atomic.Bool
		nodes[at].beforeSync(func() error {
			if failed.Swap(true) {
				return nil
			}
			return syscall.EIO
		})
		wantBlame(t, put(t, w, random(2, block)), chain[at], wire.Kind_IO)
		nodes[at].awaitReplica(1, wire.Replica_CLOSED, block)
	})
}

// The disk is held for longer than a frozen server is given.
func TestSlowDiskIsWaitedForThenBlamed(t *testing.T) {
	eachPosition(t, func(t *testing.T, at int) {
		nodes, chain := startNodes(t, 3, func(i int, n *node) {
			if i == at {
				n.env.stall = 3 * time.Second
			}
		})
		nodes[at].beforeSync(func() error { <-t.Context().Done(); return nil })
		w := openWriter(t, 1, chain...)
		err := put(t, w, random(1, block))
		wantBlame(t, err, chain[at], wire.Kind_UNAVAILABLE)
		wantText(t, err, "disk has made no progress")
	})
}

func TestWaitEndsWithItsContext(t *testing.T) {
	_, chain := startNodes(t, 1)
	ctx, cancel := context.WithCancel(t.Context())
	w, err := chunkio.OpenWriter(ctx, transport.Network{}, clusterID, 1, chain, chunktoken.Token{})
	must(t, err)
	defer w.Close()
	cancel()
	wantKind(t, w.Wait(ctx, block), wire.Kind_INTERRUPTED)
	must(t, put(t, w, random(1, block)))
}

func TestChunkIsWrittenOnce(t *testing.T) {
	_, chain := startNodes(t, 2)
	data := random(1, block)
	writeChunk(t, 1, data, chain[1])
	wantBlame(t, put(t, openWriter(t, 1, chain...), random(2, block)), chain[1], wire.Kind_EXIST)
	wantData(t, 1, 0, data, chain[1])
}

func TestStreamFromAnotherClusterIsRefused(t *testing.T) {
	_, chain := startNodes(t, 1)
	w, err := chunkio.OpenWriter(t.Context(), transport.Network{}, "another", 1, chain, chunktoken.Token{})
	must(t, err)
	defer w.Close()
	wantBlame(t, put(t, w, random(1, block)), chain[0], wire.Kind_INCOMPATIBLE)
}

func TestFrameDamagedInTransitIsRefused(t *testing.T) {
	_, chain := startNodes(t, 1)
	w := openWriter(t, 1, chain...)
	must(t, w.Forward(chunkio.AppendSums(nil, 1, 0, random(1, block)), random(2, block)))
	wantBlame(t, w.Wait(t.Context(), block), chain[0], wire.Kind_CORRUPT)
}

func TestDeleteAbortsAStream(t *testing.T) {
	nodes, chain := startNodes(t, 2)
	w := openWriter(t, 1, chain...)
	must(t, put(t, w, random(1, block)))
	must(t, nodes[1].delete(1, 1))
	eventually(t, "the writer fails", func() bool { return w.Err() != nil })
	wantBlame(t, w.Err(), chain[1], wire.Kind_NO_CHUNK)
}

func TestWriteToARemovedFileIsNotAcknowledged(t *testing.T) {
	nodes, chain := startNodes(t, 1)
	w := openWriter(t, 1, chain...)
	must(t, put(t, w, random(1, block)))
	must(t, os.Remove(nodes[0].path(1)))
	wantBlame(t, put(t, w, random(2, block)), chain[0], wire.Kind_NO_CHUNK)
	nodes[0].awaitReplica(1, wire.Replica_GONE, 0)
}
