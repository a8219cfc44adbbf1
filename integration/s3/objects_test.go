package s3test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"

	"github.com/gfs/gfs/integration/internal/cluster"
)

func TestObjectsAreFiles(t *testing.T) {
	s := newSite(t)
	text := string(cluster.Bytes(1, 3<<20+17))
	const key = "new dir/café+1 %41?#&=\\"
	equal(t, "the ETag", s.put(key, text), md5Of(text))
	s.holds(key, text)
	for span, want := range map[string]string{"bytes=1048570-1048580": text[1048570:1048581], "bytes=-5": text[len(text)-5:], "bytes=7-": text[7:]} {
		equal(t, span, must(s.tryGet(key, func(in *s3.GetObjectInput) { in.Range = &span })), want)
	}
	refused(t, failure(s.tryGet(key, func(in *s3.GetObjectInput) { in.Range = new("bytes=4000000-") })), "InvalidRange")
	_, finish := s.stalledPut("empty", "") // Even an empty body is asked for, or the aws command stalls.
	equal(t, "the reply", finish(), "200 ")
	s.holds("empty", "")
	refused(t, failure(s.tryGet("absent")), "NoSuchKey")
	refused(t, failure(s.tryGet("new dir")), "NoSuchKey")
	refused(t, failure(s.tryGet("empty/below")), "NoSuchKey")
	refused(t, failure(s.tryGet("x", func(in *s3.GetObjectInput) { in.Bucket = new("absent") })), "NoSuchBucket")
	equal(t, "the count of PUTs", s.daemon.Metric(`gfs_s3_requests_total{op="PutObject",result="ok"}`), 2)
}

func TestWhatIsReplacedOrDeletedGoesToTheTrash(t *testing.T) {
	s := newSite(t)
	s.put("d/f", "first")
	s.put("d/f", "second")
	cluster.Must(t, os.Rename(s.dir+"/d/f", s.dir+"/d/g"))
	s.cluster.Ctl("trash", "restore", s.dir+"/d/f")
	s.holds("d/f", "first")
	s.put("e/f", "third")
	s.delete("e/f")
	s.cluster.Ctl("trash", "restore", s.dir+"/e/f")
	s.holds("e/f", "third")
}

func TestHeadersMetadataAndTagsAreKept(t *testing.T) {
	s := newSite(t)
	s.put("f", "x", func(in *s3.PutObjectInput) {
		in.ContentType, in.CacheControl, in.Metadata, in.Tagging = new("text/csv"), new("no-cache"), map[string]string{"colour": "a=b&c d"}, new("k=v%201")
	})
	must(s.CopyObject(t.Context(), &s3.CopyObjectInput{Bucket: new(bucket), Key: new("copy"), CopySource: new("data/f")}))
	for _, key := range []string{"f", "copy"} {
		h := s.head(key)
		equal(t, key, fmt.Sprint(*h.ContentType, " ", *h.CacheControl, " ", h.Metadata, " ", *h.ETag), "text/csv no-cache map[colour:a=b&c d] "+md5Of("x"))
		cluster.Contains(t, s.call("GET /data/"+key+"?tagging", ""), "<Key>k</Key><Value>v 1</Value>")
	}
	must(s.PutObjectTagging(t.Context(), &s3.PutObjectTaggingInput{Bucket: new(bucket), Key: new("f"), Tagging: &types.Tagging{TagSet: []types.Tag{{Key: new("new"), Value: new("")}}}}))
	cluster.Contains(t, s.call("GET /data/f?tagging", ""), "<TagSet><Tag><Key>new</Key><Value></Value></Tag></TagSet>")
	cluster.Contains(t, s.call("DELETE /data/f?tagging", ""), "204")
	cluster.Contains(t, s.call("GET /data/f?tagging", ""), "<TagSet></TagSet>")
	must(s.CopyObject(t.Context(), &s3.CopyObjectInput{Bucket: new(bucket), Key: new("f"), CopySource: new("data/f"), MetadataDirective: types.MetadataDirectiveReplace, ContentType: new("a/b")}))
	equal(t, "the replaced headers", fmt.Sprint(*s.head("f").ContentType, s.head("f").Metadata), "a/bmap[]")
	s.holds("f", "x")
}

