package s3

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	versity "github.com/versity/versitygw/backend"
	"github.com/versity/versitygw/s3err"
	"github.com/versity/versitygw/s3response"

	"github.com/gfs/gfs/tools/internal/gateway"
)

// openSource returns the object that the request copies, if its conditions on that hold. The caller closes it.
func (r *request) openSource() (source *object, own bool, err error) {
	bucket, key, version, err := versity.ParseCopySource(r.header.Get("X-Amz-Copy-Source"))
	if err = cmp.Or(err, refuseVersion(version)); err != nil {
		return nil, false, err
	}
	if source, err = r.open(bucket, key); err != nil {
		return nil, false, err
	}
	if err = r.checkRead(source, "X-Amz-Copy-Source-"); err == errNotModified {
		err = s3err.GetAPIError(s3err.ErrPreconditionFailed)
	}
	if err != nil {
		source.close()
		return nil, false, err
	}
	return source, bucket == r.bucket && key == r.key, nil
}

// fill makes a new draft a copy of a range of an object, and returns its sum. It reads the
// bytes only if it is asked for a checksum that the object does not have.
func (d draft) fill(source *object, span gateway.Range, algorithm types.ChecksumAlgorithm) (s sum, err error) {
	if err := d.share(0, source, span); err != nil {
		return s, err
	}
	if span.Length == source.info.Size() {
		s = source.sum
	}
	if s.etag == source.info.Version().String() { // It only stood in for one.
		s.etag = ""
	}
	if algorithm != "" && (s.checksum.algorithm != algorithm || s.checksum.kind != types.ChecksumTypeFullObject) {
		s.checksum, err = computeChecksum(io.NewSectionReader(d, 0, span.Length), algorithm)
	}
	return s, err
}

func (r *request) CopyObject(_ context.Context, in s3response.CopyObjectInput) (out s3response.CopyObjectOutput, err error) {
	requested, err := r.requestedRecord()
	if err != nil {
		return out, err
	}
	source, own, err := r.openSource()
	if err != nil {
		return out, err
	}
	defer source.close()
	rec := source.record
	if in.MetadataDirective == types.MetadataDirectiveReplace {
		rec.headers = requested.headers
	} else if own && in.ChecksumAlgorithm == "" {
		return out, s3err.GetAPIError(s3err.ErrInvalidCopyDest)
	}
	if in.TaggingDirective == types.TaggingDirectiveReplace {
		rec.tags = requested.tags
	}
	if r.namesDirectory() {
		if source.info.Size() > 0 {
			return out, errDirectoryWithData
		}
		out.CopyObjectResult = &s3response.CopyObjectResult{ETag: quoted(emptyETag), LastModified: new(time.Now())}
		return out, r.putDirectory(rec)
	}
	out.CopyObjectResult, err = r.copyFile(source, rec, in.ChecksumAlgorithm)
	return out, err
}

func (r *request) copyFile(source *object, rec record, algorithm types.ChecksumAlgorithm) (*s3response.CopyObjectResult, error) {
	d, err := r.newDraft()
	if err != nil {
		return nil, err
	}
	defer d.close()
	if rec.sum, err = d.fill(source, gateway.Range{Length: source.info.Size()}, algorithm); err != nil {
		return nil, err
	}
	info, err := r.publish(d, rec, nil)
	if err != nil {
		return nil, err
	}
	result := &s3response.CopyObjectResult{ETag: quoted(rec.etagOf(info)), LastModified: new(info.ModTime()), ChecksumType: rec.checksum.kind}
	rec.checksum.addTo(result)
	return result, nil
}
