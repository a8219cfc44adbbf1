package s3

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	iofs "io/fs"
	"iter"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	api "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/versity/versitygw/s3err"
	"github.com/versity/versitygw/s3response"

	"github.com/gfs/gfs/fs"
)

// A multipart upload is a directory in its bucket that only its user may enter. Its name is uploadPrefix
// and its id, which starts with the time, so that the uploads of one key are listed in order.
// Each part is a file in it, named by its number.
const (
	uploadPrefix = ".s3-upload-"
	// uploadXattr has, as the query of a URL, the key, the kind of checksum, and the object's headers and tags.
	uploadXattr = "user.s3.upload"
)

var uploadID = regexp.MustCompile(`^[0-9a-f]{16}[A-Z2-7]{26}$`)

type upload struct {
	dir
	bucket dir
	plan
}

// A plan is what the request that began an upload has said of the object.
type plan struct {
	key           string
	algorithm     types.ChecksumAlgorithm
	kind          types.ChecksumType
	headers, tags url.Values
}

func (p plan) encode() []byte {
	values := map[string]string{"key": p.key, "algorithm": string(p.algorithm), "type": string(p.kind), "headers": p.headers.Encode(), "tags": p.tags.Encode()}
	return []byte(asValues(values).Encode())
}

// parsePlan gives one with no key if there is none.
func parsePlan(text []byte) plan {
	values, _ := url.ParseQuery(string(text))
	p := plan{key: values.Get("key")}
	if algorithm := types.ChecksumAlgorithm(values.Get("algorithm")); slices.Contains(algorithms, algorithm) {
		p.algorithm, p.kind = algorithm, types.ChecksumType(values.Get("type"))
	}
	p.headers, _ = url.ParseQuery(values.Get("headers"))
	p.tags, _ = url.ParseQuery(values.Get("tags"))
	return p
}

func idOf(upload fs.Info) string { return strings.TrimPrefix(upload.Name(), uploadPrefix) }

func isUpload(info fs.Info) bool {
	return info.IsDir() && strings.HasPrefix(info.Name(), uploadPrefix) && uploadID.MatchString(idOf(info))
}

// uploadsIn yields the directories of a bucket's uploads. An error ends it.
func uploadsIn(ctx context.Context, bucket *fs.Client) iter.Seq2[fs.Info, error] {
	return func(yield func(fs.Info, error) bool) {
		for info, err := range bucket.List(ctx, ".", uploadPrefix) {
			if err == nil && !strings.HasPrefix(info.Name(), uploadPrefix) || (err != nil || isUpload(info)) && !yield(info, err) {
				return
			}
		}
	}
}

func (r *request) CreateMultipartUpload(_ context.Context, in s3response.CreateMultipartUploadInput) (out s3response.InitiateMultipartUploadResult, err error) {
	rec, err := r.requestedRecord()
	if err != nil {
		return out, err
	} else if r.namesDirectory() {
		return out, errDirectoryWithData
	}
	trial, err := r.newDraft() // It shows that the user could put the object.
	if err != nil {
		return out, err
	}
	trial.close()
	bucket, err := r.openBucket(r.bucket)
	if err != nil {
		return out, err
	}
	out = s3response.InitiateMultipartUploadResult{Bucket: r.bucket, Key: r.key, UploadId: fmt.Sprintf("%016x%s", time.Now().UnixNano(), rand.Text())}
	made, err := r.makeUploadDir(bucket, uploadPrefix+out.UploadId)
	if err == nil {
		err = made.SetXattr(r.ctx, ".", uploadXattr, plan{r.key, in.ChecksumAlgorithm, in.ChecksumType, rec.headers, rec.tags}.encode())
	}
	return out, err
}

// makeUploadDir makes it as root for a user who may write only further down in the bucket.
func (r *request) makeUploadDir(bucket dir, name string) (dir, error) {
	err := bucket.Mkdir(r.ctx, name, 0o700)
	if errors.Is(err, iofs.ErrPermission) {
		err = r.giveUploadDir(bucket.As(0, 0), name)
	}
	if err != nil {
		return dir{}, err
	}
	return enter(r.ctx, bucket.Client, name)
}

func (r *request) giveUploadDir(bucket *fs.Client, name string) error {
	if err := bucket.Mkdir(r.ctx, name, 0o700); err != nil {
		return err
	}
	made, err := enter(r.ctx, bucket, name)
	if err != nil {
		return err
	}
	// The bucket's owner could have moved another directory to the name, which must not change hands.
	if empty, err := made.IsEmpty(r.ctx, "."); err != nil || !empty || ownerOf(made.info) != 0 {
		return cmp.Or(err, iofs.ErrPermission)
	}
	return made.Chown(r.ctx, ".", r.user.UID, r.user.GID)
}

// openUpload returns the one that the request names, if it is the user's.
func (r *request) openUpload() (*upload, error) {
	bucket, err := r.openBucket(r.bucket)
	if err != nil {
		return nil, err
	} else if !uploadID.MatchString(r.query.Get("uploadId")) {
		return nil, errNoSuchUpload
	}
	u := &upload{bucket: bucket}
	var xattrs map[string][]byte
	if u.dir, err = enter(r.ctx, bucket.Client, uploadPrefix+r.query.Get("uploadId")); err == nil {
		xattrs, err = u.xattrs(r.ctx)
	}
	if u.plan = parsePlan(xattrs[uploadXattr]); err == nil && (u.key != r.key || r.user.UID != 0 && r.user.UID != ownerOf(u.info)) {
		return nil, errNoSuchUpload
	}
	return u, orNoSuchUpload(err)
}

// orNoSuchUpload is for the error of a step in an upload's directory, which may be gone by then.
func orNoSuchUpload(err error) error {
	if absent(err) {
		return errNoSuchUpload
	}
	return err
}

// current describes the upload's directory, unless it has been completed or aborted meanwhile.
func (u *upload) current(ctx context.Context) (*fs.Info, error) {
	info, err := u.bucket.Lstat(ctx, u.info.Name())
	return &info, orNoSuchUpload(err)
}

// remove moves an upload that its user has opened to the trash, as root if it was made as root.
func (u *upload) remove(ctx context.Context) error {
	err := u.bucket.RemoveAll(ctx, u.info.Name())
	if errors.Is(err, iofs.ErrPermission) {
		return u.bucket.As(0, 0).RemoveAll(ctx, u.info.Name())
	}
	return err
}

func (r *request) AbortMultipartUpload(_ context.Context, in *api.AbortMultipartUploadInput) error {
	u, err := r.openUpload()
	if err != nil {
		return err
	} else if in.IfMatchInitiatedTime != nil && in.IfMatchInitiatedTime.Unix() != u.info.AccessTime().Unix() {
		return s3err.GetPreconditionFailedErr(s3err.ConditionIfMatchInitiatedTime)
	}
	return u.remove(r.ctx)
}