func TestAFileFromAMountHasAnETagThatFollowsItsContents(t *testing.T) {
	s := newSite(t)
	s.put("put", "12345")
	cluster.Must(t, os.WriteFile(s.dir+"/written.json", []byte("12345"), 0o644))
	equal(t, "the type", *s.head("written.json").ContentType, "application/json")
	seen := map[string]bool{md5Of("12345"): true}
	for _, key := range []string{"put", "written.json"} {
		before := must(os.Stat(s.dir + "/" + key))
		for _, offset := range []int64{0, 0, 5} { // Neither the size nor the time shows an overwrite.
			f := must(os.OpenFile(s.dir+"/"+key, os.O_WRONLY, 0))
			must(f.WriteAt([]byte{byte(len(seen))}, offset))
			cluster.Must(t, errors.Join(f.Close(), os.Chtimes(f.Name(), before.ModTime(), before.ModTime())))
			h := s.head(key)
			if seen[*h.ETag] || regexp.MustCompile(`^"[0-9a-f]{32}(-\d+)?"$`).MatchString(*h.ETag) || h.ChecksumCRC32 != nil {
				t.Errorf("%s has the ETag %s and the checksum %v after a change", key, *h.ETag, h.ChecksumCRC32)
			}
			seen[*h.ETag] = true
			cluster.Must(t, os.Chmod(f.Name(), 0o640))
			page := must(s.ListObjectsV2(t.Context(), &s3.ListObjectsV2Input{Bucket: new(bucket), Prefix: &key}))
			equal(t, "the listed ETag", *page.Contents[0].ETag, *h.ETag)
		}
	}
}

// Over HTTPS the SDK sends its body in chunks, with the checksum after them.
func TestChunkedUploadsAreStoredWithoutTheirFraming(t *testing.T) {
	s := newSite(t).overHTTPS()
	text := string(cluster.Bytes(2, 1<<20))
	for _, algorithm := range []types.ChecksumAlgorithm{"CRC32", "CRC32C", "CRC64NVME", "SHA1", "SHA256"} {
		s.put("f", text, func(in *s3.PutObjectInput) { in.ChecksumAlgorithm = algorithm })
		s.holds("f", text)
		if h := s.head("f"); h.ContentEncoding != nil || reflect.ValueOf(*h).FieldByName("Checksum"+string(algorithm)).IsNil() {
			t.Errorf("with %s it has the headers %+v", algorithm, h)
		}
	}
	chunked := func(checksum string) string {
		return s.call("PUT /data/f", "5\r\nhello\r\n0\r\nx-amz-checksum-crc32:"+checksum+"\r\n\r\n", "Content-Encoding: aws-chunked",
			"X-Amz-Content-Sha256: STREAMING-UNSIGNED-PAYLOAD-TRAILER", "X-Amz-Decoded-Content-Length: 5", "X-Amz-Trailer: x-amz-checksum-crc32")
	}
	cluster.Contains(t, chunked("AAAAAA=="), "BadDigest")
	s.holds("f", text)
	equal(t, "the reply", chunked("NhCmhg=="), "200 ")
	s.holds("f", "hello")
}

