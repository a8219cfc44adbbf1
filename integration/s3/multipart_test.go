package s3test

import (
	"crypto/md5"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/integration/internal/cluster"
)

// An upload is a multipart one, with the parts that have been sent.
type upload struct {
	*site
	key, id string
	parts   []types.CompletedPart
}

func (s *site) begin(key string, edits ...func(*s3.CreateMultipartUploadInput)) *upload {
	s.t.Helper()
	in := &s3.CreateMultipartUploadInput{Bucket: new(bucket), Key: &key}
	for _, edit := range edits {
		edit(in)
	}
	out, err := s.CreateMultipartUpload(s.t.Context(), in)
	cluster.Must(s.t, err)
	return &upload{site: s, key: key, id: *out.UploadId}
}

func (u *upload) tryAdd(text string) error {
	number := new(int32(len(u.parts) + 1))
	out, err := u.UploadPart(u.t.Context(), &s3.UploadPartInput{Bucket: new(bucket), Key: &u.key, UploadId: &u.id, PartNumber: number, Body: strings.NewReader(text)})
	if err == nil {
		u.parts = append(u.parts, types.CompletedPart{PartNumber: number, ETag: out.ETag, ChecksumCRC32: out.ChecksumCRC32})
	}
	return err
}

func (u *upload) add(text string) {
	u.t.Helper()
	cluster.Must(u.t, u.tryAdd(text))
}

func (u *upload) complete(parts ...types.CompletedPart) error {
	in := &s3.CompleteMultipartUploadInput{Bucket: new(bucket), Key: &u.key, UploadId: &u.id, MultipartUpload: &types.CompletedMultipartUpload{Parts: parts}}
	return failure(u.CompleteMultipartUpload(u.t.Context(), in))
}

// uploads returns the keys and common prefixes of the uploads, from pages of one.
func (s *site) uploads(delimiter string) (keys []string) {
	for in := (&s3.ListMultipartUploadsInput{Bucket: new(bucket), Delimiter: &delimiter, MaxUploads: new(int32(1))}); len(keys) < 100; {
		page := must(s.ListMultipartUploads(s.t.Context(), in))
		for _, u := range page.Uploads {
			keys = append(keys, *u.Key)
		}
		keys, in.KeyMarker, in.UploadIdMarker = append(keys, keysOf(nil, page.CommonPrefixes)...), page.NextKeyMarker, page.NextUploadIdMarker
		if !*page.IsTruncated {
			break
		}
	}
	return keys
}

var firstPart = string(cluster.Bytes(3, 5<<20))

func TestAnUploadOutlivesItsGateway(t *testing.T) {
	s := newSite(t)
	u := s.another().begin("d/whole", func(in *s3.CreateMultipartUploadInput) {
		in.ChecksumAlgorithm, in.ChecksumType, in.Metadata = "CRC32", types.ChecksumTypeFullObject, map[string]string{"a": "b"}
	})
	u.add(firstPart)
	u.daemon.Signal(syscall.SIGTERM)
	u.daemon.Wait()
	u.site = s
	u.add("left out")
	u.add("end")
	s.lists("")
	page := must(s.ListParts(t.Context(), &s3.ListPartsInput{Bucket: new(bucket), Key: &u.key, UploadId: &u.id, PartNumberMarker: new("1"), MaxParts: new(int32(1))}))
	equal(t, "the page of parts", fmt.Sprint(len(page.Parts), *page.Parts[0].ETag, *page.IsTruncated), fmt.Sprint(1, md5Of("left out"), true))

	refused(t, u.complete(u.parts...), "EntityTooSmall")
	refused(t, u.complete(u.parts[2], u.parts[0]), "InvalidPartOrder")
	refused(t, u.complete(types.CompletedPart{PartNumber: u.parts[0].PartNumber, ETag: u.parts[1].ETag}), "InvalidPart")
	for range 2 { // A client whose reply is lost asks again.
		cluster.Must(t, u.complete(u.parts[0], u.parts[2]))
	}
	s.holds(u.key, firstPart+"end") // The SDK checks the checksum.
	first, last, h := md5.Sum([]byte(firstPart)), md5.Sum([]byte("end")), s.head(u.key)
	equal(t, "the headers", fmt.Sprint(*h.ETag, h.Metadata, h.ChecksumCRC32 != nil), fmt.Sprintf(`"%x-2"map[a:b] true`, md5.Sum(append(first[:], last[:]...))))
	equal(t, "the second part", must(s.tryGet(u.key, func(in *s3.GetObjectInput) { in.PartNumber = new(int32(2)) })), "end")
	equal(t, "the number of names", len(must(os.ReadDir(s.dir))), 1)
	refused(t, u.tryAdd("late"), "NoSuchUpload")
}

