package s3

import (
	"cmp"
	"context"
	"crypto/md5"
	"encoding/hex"
	"errors"
	"fmt"
	iofs "io/fs"
	"os"
	"slices"
	"strings"
	"syscall"

	api "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	versity "github.com/versity/versitygw/backend"
	"github.com/versity/versitygw/s3api/utils"
	"github.com/versity/versitygw/s3err"
	"github.com/versity/versitygw/s3response"
	"golang.org/x/sync/errgroup"

	"github.com/gfs/gfs/tools/internal/gateway"
)

func (r *request) CompleteMultipartUpload(_ context.Context, in *api.CompleteMultipartUploadInput) (out s3response.CompleteMultipartUploadResult, _ string, err error) {
	etag, err := multipartETag(in.MultipartUpload.Parts)
	if err != nil {
		return out, "", err
	}
	done, err := r.complete(in, etag)
	if err == errNoSuchUpload { // It may be the repeat of a request whose reply was lost.
		if o, failure := r.open(r.bucket, r.key); failure == nil {
			if o.close(); o.etag == etag {
				done, err = o.sum, nil
			}
		}
	}
	out = s3response.CompleteMultipartUploadResult{Bucket: &r.bucket, Key: &r.key, ETag: quoted(done.etag)}
	if done.checksum.addTo(&out); done.checksum.kind != "" {
		out.ChecksumType = &done.checksum.kind
	}
	return out, "", err
}

// multipartETag is S3's: the MD5 of the parts' MD5s, and their number. A part without one gives its ETag instead.
func multipartETag(named []types.CompletedPart) (string, error) {
	digest := md5.New()
	for i, p := range named {
		if p.ETag == nil || p.PartNumber == nil {
			return "", s3err.GetAPIError(s3err.ErrMalformedXML)
		} else if i > 0 && *p.PartNumber <= *named[i-1].PartNumber {
			return "", s3err.GetAPIError(s3err.ErrInvalidPartOrder)
		}
		etag := strings.Trim(*p.ETag, `"`)
		if sum, err := hex.DecodeString(etag); err == nil {
			digest.Write(sum)
		} else {
			digest.Write([]byte(etag))
		}
	}
	return fmt.Sprintf("%x-%d", digest.Sum(nil), len(named)), nil
}

func (r *request) complete(in *api.CompleteMultipartUploadInput, etag string) (sum, error) {
	u, err := r.openUpload()
	if err != nil {
		return sum{}, err
	}
	parts, err := u.choose(r.ctx, in.MultipartUpload.Parts)
	if err != nil {
		return sum{}, err
	}
	rec, err := u.recordOf(parts, in)
	if err != nil {
		return sum{}, err
	}
	d, err := r.newDraft()
	if err != nil {
		return sum{}, err
	}
	defer d.close()
	if err := u.join(r.ctx, d, parts); err != nil {
		return sum{}, err
	}
	rec.etag = etag
	if _, err = r.publish(d, rec, u); errors.Is(err, iofs.ErrPermission) {
		// The user may not remove what is at the top of the bucket, so that takes a second step.
		if _, err = r.publish(d, rec, nil); err == nil {
			_ = u.remove(context.WithoutCancel(r.ctx)) // If it stays, it expires.
		}
	}
	return rec.sum, err
}

// choose returns the parts that a request names, if they are as it says.
func (u *upload) choose(ctx context.Context, named []types.CompletedPart) (chosen []part, err error) {
	stored, err := u.parts(ctx, 0, maxParts)
	if err != nil {
		return nil, err
	}
	for i, want := range named {
		at, found := slices.BinarySearchFunc(stored, int(*want.PartNumber), func(p part, number int) int { return p.number - number })
		if !found || !stored[at].is(want) || u.algorithm != "" && stored[at].checksum.algorithm != u.algorithm {
			return nil, s3err.GetInvalidPartErr(idOf(u.info), *want.PartNumber, *want.ETag)
		} else if size := stored[at].info.Size(); size < versity.MinPartSize && i < len(named)-1 {
			return nil, s3err.GetEntityTooSmallErr(size, versity.MinPartSize)
		}
		chosen = append(chosen, stored[at])
	}
	return chosen, nil
}

func (p part) is(want types.CompletedPart) bool {
	claimed := checksumIn(&want)
	return strings.Trim(*want.ETag, `"`) == p.etagOf(p.info) && (claimed.value == "" || claimed == p.checksum)
}

// recordOf returns that of the object, but for its ETag, if it is as the request says.
func (u *upload) recordOf(parts []part, in *api.CompleteMultipartUploadInput) (rec record, err error) {
	rec = record{headers: u.headers, tags: u.tags}
	var size int64
	for _, p := range parts {
		rec.parts, size = append(rec.parts, p.info.Size()), size+p.info.Size()
	}
	claimed := checksumIn(in)
	algorithm, kind := u.algorithm, u.kind
	if algorithm == "" && claimed.value != "" && !slices.ContainsFunc(parts, func(p part) bool { return p.checksum.algorithm != claimed.algorithm }) {
		algorithm, kind = claimed.algorithm, cmp.Or(in.ChecksumType, types.ChecksumTypeFullObject)
	}
	switch {
	case in.MpuObjectSize != nil && *in.MpuObjectSize != size:
		return rec, s3err.GetIncorrectMpObjectSizeErr(size, *in.MpuObjectSize)
	case claimed.value != "" && claimed.algorithm != algorithm, algorithm != "" && kind == types.ChecksumTypeFullObject && !utils.IsChecksumComposable(algorithm):
		return rec, invalid("that checksum cannot be worked out from the parts; name its algorithm when the upload is created")
	case algorithm == "":
		return rec, nil
	case in.ChecksumType != "" && in.ChecksumType != kind:
		return rec, s3err.GetChecksumTypeMismatchOnMpErr(kind)
	}
	if rec.checksum, err = combine(algorithm, kind, parts); err != nil {
		return rec, err
	}
	if bare, _, _ := strings.Cut(rec.checksum.value, "-"); !slices.Contains([]string{"", bare, rec.checksum.value}, claimed.value) {
		return rec, s3err.GetChecksumBadDigestErr(algorithm)
	}
	return rec, nil
}

// join has a draft share the bytes of the parts.
func (u *upload) join(ctx context.Context, d draft, parts []part) error {
	joining, ctx := errgroup.WithContext(ctx)
	joining.SetLimit(parallelism)
	var end int64
	for _, p := range parts {
		offset := end
		end += p.info.Size()
		joining.Go(func() error {
			file, err := u.OpenFile(ctx, p.info.Name(), os.O_RDONLY|syscall.O_NOFOLLOW, 0)
			if err != nil {
				return orNoSuchUpload(err)
			}
			source := &object{file: file, info: p.info} // A part that has been replaced since is then found changed.
			defer source.close()
			return d.share(offset, source, gateway.Range{Length: p.info.Size()})
		})
	}
	return joining.Wait()
}
