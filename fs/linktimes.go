package fs

import (
	"context"
	"time"

	"github.com/gfs/gfs/fs/wire"
)

// Lchtimes is Chtimes, but changes a symbolic link itself.
func (c *Client) Lchtimes(ctx context.Context, name string, atime, mtime time.Time) error {
	return c.setAttr(ctx, "lchtimes", name, false, &wire.SetAttr{Atime: instant(atime), Mtime: instant(mtime)})
}
