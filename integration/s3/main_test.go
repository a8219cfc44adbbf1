// Package s3test tests s3d with S3 clients, beside a mount of the same files.
package s3test

import (
	"bufio"
	"bytes"
	"crypto/md5"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/user"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"

	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/integration/internal/cluster"
)

func TestMain(m *testing.M) { os.Exit(cluster.Main(m, "s3d")) }

const bucket = "data"

// A site is a gateway with one bucket, and a client of it that never tries again.
type site struct {
	*s3.Client
	t       testing.TB
	cluster *cluster.Cluster
	daemon  *cluster.Process
	root    string // What it exports.
	dir     string // The bucket, under a mount.
	secrets keys.Credentials
}

// newSite runs beside other tests, on the shared cluster.
func newSite(t *testing.T) *site {
	t.Parallel()
	share := cluster.Shared(t)
	return startSite(t, share.Cluster, share.Home, share.A)
}

// startSite acts as the test's own user. mounted is where root is under a mount.
func startSite(t testing.TB, c *cluster.Cluster, root, mounted string) *site {
	s := &site{t: t, cluster: c, root: root, dir: mounted + "/" + bucket, daemon: c.StartS3("--root", root)}
	s = s.as(must(user.Current()).Username)
	must(s.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: new(bucket)}))
	return s
}

// must is for steps that only set a test up.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (s *site) as(user string) *site {
	secrets, _ := s.issue(user, time.Hour)
	return s.with(secrets)
}

func (s *site) issue(user string, life time.Duration) (keys.Credentials, keys.Principal) {
	secrets, principal, err := must(keys.OpenAuthority(s.cluster.Keys)).Credentials(user, time.Now().Add(life))
	cluster.Must(s.t, err)
	return secrets, principal
}

// newClient reads no settings of the machine, and so talks to nothing but the endpoint.
func newClient(endpoint string, secrets keys.Credentials, transport *http.Transport) *s3.Client {
	transport.MaxIdleConnsPerHost, transport.DisableCompression = 64, true
	return s3.New(s3.Options{
		Region: "us-east-1", BaseEndpoint: &endpoint, UsePathStyle: true, Retryer: aws.NopRetryer{}, HTTPClient: &http.Client{Transport: transport},
		Credentials:                credentials.NewStaticCredentialsProvider(secrets.AccessKey, secrets.SecretKey, ""),
		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenSupported, ResponseChecksumValidation: aws.ResponseChecksumValidationWhenSupported,
	})
}

func (s site) with(secrets keys.Credentials) *site {
	s.Client, s.secrets = newClient("http://"+s.daemon.Address, secrets, &http.Transport{}), secrets
	return &s
}

// overHTTPS trusts only the cluster's authority.
func (s site) overHTTPS() *site {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(s.cluster.Keys + "/ca.crt")))
	s.Client = newClient("https://"+s.daemon.Address, s.secrets, &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: "localhost"}})
	return &s
}

// another returns a second gateway of the same files.
func (s site) another() *site {
	s.daemon = s.cluster.StartS3("--root", s.root)
	return s.with(s.secrets)
}

func (s *site) tryPut(key, text string, edits ...func(*s3.PutObjectInput)) (etag string, err error) {
	in := &s3.PutObjectInput{Bucket: new(bucket), Key: &key, Body: strings.NewReader(text)}
	for _, edit := range edits {
		edit(in)
	}
	out, err := s.PutObject(s.t.Context(), in)
	if err != nil {
		return "", err
	}
	return *out.ETag, nil
}

func (s *site) put(key, text string, edits ...func(*s3.PutObjectInput)) (etag string) {
	s.t.Helper()
	etag, err := s.tryPut(key, text, edits...)
	cluster.Must(s.t, err)
	return etag
}

func (s *site) tryGet(key string, edits ...func(*s3.GetObjectInput)) (string, error) {
	in := &s3.GetObjectInput{Bucket: new(bucket), Key: &key, ChecksumMode: types.ChecksumModeEnabled}
	for _, edit := range edits {
		edit(in)
	}
	out, err := s.GetObject(s.t.Context(), in)
	if err != nil {
		return "", err
	}
	defer out.Body.Close()
	text, err := io.ReadAll(out.Body)
	return string(text), err
}

func (s *site) head(key string) *s3.HeadObjectOutput {
	s.t.Helper()
	out, err := s.HeadObject(s.t.Context(), &s3.HeadObjectInput{Bucket: new(bucket), Key: &key, ChecksumMode: types.ChecksumModeEnabled})
	cluster.Must(s.t, err)
	return out
}

func (s *site) tryDelete(key string) error {
	return failure(s.DeleteObject(s.t.Context(), &s3.DeleteObjectInput{Bucket: new(bucket), Key: &key}))
}

