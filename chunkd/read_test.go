package chunkd

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
)

func TestReadsOfAnyShape(t *testing.T) {
	_, chain := startNodes(t, 1)
	data := random(1, 3*wire.FrameSize)
	writeChunk(t, 1, data, chain...)
	r := chunkio.NewReader(transport.Network{})
	defer r.Close()
	var readers sync.WaitGroup
	for seed := range uint64(4) {
		readers.Go(func() {
			rng := rand.New(rand.NewPCG(seed, 0))
			for range 100 {
				offset := rng.IntN(len(data)) &^ (rng.IntN(2) * (block - 1))
				got := make([]byte, min(rng.IntN(1<<rng.IntN(23))&^(rng.IntN(2)*(block-1)), len(data)-offset))
				if err := r.Read(t.Context(), chunkio.Source{Handle: 1, Replicas: chain}, uint32(offset), got); err != nil || !bytes.Equal(got, data[offset:][:len(got)]) {
					t.Errorf("seed %d: %d bytes at %d are wrong: %v", seed, len(got), offset, err)
				}
			}
		})
	}
	readers.Wait()
	wantKind(t, r.Read(t.Context(), chunkio.Source{Handle: 1, Replicas: chain}, wire.ChunkSize, make([]byte, 1)), wire.Kind_INVALID)
	wantKind(t, r.Read(t.Context(), chunkio.Source{Handle: 1, Replicas: nil}, 0, make([]byte, 1)), wire.Kind_UNAVAILABLE)
}

func TestShortReplicaIsNotServed(t *testing.T) {
	nodes, chain := startNodes(t, 2)
	data := random(1, 4*block)
	writeChunk(t, 1, data[:2*block], chain[0])
	writeChunk(t, 1, data, chain[1])
	_, err := read(t, 1, 0, 2*block+1, chain[0])
	wantKind(t, err, wire.Kind_NO_CHUNK)
	_, err = nodes[0].verify(1, 2*block+1)
	wantKind(t, err, wire.Kind_NO_CHUNK)
	wantData(t, 1, 0, data, chain...)
}

func TestReplicaCutOnDiskIsReportedShort(t *testing.T) {
	nodes, chain := startNodes(t, 2)
	data := random(1, 64*block)
	writeChunk(t, 1, data, chain...)
	nodes[0].awaitReplica(1, wire.Replica_CLOSED, len(data))
	wantData(t, 1, 0, data, chain[0])
	must(t, os.Truncate(nodes[0].path(1), dataStart+block+1))
	wantData(t, 1, 0, data, chain...)
	nodes[0].awaitReplica(1, wire.Replica_CLOSED, block)
}

func TestCorruptReplicaIsReportedAndStillServesGoodBlocks(t *testing.T) {
	for name, at := range map[string]int{"data": dataStart + 5*block + 9, "checksum": block + 5*4} {
		t.Run(name, func(t *testing.T) {
			nodes, chain := startNodes(t, 2)
			data := random(1, 16*block)
			writeChunk(t, 1, data, chain...)
			nodes[0].flip(1, at)
			wantData(t, 1, 3, data[3:], chain...)
			nodes[0].awaitReplica(1, wire.Replica_DAMAGED, len(data))
			nodes[1].awaitReplica(1, wire.Replica_CLOSED, len(data))
			wantData(t, 1, 6*block, data[6*block:], chain[0])
			_, err := read(t, 1, 5*block+100, 1, chain[0])
			wantKind(t, err, wire.Kind_CORRUPT)
		})
	}
}

func TestReadIsCorruptOnlyIfEveryReplicaIs(t *testing.T) {
	nodes, chain := startNodes(t, 3)
	writeChunk(t, 1, random(1, 2*block), chain[:2]...)
	nodes[0].flip(1, dataStart+block)
	nodes[1].flip(1, dataStart+block)
	for kind, replicas := range map[wire.Kind][]string{
		wire.Kind_CORRUPT:     chain[:2],
		wire.Kind_NO_CHUNK:    {chain[0], chain[2], chain[1]},
		wire.Kind_UNAVAILABLE: {refusingAddress(t), chain[2], chain[0]},
	} {
		_, err := read(t, 1, 0, 2*block, replicas...)
		wantKind(t, err, kind)
	}
}

func TestReplicaWithABadHeaderServesNothing(t *testing.T) {
	nodes, chain := startNodes(t, 1)
	writeChunk(t, 1, random(1, block), chain...)
	nodes[0].flip(1, 13)
	_, err := read(t, 1, 0, block, chain...)
	wantKind(t, err, wire.Kind_CORRUPT)
	nodes[0].awaitReplica(1, wire.Replica_DAMAGED, block)
}

func dial(t *testing.T, address string, frames ...[]byte) io.Reader {
	conn, err := transport.Network{}.DialData(t.Context(), address)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(30*time.Second)))
	_, err = conn.Write(bytes.Join(frames, nil))
	must(t, err)
	return conn
}

