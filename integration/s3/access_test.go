package s3test

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/user"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/integration/internal/cluster"
)

func TestOnlyGoodCredentialsAreServed(t *testing.T) {
	s := newSite(t)
	s.put("f", "x")
	var made keys.Credentials
	me := must(user.Current()).Username
	cluster.Must(t, json.Unmarshal([]byte(s.cluster.Ctl("keys", "token", "s3", "--user", me, "--json")), &made))
	s.with(made).holds("f", "x")

	expired, _ := s.issue(me, -time.Second)
	unknown, _ := s.issue("no-such-user", time.Hour)
	for secrets, want := range map[keys.Credentials]string{
		expired: "has expired", unknown: "has no user", {AccessKey: made.AccessKey, SecretKey: s.secrets.SecretKey}: "SignatureDoesNotMatch",
		{AccessKey: "root", SecretKey: "root"}: "InvalidAccessKeyId",
	} {
		cluster.Contains(t, s.with(secrets).call("GET /data/f", ""), "403 ", want)
	}
	for _, path := range []string{"/", "/data", "/data/f"} {
		cluster.Contains(t, send(must(http.NewRequest("GET", "http://"+s.daemon.Address+path, nil))), "403 ", "only signed requests")
	}
	cluster.Contains(t, s.cluster.TryCtl("keys", "token", "s3", "--user", "no-such-user").Stderr, `warning: this machine has no user "no-such-user"`)
}

func TestAGatewayOfItsOwnMachine(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{Masters: 1, Chunkservers: 1, OffLoopback: true})
	own := c.Dir + "/gateway-keys"
	c.Ctl("keys", "issue", own, "--role", "client", "--host", "localhost")
	cluster.Contains(t, cluster.Run(t, c.Command("s3d", "--keys", own, "--listen", "127.0.0.1:0")).Stderr, "--s3")
	c.Ctl("keys", "issue", own, "--role", "client", "--host", "localhost", "--s3")
	s := &site{t: t, cluster: c, daemon: c.StartS3("--keys", own)}
	secrets, principal := s.issue("root", time.Hour)
	s = s.with(secrets)
	cluster.Contains(t, s.call("PUT /data", ""), "403 ", "use https://")
	s = s.overHTTPS()
	must(s.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: new(bucket)}))
	s.put("f", "x")
	c.Ctl("keys", "revoke", fmt.Sprint(principal.Serial))
	cluster.Eventually(t, "the revocation to arrive", func() bool { return codeOf(failure(s.tryGet("f"))) == "InvalidAccessKeyId" })
}

func TestARequestHasItsUsersRightsAndNoMore(t *testing.T) {
	cluster.NeedRoot(t)
	s := newSite(t)
	nobody, uid := s.as("nobody"), must(strconv.Atoi(must(user.Lookup("nobody")).Uid))
	for _, key := range []string{"public", "secret", "closed/f", "own/roots"} {
		s.put(key, key)
	}
	cluster.Must(t, errors.Join(os.Chmod(s.dir+"/secret", 0o600), os.Chmod(s.dir+"/closed", 0o700), os.Chown(s.dir+"/own", uid, -1)))
	s.put("secret", "secret") // It stays closed when it is replaced.
	roots := s.begin("own/upload")
	for _, request := range []string{
		"GET /data/secret", "GET /data/secret?tagging", "GET /data/closed/f", "GET /data/closed/absent", "GET /data?prefix=closed/", "PUT /data/new", "PUT /data/new/",
		"PUT /data/own/roots", "DELETE /data/public", "POST /data/new?uploads", "PUT /bucket", "DELETE /data",
		"GET /data/own/upload?uploadId=" + roots.id, "DELETE /data/own/upload?uploadId=" + roots.id,
	} {
		cluster.Contains(t, nobody.call(request, ""), "403 ", "AccessDenied")
	}
	cluster.Contains(t, nobody.call("PUT /data/own/copy", "", "X-Amz-Copy-Source: data/secret"), "AccessDenied")
	nobody.lists("own/roots public secret")
	if page := nobody.call("GET /data", ""); strings.Contains(page, strings.Trim(md5Of("secret"), `"`)) || len(nobody.uploads("")) > 0 {
		t.Errorf("it sees a hidden file's MD5, or another's upload: %s", page)
	}

	u := nobody.begin("own/sub/large")
	u.add("parts")
	cluster.Must(t, u.complete(u.parts...))
	s.holds(u.key, "parts")
	made := must(os.Stat(s.dir + "/" + u.key))
	equal(t, "the owner and the mode", fmt.Sprint(made.Sys().(*syscall.Stat_t).Uid, made.Mode()), fmt.Sprint(uid, " -rw-r--r--"))
	equal(t, "the uploads", fmt.Sprint(s.uploads("")), "[own/upload]")
}

