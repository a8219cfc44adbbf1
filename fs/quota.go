package fs

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/gfs/gfs/fs/wire"
)

// Quota limits what lies below a directory. Zero is no limit.
type Quota struct {
	Bytes int64 // Limits Usage.Stored.
	Files int64 // Limits Usage.Files and Usage.Directories together.
}

// Usage adds up what lies below a directory. A file counts in full under each of
// its names, and so does data that files share. A sum stops at math.MaxInt64.
type Usage struct {
	Length      int64 // The sizes of regular files.
	Stored      int64 // Length without holes.
	Raw         int64 // Stored bytes, each times its file's number of copies.
	Files       int64 // All but directories.
	Directories int64
	Quota       Quota // The directory's own.
}

func usageOf(u *wire.Usage) Usage {
	sum := func(bytes uint64) int64 { return int64(min(bytes, math.MaxInt64)) } // Older masters send more.
	return Usage{
		sum(u.GetLength()), sum(u.GetStored()), sum(u.GetRaw()), int64(u.GetFiles()), int64(u.GetDirectories()),
		Quota{int64(u.GetQuota().GetBytes()), int64(u.GetQuota().GetFiles())},
	}
}

// Usage returns a directory's totals, which the master keeps, or those of one file.
func (c *Client) Usage(ctx context.Context, name string) (Usage, error) {
	attr, err := c.find(ctx, name, true)
	var u *wire.Usage
	if err == nil {
		u, err = c.vfs.Usage(ctx, c.cred, attr.Ino)
	}
	return usageOf(u), pathError("measure", name, err)
}

// SetQuota replaces a directory's quota. The zero Quota clears it. Changes that
// would go over it fail with ErrQuota.
func (c *Client) SetQuota(ctx context.Context, dir string, quota Quota) error {
	attr, err := c.findDir(ctx, dir)
	if err == nil {
		op := &wire.Quota{Ino: attr.Ino, Bytes: uint64(quota.Bytes), Files: uint64(quota.Files)}
		_, err = c.vfs.Change(ctx, &wire.Op{Cred: c.cred, Op: &wire.Op_SetQuota{SetQuota: op}}, attr.Ino)
	}
	return pathError("set quota", dir, err)
}

// QuotaInfo describes a directory that has a quota.
type QuotaInfo struct {
	Path string
	Usage
}

// Quotas returns the directories with quotas that the user may list, by path.
func (c *Client) Quotas(ctx context.Context) ([]QuotaInfo, error) {
	local, err := c.localize(ctx)
	var found []QuotaInfo
	for from := uint64(0); err == nil; {
		var reply *wire.Reply
		reply, err = c.vfs.Ask(ctx, &wire.Call{Cred: c.cred, Call: &wire.Call_ListQuotas{ListQuotas: &wire.ListQuotas{From: from}}})
		for _, u := range reply.GetUsage() {
			if name := local(u.Path); name != "" {
				found = append(found, QuotaInfo{name, usageOf(u)})
			}
		}
		if from = reply.GetNext(); from == 0 {
			break
		}
	}
	slices.SortFunc(found, func(a, b QuotaInfo) int { return strings.Compare(a.Path, b.Path) })
	return found, err
}
