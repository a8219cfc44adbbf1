package fs_test

import (
	"testing"

	"github.com/gfs/gfs/fs"
)

// Otherwise each delegated directory could go over by a queue's worth, which adds up
// to more than the master lets through.
func TestOneSignOfAFullQuotaEndsQueueingInEveryDirectory(t *testing.T) {
	simulate(t, 1, 3, func(t *testing.T, cluster *cluster) {
		c, admin := cluster.dial(t, fs.Config{Writeback: true}), cluster.dial(t, fs.Config{})
		build(t, admin, "q/", "q/a/", "q/b/")
		ok(t, admin.Close())
		admin = cluster.dial(t, fs.Config{})
		build(t, c, "q/a/first", "q/b/first")
		ok(t, c.Sync(ctx))
		ok(t, admin.SetQuota(ctx, "q", fs.Quota{Files: 4}))
		ok(t, c.WriteFile(ctx, "q/a/queued", nil, 0o644))
		ok(t, c.Sync(ctx))
		wantError(t, c.WriteFile(ctx, "q/b/refused", nil, 0o644), fs.ErrQuota)
	})
}
