package vfs

import (
	"cmp"
	"context"

	"github.com/gfs/gfs/fs/wire"
)

// Publish commits what was written to a file that has no name, and then makes op, of which it sets the inode.
func (f *File) Publish(ctx context.Context, op *wire.Publish) error {
	op.Ino = f.n.Ino
	inos := f.c.unlinking(op.Parent, op.Name)
	if op.Directory != 0 {
		e, err := f.c.Stat(ctx, op.Directory)
		if err != nil {
			return err
		}
		inos = append(inos, op.Directory, e.Attr.Parent)
	}
	if err := f.Sync(ctx); err != nil { // Even over a quota, a file with a lost write must not replace a good one.
		return err
	}
	_, err := f.change(ctx, &wire.Op{Op: &wire.Op_Publish{Publish: op}}, inos...)
	return err
}

// unlinking takes the lock, and returns the inodes that the loss of a name changes, as far as they are known.
func (c *Client) unlinking(dir uint64, name []byte) []uint64 {
	defer c.mon.Enter().Unlock()
	return c.queue.Unlinking(dir, name)
}

// RemoveUnchanged moves a file or an empty directory to the trash, if it still has a version.
func (c *Client) RemoveUnchanged(ctx context.Context, cred *wire.Cred, op *wire.RemoveUnchanged) error {
	inos := append(c.unlinking(op.Parent, op.Name), op.Version.Ino)
	_, err := c.Change(ctx, &wire.Op{Cred: cred, Op: &wire.Op_RemoveUnchanged{RemoveUnchanged: op}}, inos...)
	return err
}

// Concat adds files to the end of this one, and moves them to the trash. inos are their inodes.
func (f *File) Concat(ctx context.Context, sources []*wire.Concat_Source, inos []uint64) error {
	for _, source := range sources {
		inos = append(inos, f.c.unlinking(source.Parent, source.Name)...)
	}
	// A source whose data was lost must not be added with a gap.
	if err := cmp.Or(f.Sync(ctx), f.c.SyncNames(ctx)); err != nil {
		return err
	}
	_, err := f.change(ctx, &wire.Op{Op: &wire.Op_Concat{Concat: &wire.Concat{Ino: f.n.Ino, Sources: sources}}}, inos...)
	return err
}
