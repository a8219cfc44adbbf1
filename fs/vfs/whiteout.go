package vfs

import (
	"context"

	"github.com/gfs/gfs/fs/wire"
)

// RenameWhiteout is Rename, and leaves under the old name the character device 0:0, with which overlayfs hides a name.
func (c *Client) RenameWhiteout(ctx context.Context, cred *wire.Cred, op *wire.Rename) error {
	return c.rename(ctx, op, &wire.Op{Cred: cred, Op: &wire.Op_RenameWhiteout{RenameWhiteout: &wire.RenameWhiteout{Rename: op}}})
}