func TestReadersWordAloneCondemnsNothing(t *testing.T) {
	nodes, chain := startNodes(t, 1)
	writeChunk(t, 1, random(1, block), chain...)
	_, err := chunkio.ReadHeader(dial(t, chain[0],
		chunkio.Header{Type: chunkio.Suspect, Handle: 1, Length: block}.Append(nil),
		chunkio.Header{Type: chunkio.Read, Handle: 1, Length: block}.Append(nil)))
	must(t, err)
	writeChunk(t, 2, random(1, block), chain...)
	nodes[0].awaitReplica(2, wire.Replica_CLOSED, block)
	nodes[0].awaitReplica(1, wire.Replica_CLOSED, block)
}

func TestFrozenServerIsPassedOverThenSkipped(t *testing.T) {
	t.Parallel()
	_, chain := startNodes(t, 2)
	data := random(1, block)
	writeChunk(t, 1, data, chain...)
	p := startProxy(t, chain[0])
	p.freeze()
	r := chunkio.NewReader(transport.Network{})
	defer r.Close()
	for range 3 {
		got := make([]byte, block)
		must(t, r.Read(t.Context(), chunkio.Source{Handle: 1, Replicas: []string{p.address, chain[1]}}, 0, got))
		if !bytes.Equal(got, data) {
			t.Fatal("wrong bytes")
		}
	}
	if n := p.accepted.Load(); n != 1 {
		t.Fatalf("the frozen server was tried %d times", n)
	}
}

func TestSlowServerIsTriedAgainWhenOthersAreDead(t *testing.T) {
	t.Parallel()
	_, chain := startNodes(t, 2)
	data := random(1, block)
	writeChunk(t, 1, data, chain[0])
	slow, other := startProxy(t, chain[0]), startProxy(t, chain[1])
	slow.freeze()
	other.freeze()
	var striker sync.WaitGroup
	defer striker.Wait()
	striker.Go(func() {
		eventually(t, "the read moves on", func() bool { return other.accepted.Load() > 0 })
		slow.deaf.Store(false)
		slow.mute.Store(false)
		other.kill()
	})
	wantData(t, 1, 0, data, slow.address, other.address)
}

func TestStaleConnectionIsNotAFailure(t *testing.T) {
	_, chain := startNodes(t, 1)
	writeChunk(t, 1, random(1, block), chain...)
	p := startProxy(t, chain[0])
	r := chunkio.NewReader(transport.Network{})
	defer r.Close()
	for round := range int32(3) {
		for range 2 {
			must(t, r.Read(t.Context(), chunkio.Source{Handle: 1, Replicas: []string{p.address}}, 0, make([]byte, block)))
		}
		if n := p.accepted.Load(); n != round+1 {
			t.Fatalf("%d connections in %d rounds", n, round+1)
		}
		p.hangUp()
	}
}

func TestReadEndsWithItsContext(t *testing.T) {
	_, chain := startNodes(t, 1)
	p := startProxy(t, chain[0])
	p.freeze()
	r := chunkio.NewReader(transport.Network{})
	defer r.Close()
	ctx, cancel := context.WithCancel(t.Context())
	failed := make(chan error)
	go func() {
		failed <- r.Read(ctx, chunkio.Source{Handle: 1, Replicas: []string{p.address}}, 0, make([]byte, 1))
	}()
	eventually(t, "the read starts", func() bool { return p.accepted.Load() > 0 })
	cancel()
	wantKind(t, <-failed, wire.Kind_INTERRUPTED)
}

func wantHangUp(t *testing.T, conn io.Reader) {
	t.Helper()
	if got, err := io.ReadAll(conn); len(got) > 0 || err != nil && !errors.Is(err, syscall.ECONNRESET) {
		t.Fatalf("got %d bytes and %v, want the connection closed", len(got), err)
	}
}

func TestBadFrameClosesOnlyItsConnection(t *testing.T) {
	_, chain := startNodes(t, 1)
	w := openWriter(t, 1, chain...)
	must(t, put(t, w, random(1, block)))
	for _, frame := range [][]byte{
		random(1, 100),
		chunkio.Header{Type: chunkio.Read, Handle: 1, Length: 2 * wire.FrameSize}.Append(nil),
		chunkio.Header{Type: chunkio.Data, Handle: 1, Offset: block, Length: block}.Append(nil),
		chunkio.Header{Type: chunkio.Open, Handle: 2, Length: 1 << 30}.Append(nil),
	} {
		wantHangUp(t, dial(t, chain[0], frame))
	}
	must(t, put(t, w, random(2, block)))
	wantData(t, 1, block, random(2, block), chain...)
}

func TestSilentConnectionsTimeOut(t *testing.T) {
	t.Parallel()
	nodes, chain := startNodes(t, 1, func(_ int, n *node) { n.env.idle = 500 * time.Millisecond })
	w := openWriter(t, 1, chain...)
	wantHangUp(t, dial(t, chain[0]))
	wantBlame(t, w.Wait(t.Context(), block), chain[0], wire.Kind_UNAVAILABLE)
	nodes[0].awaitReplica(1, wire.Replica_CLOSED, 0)
}