func (s *site) delete(key string) {
	s.t.Helper()
	cluster.Must(s.t, s.tryDelete(key))
}

// holds checks an object's contents, as S3 and as a mount give them.
func (s *site) holds(key, want string) {
	s.t.Helper()
	got, err := s.tryGet(key)
	mounted, mountErr := os.ReadFile(s.dir + "/" + key)
	if got != want || string(mounted) != want || err != nil || mountErr != nil {
		s.t.Errorf("%s is %.60q (%v), and under the mount %.60q (%v); want %.60q", key, got, err, mounted, mountErr, want)
	}
}

// list returns the keys and common prefixes of each page, in order.
func (s *site) list(in s3.ListObjectsV2Input) (all []string) {
	s.t.Helper()
	in.Bucket = new(bucket)
	for pages := s3.NewListObjectsV2Paginator(s, &in); pages.HasMorePages(); {
		page, err := pages.NextPage(s.t.Context())
		cluster.Must(s.t, err)
		all = append(all, keysOf(page.Contents, page.CommonPrefixes)...)
		if len(all) > 10_000 {
			s.t.Fatal("the listing does not end")
		}
	}
	return all
}

func keysOf(objects []types.Object, groups []types.CommonPrefix) (keys []string) {
	for _, o := range objects {
		keys = append(keys, *o.Key)
	}
	for _, g := range groups {
		keys = append(keys, *g.Prefix)
	}
	slices.Sort(keys)
	return keys
}

// lists checks all the bucket's keys, given with spaces between.
func (s *site) lists(want string) {
	s.t.Helper()
	equal(s.t, "the listing", strings.Join(s.list(s3.ListObjectsV2Input{}), " "), want)
}

func failure[T any](_ T, err error) error { return err }

func codeOf(err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal.ErrorCode()
	}
	return fmt.Sprint(err)
}

func refused(t testing.TB, err error, code string) {
	t.Helper()
	if codeOf(err) != code {
		t.Errorf("got %v, want %s", err, code)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %.300v, want %.300v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func md5Of(text string) string { return fmt.Sprintf(`"%x"`, md5.Sum([]byte(text))) }

// signed returns a request such as "PUT /data/key?acl", whose body is not part of its signature.
func (s *site) signed(request string, body io.Reader, length int64, headers ...string) *http.Request {
	method, target, _ := strings.Cut(request, " ")
	r := must(http.NewRequestWithContext(s.t.Context(), method, "http://"+s.daemon.Address+target, body))
	r.ContentLength = length
	r.Header.Set("X-Amz-Content-Sha256", "UNSIGNED-PAYLOAD")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	secrets := aws.Credentials{AccessKeyID: s.secrets.AccessKey, SecretAccessKey: s.secrets.SecretKey}
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	cluster.Must(s.t, signer.SignHTTP(s.t.Context(), secrets, r, r.Header.Get("X-Amz-Content-Sha256"), "s3", "us-east-1", time.Now()))
	return r
}

var plain = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// send returns a reply's status, and its body or else the error.
func send(r *http.Request) string {
	reply, err := plain.Do(r)
	if err != nil {
		return err.Error()
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body)
	return fmt.Sprint(reply.StatusCode, " ", string(text))
}

func (s *site) call(request, body string, headers ...string) string {
	return send(s.signed(request, strings.NewReader(body), int64(len(body)), headers...))
}

// headOf returns all of a request that comes before its body.
func headOf(r *http.Request) []byte {
	head := bytes.NewBufferString(fmt.Sprintf("%s %s HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n", r.Method, r.URL.RequestURI(), r.Host, r.ContentLength))
	_ = r.Header.Write(head) // A buffer takes everything.
	return append(head.Bytes(), "\r\n"...)
}

// stalledPut returns once the gateway has asked for the body. finish sends it, and returns the reply.
func (s *site) stalledPut(key, text string, headers ...string) (conn net.Conn, finish func() string) {
	s.t.Helper()
	r := s.signed("PUT /data/"+key, nil, int64(len(text)), headers...)
	conn = must(net.Dial("tcp", s.daemon.Address))
	s.t.Cleanup(func() { _ = conn.Close() })
	r.Header.Set("Expect", "100-continue")
	must(conn.Write(headOf(r)))
	replies := bufio.NewReader(conn)
	if reply := must(http.ReadResponse(replies, r)); reply.StatusCode != http.StatusContinue {
		s.t.Fatalf("the upload of %s was refused: %s", key, reply.Status)
	}
	return conn, func() string {
		must(io.WriteString(conn, text))
		reply := must(http.ReadResponse(replies, r))
		return fmt.Sprint(reply.StatusCode, " ", string(must(io.ReadAll(reply.Body))))
	}
}
