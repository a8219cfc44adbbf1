package s3

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	api "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	versity "github.com/versity/versitygw/backend"
	"github.com/versity/versitygw/s3err"
	"github.com/versity/versitygw/s3response"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/tools/internal/gateway"
)

const maxParts = 10_000

type part struct {
	number int
	info   fs.Info
	sum
}

func partName(number int) string { return fmt.Sprintf("%05d", number) }

// parts returns at most limit of an upload's parts, from those after a number on.
func (u *upload) parts(ctx context.Context, after, limit int) (parts []part, err error) {
	var files []fs.Info
	for info, err := range u.List(ctx, ".", partName(min(after, maxParts))) {
		if err != nil {
			return nil, orNoSuchUpload(err)
		} else if len(parts) == limit {
			break
		}
		if number, _ := strconv.Atoi(info.Name()); partName(number) == info.Name() && info.Mode().IsRegular() {
			parts, files = append(parts, part{number: number, info: info}), append(files, info)
		}
	}
	sums, err := sumsOf(ctx, u.Client, files)
	for i, s := range sums {
		parts[i].sum = s
	}
	return parts, err
}

// addPart publishes a part that fill has written, in place of any with its number.
func (u *upload) addPart(ctx context.Context, number int32, fill func(draft) (sum, error)) (p part, err error) {
	file, err := u.CreateUnnamed(ctx, ".", 0o600)
	if err != nil {
		return p, orNoSuchUpload(err)
	}
	d := draft{file}
	defer d.close()
	if p.sum, err = fill(d); err != nil {
		return p, err
	}
	var xattrs map[string][]byte
	if p.info, xattrs, err = d.seal(record{sum: p.sum}); err == nil {
		err = d.Publish(partName(int(number)), fs.PublishOptions{Xattrs: xattrs})
	}
	return p, orNoSuchUpload(err)
}

func (r *request) UploadPart(_ context.Context, in *api.UploadPartInput) (*api.UploadPartOutput, error) {
	u, err := r.openUpload()
	if err != nil {
		return nil, err
	} else if u.algorithm != "" && in.ChecksumAlgorithm != "" && in.ChecksumAlgorithm != u.algorithm {
		return nil, s3err.GetChecksumTypeMismatchErr(u.algorithm, in.ChecksumAlgorithm)
	}
	p, err := u.addPart(r.ctx, *in.PartNumber, func(d draft) (sum, error) {
		return r.receive(d, in.Body, *in.ContentLength, checksum{algorithm: cmp.Or(in.ChecksumAlgorithm, u.algorithm), value: checksumIn(in).value})
	})
	out := &api.UploadPartOutput{ETag: quoted(p.etag)}
	p.checksum.addTo(out)
	return out, err
}

func (r *request) UploadPartCopy(_ context.Context, in *api.UploadPartCopyInput) (out s3response.CopyPartResult, err error) {
	u, err := r.openUpload()
	if err != nil {
		return out, err
	}
	source, _, err := r.openSource()
	if err != nil {
		return out, err
	}
	defer source.close()
	var span gateway.Range
	switch span.Offset, span.Length, err = versity.ParseCopySourceRange(source.info.Size(), *in.CopySourceRange); {
	case err != nil:
		return out, err
	case span.Offset+span.Length > source.info.Size(): // It has no end.
		return out, s3err.GetInvalidArgumentErr(s3err.InvalidArgCopySourceRange, *in.CopySourceRange)
	case span.Length > maxPutBytes:
		return out, s3err.GetCopySourceObjectTooLargeErr(maxPutBytes)
	}
	p, err := u.addPart(r.ctx, *in.PartNumber, func(d draft) (sum, error) { return d.fill(source, span, u.algorithm) })
	if err != nil {
		return out, err
	}
	if out.ETag, out.LastModified = quoted(p.etagOf(p.info)), p.info.ModTime(); u.algorithm != "" {
		p.checksum.addTo(&out)
	}
	return out, nil
}

func (r *request) ListParts(_ context.Context, in *api.ListPartsInput) (out s3response.ListPartsResult, err error) {
	u, err := r.openUpload()
	if err != nil {
		return out, err
	}
	after, _ := strconv.Atoi(*in.PartNumberMarker) // The front end has checked it.
	limit, owner := int(*in.MaxParts), r.owner(u.info)
	parts, err := u.parts(r.ctx, after, limit+1)
	out = s3response.ListPartsResult{
		Bucket: r.bucket, Key: r.key, UploadID: *in.UploadId, Owner: owner, Initiator: s3response.Initiator(owner), StorageClass: types.StorageClassStandard,
		ChecksumAlgorithm: u.algorithm, ChecksumType: u.kind, PartNumberMarker: after, MaxParts: limit, IsTruncated: limit > 0 && len(parts) > limit,
	}
	for _, p := range parts[:min(len(parts), limit)] {
		listed := s3response.Part{PartNumber: p.number, LastModified: p.info.ModTime(), ETag: *quoted(p.etagOf(p.info)), Size: p.info.Size()}
		p.checksum.addTo(&listed)
		out.Parts, out.NextPartNumberMarker = append(out.Parts, listed), p.number
	}
	return out, err
}