func TestABadOrBrokenUploadChangesNothing(t *testing.T) {
	s := newSite(t)
	s.put("f", "old")
	// The second size fills the gateway's buffer exactly, so the error comes with the last bytes.
	for _, text := range []string{"new", strings.Repeat("x", 512<<10)} {
		for header, want := range map[string]string{
			"Content-MD5: 1B2M2Y8AsgTpgAmY7PhCfg==": "BadDigest", "Content-MD5: x": "InvalidDigest", "X-Amz-Checksum-Crc32: AAAAAA==": "BadDigest",
			"X-Amz-Content-Sha256: " + strings.Repeat("0", 64): "XAmzContentSHA256Mismatch",
		} {
			if want == "InvalidDigest" && len(text) > 3 {
				continue // It is refused before the body is read, which a client that is still sending may not see.
			}
			cluster.Contains(t, s.call("PUT /data/f", text, header), want)
		}
	}
	for _, key := range []string{"f", "new/dir/f"} {
		conn, _ := s.stalledPut(key, "a body that is cut short")
		must(io.WriteString(conn, "a body"))
		s.lists("f")
		cluster.Must(t, conn.(*net.TCPConn).CloseWrite())
		must(io.ReadAll(conn))
	}
	s.holds("f", "old")
	equal(t, "the number of names", len(must(os.ReadDir(s.dir))), 1)
}

func TestConditionalReads(t *testing.T) {
	s := newSite(t)
	etag, modified := s.put("f", "x"), *s.head("f").LastModified
	then, earlier := modified.Format(http.TimeFormat), modified.Add(-time.Second).Format(http.TimeFormat)
	for header, want := range map[string]string{
		"If-Match: " + etag: "200", `If-Match: "a", ` + etag: "200", `If-Match: "a"`: "412", "If-None-Match: " + etag: "304", `If-None-Match: "a"`: "200",
		"If-Modified-Since: " + then: "304", "If-Modified-Since: " + earlier: "200", "If-Unmodified-Since: " + then: "200", "If-Unmodified-Since: " + earlier: "412",
	} {
		equal(t, header, s.call("GET /data/f", "", header)[:3], want)
	}
}

func TestConditionalWritesAreAtomicAcrossGateways(t *testing.T) {
	a := newSite(t)
	b := a.another()
	// Both requests have passed the check before their bodies, so only the master can tell them apart.
	for i, condition := range []string{"If-None-Match: *", "If-Match: " + md5Of("0")} {
		_, loser := a.stalledPut("d/f", "lost", condition)
		_, winner := b.stalledPut("d/f", fmt.Sprint(i), condition)
		equal(t, "the first reply", winner(), "200 ")
		cluster.Contains(t, loser(), "PreconditionFailed")
		a.holds("d/f", fmt.Sprint(i))
	}
	const raisers, each = 6, 5
	a.put("counter", "0")
	var raising errgroup.Group
	for i := range raisers {
		s := []*site{a, b}[i%2]
		raising.Go(func() error {
			for raised := 0; raised < each; {
				text, err := s.tryGet("counter")
				if err != nil {
					return err
				}
				_, err = s.tryPut("counter", fmt.Sprint(must(strconv.Atoi(text))+1), func(in *s3.PutObjectInput) { in.IfMatch = new(md5Of(text)) })
				if err == nil {
					raised++
				} else if codeOf(err) != "PreconditionFailed" {
					return err
				}
			}
			return nil
		})
	}
	cluster.Must(t, raising.Wait())
	a.holds("counter", fmt.Sprint(raisers*each))
	cluster.Contains(t, a.call("DELETE /data/d/f", "", "If-Match: "+md5Of("0")), "PreconditionFailed")
	cluster.Contains(t, a.call("PUT /data/d/f", "", "X-Amz-Copy-Source: data/counter", "If-None-Match: *"), "PreconditionFailed")
	equal(t, "the reply", a.call("DELETE /data/d/f", "", "If-Match: "+md5Of("1")), "204 ")
	a.lists("counter")
}

func TestADownloadIsCutOffIfAMountOverwritesItsFile(t *testing.T) {
	s := newSite(t)
	f := must(os.Create(s.dir + "/f"))
	cluster.Must(t, errors.Join(f.Truncate(1<<30), f.Sync()))
	out := must(s.GetObject(t.Context(), &s3.GetObjectInput{Bucket: new(bucket), Key: new("f")}))
	defer out.Body.Close()
	must(f.WriteAt([]byte("x"), 0))
	cluster.Must(t, f.Close())
	cluster.FailsWith(t, "the download", failure(io.Copy(io.Discard, out.Body)), io.ErrUnexpectedEOF)
}