// places returns where in its chunks a key's data is.
func (s *site) places(client *fs.Client, key string) (places []string) {
	for e, err := range client.Extents(s.t.Context(), s.root+"/data/"+key, 0) {
		cluster.Must(s.t, err)
		places = append(places, fmt.Sprint(e.Chunk, "+", e.Length))
	}
	return places
}

func TestCopyingAndCompletingMoveNoData(t *testing.T) {
	s := newSite(t)
	text := firstPart + "more"
	s.put("source", text)
	must(s.CopyObject(t.Context(), &s3.CopyObjectInput{Bucket: new(bucket), Key: new("copy"), CopySource: new("data/source")}))
	u := s.begin("joined")
	for i, span := range []string{"bytes=0-5242879", "bytes=5242880-5242883"} {
		number := new(int32(i + 1))
		out := must(s.UploadPartCopy(t.Context(), &s3.UploadPartCopyInput{Bucket: new(bucket), Key: &u.key, UploadId: &u.id, PartNumber: number, CopySource: new("data/source"), CopySourceRange: &span}))
		u.parts = append(u.parts, types.CompletedPart{PartNumber: number, ETag: out.CopyPartResult.ETag})
	}
	cluster.Must(t, u.complete(u.parts...))
	client := s.cluster.Client()
	for _, key := range []string{"copy", "joined"} {
		equal(t, "the chunks of "+key, fmt.Sprint(s.places(client, key)), fmt.Sprint(s.places(client, "source")))
		s.holds(key, text)
	}
}

func TestPartsCountOnceAgainstAQuota(t *testing.T) {
	s := newSite(t)
	s.cluster.Ctl("quota", "set", s.dir, "--bytes", "100")
	u := s.begin("f")
	u.add(strings.Repeat("x", 80))
	refused(t, failure(s.tryPut("other", strings.Repeat("x", 30))), "QuotaExceeded")
	cluster.Must(t, u.complete(u.parts...))
	refused(t, failure(s.CopyObject(t.Context(), &s3.CopyObjectInput{Bucket: new(bucket), Key: new("new/dir/copy"), CopySource: new("data/f")})), "QuotaExceeded")
	s.lists("f")
}

func TestUploadsAreListedByKeyAndAborted(t *testing.T) {
	s := newSite(t)
	var last *upload
	for _, key := range []string{"b", "a/2", "b", "a/1", "c"} {
		last = s.begin(key)
	}
	equal(t, "the uploads", fmt.Sprint(s.uploads(""), s.uploads("/")), "[a/1 a/2 b b c] [a/ b b c]")
	cluster.Contains(t, s.call("DELETE /data/b?uploadId="+last.id, ""), "NoSuchUpload")
	equal(t, "the reply", s.call("DELETE /data/c?uploadId="+last.id, ""), "204 ")
	refused(t, last.tryAdd("x"), "NoSuchUpload")
	equal(t, "the uploads", fmt.Sprint(s.uploads("")), "[a/1 a/2 b b]")
}

func TestAnIdleUploadExpires(t *testing.T) {
	s := newSite(t)
	old, _ := s.begin("old"), s.begin("recent")
	namesake, longAgo := s.dir+"/.s3-upload-0000000000000000"+strings.Repeat("A", 26), time.Now().Add(-8*24*time.Hour)
	cluster.Must(t, errors.Join(os.MkdirAll(namesake+"/kept", 0o755), os.Chtimes(namesake, longAgo, longAgo), os.Chtimes(s.dir+"/.s3-upload-"+old.id, longAgo, longAgo)))
	s.another()
	cluster.Eventually(t, "the old upload to expire", func() bool { return fmt.Sprint(s.uploads("")) == "[recent]" })
	cluster.Must(t, failure(os.Stat(namesake+"/kept")))
}
