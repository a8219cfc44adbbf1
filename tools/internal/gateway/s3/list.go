package s3

import (
	"cmp"
	"context"
	"encoding/base64"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	api "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	versity "github.com/versity/versitygw/backend"
	"github.com/versity/versitygw/s3response"

	"github.com/gfs/gfs/fs"
)

// maxPageBytes bounds the keys of one page, so that with every byte escaped it stays within the front end's 4 MiB.
const maxPageBytes = 600 << 10

// A page is one of a listing of either kind.
type page struct {
	objects   []s3response.Object
	groups    []types.CommonPrefix
	truncated bool
	next      *string // Where to go on, if it is truncated.
}

// encodedMarker starts no key, since none starts with a slash.
const encodedMarker = "/base64:"

// markerOf returns the last key of a page as it is, or in base 64 if XML cannot carry it.
func markerOf(key string) string {
	if !utf8.ValidString(key) || strings.ContainsFunc(key, func(c rune) bool { return c < ' ' || c == 0xfffe || c == 0xffff }) {
		return encodedMarker + base64.RawURLEncoding.EncodeToString([]byte(key))
	}
	return key
}

func keyOf(marker string) string {
	if text, encoded := strings.CutPrefix(marker, encodedMarker); encoded {
		if key, err := base64.RawURLEncoding.DecodeString(text); err == nil {
			return string(key)
		}
	}
	return marker
}

func (r *request) encoding() (types.EncodingType, error) {
	encoding := types.EncodingType(r.query.Get("encoding-type"))
	if encoding != "" && encoding != types.EncodingTypeUrl {
		return "", invalid("the only encoding-type is url")
	}
	return encoding, nil
}

var queryToPath = strings.NewReplacer("%2F", "/", "+", "%20")

// encode returns a key as the request wants it in the reply.
func (r *request) encode(key string) string {
	if r.query.Get("encoding-type") == "" {
		return key
	}
	return queryToPath.Replace(url.QueryEscape(key))
}

// optional is encode for an element that is left out if it is empty.
func (r *request) optional(key string) *string { return versity.GetPtrFromString(r.encode(key)) }

// find returns the first items after a key, and whether there are more.
func (r *request) find(s selection, after string, limit int) (items []item, more bool, err error) {
	top, err := r.openBucket(r.bucket)
	base := s.prefix[:strings.LastIndexByte(s.prefix, '/')+1]
	if err == nil && base != "" {
		if _, _, err := splitKey(base); err != nil {
			return nil, false, nil // No key has that prefix.
		}
		var p *place
		if p, err = r.locate(r.bucket, base); err != nil || len(p.missing) > 0 {
			return nil, false, err
		}
		top = p.last()
	}
	if err != nil || limit == 0 {
		return nil, false, err
	}
	size := 0
	w := &walk{selection: s, ctx: r.ctx, add: func(found item) bool {
		if more = len(items) == limit || size > maxPageBytes; !more {
			items, size = append(items, found), size+len(found.key)
		}
		return !more
	}}
	if err = w.run(top, base, after); absent(err) { // The directory has gone meanwhile.
		err = nil
	}
	return items, more, err
}

func (r *request) listPage(s selection, after string, limit int32, withOwners bool) (p page, err error) {
	items, more, err := r.find(s, after, int(limit))
	if err != nil {
		return p, err
	} else if p.truncated = more; more {
		p.next = new(markerOf(items[len(items)-1].key))
	}
	var files []fs.Info
	for _, found := range items {
		if found.group {
			p.groups = append(p.groups, types.CommonPrefix{Prefix: new(r.encode(found.key))})
			continue
		}
		object := s3response.Object{Key: new(r.encode(found.key)), Size: new(found.info.Size()), LastModified: new(found.info.ModTime()), StorageClass: types.ObjectStorageClassStandard}
		if withOwners {
			name := r.names.User(ownerOf(found.info))
			object.Owner = &types.Owner{ID: &name, DisplayName: &name}
		}
		p.objects, files = append(p.objects, object), append(files, found.info)
	}
	sums, err := sumsOf(r.ctx, r.root, files)
	for i, s := range sums {
		if p.objects[i].ETag, p.objects[i].ChecksumType = quoted(s.etagOf(files[i])), s.checksum.kind; s.checksum.algorithm != "" {
			p.objects[i].ChecksumAlgorithm = []types.ChecksumAlgorithm{s.checksum.algorithm}
		}
	}
	return p, err
}

func (r *request) ListObjects(_ context.Context, in *api.ListObjectsInput) (out s3response.ListObjectsResult, err error) {
	encoding, err := r.encoding()
	if err != nil {
		return out, err
	}
	p, err := r.listPage(selection{*in.Prefix, *in.Delimiter}, keyOf(*in.Marker), *in.MaxKeys, true)
	return s3response.ListObjectsResult{
		Name: in.Bucket, Prefix: in.Prefix, Delimiter: r.optional(*in.Delimiter), MaxKeys: in.MaxKeys, EncodingType: encoding,
		Marker: new(r.encode(*in.Marker)), NextMarker: r.optional(aws.ToString(p.next)),
		IsTruncated: &p.truncated, Contents: p.objects, CommonPrefixes: p.groups,
	}, err
}

func (r *request) ListObjectsV2(_ context.Context, in *api.ListObjectsV2Input) (out s3response.ListObjectsV2Result, err error) {
	encoding, err := r.encoding()
	if err != nil {
		return out, err
	}
	p, err := r.listPage(selection{*in.Prefix, *in.Delimiter}, cmp.Or(keyOf(*in.ContinuationToken), *in.StartAfter), *in.MaxKeys, *in.FetchOwner)
	out = s3response.ListObjectsV2Result{
		Name: in.Bucket, Prefix: new(r.encode(*in.Prefix)), Delimiter: r.optional(*in.Delimiter), MaxKeys: in.MaxKeys, EncodingType: encoding,
		StartAfter: r.optional(*in.StartAfter), NextContinuationToken: p.next, KeyCount: new(int32(len(p.objects) + len(p.groups))),
		IsTruncated: &p.truncated, Contents: p.objects, CommonPrefixes: p.groups,
	}
	if r.query.Has("continuation-token") {
		out.ContinuationToken = in.ContinuationToken
	}
	return out, err
}
