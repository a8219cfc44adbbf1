package fs

import (
	"cmp"
	"context"
	"iter"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/wire"
)

// Extent is a range of a file that lies in one chunk. Gaps between them are holes.
type Extent struct {
	Offset, Length int64
	Chunk          uint64
	ChunkOffset    int64
	Replicas       []string // Chunkservers' addresses, nearest first. For coded data, that of the shard which has the range.
}

// Extents yields where a file's data is, from offset on. An error ends it.
func (c *Client) Extents(ctx context.Context, name string, offset int64) iter.Seq2[Extent, error] {
	return func(yield func(Extent, error) bool) {
		attr, err := c.find(ctx, name, true)
		if err == nil {
			err = cmp.Or(regular(attr), c.vfs.Access(ctx, c.cred, attr, posix.Read))
		}
		if err != nil {
			yield(Extent{}, pathError("locate", name, err))
			return
		}
		for p, err := range c.vfs.Pieces(ctx, c.cred, attr.Ino, uint64(max(offset, 0))) {
			e := Extent{int64(p.Offset), int64(p.Length), p.Handle, int64(p.ChunkOffset), append([]string{}, p.Replicas...)}
			if !yield(e, pathError("locate", name, err)) {
				return
			}
		}
	}
}

// ChunkHealth is what a check found. A replica that cannot be reached is neither
// good nor bad. A coded chunk wants as many as it has shards, and has no good one if too few are left to decode it.
type ChunkHealth struct {
	Wanted    int
	Good, Bad []string // Chunkservers' addresses.
}

// ChunkRemains is ChunkHealth with what is left of a coded chunk that cannot be decoded.
type ChunkRemains struct {
	ChunkHealth
	readable []*wire.Range
}

// Readable reports whether all of an extent in the chunk can be read.
func (r ChunkRemains) Readable(e Extent) bool {
	return len(r.Good) > 0 || wire.Within(r.readable, uint64(e.ChunkOffset), uint64(e.ChunkOffset+e.Length))
}

// CheckChunk asks for each replica of a chunk or, if deep, has them read and
// compared. Bad ones are then replaced. A chunk that has been collected since it
// was located gives fs.ErrNotExist.
func (c *Client) CheckChunk(ctx context.Context, chunk uint64, deep bool) (ChunkHealth, error) {
	remains, err := c.CheckRemains(ctx, chunk, deep)
	return remains.ChunkHealth, err
}

// CheckRemains is CheckChunk, and also says which parts of the chunk can be read.
func (c *Client) CheckRemains(ctx context.Context, chunk uint64, deep bool) (ChunkRemains, error) {
	reply, err := c.vfs.Ask(ctx, &wire.Call{Call: &wire.Call_CheckChunk{CheckChunk: &wire.CheckChunk{Handle: chunk, Deep: deep}}})
	if wire.KindOf(err) == wire.Kind_NO_CHUNK {
		err = wire.Errorf(wire.Kind_NOT_EXIST, "chunk %016x no longer exists", chunk)
	}
	h := reply.GetChunk()
	return ChunkRemains{ChunkHealth{int(h.GetWanted()), h.GetGood(), h.GetBad()}, h.GetReadable()}, err
}

// SetDraining starts or stops moving all chunks off a chunkserver.
func (c *Client) SetDraining(ctx context.Context, address string, draining bool) error {
	_, err := c.vfs.Change(ctx, &wire.Op{Cred: c.cred, Op: &wire.Op_Drain{Drain: &wire.Drain{Address: transport.CanonicalAddress(address), Cancel: !draining}}})
	return err
}

// Space returns the cluster's size and free space, in bytes of files that have as
// many copies as the root directory. Under a quota they are what that allows.
func (c *Client) Space(ctx context.Context) (total, free uint64, err error) {
	space, err := c.vfs.Space(ctx, c.root)
	return space.GetTotal(), space.GetFree(), err
}
