package s3

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/gofiber/fiber/v3"
	"github.com/versity/versitygw/s3api/controllers"
	"github.com/versity/versitygw/s3err"
	"github.com/versity/versitygw/s3response"

	"github.com/gfs/gfs/fs"
)

// sortingTags puts the tags of a reply in order. The front end takes them from a map.
func sortingTags(serve serveFunc) serveFunc {
	return func(front controller, c fiber.Ctx) (*controllers.Response, error) {
		response, err := serve(front, c)
		if tagging, ok := response.Data.(s3response.Tagging); ok {
			slices.SortFunc(tagging.TagSet.Tags, func(a, b s3response.Tag) int { return strings.Compare(a.Key, b.Key) })
		}
		return response, err
	}
}

func (r *request) GetObjectTagging(context.Context, string, string, string) (map[string]string, error) {
	o, err := r.open(r.bucket, r.key)
	if err != nil {
		return nil, err
	}
	defer o.close()
	return withPrefix(o.tags, ""), nil
}

func (r *request) PutObjectTagging(_ context.Context, _, _, _ string, tags map[string]string) error {
	p, err := r.locate(r.bucket, r.key)
	if err != nil {
		return err
	} else if _, err := p.stat(r.ctx); err != nil {
		return err
	}
	text := []byte(asValues(tags).Encode())
	if p.name == "" {
		return setXattr(r.ctx, p.last().Client, tagsXattr, text)
	}
	o, err := openFile(r.ctx, p.last(), p.name)
	if err != nil {
		return err
	}
	defer o.close()
	if len(text) > 0 {
		return o.file.SetXattr(tagsXattr, text)
	} else if err := o.file.RemoveXattr(tagsXattr); !errors.Is(err, fs.ErrNoXattr) {
		return err
	}
	return nil
}

func (r *request) DeleteObjectTagging(ctx context.Context, bucket, key, version string) error {
	return r.PutObjectTagging(ctx, bucket, key, version, nil)
}

func (r *request) GetBucketTagging(context.Context, string) (map[string]string, error) {
	bucket, err := r.openBucket(r.bucket)
	if err != nil {
		return nil, err
	}
	xattrs, err := bucket.xattrs(r.ctx)
	if err != nil {
		return nil, err
	} else if xattrs[tagsXattr] == nil {
		return nil, s3err.GetAPIError(s3err.ErrBucketTaggingNotFound)
	}
	return withPrefix(parseRecord(xattrs, bucket.info).tags, ""), nil
}

func (r *request) PutBucketTagging(_ context.Context, _ string, tags map[string]string) error {
	bucket, err := r.openBucket(r.bucket)
	if err != nil {
		return err
	}
	return setXattr(r.ctx, bucket.Client, tagsXattr, []byte(asValues(tags).Encode()))
}

func (r *request) DeleteBucketTagging(ctx context.Context, bucket string) error {
	return r.PutBucketTagging(ctx, bucket, nil)
}
