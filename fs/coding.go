package fs

import (
	"context"
	"math"
	"time"

	"github.com/gfs/gfs/fs/wire"
)

// The limits of a Coding.
const (
	MaxDataShards   = wire.MaxDataShards
	MaxParityShards = wire.MaxParityShards
)

// Coding is a policy for data that is left alone: it is rewritten, in the background, as Data shards and Parity
// shards on as many chunkservers, of which any Parity may be lost. The zero Coding keeps data as copies.
type Coding struct {
	Data, Parity int
	Compress     bool
	After        time.Duration // How long a file must not have changed.
}

// SetCoding gives a file, or all below a directory, a policy in place of the one that it inherits. Only the owner may.
func (c *Client) SetCoding(ctx context.Context, name string, policy Coding) error {
	shards := func(n int) uint32 { return uint32(min(uint64(n), math.MaxUint32)) } // A negative number stays out of bounds.
	return c.setCoding(ctx, name, &wire.Coding{Data: shards(policy.Data), Parity: shards(policy.Parity), Compress: policy.Compress, After: int64(policy.After)})
}

// InheritCoding takes away the policy that SetCoding gave.
func (c *Client) InheritCoding(ctx context.Context, name string) error {
	return c.setCoding(ctx, name, nil)
}

func (c *Client) setCoding(ctx context.Context, name string, policy *wire.Coding) error {
	attr, err := c.find(ctx, name, true)
	if err == nil {
		_, err = c.vfs.Change(ctx, &wire.Op{Cred: c.cred, Op: &wire.Op_SetCoding{SetCoding: &wire.SetCoding{Ino: attr.Ino, Coding: policy}}}, attr.Ino)
	}
	return pathError("set coding", name, err)
}

// CodingInfo describes how a file or a tree is stored.
type CodingInfo struct {
	Coding      // The policy that holds for it.
	Own    bool // The policy is not inherited.
	// Only MeasureCoding sets these. A file counts once for each name.
	Coded int64 // Of Usage.Stored, the bytes that are in coded chunks.
	Raw   int64 // As Usage.Raw, but with those bytes at what their shards take.
}

// Coding returns the policy that holds for a file or a directory.
func (c *Client) Coding(ctx context.Context, name string) (CodingInfo, error) {
	return c.coding(ctx, name, false)
}

// MeasureCoding is Coding, and adds up how the data is stored. In a cluster with any
// coded data a master reads the layout of every file for that.
func (c *Client) MeasureCoding(ctx context.Context, name string) (CodingInfo, error) {
	return c.coding(ctx, name, true)
}

func (c *Client) coding(ctx context.Context, name string, measure bool) (CodingInfo, error) {
	attr, err := c.find(ctx, name, true)
	var reply *wire.Reply
	if err == nil {
		reply, err = c.vfs.Ask(ctx, &wire.Call{Cred: c.cred, Call: &wire.Call_GetCoding{GetCoding: &wire.GetCoding{Ino: attr.Ino, Measure: measure}}})
	}
	info := reply.GetCoding()
	policy := Coding{int(info.GetPolicy().GetData()), int(info.GetPolicy().GetParity()), info.GetPolicy().GetCompress(), time.Duration(info.GetPolicy().GetAfter())}
	return CodingInfo{policy, info.GetOwn(), int64(info.GetCoded()), int64(info.GetRaw())}, pathError("get coding", name, err)
}