func TestKeysThatCannotBePathsAreRefused(t *testing.T) {
	s := newSite(t)
	s.put("file", "x")
	s.put("dir/f", "x")
	for key, want := range map[string]string{
		"a//b": "InvalidArgument", "/a": "InvalidArgument", "../a": "InvalidArgument", "dir/../a": "InvalidArgument", "./a": "InvalidArgument",
		"a%00": "InvalidArgument", ".s3-upload-x": "InvalidArgument", strings.Repeat("a", 256): "KeyTooLong", strings.Repeat("a/", 512) + "a": "KeyTooLong",
		"file/a": "ObjectParentIsFile", "dir": "ExistingObjectIsDirectory", "new/": "DirectoryObjectContainsData",
	} {
		cluster.Contains(t, s.call("PUT /data/"+key, "x"), want)
	}
	s.lists("dir/f file")
}

func TestOtherCallsAreNotImplemented(t *testing.T) {
	s := newSite(t)
	s.put("f", "old")
	for _, request := range []string{
		"PUT /data/f?acl", "PUT /data/f?retention", "PUT /data/f?unheard-of", "DELETE /data?policy", "DELETE /data/f?versionId=1",
		"GET /data?versions", "GET /data?versioning", "PUT /data?lifecycle", "POST /data", "POST /data/f?select&select-type=2", "GET /data/f?attributes",
	} {
		cluster.Contains(t, s.call(request, ""), "501 ", "NotImplemented")
	}
	for _, header := range []string{"X-Amz-Server-Side-Encryption: AES256", "X-Amz-Acl: public-read", "X-Amz-Object-Lock-Legal-Hold: ON", "X-Amz-Write-Offset-Bytes: 3"} {
		cluster.Contains(t, s.call("PUT /data/f", "new", header), "NotImplemented")
	}
	s.holds("f", "old")
}

func TestBuckets(t *testing.T) {
	s := newSite(t)
	cluster.Must(t, errors.Join(os.Mkdir(s.dir+"/../metrics", 0o755), os.Mkdir(s.dir+"/../No_Bucket", 0o755), os.WriteFile(s.dir+"/../file", nil, 0o644)))
	var names []string
	for pages := s3.NewListBucketsPaginator(s, &s3.ListBucketsInput{MaxBuckets: new(int32(1))}); pages.HasMorePages(); {
		for _, b := range must(pages.NextPage(t.Context())).Buckets {
			names = append(names, *b.Name)
		}
	}
	equal(t, "the buckets", fmt.Sprint(names), "[data metrics]")
	cluster.Contains(t, s.call("GET /metrics", ""), "ListBucketResult")
	equal(t, "the health", send(must(http.NewRequest("GET", "http://"+s.daemon.Address+"/healthz", nil))), "200 ok\n")
	s.put("d/f", "x")
	s.begin("unfinished")
	for location, want := range map[string]string{"aws-global": "200 ", "elsewhere": "InvalidLocationConstraint"} {
		cluster.Contains(t, s.call("PUT /"+location, "<CreateBucketConfiguration><LocationConstraint>"+location+"</LocationConstraint></CreateBucketConfiguration>"), want)
	}
	for _, step := range [][2]string{
		{"PUT /data", "200"}, {"PUT /a..b", "InvalidBucketName"}, {"PUT /file", "BucketAlreadyExists"}, {"PUT /No_Bucket", "InvalidBucketName"}, {"HEAD /file", "404"}, {"HEAD /data", "200"},
		{"DELETE /data", "BucketNotEmpty"}, {"DELETE /data/d/f", "204"}, {"DELETE /data", "204"}, {"DELETE /data", "NoSuchBucket"}, {"DELETE /file", "NoSuchBucket"},
	} {
		cluster.Contains(t, s.call(step[0], ""), step[1])
	}
}
