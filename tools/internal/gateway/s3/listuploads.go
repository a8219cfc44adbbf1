package s3

import (
	"cmp"
	"context"
	"slices"
	"strings"

	api "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/versity/versitygw/s3response"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/wire"
)

// A listedUpload is an upload, or the common prefix of a group of them, which has no id.
type listedUpload struct {
	key, id string
	info    fs.Info
	plan    plan
}

func compareUploads(a, b listedUpload) int {
	return cmp.Or(strings.Compare(a.key, b.key), strings.Compare(a.id, b.id))
}

// firstUploads returns the user's first uploads that are wanted, in order. They are stored by id,
// so it reads them all, but keeps only a page.
func (r *request) firstUploads(limit int, wanted func(*listedUpload) bool) (first []listedUpload, err error) {
	bucket, err := r.openBucket(r.bucket)
	if err != nil {
		return nil, err
	}
	var batch []fs.Info
	merge := func() error {
		texts, err := bucket.XattrOfEach(r.ctx, batch, uploadXattr)
		for i, text := range texts {
			p := parsePlan(text)
			if u := (listedUpload{p.key, idOf(batch[i]), batch[i], p}); p.key != "" && wanted(&u) {
				first = append(first, u)
			}
		}
		slices.SortFunc(first, compareUploads)
		first = slices.CompactFunc(first, func(a, b listedUpload) bool { return compareUploads(a, b) == 0 })
		first, batch = first[:min(len(first), limit)], nil
		return err
	}
	for info, err := range uploadsIn(r.ctx, bucket.Client) {
		if batch = append(batch, info); err == nil && len(batch) == wire.MaxOps {
			err = merge()
		}
		if err != nil {
			return nil, err
		}
	}
	err = merge()
	return first, err
}

func (r *request) ListMultipartUploads(_ context.Context, in *api.ListMultipartUploadsInput) (out s3response.ListMultipartUploadsResult, err error) {
	encoding, err := r.encoding()
	if err != nil {
		return out, err
	}
	s, limit, after := selection{*in.Prefix, *in.Delimiter}, int(*in.MaxUploads), keyOf(*in.KeyMarker)
	found, err := r.firstUploads(limit+1, func(u *listedUpload) bool {
		if group := s.groupOf(u.key); group != "" {
			u.key, u.id = group, ""
		}
		return strings.HasPrefix(u.key, s.prefix) && (u.key > after || u.key == after && *in.UploadIdMarker != "" && u.id > *in.UploadIdMarker)
	})
	out = s3response.ListMultipartUploadsResult{
		Bucket: r.bucket, Prefix: r.encode(s.prefix), Delimiter: r.encode(s.delimiter), EncodingType: string(encoding),
		KeyMarker: r.encode(*in.KeyMarker), UploadIDMarker: *in.UploadIdMarker, MaxUploads: limit,
	}
	size := 0
	for i, u := range found {
		if size += len(u.key); i == limit || size > maxPageBytes {
			out.IsTruncated = i > 0
			break
		}
		if out.NextKeyMarker, out.NextUploadIDMarker = r.encode(markerOf(u.key)), u.id; u.id == "" {
			out.CommonPrefixes = append(out.CommonPrefixes, s3response.CommonPrefix{Prefix: r.encode(u.key)})
			continue
		}
		owner := r.owner(u.info)
		out.Uploads = append(out.Uploads, s3response.Upload{
			Key: r.encode(u.key), UploadID: u.id, Owner: owner, Initiator: s3response.Initiator(owner), Initiated: u.info.AccessTime(),
			StorageClass: types.StorageClassStandard, ChecksumAlgorithm: u.plan.algorithm, ChecksumType: u.plan.kind,
		})
	}
	return out, err
}

func (r *request) owner(info fs.Info) s3response.Owner {
	name := r.names.User(ownerOf(info))
	return s3response.Owner{ID: name, DisplayName: name}
}
