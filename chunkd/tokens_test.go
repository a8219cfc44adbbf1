package chunkd

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/leaseclock"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
	"github.com/gfs/gfs/fs/wire/chunktoken"
)

// startWithKeys starts chunkservers that demand tokens. Data on loopback is plain,
// so a token is all that a request needs.
func startWithKeys(t *testing.T, count int) (*master, []*node, []string) {
	dir := t.TempDir()
	must(t, keys.Init(dir))
	m := startMasterWith(t, clusterID, dir)
	nodes, addresses := m.startNodes(t, count)
	return m, nodes, addresses
}

func writeWith(t *testing.T, token chunktoken.Token, handle uint64, data []byte, chain ...string) error {
	w, err := chunkio.OpenWriter(t.Context(), transport.Network{}, clusterID, handle, chain, token)
	must(t, err)
	defer w.Close()
	return put(t, w, data)
}

func readWith(t *testing.T, token chunktoken.Token, handle uint64, offset, n int, replicas ...string) ([]byte, error) {
	r := chunkio.NewReader(transport.Network{})
	defer r.Close()
	got := make([]byte, n)
	return got, r.Read(t.Context(), chunkio.Source{Handle: handle, Replicas: replicas, Token: token}, uint32(offset), got)
}

func wantRefusal(t *testing.T, err error, text string) {
	t.Helper()
	wantKind(t, err, wire.Kind_ACCESS)
	wantText(t, err, text)
}

func TestReadNeedsItsToken(t *testing.T) {
	m, _, chain := startWithKeys(t, 1)
	data := random(1, 3*block)
	must(t, writeWith(t, m.tokens.Write(1, chain), 1, data, chain...))
	good := m.tokens.Read(1, block, 2*block)
	if got, err := readWith(t, good, 1, block, block, chain...); err != nil || !bytes.Equal(got, data[block:2*block]) {
		t.Fatalf("a good token gave %v, or wrong bytes", err)
	}
	forged := good
	forged[chunktoken.Size-1]++
	for name, c := range map[string]struct {
		token chunktoken.Token
		want  string
	}{
		"none":              {chunktoken.Token{}, "has no chunk token"},
		"forged":            {forged, "forged"},
		"another cluster's": {chunktoken.NewIssuer(time.Hour, leaseclock.Now).Read(1, 0, wire.ChunkSize), "does not hear"},
		"another chunk's":   {m.tokens.Read(2, 0, wire.ChunkSize), "for another request"},
		"an earlier range":  {m.tokens.Read(1, 0, block), "another part"},
		"a later range":     {m.tokens.Read(1, 2*block, 3*block), "another part"},
		"for writing":       {m.tokens.Write(1, chain), "for another request"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := readWith(t, c.token, 1, block, block, chain...)
			wantRefusal(t, err, c.want)
		})
	}
	m.locked(func() { m.revocations++ })
	var err error
	eventually(t, "the token expires", func() bool { _, err = readWith(t, good, 1, block, block, chain...); return err != nil })
	wantRefusal(t, err, "expired")
}

func TestRefusingServerIsNotShunned(t *testing.T) {
	m, _, chain := startWithKeys(t, 2)
	must(t, writeWith(t, m.tokens.Write(1, chain), 1, random(1, block), chain...))
	first, second := startProxy(t, chain[0]), startProxy(t, chain[1])
	r := chunkio.NewReader(transport.Network{})
	defer r.Close()
	from := chunkio.Source{Handle: 1, Replicas: []string{first.address}}
	wantKind(t, r.Read(t.Context(), from, 0, make([]byte, 1)), wire.Kind_ACCESS)
	from.Token, from.Replicas = m.tokens.Read(1, 0, 1), append(from.Replicas, second.address)
	must(t, r.Read(t.Context(), from, 0, make([]byte, 1)))
	if first.accepted.Load() != 1 || second.accepted.Load() != 0 {
		t.Fatal("the refusal cost the server its connection or its place")
	}
}

func TestTokenShowsOnlyItsBytesOfABlock(t *testing.T) {
	m, nodes, chain := startWithKeys(t, 1)
	data := random(1, 20*block)
	must(t, writeWith(t, m.tokens.Write(1, chain), 1, data, chain...))
	ranges := [][2]int{
		{block + 10, block + 20}, {block - 1, block + 1}, {block, 2*block - 1}, {5, 4*block - 5},
		{5, 5*block - 5}, {block, 12*block + 1}, {block + 1, 12 * block}, {2*block - 1, 19*block + 1},
	}
	readBlocks := func(start, end int) (got, want []byte, err error) {
		first, limit := start-start%block, wire.Blocks(end)*block
		got, err = readWith(t, m.tokens.Read(1, uint32(start), uint32(end)), 1, first, limit-first, chain...)
		return got, slices.Concat(make([]byte, start-first), data[start:end], make([]byte, limit-end)), err
	}
	for _, r := range ranges {
		if got, want, err := readBlocks(r[0], r[1]); err != nil || !bytes.Equal(got, want) {
			t.Errorf("a token for %v shows other bytes, or %v", r, err)
		}
	}
	// The new checksums must not pass off damage as good.
	for _, at := range []int{2*block - 1, 19 * block} {
		nodes[0].flip(1, dataStart+at)
		_, _, err := readBlocks(2*block-1, 19*block+1)
		wantKind(t, err, wire.Kind_CORRUPT)
		nodes[0].flip(1, dataStart+at)
	}
	nodes[0].awaitReplica(1, wire.Replica_DAMAGED, len(data))
}

