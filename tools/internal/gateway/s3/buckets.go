package s3

import (
	"context"
	"errors"
	iofs "io/fs"
	"regexp"
	"strings"

	api "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/gofiber/fiber/v3"
	versity "github.com/versity/versitygw/backend"
	"github.com/versity/versitygw/s3api/controllers"
	"github.com/versity/versitygw/s3api/utils"
	"github.com/versity/versitygw/s3err"
	"github.com/versity/versitygw/s3response"

	"github.com/gfs/gfs/fs"
)

// GetObjectLockConfiguration is asked by the front end before each change.
func (r *request) GetObjectLockConfiguration(context.Context, string) ([]byte, error) {
	return nil, s3err.GetAPIError(s3err.ErrObjectLockConfigurationNotFound)
}

func (r *request) ListBuckets(_ context.Context, in s3response.ListBucketsInput) (out s3response.ListAllMyBucketsResult, err error) {
	out.Owner, out.Prefix = s3response.CanonicalUser{ID: r.user.Name, DisplayName: r.user.Name}, in.Prefix
	found := &out.Buckets.Bucket
	for info, err := range r.root.List(r.ctx, ".", max(in.ContinuationToken, justBefore(in.Prefix))) {
		if err != nil || !strings.HasPrefix(info.Name(), in.Prefix) {
			return out, err
		} else if !info.IsDir() || !utils.IsValidBucketName(info.Name()) {
			continue
		} else if len(*found) == int(in.MaxBuckets) {
			out.ContinuationToken = (*found)[len(*found)-1].Name
			break
		}
		// No time of creation is kept, but only chtimes moves the time of access away from it.
		*found = append(*found, s3response.ListAllMyBucketsEntry{Name: info.Name(), CreationDate: info.AccessTime()})
	}
	return out, nil
}

// noLocation matches what clients send that have been given no region, and the front end refuses.
var noLocation = regexp.MustCompile(`<LocationConstraint>(aws-global|us-east-1|)</LocationConstraint>|<LocationConstraint ?/>`)

// notHostName matches the names that S3 gives no new bucket, and the front end lets through.
var notHostName = regexp.MustCompile(`\.[.-]|-\.`)

func createBucket(front controller, c fiber.Ctx) (*controllers.Response, error) {
	c.Request().SetBody(noLocation.ReplaceAll(c.BodyRaw(), nil))
	return front.CreateBucket(c)
}

func (r *request) CreateBucket(ctx context.Context, in *api.CreateBucketInput, _ []byte) error {
	tags, err := versity.ParseCreateBucketTags(in.CreateBucketConfiguration.Tags)
	if err != nil {
		return err
	} else if notHostName.MatchString(r.bucket) {
		return s3err.GetBucketErr(s3err.ErrInvalidBucketName, r.bucket)
	}
	root, err := enter(r.ctx, r.root, ".")
	if err != nil {
		return err
	}
	mode, err := root.newMode(r.ctx)
	if err == nil {
		err = root.Mkdir(r.ctx, r.bucket, mode)
	}
	if errors.Is(err, iofs.ErrExist) {
		if old, err := r.openBucket(r.bucket); err != nil || ownerOf(old.info) != r.user.UID {
			return s3err.GetBucketErr(s3err.ErrBucketAlreadyExists, r.bucket)
		} else if r.handler.Region != DefaultRegion { // In that one alone, S3 lets an owner create a bucket again.
			return s3err.GetBucketErr(s3err.ErrBucketAlreadyOwnedByYou, r.bucket)
		}
		return nil
	} else if err != nil || len(tags) == 0 {
		return err
	}
	return r.PutBucketTagging(ctx, r.bucket, tags)
}

func ownerOf(info fs.Info) int {
	uid, _ := info.Owner()
	return uid
}

func (r *request) HeadBucket(context.Context, *api.HeadBucketInput) (*api.HeadBucketOutput, error) {
	bucket, err := r.openBucket(r.bucket)
	if err == nil {
		_, err = bucket.Stat(r.ctx, ".") // It takes the right to search the bucket.
	}
	return &api.HeadBucketOutput{}, err
}

// DeleteBucket aborts the user's uploads if nothing else is left, as S3 does.
func (r *request) DeleteBucket(context.Context, string) error {
	bucket, err := r.openBucket(r.bucket)
	if err != nil {
		return err
	}
	if err = r.root.Remove(r.ctx, r.bucket); errors.Is(err, fs.ErrNotEmpty) && holdsOnlyUploads(r.ctx, bucket) {
		for info, err := range uploadsIn(r.ctx, bucket.Client) {
			if err != nil || bucket.RemoveAll(r.ctx, info.Name()) != nil {
				break // The bucket is then not empty.
			}
		}
		err = r.root.Remove(r.ctx, r.bucket)
	}
	if errors.Is(err, fs.ErrNotEmpty) {
		return s3err.GetBucketErr(s3err.ErrBucketNotEmpty, r.bucket)
	} else if absent(err) {
		return s3err.GetBucketErr(s3err.ErrNoSuchBucket, r.bucket)
	}
	return err
}

func holdsOnlyUploads(ctx context.Context, bucket dir) bool {
	for info, err := range bucket.List(ctx, ".", "") {
		if err != nil || !isUpload(info) {
			return false
		}
	}
	return true
}
