package s3

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"mime"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	versity "github.com/versity/versitygw/backend"
	"github.com/versity/versitygw/s3err"

	"github.com/gfs/gfs/fs"
)

// What S3 says of an object is in these extended attributes of its file. They are stored formats.
const (
	// sumXattr is "VERSION ETAG" or "VERSION ETAG ALGORITHM TYPE CHECKSUM". It holds only while
	// the file has that version. On a directory it says that the directory was put as an object.
	sumXattr = "user.s3.sum"
	// partsXattr has the sizes of the parts, as pairs of uvarints: a size, and how many in a row have it.
	// It holds while sumXattr does.
	partsXattr = "user.s3.parts"
	// These two are encoded as the query of a URL is. The names of headers are in lower case.
	headersXattr = "user.s3.headers"
	tagsXattr    = "user.s3.tags"

	metadataPrefix = "x-amz-meta-"
	defaultType    = "binary/octet-stream"
	emptyETag      = "d41d8cd98f00b204e9800998ecf8427e"
	maxMetadata    = 2 << 10
	maxTags        = 10
)

// A sum is what is known of an object's bytes.
type sum struct {
	etag     string // Without quotes. Empty if none was stored, or the file has changed since.
	checksum checksum
}

// A record is all that is stored of an object besides its bytes.
type record struct {
	sum
	parts         []int64
	headers, tags url.Values
}

func parseSum(text []byte, info fs.Info) (s sum) {
	fields := strings.Fields(string(text))
	if info.IsDir() || len(fields) < 2 || fields[0] != info.Version().String() {
		return s
	}
	if s.etag = fields[1]; len(fields) == 5 && slices.Contains(algorithms, types.ChecksumAlgorithm(fields[2])) {
		s.checksum = checksum{types.ChecksumAlgorithm(fields[2]), types.ChecksumType(fields[3]), fields[4]}
	}
	return s
}

// etagOf never fails to give one. That of a file with no sum has hyphens, so no client takes it for an MD5.
func (s sum) etagOf(info fs.Info) string {
	if info.IsDir() {
		return emptyETag
	}
	return cmp.Or(s.etag, info.Version().String())
}

func quoted(etag string) *string { return new(`"` + etag + `"`) }

func parseRecord(xattrs map[string][]byte, info fs.Info) record {
	r := record{sum: parseSum(xattrs[sumXattr], info)}
	// A user can write anything there, and what cannot be read is left out.
	r.headers, _ = url.ParseQuery(string(xattrs[headersXattr]))
	r.tags, _ = url.ParseQuery(string(xattrs[tagsXattr]))
	if r.etag != "" {
		r.parts = parseParts(xattrs[partsXattr], info.Size())
	}
	if r.headers.Has("content-type") {
		return r
	}
	if xattrs[sumXattr] == nil { // It was made through a mount.
		r.headers.Set("content-type", cmp.Or(mime.TypeByExtension(path.Ext(info.Name())), defaultType))
	} else {
		r.headers.Set("content-type", defaultType)
	}
	return r
}

// xattrs returns the record of a file that has the given version. What is usual is left out, to spare the masters' memory.
func (r record) xattrs(version fs.Version) map[string][]byte {
	text := fmt.Sprint(version, " ", cmp.Or(r.etag, version.String()), " ", r.checksum.algorithm, " ", r.checksum.kind, " ", r.checksum.value)
	headers := maps.Clone(r.headers)
	if headers.Get("content-type") == defaultType {
		headers.Del("content-type")
	}
	xattrs := map[string][]byte{
		sumXattr: []byte(strings.TrimSpace(text)), partsXattr: formatParts(r.parts), headersXattr: []byte(headers.Encode()), tagsXattr: []byte(r.tags.Encode()),
	}
	maps.DeleteFunc(xattrs, func(_ string, value []byte) bool { return len(value) == 0 })
	return xattrs
}

func formatParts(sizes []int64) (text []byte) {
	for len(sizes) > 0 {
		run := 1
		for run < len(sizes) && sizes[run] == sizes[0] {
			run++
		}
		text, sizes = binary.AppendUvarint(binary.AppendUvarint(text, uint64(sizes[0])), uint64(run)), sizes[run:]
	}
	return text
}

// parseParts returns nil unless they add up to total.
func parseParts(text []byte, total int64) (sizes []int64) {
	for in := bytes.NewReader(text); in.Len() > 0; {
		size, sizeErr := binary.ReadUvarint(in)
		run, runErr := binary.ReadUvarint(in)
		if sizeErr != nil || runErr != nil || size > maxPutBytes || run > uint64(maxParts-len(sizes)) {
			return nil
		}
		sizes, total = append(sizes, slices.Repeat([]int64{int64(size)}, int(run))...), total-int64(size*run)
	}
	if total != 0 {
		return nil
	}
	return sizes
}

// requestedHeaders returns those that the request wants stored with its object.
func (r *request) requestedHeaders() (url.Values, error) {
	headers := url.Values{}
	for _, name := range []string{"cache-control", "content-disposition", "content-encoding", "content-language", "content-type", "expires"} {
		value := strings.Join(r.header.Values(name), ",")
		if name == "content-encoding" { // This coding is of the request's body, and not of the object.
			codings := slices.DeleteFunc(strings.Split(value, ","), func(coding string) bool { return strings.TrimSpace(coding) == "aws-chunked" })
			value = strings.TrimSpace(strings.Join(codings, ","))
		}
		if value != "" {
			headers.Set(name, value)
		}
	}
	size := 0
	for name, values := range r.header {
		if name, isMetadata := strings.CutPrefix(strings.ToLower(name), metadataPrefix); isMetadata {
			headers.Set(metadataPrefix+name, strings.Join(values, ","))
			size += len(name) + len(headers.Get(metadataPrefix+name))
		}
	}
	if size > maxMetadata {
		return nil, s3err.GetMetadataTooLargeErr(size, maxMetadata)
	}
	return headers, nil
}

// requestedRecord returns the headers and the tags that the request wants stored.
func (r *request) requestedRecord() (record, error) {
	headers, err := r.requestedHeaders()
	if err != nil {
		return record{}, err
	}
	tags, err := versity.ParseObjectTags(r.header.Get("X-Amz-Tagging"))
	if len(tags) > maxTags {
		err = s3err.GetAPIError(s3err.ErrObjectTaggingLimited)
	}
	return record{headers: headers, tags: asValues(tags)}, err
}

func asValues(m map[string]string) url.Values {
	values := url.Values{}
	for name, value := range m {
		values.Set(name, value)
	}
	return values
}

// withPrefix returns the values whose names start with a prefix, by the rest of those names.
func withPrefix(values url.Values, prefix string) map[string]string {
	m := map[string]string{}
	for name := range values {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			m[rest] = values.Get(name)
		}
	}
	return m
}