func TestWriteNeedsItsToken(t *testing.T) {
	m, nodes, servers := startWithKeys(t, 3)
	chain, data := servers[:2], random(1, block)
	good := m.tokens.Write(1, chain)
	forged := good
	forged[chunktoken.Size-1]++
	other := startProxy(t, servers[2])
	for name, c := range map[string]struct {
		token chunktoken.Token
		chain []string
	}{
		"none":                  {chunktoken.Token{}, chain},
		"forged":                {forged, chain},
		"another chunk's":       {m.tokens.Write(2, chain), chain},
		"for reading":           {m.tokens.Read(1, 0, wire.ChunkSize), chain[:1]},
		"a shorter chain":       {good, chain[:1]},
		"past the first server": {good, chain[1:]},
		"another first server":  {good, []string{servers[2], chain[1]}},
		"another next server":   {good, []string{chain[0], other.address}},
		"a longer chain":        {good, []string{chain[0], chain[1], other.address}},
	} {
		t.Run(name, func(t *testing.T) { wantRefusal(t, writeWith(t, c.token, 1, data, c.chain...), "chunk token") })
	}
	if other.accepted.Load() > 0 {
		t.Error("a chunkserver connected to an address that the master did not choose")
	}
	must(t, writeWith(t, good, 1, data, chain...))

	wantKind(t, writeWith(t, m.tokens.Write(1, chain[1:]), 1, random(2, block), chain[1:]...), wire.Kind_ACCESS)
	must(t, nodes[0].delete(1, 1))
	wantRefusal(t, writeWith(t, good, 1, random(2, block), chain...), "used already")
	nodes[1].stop()
	nodes[1].start() // It forgets which tokens are spent.
	wantKind(t, writeWith(t, m.tokens.Write(1, []string{nodes[1].address}), 1, random(2, block), nodes[1].address), wire.Kind_EXIST)
	if got, err := readWith(t, m.tokens.Read(1, 0, block), 1, 0, block, chain[0], nodes[1].address); err != nil || !bytes.Equal(got, data) {
		t.Errorf("the chunk has changed, or %v", err)
	}
}

func TestBuildReadsWithTokens(t *testing.T) {
	m, nodes, servers := startWithKeys(t, 2)
	data := random(1, 2*block)
	must(t, writeWith(t, m.tokens.Write(1, servers[:1]), 1, data, servers[0]))
	// The source does not hear this master, so only some of the builder's tokens work.
	unheard := startMasterWith(t, clusterID, m.keys)
	nodes[1].stop()
	nodes[1].config.Masters = append(nodes[1].config.Masters, unheard.address)
	nodes[1].start()
	must(t, writeWith(t, m.tokens.Write(9, []string{nodes[1].address}), 9, data, nodes[1].address))
	for range 5 {
		must(t, nodes[1].build(2, &wire.BuildRequest_Source{Handle: 1, Offset: 7, Length: block, Replicas: servers[:1]}))
	}
	if got, err := readWith(t, m.tokens.Read(2, 0, block), 2, 0, block, nodes[1].address); err != nil || !bytes.Equal(got, data[7:][:block]) {
		t.Errorf("the copy has wrong bytes, or %v", err)
	}
}

// suspect reports the first block of a chunk, and returns once that is dealt with.
func suspect(t *testing.T, server string, handle uint64, token chunktoken.Token, times int) {
	h := chunkio.Header{Type: chunkio.Suspect, Handle: handle, Length: block, Token: token}
	frames := bytes.Repeat(h.Append(nil), times)
	h.Type = chunkio.Read
	_, err := chunkio.ReadHeader(dial(t, server, frames, h.Append(nil)))
	must(t, err)
}

func TestSuspectNeedsItsToken(t *testing.T) {
	m, nodes, chain := startWithKeys(t, 1)
	for handle := range uint64(2) {
		must(t, writeWith(t, m.tokens.Write(1+handle, chain), 1+handle, random(1, block), chain...))
		nodes[0].flip(1+handle, dataStart)
	}
	suspect(t, chain[0], 1, chunktoken.Token{}, 1)
	suspect(t, chain[0], 1, m.tokens.Read(2, 0, block), 1)
	suspect(t, chain[0], 2, m.tokens.Read(2, 0, block), 1)
	nodes[0].awaitReplica(2, wire.Replica_DAMAGED, block)
	nodes[0].awaitReplica(1, wire.Replica_CLOSED, block)
}
