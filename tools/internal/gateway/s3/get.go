package s3

import (
	"context"

	api "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/versity/versitygw/s3err"

	"github.com/gfs/gfs/tools/internal/gateway"
)

// describe applies the conditions and the range of a GET or a HEAD, and returns the headers of its reply.
func (r *request) describe(o *object, partNumber *int32, mode types.ChecksumMode) (*api.HeadObjectOutput, gateway.Range, error) {
	out := &api.HeadObjectOutput{ETag: quoted(o.etagOf(o.info)), LastModified: new(o.info.ModTime().UTC())}
	if err := r.checkRead(o, ""); err != nil {
		r.out.Header()["ETag"] = []string{*out.ETag}
		return nil, gateway.Range{}, err
	}
	span, err := gateway.ParseRange(r.header.Get("Range"), o.info.Size())
	if err != nil {
		return nil, span, s3err.GetInvalidRangeErr(r.header.Get("Range"), o.info.Size())
	}
	if partNumber != nil {
		if span, err = o.partRange(*partNumber); err != nil {
			return nil, span, err
		} else if len(o.parts) > 0 {
			out.PartsCount = new(int32(len(o.parts)))
		}
	}
	if out.ContentLength, out.AcceptRanges = &span.Length, new("bytes"); span.Partial {
		out.ContentRange = new(span.ContentRange(o.info.Size()))
	} else if mode == types.ChecksumModeEnabled {
		out.ChecksumType = o.checksum.kind
		o.checksum.addTo(out)
	}
	header := func(name string) *string { return new(o.headers.Get(name)) }
	out.CacheControl, out.ContentDisposition, out.ContentEncoding = header("cache-control"), header("content-disposition"), header("content-encoding")
	out.ContentLanguage, out.ContentType, out.ExpiresString = header("content-language"), header("content-type"), header("expires")
	if out.Metadata = withPrefix(o.headers, metadataPrefix); len(o.tags) > 0 {
		out.TagCount = new(int32(len(o.tags)))
	}
	return out, span, nil
}

// partRange takes an object that was not uploaded in parts for one of a single part.
func (o *object) partRange(number int32) (gateway.Range, error) {
	sizes := o.parts
	if len(sizes) == 0 {
		sizes = []int64{o.info.Size()}
	}
	if int(number) > len(sizes) {
		return gateway.Range{}, s3err.GetInvalidPartNumberRangeErr(int32(len(sizes)), number)
	}
	span := gateway.Range{Length: sizes[number-1], Partial: o.info.Size() > 0}
	for _, size := range sizes[:number-1] {
		span.Offset += size
	}
	return span, nil
}

func (r *request) HeadObject(_ context.Context, in *api.HeadObjectInput) (*api.HeadObjectOutput, error) {
	o, err := r.open(r.bucket, r.key)
	if err != nil {
		return nil, err
	}
	defer o.close()
	out, _, err := r.describe(o, in.PartNumber, in.ChecksumMode)
	return out, err
}

func (r *request) GetObject(_ context.Context, in *api.GetObjectInput) (*api.GetObjectOutput, error) {
	o, err := r.open(r.bucket, r.key)
	if err != nil {
		return nil, err
	}
	head, span, err := r.describe(o, in.PartNumber, in.ChecksumMode)
	if err != nil {
		o.close()
		return nil, err
	}
	body, err := startDownload(o, span)
	if err != nil {
		return nil, err
	}
	out := &api.GetObjectOutput{
		Body: body, ETag: head.ETag, LastModified: head.LastModified, AcceptRanges: head.AcceptRanges,
		ContentLength: head.ContentLength, ContentRange: head.ContentRange, PartsCount: head.PartsCount, ChecksumType: head.ChecksumType,
		CacheControl: head.CacheControl, ContentDisposition: head.ContentDisposition, ContentEncoding: head.ContentEncoding,
		ContentLanguage: head.ContentLanguage, ContentType: head.ContentType, ExpiresString: head.ExpiresString,
		Metadata: head.Metadata, TagCount: head.TagCount,
	}
	checksumIn(head).addTo(out)
	return out, nil
}
