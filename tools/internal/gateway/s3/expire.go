package s3

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/versity/versitygw/s3api/utils"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/host"
)

// ExpireUploads moves to the trash the uploads that have gained no part for a lifetime, until ctx ends.
func ExpireUploads(ctx context.Context, config Config, lifetime time.Duration) {
	for more := true; more; more = host.Sleep(ctx, min(lifetime/2, time.Hour)) {
		if err := expireUploads(ctx, config, time.Now().Add(-lifetime)); err != nil && ctx.Err() == nil {
			slog.Warn("cannot expire uploads", "error", err)
		}
	}
}

func expireUploads(ctx context.Context, config Config, before time.Time) (failure error) {
	root, err := config.Client.As(0, 0).Sub(ctx, config.Root)
	if err != nil {
		return err
	}
	for info, err := range root.List(ctx, ".", "") {
		if err != nil {
			return err
		} else if !info.IsDir() || info.ReadOnly() || !utils.IsValidBucketName(info.Name()) {
			continue
		}
		if err := expireUploadsIn(ctx, root, info.Name(), before); !absent(err) && !errors.Is(err, fs.ErrReadOnly) {
			failure = cmp.Or(failure, err)
		}
	}
	return failure
}

func expireUploadsIn(ctx context.Context, root *fs.Client, name string, before time.Time) error {
	bucket, err := enter(ctx, root, name)
	if err != nil {
		return err
	}
	for info, err := range uploadsIn(ctx, bucket.Client) {
		if err == nil && info.ModTime().Before(before) {
			err = expire(ctx, bucket, info)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// expire runs as root, so it leaves another's directory that has only been given an upload's name.
func expire(ctx context.Context, bucket dir, upload fs.Info) error {
	plans, err := bucket.XattrOfEach(ctx, []fs.Info{upload}, uploadXattr)
	if err != nil {
		return err
	} else if plans[0] != nil {
		slog.Info("an upload has expired", "bucket", bucket.info.Name(), "id", idOf(upload))
		return bucket.RemoveAll(ctx, upload.Name())
	} else if err := bucket.Remove(ctx, upload.Name()); !errors.Is(err, fs.ErrNotEmpty) { // A gateway died as it began this one.
		return err
	}
	return nil
}