func TestNoSymbolicLinkLeadsOutOfABucket(t *testing.T) {
	s := newSite(t)
	cluster.Must(t, errors.Join(os.Mkdir(s.dir+"/../other", 0o755), os.WriteFile(s.dir+"/../other/f", []byte("outside"), 0o644),
		os.Symlink("../other", s.dir+"/dir"), os.Symlink("../other/f", s.dir+"/file"), os.Symlink("other", s.dir+"/../linked"), syscall.Mkfifo(s.dir+"/fifo", 0o644)))
	for request, want := range map[string]string{
		"GET /data/dir/f": "NoSuchKey", "GET /data/file": "NoSuchKey", "GET /data/fifo": "NoSuchKey", "GET /linked/f": "NoSuchBucket", "GET /data/../other/f": "InvalidArgument",
		"PUT /data/dir/f": "409", "PUT /data/file": "409", "DELETE /data/dir/f": "204", "DELETE /data/file": "204",
	} {
		cluster.Contains(t, s.call(request, ""), want)
	}
	cluster.Contains(t, s.call("PUT /data/copy", "", "X-Amz-Copy-Source: data/dir/f"), "NoSuchKey")
	s.lists("")
	equal(t, "the listing through the link", len(s.list(s3.ListObjectsV2Input{Prefix: new("dir/")})), 0)
	equal(t, "the file outside", string(must(os.ReadFile(s.dir+"/file"))), "outside")
}

func TestPresignedURLs(t *testing.T) {
	s := newSite(t)
	signer := s3.NewPresignClient(s.Client)
	put := must(signer.PresignPutObject(t.Context(), &s3.PutObjectInput{Bucket: new(bucket), Key: new("a b")}))
	get := must(signer.PresignGetObject(t.Context(), &s3.GetObjectInput{Bucket: new(bucket), Key: new("a b")}))
	fetch := func(method, url string) string { return send(must(http.NewRequest(method, url, nil))) }
	equal(t, "the reply to PUT", send(must(http.NewRequest("PUT", put.URL, strings.NewReader("text")))), "200 ")
	equal(t, "the reply to GET", fetch("GET", get.URL), "200 text")
	cluster.Contains(t, fetch("DELETE", get.URL), "SignatureDoesNotMatch")

	version2 := func(life time.Duration) string {
		expires, mac := fmt.Sprint(time.Now().Add(life).Unix()), hmac.New(sha1.New, []byte(s.secrets.SecretKey))
		mac.Write([]byte("GET\n\n\n" + expires + "\n/data/a%20b"))
		query := url.Values{"AWSAccessKeyId": {s.secrets.AccessKey}, "Expires": {expires}, "Signature": {base64.StdEncoding.EncodeToString(mac.Sum(nil))}}
		return "http://" + s.daemon.Address + "/data/a%20b?" + query.Encode()
	}
	equal(t, "the reply to version 2", fetch("GET", version2(time.Hour)), "200 text")
	cluster.Contains(t, fetch("GET", version2(-time.Hour)), "403 ", "expired")
	cluster.Contains(t, fetch("DELETE", version2(time.Hour)), "SignatureDoesNotMatch")
	cluster.Contains(t, fetch("GET", version2(time.Hour)+"&tagging"), "SignatureDoesNotMatch")
}

func TestAReplacedObjectIsNotOpenedToItsSuccessorsGroup(t *testing.T) {
	cluster.NeedRoot(t)
	s := newSite(t)
	for name, group := range map[string]int{"same": 0, "other": 7} {
		s.put(name, "old")
		cluster.Must(t, errors.Join(os.Chown(s.dir+"/"+name, 0, group), os.Chmod(s.dir+"/"+name, 0o640)))
		s.put(name, "new")
	}
	equal(t, "the mode in the same group", must(os.Stat(s.dir+"/same")).Mode(), 0o640)
	equal(t, "the mode in another", must(os.Stat(s.dir+"/other")).Mode(), 0o600)
}
